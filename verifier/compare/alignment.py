"""A reference's values at a run's times. It is interpolated linearly, and never extrapolated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from verifier.compare.rules import Rules
from verifier.compare.runs import Curves
from verifier_kernels.arrays import Flags, Floats, Ints

_CURVATURE_SAFETY = 3  # a factor on the curvature, since that is estimated from neighbouring intervals
_SAME_TIME = 2.0**-46  # times this close, relatively, differ by only some tens of floating-point roundings


@dataclass
class Alignment:
    values: Curves
    other_side: Curves | None = None  # the values after an event, for rows that may match either side
    band: tuple[Curves, Curves] | None = None  # the least and the greatest values within the time tolerance
    doubt: Curves | None = None  # the interpolation's estimated error
    interpolated: Flags | None = None  # the rows at which the reference has no value, if there are any

    def nearest(self, run: Curves, variables: Ints) -> Curves:
        """Of the values that each of the run's points may match, the one that is closest to it."""
        values = self.values[variables]
        if self.other_side is not None:
            other = self.other_side[variables]
            values = np.where(abs(run - other) < abs(run - values), other, values)
        if self.band is not None:
            inside = np.clip(run, self.band[0][variables], self.band[1][variables])
            values = np.where(np.isfinite(inside) & np.isfinite(run), inside, values)
        return values


def align(times: Floats, grid: Floats, values: Curves, rules: Rules) -> Alignment:
    """The run's `times` must lie within the reference's `grid`, give or take `rules.time_slack`."""
    if not rules.time_tolerance and len(times) == len(grid) and (times == grid).all():
        return Alignment(values)
    at = np.clip(times, grid[0], grid[-1])
    if not rules.bitwise:
        after = grid.searchsorted(at)
        before = np.maximum(after - 1, 0)
        near = grid[np.where(grid[after] - at <= at - grid[before], after, before)]
        at = np.where(abs(near - at) <= _SAME_TIME * abs(near), near, at)
    first, last = grid.searchsorted(at), grid.searchsorted(at, "right") - 1
    on_grid = last >= first
    row, either = _matching_rows(times, first, last, is_end=at == grid[-1])
    between, doubt = _interpolate(at, grid, values)
    alignment = Alignment(np.where(on_grid, values[:, row], between))
    if either.any():
        alignment.other_side = np.where(either, values[:, last], alignment.values)
    if rules.time_tolerance:
        alignment.band = _band(times, grid, values, rules.time_tolerance)
    if (interpolated := ~on_grid | (rules.bitwise & (at != times))).any():
        alignment.interpolated = interpolated
        alignment.doubt = np.where(on_grid, 0.0, doubt)
    return alignment


def _matching_rows(times: Floats, first: Ints, last: Ints, is_end: Flags) -> tuple[Ints, Flags]:
    """Picks among the reference's rows `first` to `last` at each time, and flags where `last` would do too.

    Simulators write two rows at an event: before and after. We compare before with before, and after with
    after; equally many rows meet one for one. A lone or a middle row may match either side, except that a
    run must reach the state in which the reference ends.
    """
    own_first = times.searchsorted(times)
    count = times.searchsorted(times, "right") - own_first
    place = np.arange(len(times)) - own_first
    one_for_one = count == last + 1 - first
    is_after = (place == count - 1) & ((count > 1) | is_end)
    is_before = (place == 0) & (count > 1)
    row = np.select([one_for_one, is_after], [first + place, last], first)
    return row, (last > first) & ~(one_for_one | is_before | is_after)


def _interpolate(at: Floats, grid: Floats, values: Curves) -> tuple[Curves, Curves]:
    """The values at these times, and an estimate of their error from the curvature."""
    if len(grid) == 1:
        return values.repeat(len(at), axis=1), np.zeros((len(values), len(at)))
    left = np.clip(grid.searchsorted(at, "right") - 1, 0, len(grid) - 2)
    width = grid[left + 1] - grid[left]
    share = np.where(width > 0, (at - grid[left]) / width, 1.0)
    low, high = values[:, left], values[:, left + 1]
    slopes = np.diff(values) / np.diff(grid)
    bends = np.nan_to_num(abs(np.diff(slopes)) / (grid[2:] - grid[:-2]), nan=0, posinf=0)  # 0 across an event
    bends = np.pad(bends, ((0, 0), (2, 2)))
    bend = np.max([bends[:, left + offset] for offset in range(4)], axis=0)  # two points on either side
    doubt = _CURVATURE_SAFETY * share * (1 - share) * width**2 * bend
    return np.where(low == high, low, low + share * (high - low)), doubt


def _band(times: Floats, grid: Floats, values: Curves, time_tolerance: float) -> tuple[Curves, Curves]:
    early, late = (np.clip(times + shift, grid[0], grid[-1]) for shift in (-time_tolerance, time_tolerance))
    first, stop = grid.searchsorted(early), grid.searchsorted(late, "right")
    edges = [_interpolate(end, grid, values)[0] for end in (early, late)]
    padded = np.pad(values, ((0, 0), (0, 1)), "edge")
    cuts = np.column_stack([first, stop]).ravel()

    def bound(extreme: np.ufunc) -> Curves:
        inner = np.where(stop > first, extreme.reduceat(padded, cuts, axis=1)[:, ::2], edges[0])
        return np.asarray(extreme(extreme(*edges), inner))

    return bound(np.minimum), bound(np.maximum)
