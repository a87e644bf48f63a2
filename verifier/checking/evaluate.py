"""Runs every check on one array's snapshots and turns the kernels' extremes into tallies."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from verifier.base.tally import FileTally, Sample, Tally
from verifier.checks.binding import FINITENESS, TIME_ORDER, BoundChecks, BoundInvariant
from verifier.checks.weighted_sum import KernelCall, as_floats, exact_array
from verifier.results.snapshots import MemberLabel
from verifier.runtime.backend import PlacedBatch
from verifier.runtime.numpy_backend import NumpyBatch
from verifier_kernels import checks as kernels
from verifier_kernels.checks import Extremes
from verifier_kernels.ops import Array


@dataclass
class Segments:
    """Rows grouped by member. Sequences have an entry a segment, and a file's segments are adjacent."""

    starts: Array
    rows: int
    sources: Array
    numbers: Sequence[int]  # of the member in its file
    labels: Sequence[MemberLabel]
    lines: Callable[[Array], Array]  # of rows
    times: Callable[[Array], Array]
    path_of: Callable[[int], str]
    shares: Array = None  # if given, it is raised to each segment's largest share of an invariant's limit

    @cached_property
    def file_starts(self) -> Array:
        return np.diff(self.sources, prepend=-1).nonzero()[0]

    @cached_property
    def file_rows(self) -> list[int]:
        rows: list[int] = np.diff(self.starts[self.file_starts], append=self.rows).tolist()
        return rows

    @cached_property
    def file_sources(self) -> list[int]:
        sources: list[int] = self.sources[self.file_starts].tolist()
        return sources

    def best_of_each_file(self, *keys: Array) -> Array:
        """The segment that sorts first by the keys, of which the last counts most."""
        if len(self.file_starts) == len(self.starts):
            return self.file_starts
        return np.lexsort((*keys, self.sources))[self.file_starts]


# (segments, rows) to lists of: names, values, limits, and for invariants sums and baselines.
Describe: TypeAlias = Callable[[Array, Array], tuple[list[Any], ...]]
Tallies: TypeAlias = Mapping[int, FileTally]  # by source
Finish: TypeAlias = Callable[[Tallies], None]


def check_times(segments: Segments, times: Array, previous: Array, name: str, tallies: Tallies) -> None:
    """`previous` is NaN at a member's first snapshot. This one runs on the host, which has the times."""
    if np.isfinite(times).all() and not (times < previous).any():
        count_passes(segments, TIME_ORDER, tallies)
        return
    limits = np.zeros(len(segments.starts))
    found = NumpyBatch(np.stack([times, previous]), segments.starts).run(
        KernelCall(kernels.time_order, (limits,))
    )

    def describe(_: Array, rows: Array) -> tuple[list[Any], ...]:
        return [name] * len(rows), times[rows].tolist(), previous[rows].tolist()

    tally_extremes(segments, TIME_ORDER, found, limits, describe, tallies)


def submit_checks(
    segments: Segments,
    batch: PlacedBatch,
    array: str,
    alone: bool,
    checks: BoundChecks,
    first_sums: Mapping[int, Array],
) -> list[Finish]:
    """Hands every kernel to the backend. What it returns waits for each, and adds its result to tallies.

    `first_sums` has, by check, each member's sum at its first snapshot.
    """
    count = len(segments.starts)

    def describe(pick: Any, columns: Array, floor: float, _: Array, rows: Array) -> tuple[list[Any], ...]:
        values = batch.take(rows)
        picked = pick(values) if columns is None else columns[pick(values[columns])]
        names = [checks.name(array, column) for column in picked.tolist()]
        return names, values[picked, np.arange(len(rows))].tolist(), [0.0 - floor] * len(rows)

    limits = np.zeros(count)
    finite = None if batch.dtype == np.int64 else batch.submit(KernelCall(kernels.finiteness, (limits,)))
    whole_sums: list[Callable[[], Extremes]] = []  # the drifts of invariants over every column

    def sums_show_finite() -> bool:
        """A NaN or an infinity would make such a drift infinite. That saves a pass over the values."""
        is_shown = any((drifts().worst < kernels.INFINITY_BITS).all() for drifts in whole_sums)
        return is_shown and not batch.fell_back  # NumPy stands in only for the check that was in doubt

    def finish_finiteness(tallies: Tallies) -> None:
        if finite is None or sums_show_finite() or not (found := finite()).failures.any():
            count_passes(segments, FINITENESS, tallies)
        else:
            describe_first = partial(describe, _first_non_finite, None, 0.0)
            tally_extremes(segments, FINITENESS, found, limits, describe_first, tallies)

    def submit_sign(number: int, columns: Array, floor: float) -> Finish:
        floors = np.full(count, floor)
        result = batch.submit(KernelCall(kernels.positivity, (floors,), (columns,)))
        describe_lowest = partial(describe, _lowest, columns, floor)
        return lambda tallies: tally_extremes(segments, number, result(), floors, describe_lowest, tallies)

    waiting: list[Finish] = [finish_finiteness]
    waiting += (submit_sign(one.number, one.columns, one.check.floor) for one in checks.signs(array, alone))
    for invariant in checks.invariants:
        if array not in invariant.check.arrays:
            continue
        baselines = first_sums.get(invariant.number)
        if baselines is None:
            baselines = exact_array([invariant.check.baseline]).repeat(count)
        result, finish = _submit_invariant(segments, batch, array, invariant, baselines)
        waiting.append(finish)
        if invariant.sum.has_every_column:
            whole_sums.append(result)
    return waiting


