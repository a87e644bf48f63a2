"""The runs of a file too large for memory wait in a temporary file, and come back one at a time."""

from __future__ import annotations

import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from verifier.base.errors import VerifierError
from verifier.compare.run import Run
from verifier.results.snapshots import MemberLabel

_NOTHING = np.empty(0)


class SpooledRuns(Mapping[MemberLabel, Run]):
    def __init__(self) -> None:
        self._runs: dict[MemberLabel, tuple[Run, array[int]]] = {}  # with each part's offset and rows
        self._lock = threading.Lock()
        self._size = 0
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lives as long as we do
        except OSError as problem:
            raise _no_room(problem) from None
        weakref.finalize(self, self._file.close)

    def add(self, part: Run) -> bool:
        """The next rows of its member. False if they have other variables than its first."""
        if part.member not in self._runs:
            self._runs[part.member] = (
                replace(part, times=_NOTHING, lines=_NOTHING, values=_NOTHING),
                array("q"),
            )
        if part.names != self._runs[part.member][0].names:
            return False
        self._runs[part.member][1].extend((self._size, len(part.times)))
        data = memoryview(np.vstack([part.times, part.lines.view(np.float64), part.values]).tobytes())
        self._size += len(data)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as problem:
            raise _no_room(problem) from None
        return True

    def cells(self, member: MemberLabel) -> int:
        run, parts = self._runs[member]
        return len(run.names) * sum(parts[1::2])

    def __getitem__(self, member: MemberLabel) -> Run:
        run, parts = self._runs[member]
        table, done = np.empty((2 + len(run.names), sum(parts[1::2]))), 0
        with self._lock:
            for offset, rows in zip(parts[::2], parts[1::2], strict=True):
                self._file.seek(offset)
                part = np.frombuffer(self._file.read(8 * len(table) * rows))
                table[:, done : (done := done + rows)] = part.reshape(len(table), rows)
        return replace(run, times=table[0], lines=table[1].view(np.int64), values=table[2:])

    def __iter__(self) -> Iterator[MemberLabel]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __contains__(self, member: object) -> bool:
        return member in self._runs


def _no_room(problem: OSError) -> VerifierError:
    return VerifierError(
        f"a large file's runs cannot be set aside in {tempfile.gettempdir()}: {problem.strerror}",
        "point TMPDIR at a folder with room for 8 bytes a value",
    )
