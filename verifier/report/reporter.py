"""Tallies to the parts of a report: verdicts, findings and their messages."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from verifier.base.errors import VerifierError, WrongDigest, WrongModel
from verifier.base.findings import Finding, Point
from verifier.base.tally import FileTally, Sample, Tally
from verifier.base.tolerance import ulps_between
from verifier.base.verdict import ExitCode
from verifier.base.wording import exact
from verifier.checks.bundle import formula
from verifier.checks.spec import Check, CheckSet, Finiteness, Invariant, Positivity, TimeOrder
from verifier.report.model import CheckReport, FailedMember, FileReport

_KINDS = {Finiteness: "non_finite", TimeOrder: "time_order", Positivity: "negative", Invariant: "drift"}


class Reporter:
    """Reports on files that share a set of checks, and sums those up check by check.

    Arrays have no lines. Their tallies count snapshots through all members, `times` to each.
    """

    def __init__(self, checks: CheckSet, times: int | None = None) -> None:
        self._checks = checks
        self._times = times
        self._totals = [Tally() for _ in checks.checks]
        self._failed_files = [0] * len(checks.checks)
        self.unsigned_files = 0  # those in which no value's sign was checked

    def file(
        self,
        path: str,
        found: FileTally,
        error: VerifierError | None = None,
        stopped: bool = False,
        rounded: Mapping[int, str] = {},
    ) -> FileReport:
        """`rounded` has advice for each check whose misses the file's own rounding explains."""
        if error is None and not found.snapshots:
            error = VerifierError("the file holds no snapshots", "write it again, or leave it out", line=1)
        failing: list[tuple[int, int, Finding]] = []
        most = most_relative = 0.0
        minimum: float | None = None
        share: float | None = None
        any_neg = False
        for number, tally in found.checks.items():
            check = self._checks.checks[number]
            if number in rounded and tally.first is not None:
                failing.append((tally.first.line, number, self._doubt(number, tally, rounded[number])))
                tally = replace(tally, failures=0, first=None)
            self._totals[number].absorb(tally)
            if tally.worst is None:
                continue
            if isinstance(check, Invariant):
                most, most_relative = max(most, tally.max_abs_drift), max(most_relative, tally.max_rel_drift)
                share = max(share or 0.0, tally.badness[0])
            elif isinstance(check, Positivity):
                minimum = _lower(minimum, tally.worst.value)
                any_neg |= tally.failures > 0
            if tally.first is not None:
                self._failed_files[number] += 1
                failing.append((tally.first.line, number, self.finding(number, tally.first, tally)))
        self.unsigned_files += minimum is None and found.snapshots > 0
        findings = [finding for _, _, finding in sorted(failing, key=lambda entry: entry[:2])]
        failed = any(finding.severity == "fail" for finding in findings)
        code = ExitCode.FAIL if failed else ExitCode.INCONCLUSIVE if rounded else ExitCode.PASS
        if error is not None:
            findings.append(error_finding(error))
            if isinstance(error, WrongDigest):
                code = ExitCode.WRONG_DIGEST
            elif isinstance(error, WrongModel) or not failed:  # another model's checks prove nothing
                code = ExitCode.ERROR
        return FileReport(
            *(path, code, found.snapshots, found.members, error is None and not stopped),
            *(any_neg, failed, most, most_relative, minimum),
            *(tuple(findings), self._failed_members(found, rounded) if failed else (), share),
        )

    def checks(self) -> list[CheckReport]:
        return [self._summary(number, check) for number, check in enumerate(self._checks.checks)]

    def _summary(self, number: int, check: Check) -> CheckReport:
        tally = self._totals[number]
        invariant = check if isinstance(check, Invariant) else None
        measured = invariant is not None and tally.snapshots > 0
        has_worst = tally.failures or isinstance(check, Invariant | Positivity)
        return CheckReport(
            name=check.name,
            kind=_KINDS[type(check)],
            strict=self._checks.is_strict(number),
            bundle=self._checks.bundle.path,
            checked=tally.snapshots,
            failures=tally.failures,
            failed_files=self._failed_files[number],
            first=self._point(check, tally.first),
            worst=self._point(check, tally.worst if has_worst else None),
            rtol=invariant.tolerance.rtol if invariant else None,
            atol=invariant.tolerance.atol if invariant else None,
            baseline=invariant.baseline if invariant else None,
            max_abs_drift=tally.max_abs_drift if measured else None,
            max_rel_drift=tally.max_rel_drift if measured else None,
            share_of_limit=tally.badness[0] if measured else None,
        )

    def finding(self, number: int, first: Sample, tally: Tally | None = None) -> Finding:
        check = self._checks.checks[number]
        line, index = self._place(first.line)
        return Finding(
            kind=_kind(check, first.t),
            severity="fail" if self._checks.is_strict(number) else "warning",
            name=check.name if isinstance(check, Invariant) else first.name,
            message=_message(check, first),
            detail=self._detail(check, first),
            check=check.name,
            line=line,
            index=index,
            t=first.t,
            member=first.member,
            value=first.value,
            limit=None if isinstance(check, Finiteness) else first.limit,
            failures=tally.failures if tally else 0,
            worst=self._point(check, tally.worst) if tally else None,
        )

    def _doubt(self, number: int, tally: Tally, advice: str) -> Finding:
        assert tally.first is not None
        miss = self.finding(number, tally.first, tally)
        return replace(
            miss, kind="too_few_digits", severity="inconclusive", message=f"{miss.message}; {advice}"
        )

    def _point(self, check: Check, sample: Sample | None) -> Point | None:
        if sample is None:
            return None
        name = check.name if isinstance(check, Invariant) else sample.name
        limit = None if isinstance(check, Finiteness) else sample.limit
        return Point(
            sample.path, *self._place(sample.line), sample.t, sample.member, name, sample.value, limit
        )

    def _place(self, line: int) -> tuple[int | None, int | None]:
        return (line, None) if self._times is None else (None, line % self._times)

    def _failed_members(self, found: FileTally, rounded: Mapping[int, str]) -> tuple[FailedMember, ...]:
        earliest: dict[int, FailedMember] = {}
        for (member, number), sample in sorted(
            found.failed_members.items(), key=lambda item: (item[1].line, item[0])
        ):
            if member not in earliest and self._checks.is_strict(number) and number not in rounded:
                check = self._checks.checks[number]
                earliest[member] = FailedMember(
                    sample.member, _kind(check, sample.t), check.name, *self._place(sample.line), sample.t
                )
        return tuple(earliest.values())

    def _detail(self, check: Check, sample: Sample) -> str:
        if not isinstance(check, Invariant) or sample.total is None or sample.baseline is None:
            return ""
        array = " (counts)" if sample.name == "counts" else ""
        detail = f"{formula(check.terms)} = {exact(sample.total)}{array}, expected {exact(sample.baseline)}"
        if self._checks.bitwise:
            detail += f", {ulps_between(sample.total, sample.baseline):,} ULPs apart"
        return detail


