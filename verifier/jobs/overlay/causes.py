"""The likely cause of a mismatch, where the data shows one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from verifier.base.wording import exact
from verifier.compare.pairing import Pair
from verifier_kernels.ops import Array

_EXPLAINED = 0.1  # a shift in time must leave no more than this share of the residual


def likely_cause(pair: Pair, variable: int, limits: Sequence[Array], first: int) -> str:
    """`first` is the first failing point."""
    x, reference, limit = pair.values[variable], pair.reference[variable], limits[variable]
    if not (np.isfinite(x).all() and np.isfinite(reference).all()):
        return ""
    times, name = pair.run.times[pair.rows], pair.variables[variable]
    for other, other_name in enumerate(pair.variables):
        if other != variable and (abs(x - pair.reference[other]) <= limits[other]).all():
            swapped = (abs(pair.values[other] - reference) <= limit).all()
            return (
                f"{name} and {other_name} look swapped"
                if swapped
                else f"it matches the reference's {other_name}"
            )
    factor = x @ reference / (reference @ reference)
    if (
        len(x) > 2
        and factor
        and (
            abs(x - factor * reference)
            <= np.minimum(abs(factor) * limit, _EXPLAINED * abs(x - reference).max())
        ).all()
    ):
        return f"it is {factor:.6g} times the reference throughout: check units and scale"
    return _late_event(pair, times, float(times[first])) or _shift(times, x, reference)


def _late_event(pair: Pair, times: Array, failing: float) -> str:
    if pair.original is None:
        return ""
    own, theirs = (grid[1:][grid[1:] == grid[:-1]] for grid in (times, pair.original.times))
    if not (len(own) and len(theirs)):
        return ""
    actual = float(own[abs(own - failing).argmin()])
    expected = float(theirs[abs(theirs - actual).argmin()])
    if actual == expected or not min(actual, expected) <= failing <= max(actual, expected):
        return ""
    when = "late" if actual > expected else "early"
    return f"the jump at t={exact(expected)} comes {abs(actual - expected):.3g} {when}: see --time-tolerance"


def _shift(times: Array, x: Array, reference: Array) -> str:
    """The best of shifts by whole steps, refined by Gauss-Newton."""
    if len(times) < 5 or not (np.diff(times) > 0).all():
        return ""
    slopes = np.gradient(reference, times)

    def residual(shift: float) -> tuple[Array, Array]:
        inside = (times - shift >= times[0]) & (times - shift <= times[-1])
        return inside, x[inside] - np.interp(times[inside] - shift, times, reference)

    def size(shift: float) -> float:
        left = residual(shift)[1]
        return float(np.sqrt(np.mean(left**2))) if 2 * len(left) > len(times) else np.inf

    shift = min(np.linspace(-0.2, 0.2, 9) * (times[-1] - times[0]), key=size)
    for _ in range(5):
        inside, left = residual(shift)
        slope = np.interp(times[inside] - shift, times, slopes)
        shift -= slope @ left / (slope @ slope)
    if not size(shift) < _EXPLAINED * size(0.0):
        return ""
    return (
        f"it looks like the reference shifted {abs(shift):.3g} {'later' if shift > 0 else 'earlier'} in time"
    )
