"""A histogram of how much of its limit each member used. Its size does not grow with the ensemble."""

from __future__ import annotations

from collections.abc import Iterable

# Bin i holds the shares in (EDGES[i - 1], EDGES[i]]; the last holds all above. 1 is an edge, so no bin mixes
# passes with failures.
EDGES = tuple(10 ** (half_decade / 2) for half_decade in range(-16, 9))
FIRST_BIN_OVER = EDGES.index(1) + 1


class Margins:
    def __init__(self, shares: Iterable[float] = ()) -> None:
        self.counts = [0] * (len(EDGES) + 1)
        self.add(shares)

    def add(self, shares: Iterable[float]) -> None:
        import numpy as np

        bins = np.searchsorted(EDGES, np.fromiter(shares, np.float64))  # a NaN sorts last
        self.counts = (self.counts + np.bincount(bins, minlength=len(self.counts))).tolist()
