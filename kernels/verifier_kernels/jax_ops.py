"""`Ops` under jit, for ragged segments and for members of equal length.

On the CPU, XLA makes one vectorised loop of elementwise operations that end in a single result. A scan or a
reduction ends that loop, and sends its operands through memory. So up to a limit, columns are unrolled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ops import segment_max, segment_min, segment_sum

from verifier_kernels.checks import Extremes, Kernel
from verifier_kernels.ops import Ops, Reduction, T
from verifier_kernels.summation import SMALLEST_SAFE_BITS
from verifier_kernels.tolerance import ulp_rank

Pair: TypeAlias = tuple[Array, Array]
Arrays: TypeAlias = tuple[Array, ...]

_UNROLLED_COLUMNS = 64  # compiling a sum takes about 10 ms for each
_UNROLLED_BOUNDS = 12  # beyond that a reduction of both bounds at once is as fast, and compiles sooner
_REDUCE: dict[str, Callable[..., Array]] = {"add": jnp.sum, "maximum": jnp.max, "minimum": jnp.min}
_SCATTER = {"add": segment_sum, "maximum": segment_max, "minimum": segment_min}


def _is_tiny(values: Array) -> Array:
    """Flags values near underflow, but not 0: subtracting 1 wraps that round to the largest uint64."""
    return (values.view(jnp.uint64) << 1) - 1 < 2 * SMALLEST_SAFE_BITS - 1


def _wider(one: Pair, other: Pair) -> Pair:
    return jnp.minimum(one[0], other[0]), jnp.maximum(one[1], other[1])


@dataclass
class _JaxOps(Ops[Array]):
    zero: Array  # an int64 that XLA does not know to be 0
    xp = jnp

    def across(self, reduction: Reduction, values: Array) -> Array:
        if len(values) <= _UNROLLED_COLUMNS:
            return reduce(getattr(jnp, reduction), self._columns(values))
        return _REDUCE[reduction](*self._as_stored(values))

    def fold(self, step: Callable[[T, Array], T], start: T, values: Array) -> T:
        if len(values) <= _UNROLLED_COLUMNS:
            return reduce(step, self._columns(values), start)
        return jax.lax.scan(lambda carry, column: (step(carry, column), None), start, values)[0]

    def any(self, test: Callable[[Array], Array], values: Array) -> Array:
        if len(values) <= _UNROLLED_COLUMNS:
            return reduce(jnp.logical_or, map(test, self._columns(values)))
        stored, axis = self._as_stored(values)
        return test(stored).any(axis)

    def bounds(self, values: Array) -> Pair:
        def keys(array: Array) -> Pair:
            key = array if array.dtype == jnp.int64 else ulp_rank(array.view(jnp.int64))
            return key, key

        if len(values) <= _UNROLLED_BOUNDS:
            lowest, highest = reduce(_wider, map(keys, self._columns(values)))
        else:
            stored, axis = self._as_stored(values)
            lowest, highest = jax.lax.reduce(keys(stored), (2**63 - 1, -(2**63)), _wider, (axis,))
        if values.dtype == jnp.int64:
            return lowest, highest
        return ulp_rank(lowest).view(jnp.float64), ulp_rank(highest).view(jnp.float64)

    def first(self, flags: Array) -> Array:
        return self.along("minimum", jnp.where(flags, jnp.arange(len(flags)), len(flags)))

    def when(self, condition: Array | np.bool_, compute: Callable[[], T], otherwise: T) -> T:
        return jax.lax.cond(condition, compute, lambda: otherwise)

    def rounded(self, products: Array) -> Array:
        # XLA fuses multiply-add through an optimization barrier, but not through a zero it cannot see.
        return (products.view(jnp.int64) | self.zero).view(jnp.float64)

    def unsafe(self, values: Array) -> Array:
        return self.any(_is_tiny, values)  # XLA reads subnormals as zero

    def _columns(self, values: Array) -> list[Array]:
        stored, axis = self._as_stored(values)
        return [jax.lax.index_in_dim(stored, column, axis, keepdims=False) for column in range(len(values))]

    def _as_stored(self, values: Array) -> tuple[Array, int]:
        """The values as they lie in memory, and the axis of their columns."""
        return values, 0


@dataclass
class RaggedOps(_JaxOps):
    """For segments of any lengths. Rows whose segment is `count` or more are padding."""

    segments: Array  # the segment of each row
    count: int

    def along(self, reduction: Reduction, per_row: Array) -> Array:
        return _SCATTER[reduction](per_row, self.segments, self.count, indices_are_sorted=True)

    def spread(self, per_segment: Array) -> Array:
        return per_segment.take(self.segments, mode="clip")


@dataclass
class DenseOps(_JaxOps):
    """For segments that all have `length` rows."""

    length: int

    def along(self, reduction: Reduction, per_row: Array) -> Array:
        return _REDUCE[reduction](per_row.reshape(-1, self.length), axis=1)

    def spread(self, per_segment: Array) -> Array:
        return jnp.repeat(per_segment, self.length)


class _MemberOps(DenseOps):
    """Lets a kernel read (members, times, columns) values as `by_column`, without a transpose."""

    def __init__(self, zero: Array, values: Array) -> None:
        super().__init__(zero, values.shape[1])
        self._by_row = values.reshape(-1, values.shape[2])
        self.by_column = self._by_row.T

    def _as_stored(self, values: Array) -> tuple[Array, int]:
        # XLA would write out the transpose before reading it, which takes longer than a check.
        return (self._by_row, 1) if values is self.by_column else (values, 0)


def traceable(kernel: Kernel) -> Callable[..., Extremes[Array]]:
    """Wraps a kernel for jit. Values are (columns, rows) with `segments`, else (members, times, columns)."""

    def run(
        values: Array, segments: Array | None, zero: Array, per_segment: Arrays, shared: Arrays
    ) -> Extremes[Array]:
        if values.dtype not in (jnp.float64, jnp.int64):
            raise TypeError(f"kernels need float64 or int64, not {values.dtype}: is x64 on in this thread?")
        if segments is not None:
            return kernel(RaggedOps(zero, segments, len(per_segment[0])), values, *per_segment, *shared)
        ops = _MemberOps(zero, values)
        return kernel(ops, ops.by_column, *per_segment, *shared)

    return run
