"""Turns what the fused kernel's checks found into tallies, as `evaluate` does for the array kernels."""

from __future__ import annotations

from functools import partial

import numpy as np

from verifier.base.tally import FileTally
from verifier.checking.evaluate import (
    CheckResult,
    RowDetails,
    Segments,
    count_passes,
    drift_limits,
    relative_drifts,
    tally_extremes,
    where_failing,
)
from verifier.checks.binding import FINITENESS, TIME_ORDER, BoundChecks
from verifier.solving.watching import CheckRecord
from verifier_kernels.arrays import Floats, Ints


def tally_records(segments: Segments, records: dict[int, CheckRecord], checks: BoundChecks) -> FileTally:
    """Each segment is one member. `records` is keyed by the check's number."""
    tallies = {0: FileTally()}
    count_passes(segments, TIME_ORDER, tallies)  # a member whose times do not ascend is not solved
    floors = {FINITENESS: 0.0} | {sign.number: sign.check.floor for sign in checks.signs("flat", True)}
    invariants = {bound.number: bound for bound in checks.invariants}
    for number, record in records.items():
        found = record.extremes(segments.starts)
        if number == FINITENESS and not record.failures.any():
            count_passes(segments, number, tallies)
        elif number in floors:
            describe = partial(_describe_variable, segments, record, checks, floors[number])
            limits = np.full(len(segments.starts), floors[number])
            tally_extremes(segments, CheckResult(number, found, limits, describe), tallies)
        else:
            limits = drift_limits(invariants[number], record.baseline)
            relative = relative_drifts(record.worst_score, record.baseline)
            describe = partial(_describe_sum, segments, record, limits, invariants[number].check.baseline)
            tally_extremes(segments, CheckResult(number, found, limits, describe, relative), tallies)
    return tallies[0]


def _at_rows(segments: Segments, record: CheckRecord, members: Ints, rows: Ints) -> tuple[Floats, Ints]:
    """The values and the variables at the rows, each of which is its member's worst or its first failure."""
    is_worst = rows - segments.starts[members] == record.worst_row[members]
    values = np.where(is_worst, record.worst_value[members], record.first_value[members])
    variables = np.where(is_worst, record.worst_variable[members], record.first_variable[members])
    return values, variables.astype(np.int64)


def _describe_variable(
    segments: Segments, record: CheckRecord, checks: BoundChecks, floor: float, members: Ints, rows: Ints
) -> RowDetails:
    values, variables = _at_rows(segments, record, members, rows)
    names = [checks.name("flat", column) for column in variables.tolist()]
    return RowDetails(names, values.tolist(), [0.0 - floor] * len(rows))


def _describe_sum(
    segments: Segments, record: CheckRecord, limits: Floats, stated: float | str, members: Ints, rows: Ints
) -> RowDetails:
    """A stated baseline is shown as it was written, which may be an integer that no double holds."""
    sums, baselines = _at_rows(segments, record, members, rows)[0], record.baseline[members]
    drifts = abs(sums - baselines)
    fails = drifts > limits[members]
    shown = baselines.tolist() if isinstance(stated, str) else [stated] * len(rows)
    totals, expected = where_failing(sums.tolist(), fails), where_failing(shown, fails)
    return RowDetails(["flat"] * len(rows), drifts.tolist(), limits[members].tolist(), totals, expected)
