"""A run beside its reference, point by point: what either kind of reference hands to the comparison."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from verifier.base.findings import Finding, SolverReport
from verifier.base.wording import exact
from verifier.compare.run import Run
from verifier.results.precision import COARSEST_ROUNDING
from verifier_kernels.ops import Array


@dataclass
class Ledger:
    """What making the pairs of some files has shown, beside the pairs."""

    notes: dict[str, None] = field(default_factory=dict)
    used: set[object] = field(default_factory=set)  # reference files, or rows of the members' table
    solves: list[SolverReport] = field(default_factory=list)
    disputes: list[Finding] = field(default_factory=list)  # of the references, by a second method

    def absorb(self, other: Ledger) -> None:
        self.notes |= other.notes
        self.used |= other.used
        self.solves += other.solves
        self.disputes += other.disputes


@dataclass(slots=True, eq=False)
class Pair:
    """With no `variables`, nothing could be compared, and `findings` say why."""

    run: Run
    findings: list[Finding] = field(default_factory=list)
    variables: tuple[str, ...] = ()  # by the reference's names
    rows: slice = field(default_factory=lambda: slice(0))  # of the run
    values: Array = None  # (variables, rows), as are the next two
    reference: Array = None
    doubt: Array = None  # a bound on the reference's own error; None if it has none
    peaks: Array = None
    coverage: float = 1.0
    original: Run | None = None  # the reference as its file has it; None if it was solved
    times_differ: bool = True  # the reference was interpolated or solved at the run's times
    scores: Array = None  # (4, variables): comparison.Scores, if the solve has compared the pair already
    share: float | None = None  # set by the comparison

    def add(
        self,
        kind: str,
        severity: Literal["fail", "error", "inconclusive"],
        name: str,
        message: str,
        row: int | None = None,
    ) -> Pair:
        line, t = (None, None) if row is None else (int(self.run.lines[row]), float(self.run.times[row]))
        self.findings.append(Finding(kind, severity, name, message, line=line, t=t, member=self.run.member))
        return self

    def require_span(self, first: float, last: float, slack: float, owner: str) -> None:
        times = self.run.times
        if times[0] > first + slack:
            self._short(f"starts at t={exact(float(times[0]))}", owner, first, 0)
        if times[-1] < last - slack:
            self._short(f"ends at t={exact(float(times[-1]))}", owner, last, -1)
        if last > first and self.findings:
            self.coverage = max(0.0, float(min(times[-1], last) - max(times[0], first)) / (last - first))

    def _short(self, what: str, owner: str, wanted: float, row: int) -> None:
        message = f"the run {what}, but {owner} at t={exact(float(wanted))}"
        if abs(self.run.times[row] - wanted) <= COARSEST_ROUNDING * abs(wanted):
            self.add(
                "coverage",
                "inconclusive",
                "time",
                f"{message}; if that is rounding, give --time-tolerance",
                row,
            )
        else:
            self.add("coverage", "fail", "time", message, row)


def time_slack(times: Array, tolerance: float) -> float:
    """Times this close count as one: adding up steps leaves an error of about this size."""
    return tolerance + 1e-12 * max(abs(float(times[0])), abs(float(times[-1])))
