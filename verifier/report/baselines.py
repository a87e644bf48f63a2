"""The report of `verifier baseline`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from verifier.base.findings import Finding
from verifier.base.verdict import ExitCode
from verifier.base.wording import printable
from verifier.report.gates import without_sentinels
from verifier.report.gates_text import finding_lines

_DRY = {"created": "would be created", "replaced": "would be replaced"}


@dataclass(frozen=True)
class BaselineResult:
    name: str  # of the gate
    path: str
    action: str  # created, replaced, unchanged or refused
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # why it was refused

    def changes_text(self, sentinels: Collection[str]) -> str:
        lines = [*self.changes, *(f"note: {note}" for note in self.notes)]
        return _joined([f"{self.name}:"] * bool(lines) + [f"  {line}" for line in lines], sentinels)


@dataclass(frozen=True)
class BaselinesReport:
    """True only if none was refused."""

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
        return changes + self._text(refused=False) + self._text(refused=True)

    def _text(self, refused: bool) -> str:
        lines = []
        for one in self.baselines:
            if refused and one.action == "refused":
                lines += [
                    f"{one.name}: no baseline was made",
                    *(line for line, _ in finding_lines(one.findings)),
                ]
            elif not refused and one.action != "refused":
                lines.append(
                    f"{one.path}: {_DRY.get(one.action, one.action) if self.dry_run else one.action}"
                )
        return _joined(lines, self._sentinels)


def _joined(lines: Iterable[str], sentinels: Collection[str]) -> str:
    return "".join(without_sentinels(printable(line), sentinels) + "\n" for line in lines)
