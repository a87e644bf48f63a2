"""Whole trajectories, put together from the readers' chunks. The batch checks run in the same pass."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.tally import FileTally
from verifier.checking.chunk_checks import PlacedChunk
from verifier.checking.members import FileState, Grouping
from verifier.checks.binding import BoundChecks
from verifier.checks.spec import CheckSet
from verifier.compare.run import Run
from verifier.compare.spool import SpooledRuns
from verifier.results.inputs import InputFile
from verifier.results.jsonl import FilePiece
from verifier.results.reader import Reader
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Chunk, Form, Layout, MemberLabel
from verifier.runtime.backend import Backend, rows_per_chunk
from verifier_kernels.ops import Array

MOST_HELD = 1 << 22  # values of one file in memory

_COUNTS = Form.INTEGER_COUNTS | Form.FLOAT_COUNTS


@dataclass
class Read:
    files: dict[int, Mapping[MemberLabel, Run]]  # those that were read to their end
    tallies: Mapping[int, FileTally]
    pieces: list[FilePiece]

    @property
    def runs(self) -> list[Run]:
        return [run for members in self.files.values() for run in members.values()]


class RunReader:
    def __init__(self, checks: CheckSet, expected: Expectation, backend: Backend) -> None:
        self._checks, self.expected, self._backend = checks, expected, backend
        self._bound: dict[Layout, BoundChecks] = {}

    def read(self, sources: Mapping[int, InputFile]) -> Read:
        pieces = [FilePiece(index, source) for index, source in sources.items()]
        files, tallies = defaultdict[int, FileState](FileState), defaultdict[int, FileTally](FileTally)
        parts = defaultdict[int, dict[MemberLabel, list[Run]]](dict)
        spools: dict[int, SpooledRuns] = {}
        held: Counter[int] = Counter()  # values
        problems: dict[int, VerifierError] = {}
        for chunk in Reader(self.expected, self._capacity).chunks(pieces):
            placed = PlacedChunk(chunk, self._bound[chunk.layout], files, lambda index: sources[index].name)
            for index, tally in placed.tallies(self._backend).items():
                if tallies.setdefault(index, tally) is not tally:
                    tallies[index].absorb(tally)
            for run in self._runs(chunk, placed.grouping, sources, problems):
                own = parts[run.index].setdefault(run.member, [])
                if own and own[0].names != run.names:
                    problems.setdefault(run.index, _changed_arrays(run, 0))
                else:
                    own.append(run)
            for span in chunk.spans:
                held[span.source] += (span.stop - span.start) * (chunk.layout.width + 2)
                if held[span.source] > MOST_HELD and span.source not in problems:
                    try:
                        _set_aside(parts.pop(span.source, {}), spools, span.source)
                    except VerifierError as error:
                        problems[span.source] = error
        members: dict[int, Mapping[MemberLabel, Run]] = {}
        for piece in pieces:
            piece.error = piece.error or problems.get(piece.index)
            if piece.error is None and piece.index in spools:
                members[piece.index] = spools[piece.index]
            elif piece.error is None and piece.index in parts:
                members[piece.index] = {label: _joined(own) for label, own in parts.pop(piece.index).items()}
        return Read(members, tallies, pieces)

    def _capacity(self, layout: Layout) -> int:
        if layout not in self._bound:
            self._bound[layout] = BoundChecks(self._checks, layout)
        return rows_per_chunk(self._backend, layout.width, None)

    def _runs(
        self,
        chunk: Chunk,
        grouping: Grouping,
        sources: Mapping[int, InputFile],
        problems: dict[int, VerifierError],
    ) -> list[Run]:
        times, lines, forms, floats = map(grouping.of, (chunk.times, chunk.lines, chunk.forms, chunk.floats))
        params = {row: given for span in chunk.spans for row, given in span.params}
        first_rows = grouping.chunk_rows(grouping.starts).tolist()
        has_counts = forms.max() > Form.FLOATS
        counts = grouping.of(chunk.counts) if has_counts else floats
        names = self._names(chunk.layout, "conc")
        runs = []
        stops = [*grouping.starts[1:].tolist(), grouping.rows]
        for member, start, stop, row in zip(
            grouping.members, grouping.starts.tolist(), stops, first_rows, strict=True
        ):
            own = slice(start, stop)
            run = Run(
                sources[member.source],
                member.source,
                member.label,
                names,
                times[own],
                lines[own],
                floats[:, own],
                params.get(row, {}),
            )
            if has_counts and (problem := self._add_counts(run, chunk.layout, forms[own], counts[:, own])):
                problems.setdefault(run.index, problem)
            runs.append(run)
        return runs

    def _names(self, layout: Layout, array: str) -> tuple[str, ...]:
        return (
            layout.names
            or self.expected.order
            or tuple(f"{array}[{column}]" for column in range(layout.width))
        )

    def _add_counts(self, run: Run, layout: Layout, forms: Array, counts: Array) -> VerifierError | None:
        """Beside `conc`, counts are variables of their own, such as `counts[S]`."""
        arrays = (forms & int(Form.FLOATS)) + 2 * (forms & _COUNTS > 0)
        if arrays.min() != arrays.max():
            return _changed_arrays(run, int((arrays != arrays[0]).argmax()))
        if arrays[0] == Form.FLOATS:
            return None
        integers = forms & int(Form.INTEGER_COUNTS) > 0
        if (too_large := integers & ((counts > 2**53) | (counts < -(2**53))).any(axis=0)).any():
            line = int(run.lines[too_large.argmax()])
            return VerifierError(
                "a count is beyond 2^53, where float64 would round it",
                "check it with batch",
                path=run.source.path,
                line=line,
            )
        values, names = np.where(integers, counts, counts.view(np.float64)), self._names(layout, "counts")
        if arrays[0] & Form.FLOATS:
            names = run.names + tuple(f"counts[{name}]" if self.expected.order else name for name in names)
            values = np.vstack([run.values, values])
        run.names, run.values = names, values
        return None


def _set_aside(parts: Mapping[MemberLabel, list[Run]], spools: dict[int, SpooledRuns], index: int) -> None:
    if index not in spools:
        spools[index] = SpooledRuns()
    for own in parts.values():
        for part in own:
            if not spools[index].add(part):
                raise _changed_arrays(part, 0)


def _joined(parts: Sequence[Run]) -> Run:
    run = parts[0]
    if len(parts) > 1:
        run.times, run.lines, run.values = (
            np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in ("times", "lines", "values")
        )
    return run


def _changed_arrays(run: Run, row: int) -> VerifierError:
    return VerifierError(
        "the snapshots do not all have the same arrays",
        'write "conc", "counts" or both on every line',
        path=run.source.path,
        line=int(run.lines[row]),
    )
