"""A bundle as plain numbers by column. The Python, JAX and C evaluators all work from these."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from verifier.base.errors import VerifierError
from verifier.checks.binding import BoundChecks, BoundInvariant, BoundValueCheck
from verifier.checks.options import assemble, normalise
from verifier.checks.spec import Bundle, Positivity
from verifier.checks.weighted_sum import split_baseline
from verifier.results.snapshots import Layout
from verifier_kernels.summation import nearest_float
from verifier_kernels.tolerance import Tolerance

ARRAYS = ("conc", "counts")


class InvariantBaseline(NamedTuple):
    value: float
    limit: float
    whole: int  # whole + fraction is the exact baseline times the sum's `scale`
    fraction: float


@dataclass(frozen=True, slots=True)
class InvariantSum:
    """A weighted sum of columns that must stay at its baseline."""

    columns: tuple[int, ...]
    weights: tuple[float, ...]
    whole_weights: tuple[int, ...] | None  # times `scale`; None where counts are summed as floats
    scale: int
    arrays: tuple[str, ...]
    strict: bool
    tolerance: Tolerance
    stated_baseline: float | None  # None if the baseline is the sum at a member's first snapshot

    def baseline(self, exact: float | Fraction) -> InvariantBaseline:
        value = nearest_float(exact)
        limit = 0.0
        if math.isfinite(value):
            limit = min(self.tolerance.limit(value), sys.float_info.max)
        return InvariantBaseline(value, limit, *split_baseline(exact, self.scale))


@dataclass(frozen=True)
class BundleTables:
    bundle: Bundle
    order: tuple[str, ...] | None  # None: the first snapshot gives the width
    least_width: int
    # By array, and whether it stands alone: how far below 0 each column may go, or None if it is free.
    # Without an order there is one entry, for every column.
    floors: dict[tuple[str, bool], tuple[float | None, ...]]
    sums: tuple[InvariantSum, ...]


def tables_of(bundle: Bundle) -> BundleTables:
    """The checks are bound to columns by the same code as in `batch`, so that the two agree."""
    checks = assemble(bundle, normalise({}))
    if checks.order:
        width = len(checks.order)
    else:
        width = max([1, *(len(one.species or ()) for one in checks.checks if isinstance(one, Positivity))])
    bound = BoundChecks(checks, Layout(width))
    if bound.others:
        raise VerifierError(f"{bound.others[0].check.name} cannot be checked live", "use `verifier batch`")
    columns = range(len(checks.order or ()) or 1)
    floors = {
        (array, alone): _floors(bound.signs(array, alone), columns)
        for array in ARRAYS
        for alone in (False, True)
    }
    return BundleTables(bundle, checks.order, width, floors, tuple(map(_sum, bound.invariants)))


def _floors(signs: list[BoundValueCheck], columns: range) -> tuple[float | None, ...]:
    floors: dict[int, float] = {}
    for sign in sorted(signs, key=lambda sign: -sign.check.limit):  # the tightest comes last, and stays
        covered = columns if sign.columns is None else sign.columns.tolist()
        floors |= dict.fromkeys(covered, sign.check.limit)
    return tuple(map(floors.get, columns))


def _sum(bound: BoundInvariant) -> InvariantSum:
    check = bound.check
    whole_weights, scale = bound.sum.in_whole_numbers()
    return InvariantSum(
        columns=tuple(bound.weights),
        weights=tuple(map(float, bound.weights.values())),
        whole_weights=whole_weights,
        scale=scale,
        arrays=check.arrays,
        strict=check.strict,
        tolerance=check.tolerance,
        stated_baseline=None if check.baseline == "initial" else check.baseline,
    )
