"""An invariant's sum over columns, and the kernel call that holds it to its baselines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from verifier_kernels import checks as kernels
from verifier_kernels import summation
from verifier_kernels.arrays import Floats, HostArray, Ints
from verifier_kernels.checks import LARGEST_INTEGER_SUM

_FINEST_UNIT = 2**20  # weights such as 0.5 become integers; 0.1 is itself only an approximation

ExactNumber: TypeAlias = float | int | Fraction


class KernelCall(NamedTuple):
    """A kernel with the arguments that follow its values."""

    kernel: kernels.Kernel
    per_segment: tuple[HostArray, ...]
    shared: tuple[HostArray | np.float64 | None, ...] = ()
    needs_numpy: bool = False  # some argument is subnormal or beyond int64


class WeightedSum:
    """Sums integers exactly where the weights allow it, and all else with correct rounding."""

    def __init__(self, columns: Ints | None, weights: Sequence[float]) -> None:
        """`columns` is None for a sum over every column."""
        self._columns = columns
        self.has_every_column = columns is None and 0 not in weights
        self._weights = None if set(weights) == {1} else np.array(weights, np.float64)
        self._has_tiny_weight = min(map(abs, weights)) < summation.SMALLEST_SAFE_WEIGHT
        self._scale = max(weight.as_integer_ratio()[1] for weight in weights)
        scaled = [int(Fraction(weight) * self._scale) for weight in weights]
        is_exact = self._scale <= _FINEST_UNIT and sum(map(abs, scaled)) < LARGEST_INTEGER_SUM
        self._integer_weights = np.array(scaled, np.int64) if is_exact else None

    def sums(self, values: Annotated[HostArray, "columns rows"]) -> HostArray:
        if self._columns is not None:
            values = values[self._columns]
        if values.dtype == np.int64 and self._integer_weights is not None:
            totals = kernels.settled_integer_sums(values, self._integer_weights)
            return totals if self._scale == 1 else totals.astype(object) * Fraction(1, self._scale)
        values = values.astype(np.float64, copy=False)
        if self._weights is not None:
            values = self._weights[:, None] * values
        return summation.settled_sums(values)

    def call(self, dtype: np.dtype[np.generic] | type, limits: Floats, baselines: HostArray) -> KernelCall:
        """The kernel that scores each row's drift from its segment's baseline, for values of `dtype`."""
        if dtype == np.int64 and self._integer_weights is not None:
            whole, fraction = self._split(baselines)
            shared = (self._columns, self._integer_weights, np.float64(1 / self._scale))
            needs_numpy = whole.dtype == object or _has_tiny(fraction)
            return KernelCall(kernels.integer_drift, (limits, whole, fraction), shared, needs_numpy)
        baselines = as_floats(baselines)
        needs_numpy = self._has_tiny_weight or _has_tiny(baselines)
        return KernelCall(
            kernels.float_drift, (limits, baselines), (self._columns, self._weights), needs_numpy
        )

    def in_whole_numbers(self) -> tuple[tuple[int, ...] | None, int]:
        """The weights times a scale, and that scale. None and 1 where counts are summed as floats."""
        if self._integer_weights is None:
            return None, 1
        return tuple(self._integer_weights.tolist()), self._scale

    def _split(self, baselines: HostArray) -> tuple[HostArray, Floats]:
        """Scaled baselines as integers and what is left of them."""
        if baselines.dtype != object and (abs(as_floats(baselines)) * self._scale < 2**60).all():
            scaled = baselines * self._scale
            whole = scaled.astype(np.int64)
            return whole, (scaled - whole).astype(np.float64)
        parts = [split_baseline(baseline, self._scale) for baseline in baselines.tolist()]
        return np.array([whole for whole, _ in parts], object), np.array([rest for _, rest in parts])


def exact_array(numbers: Sequence[ExactNumber]) -> HostArray:
    """Floats, integers and fractions as an array that rounds none of them."""
    kinds = set(map(type, numbers))
    if kinds == {float}:
        return np.array(numbers, np.float64)
    if kinds == {int} and -LARGEST_INTEGER_SUM <= min(numbers) <= max(numbers) <= LARGEST_INTEGER_SUM:
        return np.array(numbers, np.int64)
    return np.array(numbers, object)


def as_floats(numbers: HostArray) -> Floats:
    if numbers.dtype == object:
        return np.array(list(map(summation.nearest_float, numbers)), np.float64)
    return numbers.astype(np.float64, copy=False)


def split_baseline(baseline: ExactNumber, scale: int) -> tuple[int, float]:
    if isinstance(baseline, float) and not math.isfinite(baseline):
        return 0, math.nan
    scaled = Fraction(baseline) * scale
    if abs(scaled) > 2**1000:  # no sum of counts comes near, and the difference must fit a double
        return 0, summation.nearest_float(scaled)
    return int(scaled), float(scaled - int(scaled))


def _has_tiny(numbers: Floats) -> bool:
    return bool(((abs(numbers) < summation.SMALLEST_SAFE_VALUE) & (numbers != 0)).any())