def _first_non_finite(values: Array) -> Array:
    return np.isfinite(values).argmin(axis=0)


def _lowest(values: Array) -> Array:
    return values.argmin(axis=0)  # the first NaN, where there is one


def _submit_invariant(
    segments: Segments, batch: PlacedBatch, array: str, invariant: BoundInvariant, baselines: Array
) -> tuple[Callable[[], Extremes], Finish]:
    limits = drift_limits(invariant, as_floats(baselines))
    result = cache(batch.submit(invariant.sum.call(batch.dtype, limits, baselines)))

    def describe(found: Extremes, drifts: Array, chosen: Array, rows: Array) -> tuple[list[Any], ...]:
        names, limit_list = [array] * len(rows), limits[chosen].tolist()
        if not found.failures.any():
            return names, drifts[chosen].tolist(), limit_list
        values = batch.take(rows)
        call = invariant.sum.call(batch.dtype, limits[chosen], baselines[chosen])
        drift_list = kernels.score_value(NumpyBatch(values, np.arange(len(rows))).run(call).worst).tolist()
        sums, expected = (
            [
                _shown(number) if drift > limit else None
                for number, drift, limit in zip(numbers.tolist(), drift_list, limit_list, strict=True)
            ]
            for numbers in (invariant.sum.sums(values), baselines[chosen])
        )
        return names, drift_list, limit_list, sums, expected

    def finish(tallies: Tallies) -> None:
        found = result()
        drifts = kernels.score_value(found.worst)
        relative = relative_drifts(drifts, as_floats(baselines))
        tally_extremes(
            segments, invariant.number, found, limits, partial(describe, found, drifts), tallies, relative
        )

    return result, finish


def drift_limits(invariant: BoundInvariant, baselines: Array) -> Array:
    limits = np.minimum(invariant.check.tolerance.limit(baselines), sys.float_info.max)
    return np.where(np.isfinite(baselines), limits, 0.0)


def relative_drifts(drifts: Array, baselines: Array) -> Array:
    return np.where(np.isfinite(baselines), np.where(baselines != 0, drifts / abs(baselines), 0.0), np.inf)


def _shown(number: Any) -> float:
    shown: float = number if isinstance(number, int) else float(number)
    return shown


def count_passes(segments: Segments, number: int, tallies: Tallies) -> None:
    for source, rows in zip(segments.file_sources, segments.file_rows, strict=True):
        tallies[source].add(number, Tally(rows))


def tally_extremes(
    segments: Segments,
    number: int,
    found: Extremes,
    limits: Array,
    describe: Describe,
    tallies: Tallies,
    relative: Array = None,
) -> None:
    files = segments.file_starts
    sizes = kernels.score_value(found.worst)
    shares = np.where(sizes > 0, sizes / limits, 0.0)
    chosen = segments.best_of_each_file(segments.lines(found.worst_row), -sizes, -shares)
    badness = zip(shares[chosen].tolist(), sizes[chosen].tolist(), strict=True)
    worst = _samples(segments, chosen, found.worst_row[chosen], describe)
    first = _first_failures(segments, number, found, describe, tallies) if found.failures.any() else {}
    drifts = ([0.0] * len(files),) * 2
    if relative is not None and segments.shares is not None:
        np.maximum(segments.shares, shares, out=segments.shares)
    if relative is not None:
        drifts = np.maximum.reduceat(sizes, files).tolist(), np.maximum.reduceat(relative, files).tolist()
    failures = np.add.reduceat(found.failures, files).tolist()
    for source, rows, failed, sample, bad, most, most_relative in zip(
        segments.file_sources, segments.file_rows, failures, worst, badness, *drifts, strict=True
    ):
        tallies[source].add(number, Tally(rows, failed, first.get(source), sample, bad, most, most_relative))


def _first_failures(
    segments: Segments, number: int, found: Extremes, describe: Describe, tallies: Tallies
) -> dict[int, Sample]:
    """Notes each member's first failure, and returns each file's."""
    failed = found.failures.nonzero()[0]
    samples = _samples(segments, failed, found.first_row[failed], describe)
    first: dict[int, Sample] = {}
    for segment, source, sample in zip(
        failed.tolist(), segments.sources[failed].tolist(), samples, strict=True
    ):
        tallies[source].add_failure(segments.numbers[segment], number, sample)
        if sample.line < first.setdefault(source, sample).line:
            first[source] = sample
    return first


def _samples(segments: Segments, chosen: Array, rows: Array, describe: Describe) -> list[Sample]:
    names, *numbers = describe(chosen, rows)
    paths = map(segments.path_of, segments.sources[chosen].tolist())
    members = [segments.labels[segment] for segment in chosen.tolist()]
    return list(
        map(
            Sample,
            paths,
            segments.lines(rows).tolist(),
            names,
            segments.times(rows).tolist(),
            members,
            *numbers,
        )
    )
