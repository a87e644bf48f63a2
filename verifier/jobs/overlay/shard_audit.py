"""Reads, pairs and compares one shard of files. Only findings, tallies and a few traces outlive it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.findings import Finding
from verifier.base.tally import FileTally
from verifier.checks.binding import FINITENESS, TIME_ORDER
from verifier.compare.comparison import PairGroup, VariableTally
from verifier.compare.pairing import Ledger, Pair
from verifier.compare.rules import Rules
from verifier.compare.run import Run
from verifier.compare.runs import RunReader
from verifier.compare.spool import SpooledRuns
from verifier.jobs.overlay.file_references import FileReferences
from verifier.jobs.overlay.model_references import ModelReferences
from verifier.jobs.overlay.verdicts import explain, trace
from verifier.report.model import Trace
from verifier.results.inputs import InputFile
from verifier.results.snapshots import MemberLabel
from verifier.runtime.backend import Backend
from verifier.runtime.threads import ordered_map

MOST_TRACES = 4
_POINTS_A_CALL, _POINTS_A_GROUP = 1 << 20, 1 << 18


@dataclass(slots=True)
class AuditedFile:
    tally: FileTally
    error: VerifierError | None
    findings: list[Finding] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # one for each member that was compared
    ends: list[float] = field(default_factory=list)  # the last time of each member


@dataclass
class AuditedShard:
    files: dict[int, AuditedFile]
    variables: dict[str, VariableTally] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)

    def absorb(self, other: AuditedShard) -> None:
        """All but the files."""
        for name, tally in other.variables.items():
            self.variables.setdefault(name, VariableTally()).absorb(tally)
        self.traces = worst_traces(self.traces + other.traces)
        self.ledger.absorb(other.ledger)


@dataclass
class ShardAuditor:
    reader: RunReader
    references: FileReferences | ModelReferences
    rules: Rules
    comparer: Backend
    backend: Backend  # the one that the report names: the solves', if there are any

    @property
    def is_serial(self) -> bool:
        """SciPy's solvers hold the interpreter's lock."""
        return isinstance(self.references, ModelReferences) and self.backend.engine == "scipy"

    def audit(self, sources: Mapping[int, InputFile], threads: int = 1) -> AuditedShard:
        """The threads share out the members of a large file."""
        with self.comparer.scope():
            read = self.reader.read(sources)
            shard = AuditedShard(
                {piece.index: AuditedFile(read.tallies[piece.index], piece.error) for piece in read.pieces}
            )
            in_order = {
                index: members
                for index, members in read.files.items()
                if not read.tallies[index].checks[TIME_ORDER].failures
            }
            pairs = self.references.pairing(in_order, sources, shard.ledger)
        if ignored := {name for piece in read.pieces if piece.layout for name in piece.layout.ignored}:
            shard.ledger.notes[f"not read as variables: {', '.join(sorted(ignored)[:8])}"] = None
        for piece in read.pieces:
            if piece.padding:
                self._padded(shard, piece.index)
        # Finiteness is judged here, where the window and --allow-non-finite are known.
        suspect = {
            index
            for index, file in shard.files.items()
            if (tally := file.tally.checks.pop(FINITENESS, None)) and tally.failures
        }

        def judge(group: list[tuple[int, MemberLabel]]) -> tuple[list[Pair], AuditedShard]:
            with self.comparer.scope():
                own = list(pairs([in_order[index][member] for index, member in group]))
                return own, self._judge(own, suspect)

        for judged, part in ordered_map(judge, list(_groups(in_order)), threads):
            shard.absorb(part)
            for pair in judged:
                file = shard.files[pair.run.index]
                file.findings += pair.findings
                file.ends.append(pair.run.times.item(-1))
                if pair.share is not None:
                    file.shares.append(pair.share)
        for file in shard.files.values():
            for name in {finding.check for finding in file.findings if finding.severity == "fail"}:
                if name is not None:
                    shard.variables[name].failed_files += 1
        return shard

    def _judge(self, pairs: list[Pair], suspect: Container[int]) -> AuditedShard:
        part = AuditedShard({})
        groups: dict[tuple[tuple[str, ...], bool], list[Pair]] = {}
        for pair in pairs:
            if pair.variables:
                groups.setdefault((pair.variables, pair.scores is None), []).append(pair)
        for group in groups.values():
            step = max(1, _POINTS_A_CALL // max(pair.values.size for pair in group))
            for first in range(0, len(group), step):
                self._compare(PairGroup(group[first : first + step], self.rules, self.comparer), part)
        for pair in pairs if suspect and self.rules.variables is None else ():
            if pair.run.index in suspect:
                self._other_non_finite(pair)
        return part

    def _padded(self, shard: AuditedShard, index: int) -> None:
        """A solve that stopped early is padded alike, so something must say where the run should end."""
        shard.ledger.notes["trailing rows of inf were taken as padding"] = None
        if isinstance(self.references, ModelReferences) and self.rules.window[1] == np.inf:
            message = (
                "it ends in rows of inf, as a solve that stopped early does; give its span with --window"
            )
            shard.files[index].findings.append(Finding("coverage", "inconclusive", "time", message))

    def _compare(self, compared: PairGroup, shard: AuditedShard) -> None:
        tallies = compared.tallies()
        for place in np.flatnonzero(compared.failures.any(axis=0)).tolist():
            explain(compared, place, self.reader.expected, tallies)
        shares = compared.shares.max(axis=0)
        for pair, share in zip(compared.pairs, shares.tolist(), strict=True):
            pair.share = share
        for name, tally in tallies.items():
            shard.variables.setdefault(name, VariableTally()).absorb(tally)
        worst = np.argsort(-shares, kind="stable")[:MOST_TRACES].tolist()
        shard.traces = worst_traces([*shard.traces, *(trace(compared, place) for place in worst)])

    def _other_non_finite(self, pair: Pair) -> None:
        """In a column that has no reference, which the comparison did not see."""
        run = pair.run
        if any(finding.kind == "non_finite" for finding in pair.findings):
            return
        rows = self.rules.inside(run.times)
        declared = self.rules.limits(run.names).may_be_non_finite
        bad = ~np.isfinite(run.values[:, rows]) & ~declared
        if bad.any():
            row, column = divmod(int(bad.T.argmax()), len(bad))
            row, name = rows.start + row, run.names[column]
            pair.add(
                "non_finite",
                "fail",
                name,
                f"{name} is {run.values[column, row]} at t={run.times[row]:.10g}",
                row,
            )


def _groups(files: Mapping[int, Mapping[MemberLabel, Run]]) -> Iterator[list[tuple[int, MemberLabel]]]:
    """Members that are in memory together: all that are there already, and a few at a time of the others."""
    held = [(index, one) for index, own in files.items() if not isinstance(own, SpooledRuns) for one in own]
    yield from [held] * bool(held)
    for index, own in files.items():
        if not isinstance(own, SpooledRuns):
            continue
        group, cells = [], 0
        for member in own:
            group.append((index, member))
            if (cells := cells + own.cells(member)) >= _POINTS_A_GROUP:
                yield group
                group, cells = [], 0
        yield from [group] * bool(group)


def worst_traces(traces: list[Trace]) -> list[Trace]:
    return sorted(traces, key=lambda trace: (-trace.share_of_limit, trace.path))[:MOST_TRACES]
