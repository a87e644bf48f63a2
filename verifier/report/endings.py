"""Ends the report of a long job. It says how the job ran, and passes nothing that was left in doubt."""

from __future__ import annotations

from dataclasses import replace

from verifier.base.findings import Finding
from verifier.base.verdict import ExitCode
from verifier.base.wording import counted
from verifier.report.model import Report
from verifier.runtime.running import Runner

INTERRUPTED = Finding("not_checked", "inconclusive", "input", "not checked: the run was interrupted")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C in a long job. `report` has what was checked until then, and is never a pass."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def ended(report: Report, runner: Runner, unit: str) -> Report:
    """Adds how the job ran to its report, and raises `Interrupted` if it was."""
    notes, provenance = list(report.notes), dict(report.provenance)
    if runner.backend is not None:
        notes += runner.backend.notes
    if runner.journal is not None:
        provenance["resumed"] = runner.resumed
        if runner.resumed:
            notes.append(
                f"{counted(runner.resumed, unit)} had been checked already: see {runner.journal.path}"
            )
    if runner.cluster is not None:
        provenance["workers"] = runner.cluster.workers()
        notes += [
            f"{name}: {note}" for name, one in sorted(runner.cluster.makers.items()) for note in one.notes
        ]
    if skew := runner.skew():
        message = f"the workers' runtimes differ ({skew}); give them all the same environment"
        notes.insert(0, message)
        report = withheld(report, Finding("runtime_skew", "inconclusive", "runtime", message))
    if not runner.interrupted:
        return replace(report, notes=tuple(notes), provenance=provenance)
    remedy = "the same command goes on from here" if runner.journal else "--resume would keep finished work"
    notes.append(f"incomplete: the run was interrupted; {remedy}")
    report = withheld(report, INTERRUPTED) if report else report
    raise Interrupted(replace(report, notes=tuple(notes), provenance=provenance, incomplete=True))


def withheld(report: Report, reason: Finding) -> Report:
    """With none of its files passed."""
    files = (
        replace(file, exit_code=ExitCode.INCONCLUSIVE, findings=(*file.findings, reason))
        if file.exit_code == ExitCode.PASS
        else file
        for file in report.files
    )
    return replace(report, files=tuple(files))
