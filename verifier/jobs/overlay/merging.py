"""Merges an overlay's shards into its report, and adds what only shows over all the files."""

from __future__ import annotations

import math
import time
from collections import Counter
from dataclasses import replace
from functools import reduce

from verifier.base.errors import VerifierError
from verifier.base.findings import Finding, SolverReport
from verifier.base.provenance import provenance
from verifier.base.verdict import ExitCode, overall
from verifier.base.wording import exact, listed
from verifier.compare.comparison import VariableTally
from verifier.jobs.overlay.model_references import ReferenceModel
from verifier.jobs.overlay.scheduling import OverlayPlan
from verifier.jobs.overlay.shard_audit import AuditedFile, AuditedShard
from verifier.jobs.overlay.verdicts import point_of
from verifier.report.endings import INTERRUPTED, finish_report, withhold_passes
from verifier.report.margins import Margins
from verifier.report.model import Report
from verifier.report.parts import CheckReport, FailedMember, FileReport
from verifier.report.reporter import Reporter
from verifier.results.inputs import InputFile
from verifier.results.precision import COARSEST_ROUNDING
from verifier.runtime.running import Runner

_FEWEST_RUNS, _NEARLY_ALL = 4, 0.75  # that must end at one time for it to count as the usual end


class MergedShards:
    def __init__(self, plan: OverlayPlan, sources: list[InputFile], notes: list[str]) -> None:
        self._plan, self._sources, self._notes = plan, sources, notes
        self._is_solved = isinstance(plan.references, ReferenceModel)
        self._reporter = Reporter(plan.checks)
        self._margins = Margins()
        self._whole = AuditedShard({})
        self._ends: dict[int, list[float]] = {}  # by file, the last time of each of its runs
        self._lacks_second_method = False
        self.files: dict[int, FileReport] = {}

    def add(self, shard: AuditedShard) -> None:
        for index, file in shard.files.items():
            self.files[index] = _file_report(self._sources[index].path, file, self._reporter)
            if self._is_solved:
                self._ends[index] = file.ends
                self._lacks_second_method |= index == 0 and not (file.shares or shard.ledger.disputes)
        self._margins.add([share for file in shard.files.values() for share in file.shares])
        self._whole.absorb(shard)

    def report(self, runner: Runner, threads: int, began: float) -> Report:
        plan, compared, ledger = self._plan, self._whole.variables, self._whole.ledger
        if compared and not runner.interrupted and (unused := plan.rules.unmatched_patterns(compared)):
            cause = f"{listed(unused)} matches no compared variable"
            raise VerifierError(cause, f"they are {listed(compared)}")
        if not plan.rules.has_window:
            self._doubt_early_ends()
        files = tuple(
            self.files.get(index) or FileReport(source.path, ExitCode.INCONCLUSIVE, findings=(INTERRUPTED,))
            for index, source in enumerate(self._sources)
        )
        variables = [_variable_report(name, tally) for name, tally in compared.items()]
        backend, reason, device = runner.origin()
        origin = {**provenance(backend), "device": device}
        if self._is_solved:
            origin |= runner.engine()
        origin |= {"threads": threads, "reference": plan.references.path}
        report = Report(
            files=files,
            checks=(*variables, *self._reporter.checks()[1:]),  # finiteness is part of the comparison
            backend=backend,
            backend_reason=reason,
            notes=self._all_notes(runner),
            provenance=origin | {"seconds": time.perf_counter() - began},
            solver=SolverReport.of_all(ledger.solves) if ledger.solves else None,
            _margins=self._margins,
            _traces=tuple(self._whole.traces),
        )
        return finish_report(reduce(withhold_passes, ledger.disputes, report), runner, "file")

    def _all_notes(self, runner: Runner) -> tuple[str, ...]:
        rules, ledger = self._plan.rules, self._whole.ledger
        notes = [*self._notes, *ledger.notes]
        if self._lacks_second_method and self._whole.variables:
            notes.append("the first file could not be compared, so no second method confirmed the references")
        if rules.has_window:
            notes.append(f"only the window from t={rules.window[0]:g} to {rules.window[1]:g} was compared")
        if slack := rules.time_tolerance:
            notes.append(f"a point may match the reference anywhere within {slack:g} of its time")
        notes = [*sorted(set(notes)), *self._plan.checks.bundle.notes]
        if not runner.interrupted:
            notes += self._plan.references.closing_notes(ledger.used)
        ends = {end for own in self._ends.values() for end in own}
        if len(ends) > 1 and rules.window[1] == math.inf:
            span = f"from t={exact(min(ends))} to {exact(max(ends))}"
            notes.append(f"the runs end at different times, {span}; --window A:B requires a span of each")
        return tuple(notes)

    def _doubt_early_ends(self) -> None:
        """A model has no end time. But if nearly all runs end at one time, a shorter run is suspect."""
        counts = Counter(end for own in self._ends.values() for end in own)
        if (total := counts.total()) < _FEWEST_RUNS:
            return
        [(usual, count)] = counts.most_common(1)
        if count < _NEARLY_ALL * total:
            return
        for index, own in self._ends.items():
            if (end := min(own, default=usual)) < usual - COARSEST_ROUNDING * abs(usual):
                cause = f"a run ends at t={exact(end)}, but {count:,} of {total:,} end at t={exact(usual)}"
                message = f"{cause}; if that is meant, give --window"
                file = self.files[index]
                findings = (*file.findings, Finding("coverage", "inconclusive", "time", message, t=end))
                code = overall([file.exit_code, ExitCode.INCONCLUSIVE])
                self.files[index] = replace(file, exit_code=code, findings=findings)


def _file_report(path: str, file: AuditedFile, reporter: Reporter) -> FileReport:
    """Adds what the comparison found to the report on the file's other checks."""
    report = reporter.file(path, file.tally, file.error)
    added = file.findings
    if not added and report.exit_code == ExitCode.PASS and len(file.shares) != report.members:
        added = [Finding("not_checked", "error", "input", "some of its members were not compared")]
    share = max((one for one in (*file.shares, report.share_of_limit) if one is not None), default=None)
    if not added:
        # Nothing else has the report yet, and `replace` would take longer than comparing the file did.
        object.__setattr__(report, "share_of_limit", share)
        return report
    findings = sorted([*added, *report.findings], key=lambda finding: finding.line or 0)
    failed = {member.member: member for member in report.failed_members}
    for one in findings:
        if one.severity == "fail" and one.member is not None:
            member = FailedMember(one.member, one.kind, one.name, line=one.line, index=None, t=one.t or 0.0)
            failed.setdefault(one.member, member)
    return replace(
        report,
        exit_code=overall([report.exit_code, *(ExitCode[one.severity.upper()] for one in added)]),
        complete=report.complete and len(file.shares) == report.members,
        findings=tuple(findings),
        failed_members=tuple(failed.values()),
        share_of_limit=share,
    )


def _variable_report(name: str, found: VariableTally) -> CheckReport:
    tally = found.tally
    return CheckReport(
        name=name,
        kind="mismatch",
        strict=True,
        bundle=None,
        checked=tally.snapshots,
        failures=tally.failures,
        failed_files=found.failed_files,
        first=tally.first and point_of(tally.first),
        worst=tally.worst and point_of(tally.worst),
        rtol=found.rtol,
        atol=found.atol,
        max_abs_drift=tally.max_abs_drift,
        share_of_limit=tally.badness[0],
        coverage=found.coverage,
    )
