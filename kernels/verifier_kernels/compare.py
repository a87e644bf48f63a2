"""The overlay's kernels, which score rows as those of `checks.py` do. A segment is one variable of a run."""

from __future__ import annotations

from verifier_kernels.arrays import SameArray
from verifier_kernels.checks import INFINITY_BITS, MAGNITUDE_BITS, ByColumn, Extremes, extremes
from verifier_kernels.ops import Ops
from verifier_kernels.tolerance import closeness, ulp_rank

_ONE_BITS = 1023 << 52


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
