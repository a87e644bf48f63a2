"""Validates the output times that a caller gives."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from verifier.base.errors import VerifierError
from verifier_kernels.ops import Array


def shared_times(times: ArrayLike, start: Any) -> Array:
    grid = times_as_floats(times)
    if grid.ndim != 1 or not grid.size or not np.isfinite(grid).all() or (grid[1:] < grid[:-1]).any():
        raise VerifierError("the output times are unusable", "give one or more finite times, ascending")
    if start is not None and not -np.inf < start <= grid[0]:
        raise VerifierError(
            f"the start, {start}, is not at or before the first output time", "move one of them"
        )
    return grid


def times_as_floats(times: ArrayLike) -> Array:
    try:
        return np.array(times, np.float64)
    except (TypeError, ValueError):
        raise VerifierError(
            "the output times are not an array of numbers", "give rows of equal length"
        ) from None
