"""Pairs runs with references that are files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError, place
from verifier.base.wording import exact, listed
from verifier.checks.binding import TIME_ORDER
from verifier.compare.alignment import Alignment, align
from verifier.compare.pairing import Ledger, Pair, time_slack
from verifier.compare.rules import Rules
from verifier.compare.run import Run
from verifier.compare.runs import RunReader
from verifier.jobs.overlay.reference_files import ReferenceFiles
from verifier.results.inputs import InputFile
from verifier.results.names import match_names
from verifier.results.snapshots import MemberLabel
from verifier_kernels.ops import Array


@dataclass
class _Reference:
    members: Mapping[MemberLabel, Run]
    unread: tuple[str, ...]  # its columns that are not variables


@dataclass
class _Columns:
    variables: tuple[str, ...]
    in_run: Array
    in_reference: Array
    missing: list[str]
    notes: dict[str, None]


@dataclass
class _Grid:
    """What a set of times gives against one reference. Runs that share both share this."""

    key: tuple[Any, ...] = ()
    rows: slice = field(default_factory=lambda: slice(0))
    alignment: Alignment | None = None
    peaks: Array = None
    is_clean: bool = False  # it gave no finding


class FileReferences:
    def __init__(self, files: ReferenceFiles, reader: RunReader, rules: Rules) -> None:
        self._files, self._reader, self._rules = files, reader, rules
        self._columns: dict[tuple[tuple[str, ...], tuple[str, ...]], _Columns] = {}
        self._only: dict[int, _Reference | VerifierError] = {}
        if files.is_one_for_all:
            self._only = self._load([0])
            if isinstance(only := self._only[0], VerifierError):
                raise only
            rules.chosen(next(iter(only.members.values())).names, "the reference")

    def pairing(
        self, files: Mapping[int, Mapping[MemberLabel, Run]], sources: Mapping[int, InputFile], ledger: Ledger
    ) -> Callable[[Sequence[Run]], Iterator[Pair]]:
        """Loads these files' references. The result pairs any of their runs."""
        numbers = {index: self._files.number_for(sources[index]) for index in files}
        loaded = self._only or self._load(
            list({one: None for one in numbers.values() if isinstance(one, int)})
        )
        for number, one in loaded.items():
            ledger.used.add(self._files.sources[number].name)
            if isinstance(one, _Reference) and one.unread:
                ledger.notes[f"in the reference, but not read as variables: {listed(one.unread)}"] = None

        def pairs(runs: Sequence[Run]) -> Iterator[Pair]:
            grid = _Grid()
            for run in runs:
                found = loaded[number] if isinstance(number := numbers[run.index], int) else number
                is_first = run.member == next(iter(files[run.index]))  # it speaks for the whole file
                if isinstance(found, VerifierError):
                    message = f"it has no usable reference: {found}"
                    yield from [Pair(run).add("no_reference", "error", "reference", message)] * is_first
                    continue
                members = found.members
                reference = members.get(run.member) if len(members) > 1 else next(iter(members.values()))
                if reference is None:
                    yield Pair(run).add(
                        "no_reference", "error", "reference", "the reference has no such member"
                    )
                else:
                    yield self._pair(run, reference, found.unread, grid, ledger.notes)
                if is_first and len(members) > 1 and (absent := members.keys() - files[run.index].keys()):
                    message = f"the reference's members {listed(sorted(map(str, absent)))} are missing"
                    yield Pair(run).add("coverage", "fail", "member", message)

        return pairs

    def _load(self, numbers: list[int]) -> dict[int, _Reference | VerifierError]:
        read = self._reader.read({number: self._files.sources[number] for number in numbers})
        loaded: dict[int, _Reference | VerifierError] = {}
        for piece in read.pieces:
            number, path = piece.index, piece.source.name
            if piece.error is not None:
                piece.error.path = path  # as the user gave it, on a worker too
            order = read.tallies[number].checks.get(TIME_ORDER)
            if order is not None and order.first is not None:
                loaded[number] = VerifierError("its time is out of order", "correct it").at(
                    path, order.first.line
                )
            elif piece.layout is None or not (members := read.files.get(number)):
                loaded[number] = piece.error or VerifierError("it holds no snapshots", "write it again").at(
                    path, 1
                )
            else:  # a lone member serves every run, and so is read back only once
                loaded[number] = _Reference(
                    members if len(members) > 1 else dict(members), piece.layout.ignored
                )
        return loaded

    def _pair(
        self, run: Run, reference: Run, unread: tuple[str, ...], grid: _Grid, notes: dict[str, None]
    ) -> Pair:
        pair = Pair(run, original=reference)
        if (
            run.source.size == reference.source.size
            and run.source.size
            and os.path.samefile(run.source.path, reference.source.path)
        ):
            notes["a file was compared with itself"] = None
        if unread and (both := self._rules.wanted_among(match_names(unread, run.names))):
            return pair.add(
                "no_reference", "error", "reference", f"the reference's {listed(both)} holds no numbers"
            )
        try:
            columns = self._match(run.names, reference.names)
        except VerifierError as error:
            return pair.add("error", "error", "input", error.message)
        notes |= columns.notes
        key = reference, run.names, run.times.tobytes()
        if key != grid.key or not grid.is_clean:
            grid.key = key
            self._align(pair, reference, columns, grid, notes)
            grid.is_clean = not pair.findings
        if columns.missing:
            total = len(columns.missing) + len(columns.variables)
            message = f"{listed(columns.missing)} is missing: {len(columns.variables)} of {total} compared"
            pair.add(
                "missing_variable", "fail", columns.missing[0], f"{message}; the run has {listed(run.names)}"
            )
        if grid.alignment is not None and columns.variables:
            alignment, chosen = grid.alignment, columns.in_reference
            pair.variables, pair.rows, pair.peaks = columns.variables, grid.rows, grid.peaks
            pair.values = run.values[columns.in_run, grid.rows]
            pair.reference = alignment.nearest(pair.values, chosen)
            pair.doubt = None if alignment.doubt is None else alignment.doubt[chosen]
            pair.times_differ = alignment.interpolated is not None
        return pair

    def _match(self, own: tuple[str, ...], theirs: tuple[str, ...]) -> _Columns:
        if (own, theirs) not in self._columns:
            wanted = self._rules.chosen(theirs, "the reference")
            found, notes = match_names(theirs, own), dict[str, None]()
            variables = tuple(name for name in wanted if name in found)
            if renamed := [f"{found[name]} as {name}" for name in variables if found[name] != name]:
                notes[f"columns matched by name: {listed(renamed)}"] = None
            if extra := [
                name for name in own if name not in found.values() and self._rules.variables is None
            ]:
                notes[f"not in the reference, so not compared: {listed(extra)}"] = None
            in_run = np.array([own.index(found[name]) for name in variables], np.int64)
            in_reference = np.array([theirs.index(name) for name in variables], np.int64)
            self._columns[own, theirs] = _Columns(
                variables, in_run, in_reference, [name for name in wanted if name not in found], notes
            )
        return self._columns[own, theirs]

    def _align(
        self, pair: Pair, reference: Run, columns: _Columns, grid: _Grid, notes: dict[str, None]
    ) -> None:
        rules, times, theirs = self._rules, pair.run.times, reference.times
        slack = 0.0 if rules.bitwise else time_slack(theirs, rules.time_tolerance)
        pair.require_span(
            max(theirs[0], rules.window[0]),
            min(theirs[-1], rules.window[1]),
            slack,
            "the reference's span does",
        )
        inside = rules.inside(times)
        rows = slice(
            max(inside.start, int(times.searchsorted(theirs[0] - slack))),
            min(inside.stop, int(times.searchsorted(theirs[-1] + slack, "right"))),
        )
        span = f"the reference covers only t={exact(float(theirs[0]))} to {exact(float(theirs[-1]))}"
        beyond = [
            end
            for end in rules.window
            if np.isfinite(end) and not theirs[0] - slack <= end <= theirs[-1] + slack
        ]
        if rows != inside or beyond:
            row = None if rows == inside else inside.start if rows.start > inside.start else rows.stop
            pair.add(
                "coverage",
                "inconclusive",
                "time",
                f"{span}; give a longer one, or a --window inside it",
                row if row is None or row < len(times) else None,
            )
        grid.rows, grid.alignment = rows, None
        if rows.start >= rows.stop:
            pair.add(
                "coverage",
                "inconclusive",
                "time",
                "the run has no time inside the window and the reference's span",
            )
            return
        alignment = align(times[rows], theirs, reference.values, rules.time_tolerance, rules.bitwise)
        if alignment.interpolated is not None and rules.bitwise:
            row = rows.start + int(alignment.interpolated.argmax())
            pair.add(
                "coverage",
                "fail",
                "time",
                f"the reference has no t={exact(float(times[row]))}, and --bitwise does not interpolate",
                row,
            )
            return
        if alignment.interpolated is not None:
            notes["the grids differ: the reference was interpolated linearly to the run's times"] = None
        elif rows.stop - rows.start < len(theirs[rules.inside(theirs)]):
            notes["the reference has more times than the run: only the run's were compared"] = None
        shown = reference.values[columns.in_reference, rules.inside(theirs)]
        finite = np.isfinite(shown)
        sampled = alignment.values[columns.in_reference]
        grid.alignment = alignment
        grid.peaks = np.maximum(
            abs(shown).max(axis=1, initial=0, where=finite),
            abs(sampled).max(axis=1, initial=0, where=np.isfinite(sampled)),
        )
        if not finite.all() and (bad := ~finite & ~rules.limits(columns.variables).may_be_non_finite).any():
            row, column = divmod(int(bad.T.argmax()), len(bad))
            where = place(reference.source.name, int(reference.lines[rules.inside(theirs)][row]))
            name = columns.variables[column]
            pair.add(
                "non_finite",
                "fail",
                name,
                f"the reference's {name} is {shown[column, row]} at {where}: see --allow-non-finite",
            )
