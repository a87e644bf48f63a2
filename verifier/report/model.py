"""The parts of a report. Field names are the JSON report's keys."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from verifier.base.findings import Finding, Point, SolverReport
from verifier.base.verdict import ExitCode, Verdict, overall
from verifier.report.margins import Margins


@dataclass(frozen=True, slots=True)
class FailedMember:
    """A member and its first failure."""

    member: int | float | str
    kind: str
    check: str
    line: int | None
    index: int | None
    t: float


@dataclass(frozen=True, slots=True)
class MemberReport:
    """A member of a sweep that did not pass."""

    member: int | float | str
    verdict: Verdict
    parameters: Mapping[str, float]  # those that vary
    findings: tuple[Finding, ...]


@dataclass(frozen=True, slots=True)
class FileReport:
    path: str
    exit_code: ExitCode
    snapshots: int = 0
    members: int = 0
    complete: bool = False  # checked to its end
    any_neg: bool = False
    violated: bool = False
    max_abs_drift: float = 0.0
    max_rel_drift: float = 0.0
    minimum: float | None = None  # of the values under a positivity check
    findings: tuple[Finding, ...] = ()
    failed_members: tuple[FailedMember, ...] = ()
    share_of_limit: float | None = None  # the largest of any invariant or compared variable

    @property
    def verdict(self) -> Verdict:
        return self.exit_code.verdict


@dataclass(frozen=True, slots=True)
class CheckReport:
    """One check over the whole run. The fields from `rtol` on are for invariants and compared variables."""

    name: str
    kind: str
    strict: bool
    bundle: str | None
    checked: int  # snapshots; one with `conc` and `counts` counts once for each that is checked
    failures: int
    failed_files: int
    first: Point | None
    worst: Point | None
    rtol: float | None = None
    atol: float | None = None
    baseline: float | str | None = None
    max_abs_drift: float | None = None
    max_rel_drift: float | None = None
    share_of_limit: float | None = None
    coverage: float | None = None  # the least share of the reference's span that any member was compared over


@dataclass(frozen=True, slots=True)
class Trace:
    """One member's worst variable beside its reference, thinned for drawing with the worst points kept."""

    path: str
    member: int | float | str
    variable: str
    verdict: Verdict
    share_of_limit: float
    times: tuple[float, ...]
    run: tuple[float, ...]
    reference: tuple[float, ...]
    limit: tuple[float, ...]  # half the band's width; 0 in bitwise mode


@dataclass(frozen=True, slots=True)
class Summary:
    files: int
    members: int
    snapshots: int
    passed: int  # files, as are the next three
    failed: int
    errors: int
    inconclusive: int
    failed_members: int
    inconclusive_members: int


@dataclass(frozen=True, repr=False)
class Report:
    """True only for a pass, so `assert report` cannot pass by accident."""

    files: tuple[FileReport, ...]
    checks: tuple[CheckReport, ...]
    backend: str
    backend_reason: str
    notes: tuple[str, ...] = ()
    provenance: Mapping[str, object] = field(default_factory=dict)
    members: tuple[MemberReport, ...] = ()
    solver: SolverReport | None = None
    _member_counts: tuple[int, int] | None = None  # failed and inconclusive, where `members` may be cut short
    _margins: Margins | None = None  # by member; without it, the files' shares are drawn
    _traces: tuple[Trace, ...] = ()  # worst first
    incomplete: bool = False  # the run was interrupted

    @cached_property
    def exit_code(self) -> ExitCode:
        return overall(file.exit_code for file in self.files)

    @property
    def verdict(self) -> Verdict:
        return self.exit_code.verdict

    @cached_property
    def summary(self) -> Summary:
        verdicts = [file.verdict for file in self.files]
        failed, inconclusive = self._member_counts or (
            sum(len(file.failed_members) for file in self.files),
            0,
        )
        return Summary(
            len(self.files),
            sum(file.members for file in self.files),
            sum(file.snapshots for file in self.files),
            verdicts.count(Verdict.PASS),
            verdicts.count(Verdict.FAIL),
            verdicts.count(Verdict.ERROR),
            verdicts.count(Verdict.INCONCLUSIVE),
            failed,
            inconclusive,
        )

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PASS

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.summary}>"

    def __str__(self) -> str:
        return self._text(colour=False)

    def _text(self, colour: bool) -> str:
        from verifier.report.text import text_report

        return text_report(self, colour)

    def _own_keys(self) -> dict[str, object]:
        """What a kind of report adds to the JSON."""
        return {}

    def to_json(self) -> str:
        from verifier.report.json_report import json_pieces

        return "".join(json_pieces(self))

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, parsed."""
        import json

        parsed: dict[str, Any] = json.loads(self.to_json())
        return parsed

    def write_junit(self, path: str | os.PathLike[str]) -> None:
        from verifier.report.junit import write_junit

        write_junit(self, path)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        from verifier.report.page import write_html

        write_html(self, path)
