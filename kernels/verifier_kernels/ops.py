"""What a check kernel needs from its array library, and NumPy's version of it.

Kernels see values as (columns, rows). Rows are grouped in segments: runs of one member's snapshots.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from types import ModuleType
from typing import Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from verifier_kernels.arrays import HostArray, Ints, SameArray

Reduction: TypeAlias = Literal["add", "maximum", "minimum"]
T = TypeVar("T")


class Ops(Protocol[SameArray]):
    """The methods with a body show the plain way. JAX has its own, which XLA compiles better."""

    xp: ModuleType  # numpy or jax.numpy

    def across(self, reduction: Reduction, values: SameArray) -> SameArray:
        """Reduce over columns, in any order. For the extremes of floats, use `bounds`."""
        return getattr(self.xp, reduction).reduce(values, axis=0)

    def fold(self, step: Callable[[T, SameArray], T], start: T, values: SameArray) -> T:
        """Apply `step` to each column in turn."""
        return reduce(step, values, start)

    def any(self, test: Callable[[SameArray], SameArray], values: SameArray) -> SameArray:
        """Flags the rows with a value for which the elementwise `test` holds."""
        return self.xp.asarray(test(values).any(axis=0))

    def bounds(self, values: SameArray) -> tuple[SameArray, SameArray]:
        """Each row's lowest and highest value. Where a row has a NaN, so has one of the two."""

    def along(self, reduction: Reduction, per_row: SameArray) -> SameArray:
        """Reduce int64 values over each segment."""

    def spread(self, per_segment: SameArray) -> SameArray:
        """Give each row its segment's value."""

    def first(self, flags: SameArray) -> SameArray:
        """Each segment's first flagged row; meaningless where it has none."""

    def when(self, condition: SameArray | np.bool_, compute: Callable[[], T], otherwise: T) -> T:
        return compute() if condition else otherwise

    def rounded(self, products: SameArray) -> SameArray:
        """Keeps a multiplication from being fused with a later addition."""

    def unsafe(self, values: SameArray) -> SameArray | bool:
        """Flags the rows on which this library's arithmetic may not be IEEE 754's."""


class NumpyOps(Ops[HostArray]):
    xp = np

    def __init__(self, starts: Ints, rows: int) -> None:
        """`starts` has the first row of each segment."""
        self._starts = starts
        self._rows = rows
        self._bounds: tuple[HostArray, tuple[HostArray, HostArray]] | None = None

    @cached_property
    def _lengths(self) -> Ints:
        return np.append(self._starts[1:], self._rows) - self._starts

    def bounds(self, values: HostArray) -> tuple[HostArray, HostArray]:
        if self._bounds is None or self._bounds[0] is not values:  # most checks ask about the same values
            self._bounds = values, (self.across("minimum", values), self.across("maximum", values))
        return self._bounds[1]

    def along(self, reduction: Reduction, per_row: HostArray) -> HostArray:
        return getattr(np, reduction).reduceat(per_row, self._starts)

    def spread(self, per_segment: HostArray) -> HostArray:
        return per_segment.repeat(self._lengths)

    def first(self, flags: HostArray) -> HostArray:
        flagged = flags.nonzero()[0]
        return flagged.take(flagged.searchsorted(self._starts), mode="clip")

    def rounded(self, products: HostArray) -> HostArray:
        return products

    def unsafe(self, values: HostArray) -> bool:
        return False
