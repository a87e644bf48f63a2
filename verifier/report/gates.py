"""The report of `verifier gate`. Field names are the JSON report's keys."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from verifier.base.findings import Finding
from verifier.base.verdict import ExitCode, Verdict, overall
from verifier.report.model import FileReport, Report

_CODES = {"fail": ExitCode.FAIL, "error": ExitCode.ERROR, "inconclusive": ExitCode.INCONCLUSIVE}


@dataclass(frozen=True, slots=True)
class QuantityResult:
    """The numbers are None where it could not be measured."""

    name: str
    verdict: Verdict
    reference: str  # baseline, expect, exact or bounds
    value: float | None = None
    expected: float | None = None  # of bounds, the nearer one
    deviation: float | None = None  # absolute, as is the limit
    limit: float | None = None
    share_of_limit: float | None = None
    ulps: int | None = None  # where equal bits were asked for


@dataclass(frozen=True)
class GateResult:
    """True only for a pass."""

    name: str
    verdict: Verdict
    sentinel: str | None  # None unless it passed
    source: str  # the results file or the model
    quantities: tuple[QuantityResult, ...] = ()
    findings: tuple[Finding, ...] = ()  # a runtime skew comes first
    notes: tuple[str, ...] = ()
    runtimes: Mapping[str, str] = field(default_factory=dict)  # versions, as they were for this run
    snapshots: int = 0
    seconds: float = 0.0
    overlay: Report | None = None
    _backend: str = "numpy"

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PASS


@dataclass(frozen=True, repr=False)
class GatesReport(Report):
    """`files` has an entry for each gate."""

    gates: tuple[GateResult, ...] = ()
    _sentinels: tuple[str, ...] = ()  # of every gate in the file

    def _text(self, colour: bool) -> str:
        from verifier.report.gates_text import gates_text

        return gates_text(self, colour)

    def _own_keys(self) -> dict[str, object]:
        return {"gates": [_gate_keys(gate) for gate in self.gates]}

    def write_junit(self, path: str | os.PathLike[str]) -> None:
        from verifier.report.gates_files import write_junit

        write_junit(self, path)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        from verifier.report.gates_files import write_html

        write_html(self, path)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return overall([ExitCode.PASS, *(_CODES.get(one.severity, ExitCode.PASS) for one in findings)]).verdict


def without_sentinels(text: str, sentinels: Collection[str]) -> str:
    """A command's output or a file's text may be quoted, and must not pass for a gate's word."""
    if not sentinels:
        return text
    return re.sub("|".join(map(re.escape, sorted(sentinels, key=len, reverse=True))), "[...]", text)


def gates_report(
    gates: Sequence[GateResult],
    sentinels: Sequence[str],
    asked: str,
    notes: Sequence[str],
    provenance: Mapping[str, object],
) -> GatesReport:
    gates = [_cleaned(gate, sentinels) for gate in gates]
    backends = {gate._backend for gate in gates}
    backend = next(name for name in ("gpu", "cpu", "numpy") if name in backends)
    reason = "as asked" if asked == backend else "no gate solved with JAX"
    if asked == "auto" and backend != "numpy":
        reason = "a gate solves where its baseline did, or else with JAX on the CPU"
    files = tuple(_file(gate) for gate in gates)
    return GatesReport(
        files, (), backend, reason, tuple(notes), provenance, gates=tuple(gates), _sentinels=tuple(sentinels)
    )


def _cleaned(gate: GateResult, sentinels: Sequence[str]) -> GateResult:
    def clean(text: str) -> str:
        return without_sentinels(text, sentinels)

    return replace(
        gate,
        findings=tuple(
            replace(one, message=clean(one.message), detail=clean(one.detail)) for one in gate.findings
        ),
        notes=tuple(map(clean, gate.notes)),
        runtimes={name: clean(version) for name, version in gate.runtimes.items()},
    )


def _file(gate: GateResult) -> FileReport:
    shares = [one.share_of_limit for one in gate.quantities if one.share_of_limit is not None]
    return FileReport(
        gate.source,
        _CODES.get(gate.verdict, ExitCode.PASS),
        snapshots=gate.snapshots,
        members=int(gate.snapshots > 0),
        complete=bool(gate.quantities) and all(one.value is not None for one in gate.quantities),
        findings=gate.findings,
        share_of_limit=max(shares, default=None),
    )


def _gate_keys(gate: GateResult) -> dict[str, object]:
    keys = {name: value for name, value in vars(gate).items() if not name.startswith("_")}
    if gate.overlay is not None:
        keys["overlay"] = {"verdict": gate.overlay.verdict, "checks": gate.overlay.checks}
    return keys
