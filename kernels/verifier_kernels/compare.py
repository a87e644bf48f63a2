"""The overlay's kernels, which score rows as those of `checks.py` do; a segment is one variable of a run.

`disagreements` and `blanks` treat both sides alike, and use NumPy to see subnormals.
"""

from __future__ import annotations

from typing import Annotated, TypeAlias

import numpy as np

from verifier_kernels.arrays import Flags, Floats, SameArray
from verifier_kernels.checks import INFINITY_BITS, MAGNITUDE_BITS, ByColumn, Extremes, extremes
from verifier_kernels.ops import Ops
from verifier_kernels.tolerance import closeness, ulp_rank

_ONE_BITS = 1023 << 52
Side: TypeAlias = Annotated[Floats, "variables states"]


def share_of_limit(
    ops: Ops[SameArray], values: ByColumn[SameArray], one: SameArray, atol: SameArray, rtol: SameArray
) -> Extremes[SameArray]:
    """Scores each residual as a share of its limit: above 1 exactly where the tolerance test fails.

    The columns are the run, the reference and, optionally, a margin. What is not finite scores infinity.
    """
    xp = ops.xp
    margin = values[2] if len(values) > 2 else None
    atol, rtol = ops.spread(atol), ops.spread(rtol)
    residual, limit, holds = closeness(
        xp, values[0], values[1], rtol=rtol, atol=atol, margin=margin, rounded=ops.rounded
    )
    share = xp.where(residual == 0, 0.0, residual / limit).view(xp.int64) & MAGNITUDE_BITS
    scores = xp.where(holds, xp.minimum(share, _ONE_BITS), xp.clip(share, _ONE_BITS + 1, INFINITY_BITS))
    unsafe = ops.unsafe(values)  # NumPy gives a plain False, since it leaves no row in doubt
    doubt = None if isinstance(unsafe, bool) else unsafe
    return extremes(ops, scores, one, doubt)


def ulps_apart(ops: Ops[SameArray], values: ByColumn[SameArray], zero: SameArray) -> Extremes[SameArray]:
    """Scores the distance in ULPs between the two columns. What is not finite scores infinity."""
    xp = ops.xp
    ranks = ulp_rank(values.view(xp.int64))
    apart = (xp.maximum(ranks[0], ranks[1]) - xp.minimum(ranks[0], ranks[1])).view(xp.uint64)
    finite = xp.isfinite(values[0]) & xp.isfinite(values[1])
    return extremes(ops, xp.where(finite, apart.astype(xp.float64).view(xp.int64), INFINITY_BITS), zero)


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
