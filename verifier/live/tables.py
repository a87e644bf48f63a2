"""A bundle as plain numbers by column. The Python, JAX and C evaluators all work from these."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from verifier.base.errors import VerifierError
from verifier.checks.binding import BoundChecks, BoundInvariant, BoundValueCheck
from verifier.checks.options import assemble, normalise
from verifier.checks.spec import Bundle, Positivity
from verifier.checks.weighted_sum import split_baseline
from verifier.results.snapshots import Layout
from verifier_kernels.summation import nearest_float

ARRAYS = ("conc", "counts")


class InvariantBaseline(NamedTuple):
    value: float
    limit: float
    whole: int  # whole + fraction is the exact baseline times the sum's `scale`
    fraction: float


class InvariantSum:
    """A weighted sum of columns that must stay at its baseline."""

    def __init__(self, bound: BoundInvariant) -> None:
        check = bound.check
        self.columns = tuple(bound.weights)
        self.weights = tuple(map(float, bound.weights.values()))
        # The weights times `scale`, or None where counts are summed as floats.
        self.whole_weights, self.scale = bound.sum.in_whole_numbers()
        self.arrays = check.arrays
        self.strict = check.strict
        self.tolerance = check.tolerance
        # None if the baseline is the sum at a member's first snapshot.
        self.stated_baseline = None if check.baseline == "initial" else check.baseline

    def baseline(self, exact: float | Fraction) -> InvariantBaseline:
        value = nearest_float(exact)
        limit = 0.0
        if math.isfinite(value):
            limit = min(self.tolerance.limit(value), sys.float_info.max)
        return InvariantBaseline(value, limit, *split_baseline(exact, self.scale))


class BundleTables:
    """The checks are bound to columns by the same code as in `batch`, so that the two agree."""

    def __init__(self, bundle: Bundle) -> None:
        checks = assemble(bundle, normalise({}))
        self.bundle = bundle
        self.order = checks.order  # if this is None, the first snapshot gives the width
        named = [len(check.species or ()) for check in checks.checks if isinstance(check, Positivity)]
        self.least_width = len(self.order or ()) or max([1, *named])
        bound = BoundChecks(checks, Layout(self.least_width))
        if others := bound.custom:
            raise VerifierError(f"{others[0].check.name} cannot be checked live", "use `verifier batch`")
        # By array, and whether it stands alone: how far below 0 each column may go, or None if it is free.
        # Without an order there is one entry, for every column.
        columns = range(len(self.order or ()) or 1)
        cases = product(ARRAYS, (False, True))
        self.floors = {(array, alone): _floors(bound.signs(array, alone), columns) for array, alone in cases}
        self.sums = tuple(map(InvariantSum, bound.invariants))


def _floors(signs: list[BoundValueCheck], columns: range) -> tuple[float | None, ...]:
    floors: dict[int, float] = {}
    for sign in sorted(signs, key=lambda sign: -sign.check.limit):  # the tightest comes last, and stays
        covered = columns if sign.columns is None else sign.columns.tolist()
        floors |= dict.fromkeys(covered, sign.check.limit)
    return tuple(map(floors.get, columns))
