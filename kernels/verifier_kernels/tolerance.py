"""The tolerance test: a value passes if `|value - reference| <= atol + rtol * |reference|`.

It serves NumPy and JAX alike, and imports neither. `fused/comparison.h` makes the same test in C.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from verifier_kernels.arrays import Array, Floats

Size = TypeVar("Size", float, "Floats", "Array")
Bits = TypeVar("Bits", int, "Array")


class Closeness(NamedTuple):
    residual: Array
    limit: Array
    holds: Array


def _unchanged(product: Size) -> Size:
    return product


def limit_at(
    size: Size, rtol: Size | float, atol: Size | float, rounded: Callable[[Size], Size] = _unchanged
) -> Size:
    """The largest residual that passes. Under JAX, pass `Ops.rounded`, or XLA fuses the multiply-add."""
    return atol + rounded(rtol * size)


def closeness(
    xp: ModuleType,
    values: Array,
    reference: Array,
    *,
    rtol: Array | float,
    atol: Array | float,
    symmetric: bool = False,
    margin: Array | None = None,
    rounded: Callable[[Array], Array] = _unchanged,
) -> Closeness:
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
    """Turns a double's bits, read as an int64, into its place among all doubles. -0 is one below +0."""
    return bits ^ ((bits >> 63) & (2**63 - 1))
