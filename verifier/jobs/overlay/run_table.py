"""Runs that are solved together, laid out as the solvers take them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from verifier.compare.pairing import Pair
from verifier.solving.comparing import RunsToCompare
from verifier.solving.ensemble import EnsembleSolver, SolvedBlock
from verifier.solving.interface import times_of
from verifier_kernels.ops import Array


@dataclass(frozen=True)
class RunTable:
    pairs: list[Pair]
    counts: Array  # of each run's compared rows
    values: Array  # (runs, variables, rows), padded with 0
    times: Array  # (length, runs), padded with each run's last
    starts: Array
    given: dict[str, Array]

    @classmethod
    def of(
        cls,
        runs: Sequence[tuple[Pair, Mapping[str, float]]],
        columns: list[int],
        from_snapshot: Mapping[str, int],
        start: float | None,
        length: int | None,
    ) -> RunTable:
        """Each pair comes with its settings, and gets its values. `from_snapshot` has columns, by setting.

        With no `length`, the times are as long as the longest run's.
        """
        pairs = [pair for pair, _ in runs]
        counts = np.array([pair.rows.stop - pair.rows.start for pair in pairs])
        chosen = slice(None) if columns == list(range(len(pairs[0].run.names))) else np.array(columns)
        for pair in pairs:
            pair.values = pair.run.values[chosen, pair.rows]
        own_times, rows = [pair.run.times[pair.rows] for pair in pairs], int(counts.max())
        real = np.arange(length or rows) < counts[:, None]
        if real.all():
            times, values = np.array(own_times).T, np.array([pair.values for pair in pairs])
        else:
            times, values = np.empty(real.shape).T, np.zeros((len(pairs), len(columns), rows))
            for place, (pair, own) in enumerate(zip(pairs, own_times, strict=True)):
                times[: len(own), place], times[len(own) :, place] = own, own[-1]
                values[place, :, : len(own)] = pair.values
        given = {name: np.array([own[name] for _, own in runs]) for name in runs[0][1]}
        for name, column in from_snapshot.items():
            given[name] = np.array([pair.run.values[column, 0] for pair in pairs])
        starts = np.array([pair.run.times.item(0) for pair in pairs])
        if not from_snapshot:
            starts = np.minimum(starts, 0) if start is None else np.full(len(pairs), start)
        times = _beside_events(times, real.T, starts)
        if (times == times[:, :1]).all():  # the solvers then keep one column
            times = np.broadcast_to(times[:, :1], times.shape)
        return cls(pairs, counts, values, times, starts, given)

    def solved(
        self, solver: EnsembleSolver, places: Array, comparison: RunsToCompare | None = None
    ) -> SolvedBlock:
        given = {name: array[places] for name, array in self.given.items()}
        return solver.block(given, self.starts[places], times_of(self.times, places), comparison=comparison)


def _beside_events(times: Array, real: Array, starts: Array) -> Array:
    """Of several rows at one time, the first is from before an event and the last from after it."""
    repeats = (times[1:] == times[:-1]) & real[1:]
    if not repeats.any():
        return times
    repeats = np.pad(repeats, ((1, 1), (0, 0)))
    side = repeats[:-1].astype(int) - repeats[1:]
    side[times == times[-1]] = 0  # the last row is only written twice
    beside = np.nextafter(times, np.where(side > 0, np.inf, -np.inf))
    return np.where((side != 0) & (times > starts), beside, times)