def error_finding(error: VerifierError) -> Finding:
    if isinstance(error, WrongDigest):
        return Finding("wrong_digest", "fail", "checksDigest", error.message, line=error.line)
    if isinstance(error, WrongModel):
        return Finding("wrong_model", "error", "modelHash", error.message, line=error.line)
    return Finding("error", "error", "input", error.message, line=error.line)


def _kind(check: Check, t: float) -> str:
    return "non_finite" if isinstance(check, TimeOrder) and not math.isfinite(t) else _KINDS[type(check)]


def _lower(known: float | None, value: float) -> float:
    value += 0  # -0.0 and 0.0 tie, and the answer must not depend on which came first
    return value if known is None or math.isnan(value) or value < known else known


def _message(check: Check, sample: Sample) -> str:
    when = f"at t={sample.t:.10g}"
    if isinstance(check, Invariant):
        return f"{check.name} drifted by {_apart(sample.value, sample.limit, when)}{_advice(check, sample)}"
    if isinstance(check, TimeOrder):
        if not math.isfinite(sample.t):
            return f"the time is {sample.t}"
        return f"time steps back from {exact(sample.limit)} to {exact(sample.t)}"
    if isinstance(check, Finiteness) or math.isnan(sample.value):
        return f"{sample.name} is {sample.value} {when}"
    if not sample.limit:
        return f"{sample.name} is negative {when}: {sample.value:.6g}"
    return f"{sample.name} fell to {_apart(sample.value, sample.limit, when)}"


def _apart(value: float, limit: float, when: str) -> str:
    """With enough digits to tell the value from its limit."""
    digits = next((digits for digits in range(3, 17) if f"{value:.{digits}g}" != f"{limit:.{digits}g}"), 17)
    return f"{value:.{digits}g} {when} (limit {limit:.{digits}g})"


def _advice(check: Invariant, sample: Sample) -> str:
    if check.baseline_assumed and math.isfinite(sample.value):
        return (
            "; the bundle gives no baseline, so 0 is expected: to keep the first sum, pass --baseline initial"
        )
    if sample.baseline == 0 and check.tolerance.rtol and not check.tolerance.atol:
        return "; a sum that starts at 0 has no relative limit: give --atol"
    return ""
