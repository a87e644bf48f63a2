"""Finds where two sets of values disagree, with neither as the reference. It uses NumPy to see subnormals."""

from __future__ import annotations

from typing import Annotated, TypeAlias

import numpy as np

from verifier_kernels.arrays import Flags, Floats
from verifier_kernels.tolerance import closeness

Side: TypeAlias = Annotated[Floats, "variables states"]


def disagreements(
    left: Side, right: Side, rtol: Floats, atol: Floats, margin: Side | None = None
) -> Annotated[Flags, "variables states"]:
    """Each variable has its own tolerances. Where both are 0 and there is no margin, bits are compared.

    Two NaNs do not disagree, since IEEE 754 leaves their bits open. Nor do they agree: see `blanks`.
    """
    differs: Flags = left.view(np.int64) != right.view(np.int64)
    for row in np.flatnonzero(differs.any(axis=1)).tolist():
        one, other = left[row], right[row]
        if rtol[row] or atol[row] or margin is not None:
            extra = None if margin is None else margin[row]
            test = closeness(np, one, other, rtol=rtol[row], atol=atol[row], symmetric=True, margin=extra)
            differs[row] &= ~test.holds
        if differs[row].any():
            differs[row] &= ~(np.isnan(one) & np.isnan(other))
    return differs


def blanks(left: Side, right: Side) -> Annotated[Flags, "variables states"] | None:
    """Flags where neither side has a finite number, so nothing is learnt. None if `left` is all finite."""
    finite = np.isfinite(left)
    return None if finite.all() else ~(finite | np.isfinite(right))
