"""A second look at a file that drifted: does its own rounding explain every failing row?"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verifier.base.tally import FileTally
from verifier.checking.members import FileState, Grouping, Member, group_by_member, previous_times
from verifier.checks.binding import BoundChecks, BoundInvariant
from verifier.checks.spec import CheckSet, Invariant
from verifier.results.inputs import InputFile
from verifier.results.precision import Rounding, rounding_of
from verifier.results.reader import FilePiece, Reader
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Chunk, Form, Layout
from verifier_kernels.ops import Array

_CELLS = 1 << 16  # a chunk


class Explanation(NamedTuple):
    rounding: Rounding
    supported: float  # the tightest absolute tolerance that the rounding could never break

    @property
    def advice(self) -> str:
        unit = 10.0 ** (math.floor(math.log10(self.supported)) - 1)
        atol = math.ceil(self.supported / unit) * unit
        return f"the file's {self.rounding} can explain that: save more digits, or give --atol {atol:.2g}"


@dataclass
class SecondLook:
    """For the files that share one set of checks."""

    checks: CheckSet
    expected: Expectation

    def __post_init__(self) -> None:
        self._bound: dict[Layout, BoundChecks] = {}

    def explain(
        self, source: InputFile, found: FileTally, until: int | None = None
    ) -> dict[int, Explanation]:
        """By check: the strict invariants whose every miss, up to the line `until`, may be rounding."""
        drifted = {
            number: tally.failures
            for number, tally in found.checks.items()
            if tally.failures
            and math.isfinite(tally.max_abs_drift)
            and isinstance(self.checks.checks[number], Invariant)
            and self.checks.is_strict(number)
        }
        if not drifted or (rounding := rounding_of(source, self.expected)) is None:
            return {}
        rows = _Rows(rounding, until)
        files = defaultdict[int, FileState](FileState)
        for chunk in Reader(self.expected, self._capacity).chunks([FilePiece(0, source)]):
            grouping = group_by_member(chunk, files)
            previous_times(chunk, grouping)  # moves the members on
            for invariant in self._bound[chunk.layout].invariants:
                if invariant.number in drifted:
                    rows.add(chunk, grouping, invariant)
            if rows.unexplained >= drifted.keys() or (until is not None and chunk.lines[0] > until):
                break
        # Counting leaves out no miss: not one of integer counts, nor one in a file that has since changed.
        return {
            number: Explanation(rounding, rows.supported[number])
            for number, failures in drifted.items()
            if number in rows.rounded - rows.unexplained and rows.explained[number] == failures
        }

    def _capacity(self, layout: Layout) -> int:
        if layout not in self._bound:
            self._bound[layout] = BoundChecks(self.checks, layout)
        return max(1, _CELLS // layout.width)


class _Rows:
    def __init__(self, rounding: Rounding, until: int | None) -> None:
        self._rounding = rounding
        self._until = math.inf if until is None else until
        self._first: dict[tuple[Member, int, int], tuple[float, float]] = {}  # the sum and its error
        self.explained = Counter[int]()
        self.unexplained: set[int] = set()
        self.rounded: set[int] = set()  # the sums that are not of exact counts alone
        self.supported = defaultdict[int, float](float)

    def add(self, chunk: Chunk, grouping: Grouping, invariant: BoundInvariant) -> None:
        number, check = invariant.number, invariant.check
        columns, weights = list(invariant.weights), abs(np.array(list(invariant.weights.values()), float))
        for form, cells in [(Form.FLOATS, chunk.floats), (Form.FLOAT_COUNTS, chunk.counts.view(np.float64))]:
            part = grouping.where((chunk.forms & int(form) != 0) & (chunk.lines <= self._until))
            if part is None:
                continue
            values = part.of(cells)
            if not self._rounding.keeps_integers or (values[columns] != np.rint(values[columns])).any():
                self.rounded.add(number)
            with np.errstate(all="ignore"):
                sums = invariant.sum.sums(values)
                errors = (weights[:, None] * self._rounding.error(values[columns])).sum(axis=0)
                if check.baseline == "initial":
                    baselines, first_errors = self._firsts(part, (number, form), sums, errors)
                    errors = errors + first_errors
                else:
                    baselines = np.full(part.rows, float(check.baseline))
                drifts, limits = abs(sums - baselines), check.tolerance.limit(baselines)
                missed, allowed = ~(drifts <= limits), limits + errors
            if not (drifts[missed] <= allowed[missed]).all() or not np.isfinite(allowed).all():
                self.unexplained.add(number)
            self.explained[number] += int(missed.sum())
            self.supported[number] = max(self.supported[number], float(allowed.max()))

    def _firsts(self, part: Grouping, key: tuple[int, int], sums: Array, errors: Array) -> Array:
        pairs = [
            self._first.setdefault((member, *key), (sums.item(start), errors.item(start)))
            for member, start in zip(part.members, part.starts.tolist(), strict=True)
        ]
        return np.array(pairs).T.repeat(np.diff(part.starts, append=part.rows), axis=1)


def only_these_fail(checks: CheckSet, found: FileTally, numbers: Collection[int]) -> bool:
    return all(
        n in numbers or not tally.failures or not checks.is_strict(n) for n, tally in found.checks.items()
    )
