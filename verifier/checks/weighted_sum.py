"""An invariant's sum over columns, and the kernel call that holds it to its baselines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verifier_kernels import checks as kernels
from verifier_kernels import summation
from verifier_kernels.ops import Array

_FINEST_UNIT = 2**20  # weights such as 0.5 become integers; 0.1 is itself only an approximation


class KernelCall(NamedTuple):
    kernel: kernels.Kernel
    per_segment: tuple[Array, ...]
    shared: tuple[Array, ...] = ()
    needs_numpy: bool = False  # some argument is subnormal or beyond int64


class WeightedSum:
    def __init__(self, columns: Array, weights: Sequence[float]) -> None:
        self._columns = columns
        self.has_every_column = columns is None and 0 not in weights
        self._weights = None if set(weights) == {1} else np.array(weights, np.float64)
        self._has_tiny_weight = min(map(abs, weights)) < summation.SMALLEST_SAFE_WEIGHT
        self._scale = max(weight.as_integer_ratio()[1] for weight in weights)
        scaled = [int(Fraction(weight) * self._scale) for weight in weights]
        is_exact = self._scale <= _FINEST_UNIT and sum(map(abs, scaled)) < kernels.LARGEST_INTEGER_SUM
        self._integer_weights = np.array(scaled, np.int64) if is_exact else None

    def sums(self, values: Array) -> Array:
        """For (columns, rows) in NumPy: exact for integers, otherwise correctly rounded."""
        values = values if self._columns is None else values[self._columns]
        if self._is_exact_for(values.dtype):
            totals = kernels.settled_integer_sums(values, self._integer_weights)
            return totals if self._scale == 1 else totals.astype(object) * Fraction(1, self._scale)
        values = values.astype(np.float64, copy=False)
        return summation.settled_sums(values if self._weights is None else self._weights[:, None] * values)

    def call(self, dtype: Any, limits: Array, baselines: Array) -> KernelCall:
        if self._is_exact_for(dtype):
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

    def _is_exact_for(self, dtype: Any) -> bool:
        return dtype == np.int64 and self._integer_weights is not None

    def _split(self, baselines: Array) -> tuple[Array, Array]:
        """Scaled baselines as integers and what is left of them."""
        if baselines.dtype != object and (abs(as_floats(baselines)) * self._scale < 2**60).all():
            scaled = baselines * self._scale
            whole = scaled.astype(np.int64)
            return whole, (scaled - whole).astype(np.float64)
        parts = [split_baseline(baseline, self._scale) for baseline in baselines.tolist()]
        return np.array([whole for whole, _ in parts], object), np.array([rest for _, rest in parts])


def exact_array(numbers: Sequence[Any]) -> Array:
    """Floats, integers and fractions as an array that rounds none of them."""
    kinds = set(map(type, numbers))
    if kinds == {float}:
        return np.array(numbers, np.float64)
    fits = kinds == {int} and max(map(abs, numbers)) <= kernels.LARGEST_INTEGER_SUM
    return np.array(numbers, np.int64 if fits else object)


def as_floats(numbers: Array) -> Array:
    if numbers.dtype == object:
        return np.array(list(map(summation.nearest_float, numbers)), np.float64)
    return numbers.astype(np.float64, copy=False)


def split_baseline(baseline: Any, scale: int) -> tuple[int, float]:
    if isinstance(baseline, float) and not math.isfinite(baseline):
        return 0, math.nan
    scaled = Fraction(baseline) * scale
    if abs(scaled) > 2**1000:  # no sum of counts comes near, and the difference must fit a double
        return 0, summation.nearest_float(scaled)
    return int(scaled), float(scaled - int(scaled))


def _has_tiny(numbers: Array) -> bool:
    return bool(((abs(numbers) < summation.SMALLEST_SAFE_VALUE) & (numbers != 0)).any())
