"""The report of `verifier baseline`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from verifier.base.findings import Finding
from verifier.base.verdict import ExitCode
from verifier.base.wording import printable
from verifier.report.gates import finding_lines, without_sentinels
from verifier.report.text import TextLine, render


@dataclass(frozen=True)
class BaselineResult:
    name: str  # the gate's name
    path: str
    action: str  # created, replaced, unchanged or refused
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # why it was refused

    def changes_text(self, sentinels: Collection[str]) -> str:
        lines = [f"  {change}" for change in self.changes] + [f"  note: {note}" for note in self.notes]
        if lines:
            lines.insert(0, f"{self.name}:")
        return _render(lines, sentinels)


@dataclass(frozen=True)
class BaselinesReport:
    """What became of each baseline. It is true only if none was refused."""

    baselines: tuple[BaselineResult, ...]
    dry_run: bool
    _sentinels: tuple[str, ...]

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.PASS if self else ExitCode.ERROR

    def __bool__(self) -> bool:
        return all(one.action != "refused" for one in self.baselines)

    def __str__(self) -> str:
        changes = "".join(one.changes_text(self._sentinels) for one in self.baselines)
        return changes + self._actions_text() + self._refusals_text()

    def _actions_text(self) -> str:
        lines = []
        for one in self.baselines:
            if self.dry_run and one.action in ("created", "replaced"):
                lines.append(f"{one.path}: would be {one.action}")
            elif one.action != "refused":
                lines.append(f"{one.path}: {one.action}")
        return _render(lines, self._sentinels)

    def _refusals_text(self) -> str:
        lines = []
        for one in self.baselines:
            if one.action == "refused":
                lines.append(f"{one.name}: no baseline was made")
                lines += [line.text for line in finding_lines(one.findings)]
        return _render(lines, self._sentinels)


def _render(lines: Iterable[str], sentinels: Collection[str]) -> str:
    return render([[TextLine(without_sentinels(printable(line), sentinels)) for line in lines]])
