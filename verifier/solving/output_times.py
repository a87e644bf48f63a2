"""Validates the output times that a caller gives."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from verifier.base.errors import VerifierError
from verifier_kernels.arrays import Floats


def shared_times(times: ArrayLike, start: float | Floats | None = None) -> Floats:
    grid = times_as_floats(times)
    if grid.ndim != 1 or not grid.size or not np.isfinite(grid).all() or (grid[1:] < grid[:-1]).any():
        raise VerifierError("the output times are unusable", "give one or more finite times, ascending")
    if start is not None and not -np.inf < start <= grid[0]:
        cause = f"the start, {start}, is not at or before the first output time"
        raise VerifierError(cause, "move one of them")
    return grid


def times_as_floats(times: ArrayLike) -> Floats:
    try:
        return np.array(times, np.float64)
    except (TypeError, ValueError):
        cause = "the output times are not an array of numbers"
        raise VerifierError(cause, "give rows of equal length") from None
