"""What a check kernel needs from its array library, and NumPy's version of it.

Kernels see values as (columns, rows). Rows are grouped in segments: runs of one member's snapshots.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or a JAX array under jit
Reduction: TypeAlias = Literal["add", "maximum", "minimum"]
T = TypeVar("T")


class Ops(Protocol):
    xp: Any

    def across(self, reduction: Reduction, values: Array) -> Array:
        """Reduce over columns, in any order. For the extremes of floats, use `bounds`."""

    def fold(self, step: Callable[[T, Array], T], start: T, values: Array) -> T:
        """Apply `step` to each column in turn."""

    def any(self, test: Callable[[Array], Array], values: Array) -> Array:
        """Rows with a value for which the elementwise `test` holds."""

    def bounds(self, values: Array) -> tuple[Array, Array]:
        """Each row's lowest and highest value. Where a row has a NaN, so has one of the two."""

    def along(self, reduction: Reduction, per_row: Array) -> Array:
        """Reduce int64 values over each segment."""

    def spread(self, per_segment: Array) -> Array:
        """Give each row its segment's value."""

    def first(self, flags: Array) -> Array:
        """Each segment's first flagged row; meaningless where it has none."""

    def when(self, condition: Array, compute: Callable[[], T], otherwise: T) -> T:
        """`compute()` if the condition holds, else `otherwise`."""

    def rounded(self, products: Array) -> Array:
        """Keeps a multiplication from being fused with a later addition."""

    def unsafe(self, values: Array) -> Array:
        """Rows on which this library's arithmetic may not be IEEE 754's."""


class NumpyOps:
    xp: Any = np

    def __init__(self, starts: Array, rows: int) -> None:
        self._starts = starts
        self._rows = rows
        self._bounds: tuple[Array, tuple[Array, Array]] | None = None

    @cached_property
    def _lengths(self) -> Array:
        return np.append(self._starts[1:], self._rows) - self._starts

    def bounds(self, values: Array) -> tuple[Array, Array]:
        if self._bounds is None or self._bounds[0] is not values:  # most checks ask about the same values
            self._bounds = values, (self.across("minimum", values), self.across("maximum", values))
        return self._bounds[1]

    def across(self, reduction: Reduction, values: Array) -> Array:
        return getattr(np, reduction).reduce(values, axis=0)

    def fold(self, step: Callable[[T, Array], T], start: T, values: Array) -> T:
        return reduce(step, values, start)

    def any(self, test: Callable[[Array], Array], values: Array) -> Array:
        return test(values).any(axis=0)

    def along(self, reduction: Reduction, per_row: Array) -> Array:
        return getattr(np, reduction).reduceat(per_row, self._starts)

    def spread(self, per_segment: Array) -> Array:
        return per_segment.repeat(self._lengths)

    def first(self, flags: Array) -> Array:
        flagged = flags.nonzero()[0]
        return flagged.take(flagged.searchsorted(self._starts), mode="clip")

    def when(self, condition: Array, compute: Callable[[], T], otherwise: T) -> T:
        return compute() if condition else otherwise

    def rounded(self, products: Array) -> Array:
        return products

    def unsafe(self, values: Array) -> Array:
        return False
