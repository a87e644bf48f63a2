"""The tolerance test: a value passes if `|value - reference| <= atol + rtol * |reference|`.

It serves NumPy and JAX alike, and imports neither. `fused/comparison.h` makes the same test in C.
"""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

if TYPE_CHECKING:
    import jax

    from verifier_kernels.arrays import HostArray

Values = TypeVar("Values", "HostArray", "jax.Array")
Size = TypeVar("Size", float, "HostArray", "jax.Array")
Bits = TypeVar("Bits", int, "HostArray", "jax.Array")


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0.0
    atol: float = 0.0

    def limit(self, reference: Size) -> Size:
        return limit_at(abs(reference), self.rtol, self.atol)


class Closeness(NamedTuple, Generic[Values]):
    residual: Values
    limit: Values
    holds: Values


def _unchanged(product: Size) -> Size:
    return product


def limit_at(
    size: Size, rtol: Size | float, atol: Size | float, rounded: Callable[[Size], Size] = _unchanged
) -> Size:
    """The largest residual that passes. Under JAX, pass `Ops.rounded`, or XLA fuses the multiply-add."""
    return atol + rounded(rtol * size)


def closeness(
    xp: ModuleType,
    values: Values,
    reference: Values,
    *,
    rtol: Values | float,
    atol: Values | float,
    symmetric: bool = False,
    margin: Values | None = None,
    rounded: Callable[[Values], Values] = _unchanged,
) -> Closeness[Values]:
    """Tests each value. If `symmetric`, the larger of the two sides sets the limit. `margin` is added to it.

    A residual that is NaN or infinite never passes, even where the limit has overflowed.
    """
    size = xp.abs(reference)
    if symmetric:
        size = xp.maximum(xp.abs(values), size)
    limit = limit_at(size, rtol, atol, rounded)
    if margin is not None:
        limit = xp.maximum(limit + margin, 0.0)
    residual = xp.abs(values - reference)
    return Closeness(residual, limit, holds=residual <= xp.minimum(limit, sys.float_info.max))


def ulp_rank(bits: Bits) -> Bits:
    """Turns a double's bits, read as an int64, into its place among all doubles, and back.

    -0 is one below +0, and NaNs lie at both ends.
    """
    return bits ^ ((bits >> 63) & (2**63 - 1))


def ulps_between(left: float, right: float) -> float:
    """How many doubles apart two numbers are; infinite if either is not finite."""
    if not (math.isfinite(left) and math.isfinite(right)):
        return math.inf
    bits: tuple[int, ...] = struct.unpack("<2q", struct.pack("<2d", left, right))
    return abs(ulp_rank(bits[0]) - ulp_rank(bits[1]))
