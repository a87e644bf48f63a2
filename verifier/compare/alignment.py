"""A reference's values at a run's times. It is interpolated linearly, and never extrapolated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from verifier_kernels.ops import Array

_CURVATURE_SAFETY = 3  # the estimate comes from neighbouring intervals
_SAME_TIME = 2.0**-46  # relative: some tens of roundings


@dataclass(frozen=True)
class Alignment:
    """Arrays are (variables, times)."""

    values: Array
    other_side: Array = None  # at an event, where a row may belong to either side
    band: tuple[Array, Array] | None = None  # the least and the greatest within the time tolerance
    doubt: Array = None  # the interpolation's estimated error
    interpolated: Array = None  # by time; None if nowhere

    def nearest(self, run: Array, variables: Array) -> Array:
        values = self.values[variables]
        if self.other_side is not None:
            other = self.other_side[variables]
            values = np.where(abs(run - other) < abs(run - values), other, values)
        if self.band is not None:
            inside = np.clip(run, self.band[0][variables], self.band[1][variables])
            values = np.where(np.isfinite(inside) & np.isfinite(run), inside, values)
        return values


def align(times: Array, grid: Array, values: Array, tolerance: float, exactly: bool) -> Alignment:
    """`times` lie within the reference's `grid`, give or take the tolerance and rounding."""
    if not tolerance and len(times) == len(grid) and (times == grid).all():
        return Alignment(values)
    own_first, own_stop = times.searchsorted(times), times.searchsorted(times, "right")
    at = np.clip(times, grid[0], grid[-1])
    if not exactly:
        after = grid.searchsorted(at)
        before = np.maximum(after - 1, 0)
        near = grid[np.where(grid[after] - at <= at - grid[before], after, before)]
        at = np.where(abs(near - at) <= _SAME_TIME * abs(near), near, at)
    first, stop = grid.searchsorted(at), grid.searchsorted(at, "right")
    on_grid = stop > first
    # At a repeated time, first meets first and last meets last. Equally many rows meet one for one.
    place, own_count, last = np.arange(len(times)) - own_first, own_stop - own_first, stop - 1
    one_for_one = own_count == stop - first
    row = np.where(
        one_for_one, first + place, np.where((place == own_count - 1) & (own_count > 1), last, first)
    )
    either = (
        on_grid & (last > first) & ~one_for_one & ((own_count == 1) | ((place > 0) & (place < own_count - 1)))
    )
    is_end = (
        on_grid & (own_count == 1) & (at == grid[-1])
    )  # a run must reach the state that the reference ends in
    row, either = np.where(is_end, last, row), either & ~is_end
    between, doubt = _interpolated(at, grid, values)
    aligned = np.where(on_grid, values[:, row], between)
    interpolated = ~on_grid | (exactly & (at != times))
    return Alignment(
        aligned,
        np.where(either, values[:, last], aligned) if either.any() else None,
        _band(times, grid, values, tolerance) if tolerance else None,
        np.where(on_grid, 0.0, doubt) if interpolated.any() else None,
        interpolated if interpolated.any() else None,
    )


def _interpolated(at: Array, grid: Array, values: Array) -> tuple[Array, Array]:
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


def _band(times: Array, grid: Array, values: Array, tolerance: float) -> tuple[Array, Array]:
    ends = [np.clip(times + shift, grid[0], grid[-1]) for shift in (-tolerance, tolerance)]
    first, stop = grid.searchsorted(ends[0]), grid.searchsorted(ends[1], "right")
    edges = [_interpolated(end, grid, values)[0] for end in ends]
    padded, cuts = np.pad(values, ((0, 0), (0, 1)), "edge"), np.column_stack([first, stop]).ravel()
    low, high = (
        extreme(
            extreme(*edges), np.where(stop > first, extreme.reduceat(padded, cuts, axis=1)[:, ::2], edges[0])
        )
        for extreme in (np.minimum, np.maximum)
    )
    return low, high
