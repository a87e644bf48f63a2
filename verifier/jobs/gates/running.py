"""Runs one gate. Whatever goes wrong becomes a finding, so the other gates still run."""

from __future__ import annotations

import time
from dataclasses import replace

from verifier.base.findings import Finding
from verifier.base.provenance import source_digest
from verifier.base.verdict import Verdict
from verifier.base.wording import listed
from verifier.jobs.gates import runtimes
from verifier.jobs.gates.baseline_file import (
    StoredBaseline,
    changed_sources,
    changes,
    check_current,
    read_baseline,
)
from verifier.jobs.gates.grids import check_extent, check_grid
from verifier.jobs.gates.judging import Judge, unchecked
from verifier.jobs.gates.outcomes import Severity, finding_of
from verifier.jobs.gates.results import Results
from verifier.jobs.gates.sources import Producer, Solving
from verifier.jobs.gates.spec import Gate
from verifier.report.gates import GateResult, QuantityResult, verdict_of
from verifier.report.model import Report

# One code on one runtime repeats to the last bit, and converged solvers agree far below a sound limit.
WATCHED_SHARE = 0.1
_ACCURACY = ("solver_rtol", "solver_atol")


class GateRun:
    def __init__(self, gate: Gate, solving: Solving, strict: bool, bitwise: bool) -> None:
        self._gate, self._solving, self._bitwise = gate, solving, bitwise
        self._warning: Severity = "fail" if strict else "warning"
        self._skews: list[Finding] = []
        self._findings: list[Finding] = []
        self._quantities: list[QuantityResult] = []
        self._notes: list[str] = []
        self._baseline: StoredBaseline | None = None
        self._producer: Producer | None = None
        self._audit: Report | None = None
        self._points = 0

    def result(self) -> GateResult:
        gate, began = self._gate, time.perf_counter()
        try:
            self._run()
        except (Exception, SystemExit) as error:
            finding = finding_of(error, gate.name)
            self._findings.append(self._excused(finding) if finding.kind == "grid" else finding)
        findings = (*self._skews, *self._findings)
        verdict, side, producer = verdict_of(findings), gate.side, self._producer
        quantities = self._quantities or [unchecked(one, verdict) for one in gate.quantities]
        return GateResult(
            name=gate.name,
            verdict=verdict,
            sentinel=gate.sentinel if verdict is Verdict.PASS else None,
            source=side.problem.model if side.problem else gate.path(side.results or ""),
            quantities=tuple(quantities),
            findings=findings,
            notes=tuple(self._notes),
            runtimes={name: found.version for name, found in producer.runtimes.items()} if producer else {},
            snapshots=self._points,
            seconds=time.perf_counter() - began,
            overlay=self._audit,
            _backend=producer.backend if producer else "numpy",
        )

    def _run(self) -> None:
        gate = self._gate
        baseline = self._baseline = read_baseline(gate) if gate.baseline is not None else None
        recorded = baseline.runtimes if baseline else {}
        try:
            self._producer = Producer(gate, gate.side, self._solving, recorded, for_baseline=False)
        finally:
            self._find_skews()
        if baseline is not None:
            check_current(gate, baseline)
            self._watch_sources(baseline)
            self._notes += runtimes.moves(recorded, self._producer.runtimes)
        results = self._producer.results()
        self._find_skews()  # a solve may have fallen back to another device
        self._points = results.points
        check_extent(gate, results)
        if baseline is not None:
            remedy = f"use the baseline's grid, or if the new one is meant, {gate.regenerate}"
            check_grid(gate, results, baseline.grid, remedy)
        self._judge(results)
        self._note_gaps(results)
        self._run_audit(self._producer)

    def _find_skews(self) -> None:
        gate, found = self._gate, self._producer.runtimes if self._producer else {}
        causes = []
        if self._baseline is not None:
            remedy = f"under the right runtime, {gate.regenerate}"
            causes += [f"{skew}; {remedy}" for skew in runtimes.skews(gate, self._baseline.runtimes, found)]
        if self._producer is not None:
            causes += [f"this run is under {off}" for off in runtimes.off_pin(gate, found, gate.side, False)]
        self._skews = [
            Finding("runtime_skew", "inconclusive", gate.name, f"runtime skew: {one}") for one in causes
        ]

    def _watch_sources(self, baseline: StoredBaseline) -> None:
        gate, causes = self._gate, []
        if changed := changed_sources(gate, baseline):
            causes.append(f"{listed(changed)} has changed since the baseline was made from it")
        side = gate.baseline_side or gate.side
        if side.problem is not None:
            # A flag may have set them for the baseline. Here, flags apply only to the side under test.
            wanted = side.problem.solver if gate.baseline_side else self._solving.keywords(side.problem)
            then, now = ({key: one.get(key) for key in _ACCURACY} for one in (baseline.made_by, wanted))
            if settings := list(changes(then, now)):
                causes.append(f"the baseline was solved with other settings ({listed(settings)})")
        self._findings += [
            Finding("stale_baseline", self._warning, gate.name, f"{cause}; {gate.regenerate}")
            for cause in causes
        ]

    def _judge(self, results: Results) -> None:
        judge = Judge(self._gate, results, self._baseline.values if self._baseline else {})
        watched = []
        for quantity in self._gate.quantities:
            result, finding = judge.judge(quantity)
            if quantity.reference == "baseline" and self._skews:
                finding = self._excused(finding) if finding and finding.kind == "mismatch" else finding
                result = replace(
                    result, verdict=Verdict(finding.severity) if finding else Verdict.INCONCLUSIVE
                )
            elif (
                quantity.reference == "baseline"
                and not finding
                and (result.share_of_limit or 0) >= WATCHED_SHARE
            ):
                watched.append(result)
                result = replace(result, verdict=Verdict.FAIL) if self._warning == "fail" else result
            elif finding and result.ulps and quantity.reference == "baseline" and self._solver_has_changed():
                detail = f"another version of verifier solved the baseline; {self._gate.regenerate}"
                finding = replace(finding, severity="inconclusive", detail=detail)
                result = replace(result, verdict=Verdict.INCONCLUSIVE)
            self._quantities.append(result)
            self._findings += [finding] if finding else []
        if watched:
            self._findings.append(self._margin(watched))

    def _solver_has_changed(self) -> bool:
        """Our own solvers do not keep their last bits from one version to the next."""
        baseline = self._baseline
        if baseline is None or self._gate.side.problem is None or "device" not in baseline.runtimes:
            return False
        return baseline.source != source_digest()

    def _margin(self, watched: list[QuantityResult]) -> Finding:
        shares = listed([f"{one.name} uses {one.share_of_limit:.1%}" for one in watched])
        held = [one for one in self._quantities if one.reference == "baseline"]
        equal = sum(one.deviation == 0 for one in held)
        message = f"deviations from the baseline are no longer zero: {shares} of the limit"
        message += f", while {equal} of {len(held)} are exactly 0" * bool(equal)
        detail = (
            "suspect runtime skew before the code under test: check that both runs had the same "
            "interpreter, compiler and libraries, and pin them under [gate.runtime]"
        )
        return Finding("margin", self._warning, watched[0].name, message, detail)

    def _excused(self, finding: Finding) -> Finding:
        """Under a skew, a difference from the baseline says nothing about the code under test."""
        if not self._skews:
            return finding
        return replace(finding, severity="inconclusive", detail="the runtime skew may be the cause")

    def _note_gaps(self, results: Results) -> None:
        gate = self._gate
        if gate.baseline is None and gate.extent.t_end is None:
            self._notes.append(
                "nothing says when the run must end, so one cut short is not noticed; give t_end"
            )
        values = self._baseline.values if self._baseline else {}
        passed = [one for one in self._quantities if one.verdict is Verdict.PASS and one.name in values]
        if coarse := [one.name for one in passed if one.limit and values[one.name].doubt > one.limit]:
            self._notes.append(
                f"the baseline has too few digits to show a miss near the limit of {listed(coarse)}"
            )
        if (names := list(results.not_finite())) and all(one.kind != "non_finite" for one in self._findings):
            self._notes.append(f"not finite, but read by no quantity: {listed(names)}")

    def _run_audit(self, producer: Producer) -> None:
        gate = self._gate
        if gate.audit is None:
            return
        from verifier.jobs.gates.auditing import audit

        self._audit = report = audit(gate, gate.audit, producer, self._baseline, self._bitwise)
        findings = [finding for file in report.files for finding in file.findings]
        if not report and verdict_of(findings) is Verdict.PASS:
            findings.append(Finding("not_checked", "error", gate.name, f"its verdict is {report.verdict}"))
        for finding in findings:
            severity = self._warning if finding.severity == "warning" else finding.severity
            finding = replace(finding, severity=severity, message=f"overlay: {finding.message}")
            is_excusable = finding.kind == "mismatch" and gate.audits_baseline_run
            self._findings.append(self._excused(finding) if is_excusable else finding)
        self._notes += [f"overlay: {note}" for note in report.notes]
