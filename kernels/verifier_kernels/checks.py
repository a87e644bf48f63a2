"""The check kernels, written once for NumPy and JAX.

Each gives every row a score, where higher is worse, and reduces the scores by segment. Scores and limits
are int64 that order as the doubles they stand for: integer reductions neither drop a NaN nor read a
subnormal as zero, and XLA's floating-point ones do both.

A kernel takes `ops` and the values, then the arrays that have an entry for each segment, and last the arrays
that all segments share. `columns` selects the columns to check, and None selects all.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from verifier_kernels.arrays import Floats, HostArray, Ints, SameArray
from verifier_kernels.ops import NumpyOps, Ops
from verifier_kernels.summation import rounded_sums, settled_sums

INFINITY_BITS = 0x7FF << 52
MAGNITUDE_BITS = 2**63 - 1
LARGEST_INTEGER_SUM = 2**61  # so that a difference of two sums cannot wrap
_IN_DOUBT = 2**63 - 1  # a score above that of infinity


if TYPE_CHECKING:  # a plain `Extremes` holds NumPy's arrays; Python has such defaults only from 3.13
    import jax
    import typing_extensions

    Scores = typing_extensions.TypeVar("Scores", HostArray, jax.Array, default=HostArray)
else:
    Scores = TypeVar("Scores")


class Extremes(NamedTuple, Generic[Scores]):
    """What a kernel found, with one entry for each segment. Rows count from the start of the values."""

    failures: Scores  # how many rows failed
    first_row: Scores  # the first that failed; meaningless without failures
    worst: Scores  # the highest score
    worst_row: Scores
    in_doubt: Scores | bool  # a scalar: if set, the rest is void and NumPy must decide


Kernel: TypeAlias = Callable[..., Extremes[Any]]
ByColumn: TypeAlias = Annotated[SameArray, "columns rows"]


def score_value(scores: Ints) -> Floats:
    """The doubles that scores stand for."""
    return np.copysign(abs(scores).view(np.float64), scores)


def extremes(
    ops: Ops[SameArray], scores: SameArray, limit: SameArray, doubt: SameArray | None = None
) -> Extremes[SameArray]:
    """A row passes only if its score is at most its segment's limit, a finite double of 0 or more."""
    xp = ops.xp
    if scores.dtype != np.int64 or limit.dtype != np.float64:  # any other types would compare as nonsense
        raise TypeError("limits must be float64, and scores the int64 view of doubles of 0 or more")
    limit = limit.view(xp.int64)
    if doubt is not None:  # XLA would run through all columns again for a second result a row
        scores = xp.where(doubt, _IN_DOUBT, scores)
    worst = ops.along("maximum", scores)
    none = xp.zeros_like(worst)

    def locate() -> tuple[SameArray, SameArray]:
        failing = scores > ops.spread(limit)
        return ops.along("add", failing.astype(xp.int64)), ops.first(failing)

    failures, first_row = ops.when((worst > limit).any(), locate, (none, none))
    in_doubt = doubt is not None and (worst == _IN_DOUBT).any()  # by segment, which leaves padding out
    return Extremes(failures, first_row, worst, ops.first(scores == ops.spread(worst)), in_doubt)


def finiteness(ops: Ops[SameArray], values: ByColumn[SameArray], limit: SameArray) -> Extremes[SameArray]:
    """Scores 1 for a row with a NaN or an infinity."""
    lowest, highest = ops.bounds(values)
    finite = ops.xp.isfinite(lowest) & ops.xp.isfinite(highest)
    return extremes(ops, (~finite).astype(ops.xp.int64), limit)


def time_order(ops: Ops[SameArray], times: ByColumn[SameArray], limit: SameArray) -> Extremes[SameArray]:
    """Scores 1 for a time that is not finite or lies before its predecessor, given as a second column."""
    return extremes(ops, ((times[0] < times[1]) | ~ops.xp.isfinite(times[0])).astype(ops.xp.int64), limit)


def positivity(
    ops: Ops[SameArray], values: ByColumn[SameArray], floor: SameArray, columns: SameArray | None
) -> Extremes[SameArray]:
    """Scores minus a row's lowest value. A NaN scores as minus infinity does, and -0.0 as zero."""
    xp = ops.xp
    lowest, highest = ops.bounds(_select(values, columns))
    bits = lowest.astype(xp.float64, copy=False).view(xp.int64)
    scores = xp.where(bits < 0, bits & MAGNITUDE_BITS, -bits)
    return extremes(ops, xp.where(xp.isnan(lowest) | xp.isnan(highest), INFINITY_BITS, scores), floor)


def float_drift(
    ops: Ops[SameArray],
    values: ByColumn[SameArray],
    limit: SameArray,
    baseline: SameArray,
    columns: SameArray | None,
    weights: SameArray | None,
) -> Extremes[SameArray]:
    """Scores |fsum(weights * row) - baseline|. No weights means all ones."""
    terms = values = _select(values, columns).astype(ops.xp.float64, copy=False)
    if weights is not None:
        terms = ops.rounded(weights[:, None] * values)
    if isinstance(ops, NumpyOps):
        total, doubt = settled_sums(terms, ops), None
    else:
        total, doubt = rounded_sums(ops, terms)
        fails_anyway = ops.any(lambda some: ~ops.xp.isfinite(some), values)
        doubt = (doubt | ops.unsafe(values)) & ~fails_anyway
    return extremes(ops, _drift_scores(ops, total - ops.spread(baseline)), limit, doubt)


def integer_drift(
    ops: Ops[SameArray],
    values: ByColumn[SameArray],
    limit: SameArray,
    whole: SameArray,
    fraction: SameArray,
    columns: SameArray | None,
    weights: SameArray,
    unit: SameArray,
) -> Extremes[SameArray]:
    """Scores |sum(weights * row) - (whole + fraction)| * unit, summing in exact integers."""
    values = _select(values, columns)
    if isinstance(ops, NumpyOps):
        total, doubt = settled_integer_sums(values, weights), None
    else:
        total, doubt = ops.across("add", weights[:, None] * values), _may_wrap(ops, values, weights)
    drift = ((total - ops.spread(whole)).astype(ops.xp.float64) - ops.spread(fraction)) * unit
    return extremes(ops, _drift_scores(ops, drift), limit, doubt)


def settled_integer_sums(values: ByColumn[HostArray], weights: HostArray) -> HostArray:
    """Exact weighted sums in NumPy: int64, or Python integers where that might wrap."""
    if _may_wrap(NumpyOps(np.zeros(1, np.int64), values.shape[1]), values, weights).any():
        values, weights = values.astype(object), weights.astype(object)
    return np.add.reduce(weights[:, None] * values, axis=0)


def _may_wrap(ops: Ops[SameArray], values: ByColumn[SameArray], weights: SameArray) -> SameArray:
    bound = LARGEST_INTEGER_SUM // abs(weights).sum()
    lowest, highest = ops.bounds(values)
    return (highest > bound) | (lowest < -bound)


def _select(values: ByColumn[SameArray], columns: SameArray | None) -> SameArray:
    return values if columns is None else values[columns]


def _drift_scores(ops: Ops[SameArray], difference: SameArray) -> SameArray:
    """Scores the size of each difference. A NaN scores as infinity does."""
    return ops.xp.minimum(difference.view(ops.xp.int64) & MAGNITUDE_BITS, INFINITY_BITS)
