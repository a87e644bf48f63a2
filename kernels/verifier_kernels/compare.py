"""The overlay's kernels, which score rows as those of `checks.py` do. A segment is one variable of a run."""

from __future__ import annotations

from typing import Annotated

from verifier_kernels.arrays import Array
from verifier_kernels.checks import INFINITY_BITS, MAGNITUDE_BITS, Extremes, extremes
from verifier_kernels.ops import NumpyOps, Ops
from verifier_kernels.tolerance import closeness, ulp_rank

_ONE_BITS = 1023 << 52


def share_of_limit(
    ops: Ops, values: Annotated[Array, "columns rows"], one: Array, atol: Array, rtol: Array
) -> Extremes:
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
    doubt = None if isinstance(ops, NumpyOps) else ops.unsafe(values)
    return extremes(ops, scores, one, doubt)


def ulps_apart(ops: Ops, values: Annotated[Array, "columns rows"], zero: Array) -> Extremes:
    """Scores the distance in ULPs between the two columns. What is not finite scores infinity."""
    xp = ops.xp
    ranks = ulp_rank(values.view(xp.int64))
    apart = (xp.maximum(ranks[0], ranks[1]) - xp.minimum(ranks[0], ranks[1])).view(xp.uint64)
    finite = xp.isfinite(values[0]) & xp.isfinite(values[1])
    return extremes(ops, xp.where(finite, apart.astype(xp.float64).view(xp.int64), INFINITY_BITS), zero)
