"""The report for people: failures grouped, a line a check, and the verdict last."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TextIO

from verifier.base.errors import place
from verifier.base.findings import Finding, Point
from verifier.base.wording import counted, exact, listed, printable
from verifier.report.model import CheckReport, FileReport, MemberReport, Report

_SHOWN_OF_A_GROUP = 3
_SHOWN_GROUPS = 20
_ANSI = {"pass": "1;32", "fail": "1;31", "error": "1;31", "warning": "33", "inconclusive": "1;33", "dim": "2"}
_PARTICULARS = re.compile(r'"[^"]*"|\d+')


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def painted(text: str, style: str = "", *, colour: bool) -> str:
    text = printable(text)
    return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour and style else text


def text_report(report: Report, colour: bool) -> str:
    paint = partial(painted, colour=colour)
    sections = [
        list((_members if report.members else _failures)(report, paint)),
        list(_check_table(report.checks, paint)),
        [*(paint(f"note: {note}", "dim") for note in report.notes), *_verdict(report, paint)],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def located(file: FileReport, finding: Finding) -> str:
    """`path:line: message`, with the member where the file has several."""
    member = f"member {finding.member}: " if finding.member is not None and file.members > 1 else ""
    return f"{_place(file.path, finding.line, finding.index)}: {member}{finding.message}"


def _place(path: str, line: int | None, index: int | None) -> str:
    return place(path, line) if index is None else f"{path}[{index}]"


def _failures(report: Report, paint: Callable[..., str]) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[tuple[FileReport, Finding]]] = {}
    for file in report.files:
        non_finite = {(f.line, f.index, f.member) for f in file.findings if f.kind == "non_finite"}
        for finding in file.findings:
            # A NaN fails every check at its line; once is enough.
            if (
                finding.kind == "non_finite"
                or (finding.line, finding.index, finding.member) not in non_finite
            ):
                like = finding.check or _PARTICULARS.sub("", finding.message)
                groups.setdefault((finding.severity, finding.kind, like), []).append((file, finding))
    ordered = sorted(groups.values(), key=lambda group: group[0][1].severity == "warning")
    for group in ordered[:_SHOWN_GROUPS]:
        for file, finding in group[:_SHOWN_OF_A_GROUP]:
            label = "" if finding.severity == "fail" else f"{finding.severity}: "
            yield paint(label + located(file, finding), finding.severity)
            if finding.detail:
                yield paint(f"  {finding.detail}")
        if rest := [file.path for file, _ in group[_SHOWN_OF_A_GROUP:]]:
            same = "fail this check" if group[0][1].check else "are like this"
            yield paint(
                f"  {len(rest):,} more files {same}: {listed(rest, 3)}"
                if len(rest) > 1
                else f"  and {rest[0]}"
            )
    if len(ordered) > _SHOWN_GROUPS:
        yield f"{counted(len(ordered) - _SHOWN_GROUPS, 'more kind')} of finding; --json lists them all"
    ensembles = [file for file in report.files if file.members > 1 and file.failed_members]
    for file in ensembles[:_SHOWN_OF_A_GROUP]:
        members = listed([str(failed.member) for failed in file.failed_members], 10)
        yield paint(f"{file.path}: {len(file.failed_members):,} of {file.members:,} members fail: {members}")


def _members(report: Report, paint: Callable[..., str]) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[MemberReport]] = {}
    for member in report.members:
        cause = next(finding for finding in member.findings if finding.severity == member.verdict)
        groups.setdefault((cause.severity, cause.kind, cause.check or cause.message[:12]), []).append(member)
    for group in list(groups.values())[:_SHOWN_GROUPS]:
        for member in group[:_SHOWN_OF_A_GROUP]:
            cause = next(finding for finding in member.findings if finding.severity == member.verdict)
            label = "" if cause.severity == "fail" else f"{cause.severity}: "
            yield paint(f"{label}member {member.member}: {cause.message}", cause.severity)
            yield paint(
                "  " + listed([f"{name}={exact(value)}" for name, value in member.parameters.items()])
            )
        if rest := group[_SHOWN_OF_A_GROUP:]:
            yield paint(f"  {len(rest):,} more like these: {listed([str(member.member) for member in rest])}")


def _check_table(checks: tuple[CheckReport, ...], paint: Callable[..., str]) -> Iterator[str]:
    if not any(check.checked for check in checks):
        return
    width = min(32, max(len(printable(check.name)) for check in checks))
    for check in checks:
        if not check.checked:
            status, style = "unused", "dim"
        elif check.failures:
            status, style = ("FAIL", "fail") if check.strict else ("warn", "warning")
        elif (check.share_of_limit or 0) > 1:
            status, style = "open", "inconclusive"
        else:
            status, style = "ok", "pass"
        yield paint(f"{status:<6} ", style) + paint(f"{check.name:<{width}}  {_extent(check)}")
        first, worst = (point and _point(point) for point in (check.first, check.worst))
        if first and first != worst:
            yield paint(f"{'':<9}first: {first}")
        if worst and (check.failures or check.max_abs_drift):
            yield paint(f"{'':<9}{'first and ' * (first == worst)}worst: {worst}")


def _extent(check: CheckReport) -> str:
    if not check.checked:
        return "applies to no array that was read"
    extent = f"{check.checked:,} checked"
    if check.failures:
        extent += f", {check.failures:,} failed" + f" in {check.failed_files:,} files" * (
            check.failed_files > 1
        )
    if check.kind == "mismatch" and check.share_of_limit is not None:
        extent += f", {check.coverage:.0%} of the span; residual up to {check.max_abs_drift:.3g}"
        exactly = not check.rtol and not check.atol
        if not exactly:
            extent += f", {_used(check.share_of_limit)} (rtol {check.rtol:g}, atol {check.atol:.3g})"
    elif check.share_of_limit is not None and check.worst is not None:
        extent += f"; drift {check.max_abs_drift:.3g}, relative {check.max_rel_drift:.3g}"
        extent += f", {_used(check.share_of_limit)} of {check.worst.limit:.3g}"
    elif check.kind == "negative" and check.worst is not None:
        extent += f"; minimum {check.worst.value:.6g} ({check.worst.name})"
    return extent


def _used(share: float) -> str:
    return f"{100 * share:.3g}% of the limit" if share <= 1 else f"{share:.3g} times the limit"


def _point(point: Point) -> str:
    where, member = place(point.path, point.line), f", member {point.member}" * (point.member != 0)
    if point.index is not None:
        where, member = f"member {point.member}", f", snapshot {point.index}"
    return f"{where}{member}, t={point.t:.10g}, {point.name}: {point.value:.6g}"


def _verdict(report: Report, paint: Callable[..., str]) -> Iterator[str]:
    summary = report.summary
    yield paint(f"backend: {report.backend} ({report.backend_reason})", "dim")
    if engine := report.provenance.get("engine"):
        yield paint(f"engine: {engine} ({report.provenance.get('engine_reason')})", "dim")
    word = paint(report.verdict.upper(), report.verdict)
    if solver := report.solver:
        methods = ", ".join(f"{count:,} by {name}" for name, count in solver.methods.items()) or "none solved"
        steps = f"{solver.steps:,} steps, {solver.rejected_steps:,} rejected"
        steps += f", at most {solver.most_steps:,} a member"
        yield paint(f"solver: {methods}; {steps}; rtol {solver.rtol:g}, atol up to {solver.atol:g}", "dim")
    if report._member_counts is not None:
        failed, undecided = summary.failed_members, summary.inconclusive_members
        outcome = _counts(
            {"failed": failed, "inconclusive": undecided, "passed": summary.members - failed - undecided}
        )
        extent = f"{counted(summary.snapshots, 'snapshot')} checked"
        yield f"{word}: {counted(summary.members, 'member')}, {outcome}; {extent}"
        return
    counts = {
        "failed": summary.failed,
        "could not be checked": summary.errors,
        "inconclusive": summary.inconclusive,
        "passed": summary.passed,
    }
    outcome = _counts(counts)
    if warned := sum(any(f.severity == "warning" for f in file.findings) for file in report.files):
        outcome += f", {warned:,} with warnings (--strict fails them)"
    extent = f"{counted(summary.members, 'member')} and {counted(summary.snapshots, 'snapshot')} checked"
    yield f"{word}: {counted(summary.files, 'file')}, {outcome}; {extent}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
