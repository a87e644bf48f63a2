"""A bundle as plain numbers by column. The Python, JAX and C evaluators all work from these."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from verifier.base.tolerance import Tolerance
from verifier.checks.binding import BoundChecks, BoundInvariant, BoundPositivity
from verifier.checks.options import assemble, normalised
from verifier.checks.spec import Bundle, Positivity
from verifier.checks.weighted_sum import split_baseline
from verifier.results.snapshots import Layout
from verifier_kernels.summation import nearest_float

ARRAYS = ("conc", "counts")


class InvariantBaseline(NamedTuple):
    value: float
    limit: float
    whole: int  # with `fraction`: the exact baseline times the sum's `scale`
    fraction: float


@dataclass(frozen=True, slots=True)
class Sum:
    columns: tuple[int, ...]
    weights: tuple[float, ...]
    whole_weights: tuple[int, ...] | None  # times `scale`; None where counts are summed as floats
    scale: int
    arrays: tuple[str, ...]
    strict: bool
    tolerance: Tolerance
    stated: float | None  # the baseline; None for the sum at a member's first snapshot

    def baseline(self, exact: float | Fraction) -> InvariantBaseline:
        value = nearest_float(exact)
        limit = min(self.tolerance.limit(value), sys.float_info.max) if math.isfinite(value) else 0.0
        return InvariantBaseline(value, limit, *split_baseline(exact, self.scale))


@dataclass(frozen=True)
class Tables:
    bundle: Bundle
    order: tuple[str, ...] | None  # None: the first snapshot gives the width
    least_width: int
    # By array, and whether it stands alone: how far below 0 each column may go, or None if it is free.
    # Without an order there is one entry, for every column.
    floors: dict[tuple[str, bool], tuple[float | None, ...]]
    sums: tuple[Sum, ...]


def tables_of(bundle: Bundle) -> Tables:
    """Placed on columns by the code that `batch` uses."""
    checks = assemble(bundle, normalised({}))
    listed = [len(check.species or ()) for check in checks.checks if isinstance(check, Positivity)]
    width = len(checks.order) if checks.order else max([1, *listed])
    bound = BoundChecks(checks, Layout(width))
    columns = range(width if checks.order else 1)
    floors = {
        (array, alone): _floors(bound.signs(array, alone), columns)
        for array in ARRAYS
        for alone in (False, True)
    }
    return Tables(bundle, checks.order, width, floors, tuple(map(_sum, bound.invariants)))


def _floors(signs: list[BoundPositivity], columns: range) -> tuple[float | None, ...]:
    floors: dict[int, float] = {}
    for sign in sorted(signs, key=lambda sign: -sign.check.floor):  # the tightest comes last, and stays
        floors |= dict.fromkeys(columns if sign.columns is None else sign.columns.tolist(), sign.check.floor)
    return tuple(map(floors.get, columns))


def _sum(bound: BoundInvariant) -> Sum:
    check = bound.check
    whole_weights, scale = bound.sum.in_whole_numbers()
    return Sum(
        tuple(bound.weights),
        tuple(map(float, bound.weights.values())),
        whole_weights,
        scale,
        check.arrays,
        check.strict,
        check.tolerance,
        None if check.baseline == "initial" else check.baseline,
    )
