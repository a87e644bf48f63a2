"""Finishes the report of a long job: adds how the job ran, and takes back any pass that is in doubt."""

from __future__ import annotations

from dataclasses import replace

from verifier.base.findings import Finding
from verifier.base.verdict import ExitCode
from verifier.base.wording import counted
from verifier.report.model import Report
from verifier.runtime.running import Runner

INTERRUPTED = Finding("not_checked", "inconclusive", "input", "not checked: the run was interrupted")


class Interrupted(KeyboardInterrupt):
    """Raised for Ctrl-C in a long job. `report` has what was checked until then, and is never a pass."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def finish_report(report: Report, runner: Runner, noun: str) -> Report:
    """Adds how the job ran to its report, and raises `Interrupted` if the job was cut short."""
    notes, provenance = list(report.notes), dict(report.provenance)
    if runner.backend is not None:
        notes += runner.backend.notes
    if runner.journal is not None:
        provenance["resumed"] = runner.resumed
        if runner.resumed:
            finished = counted(runner.resumed, noun)
            notes.append(f"{finished} had been checked already: see {runner.journal.path}")
    if runner.cluster is not None:
        provenance["workers"] = runner.cluster.workers()
        for name, worker in sorted(runner.cluster.makers.items()):
            notes += [f"{name}: {note}" for note in worker.notes]
    if skew := runner.version_mismatch():
        message = f"the workers' runtimes differ ({skew}); give them all the same environment"
        notes.insert(0, message)
        report = withhold_passes(report, Finding("runtime_skew", "inconclusive", "runtime", message))
    if not runner.interrupted:
        return replace(report, notes=tuple(notes), provenance=provenance)
    if runner.journal:
        notes.append("incomplete: the run was interrupted; the same command goes on from here")
    else:
        notes.append("incomplete: the run was interrupted; --resume would keep finished work")
    if report:
        report = withhold_passes(report, INTERRUPTED)
    raise Interrupted(replace(report, notes=tuple(notes), provenance=provenance, incomplete=True))


def withhold_passes(report: Report, reason: Finding) -> Report:
    """Returns the report with each file that passed made inconclusive, for this reason."""
    files = []
    for file in report.files:
        if file.exit_code == ExitCode.PASS:
            file = replace(file, exit_code=ExitCode.INCONCLUSIVE, findings=(*file.findings, reason))
        files.append(file)
    return replace(report, files=tuple(files))
