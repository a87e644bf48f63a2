"""The report of `verifier diverge`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from verifier.base.errors import place
from verifier.base.wording import counted, exact, listed
from verifier.report.model import Report
from verifier.report.text import painted


@dataclass(frozen=True)
class Divergence:
    """The first block on which two tiers differ. Field names are the JSON report's keys."""

    block: int | None  # from 0, in evaluation order; None for a state, a parameter or an alias
    variable: str
    left: float
    right: float
    difference: float  # right - left
    ulps: float  # a whole number; infinite if a value is not finite
    equation: str
    file: str | None
    line: int | None
    column: int | None
    origin: str | None  # where an equation without a line came from
    t: float
    y: Mapping[str, float]
    state: int  # how many were compared before it
    also: tuple[str, ...]  # the block's other variables that differ
    cause: str | None  # where rounding, and no fault, can explain it

    def __str__(self) -> str:
        headline, *details = self._lines(("left", "right"))
        return "\n  ".join([f"{self._place}: {headline}" if self.file else headline, *details])

    @property
    def _place(self) -> str:
        return place(self.file or "model", self.line) + (
            f":{self.column}" if self.line and self.column else ""
        )

    def _lines(self, tiers: tuple[str, str]) -> list[str]:
        block = "" if self.block is None else f"block {self.block}: "
        width = max(map(len, tiers)) + 1
        distance = "" if self.ulps == float("inf") else f", {counted(int(self.ulps), 'ULP')}"
        lines = [
            f"{block}{self.variable} differs at t={exact(self.t)}",
            self.equation,
            self.origin and f"it has no line: it comes from {self.origin}",
            f"{tiers[0] + ':':<{width}} {self.left!r}",
            f"{tiers[1] + ':':<{width}} {self.right!r}",
            f"difference {self.difference:.3g}{distance}",
            self.also and f"also in this block: {listed(self.also, 4)}",
            self.y and f"state: {listed([f'{name}={exact(value)}' for name, value in self.y.items()], 4)}",
            self.cause and f"likely cause: {self.cause}",
        ]
        return [line for line in lines if isinstance(line, str) and line]


@dataclass(frozen=True, repr=False)
class DivergenceReport(Report):
    """`divergence` is None also where the verdict is inconclusive: test the report itself for a pass."""

    divergence: Divergence | None = None
    tiers: tuple[str, str] = ("left", "right")
    variables: tuple[str, ...] = ()  # those that were compared, in order
    _details: tuple[str, str] = ("", "")
    _closeness: str = ""

    def _own_keys(self) -> dict[str, object]:
        tiers = [
            {"name": name, "runs": detail} for name, detail in zip(self.tiers, self._details, strict=True)
        ]
        return {"divergence": self.divergence, "tiers": tiers, "variables": len(self.variables)}

    def _text(self, colour: bool) -> str:
        [file], found = self.files, self.divergence
        lines: list[tuple[str, str]] = []
        if found is not None:
            headline, *details = found._lines(self.tiers)
            lines += [(f"{found._place}: {headline}", "fail"), *((f"  {line}", "") for line in details)]
        for finding in (each for each in file.findings if each.severity == "inconclusive"):
            lines += [(f"inconclusive: {finding.message}", "inconclusive"), (f"  {finding.detail}", "")]
        lines += [("", "")] * bool(lines) + [(f"note: {note}", "dim") for note in self.notes]
        lines += [
            (f"{name}: {detail}", "dim") for name, detail in zip(self.tiers, self._details, strict=True)
        ]
        extent = f"compared {counted(len(self.variables), 'variable')} at {counted(file.snapshots, 'state')}"
        verdict = painted(self.verdict.upper(), self.verdict, colour=colour) + painted(
            f": {extent}, {self._closeness}", "", colour=colour
        )
        return "".join(f"{painted(text, style, colour=colour)}\n" for text, style in lines) + verdict + "\n"
