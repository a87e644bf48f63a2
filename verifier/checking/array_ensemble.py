"""Checks an ensemble that lies in arrays, a block of members at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from verifier.base.tally import FileTally
from verifier.checking.evaluate import Segments, check_times, submit_checks
from verifier.checks.binding import BoundChecks
from verifier.results.snapshots import MemberLabel
from verifier.runtime.backend import Backend
from verifier_kernels.ops import Array

PATH = "<arrays>"


@dataclass
class Ensemble:
    times: Array  # (members, times), or (1, times) for all
    arrays: dict[str, Array]  # (members, times, columns)
    checks: BoundChecks
    backend: Backend
    path: str = PATH
    numbers: Array = None  # of the members in a larger ensemble, whose `labels` are given too
    labels: Sequence[MemberLabel] | None = None
    shares: Array = None  # by member; see Segments

    def blocks(self, rows: int) -> list[tuple[range, range]]:
        """Whole members where they fit in `rows`, otherwise stretches of one."""
        members, length, _ = next(iter(self.arrays.values())).shape
        step = 1 << max((rows // length).bit_length() - 1, 0)  # JAX pads the members to a power of two
        return [
            (range(members)[first : first + step], range(length)[start : start + rows])
            for first in range(0, members, step)
            for start in range(0, length, rows)
        ]

    def check(self, block: tuple[range, range]) -> FileTally:
        members, steps = (slice(axis.start, axis.stop) for axis in block)
        tallies = defaultdict[int, FileTally](FileTally)
        times = self.times if len(self.times) == 1 else self.times[members]
        segments = self.segments(*block, times)
        previous = np.full((len(times), len(block[1])), np.nan)
        previous[:, steps.start == 0 :] = times[:, max(steps.start - 1, 0) : steps.stop - 1]
        shape = tuple(map(len, block))
        with self.backend.scope():
            own, before = (np.broadcast_to(array, shape).ravel() for array in (times[:, steps], previous))
            check_times(segments, own, before, "t", tallies)
            for name, array in self.arrays.items():
                batch = self.backend.dense(_widened(array[members, steps]))
                first_sums = {}
                if self.checks.from_first_snapshot:
                    first = _widened(np.asarray(array[members, 0])).T
                    first_sums = {
                        bound.number: bound.sum.sums(first) for bound in self.checks.from_first_snapshot
                    }
                alone = len(self.arrays) == 1
                for finish in submit_checks(segments, batch, name, alone, self.checks, first_sums):
                    finish(tallies)
        return tallies[0]

    def segments(self, members: range, steps: range, times: Array) -> Segments:
        length = len(steps)
        numbers = (
            np.arange(members.start, members.stop)
            if self.numbers is None
            else self.numbers[members.start : members.stop]
        )
        return Segments(
            np.arange(len(members)) * length,
            len(members) * length,
            np.zeros(len(members), np.int64),
            numbers.tolist(),
            members if self.labels is None else [self.labels[number] for number in numbers.tolist()],
            lambda rows: numbers[rows // length] * times.shape[1] + steps.start + rows % length,
            lambda rows: times[rows // length % len(times), steps.start + rows % length],
            lambda _: self.path,
            None if self.shares is None else self.shares[members.start : members.stop],
        )


def _widened(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)
    return array
