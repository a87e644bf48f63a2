"""The HTML page's tables. Each is capped, and says what it leaves out."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verifier.base.errors import place
from verifier.base.findings import Finding
from verifier.base.wording import counted, exact, listed
from verifier.report.markup import badge, number, share_text, text
from verifier.report.model import CheckReport, FileReport, MemberReport, Report

_MOST_ROWS = 40
_MOST_GROUPS = 20
_MOST_OF_A_GROUP = 10
_MOST_CHECKS = 50
_SEVERITIES = ("fail", "error", "inconclusive", "warning")
_PARTICULARS = re.compile(r'"[^"]*"|[-+]?\d[\d.,e+-]*')


class _Entry(NamedTuple):
    owner: FileReport | MemberReport
    finding: Finding


def failures_table(report: Report) -> str:
    groups: dict[tuple[str, ...], list[_Entry]] = {}
    for entry in _entries(report):
        finding = entry.finding
        like = finding.check or _PARTICULARS.sub("", finding.message)
        groups.setdefault((finding.severity, finding.kind, like), []).append(entry)
    if not groups:
        return ""
    ordered = sorted(groups.values(), key=lambda group: _SEVERITIES.index(group[0].finding.severity))
    shown, hidden = ordered[:_MOST_GROUPS], ordered[_MOST_GROUPS:]
    each = min(_MOST_OF_A_GROUP, _MOST_ROWS // len(shown))
    heads = ["", "Member" if report.members else "Where", "Finding", *["Parameters"] * bool(report.members)]
    bodies = []
    for group in shown:
        rows = "".join(_failure(entry, bool(report.members)) for entry in group[:each])
        if rest := group[each:]:
            names = listed([_name(entry.owner) for entry in rest], 3)
            rows += _more(f"{len(rest):,} more like this: {text(names, 300)}", len(heads))
        bodies.append(rows)
    if hidden:
        left = f"{counted(sum(map(len, hidden)), 'more finding')} of {counted(len(hidden), 'other kind')}"
        bodies.append(_more(f"{left}; --json lists them", len(heads)))
    return table([f"<th>{head}</th>" for head in heads], bodies)


def _entries(report: Report) -> Iterator[_Entry]:
    for member in report.members:
        causes = [finding for finding in member.findings if finding.severity == member.verdict]
        yield from (_Entry(member, cause) for cause in (causes or member.findings)[:1])
    for file in report.files:
        non_finite = {(f.line, f.index, f.member) for f in file.findings if f.kind == "non_finite"}
        for finding in file.findings:
            # A sweep's own entry repeats its members' failures, and a NaN fails every check at its line.
            if report.members and finding.severity in ("fail", "inconclusive"):
                continue
            if (
                finding.kind == "non_finite"
                or (finding.line, finding.index, finding.member) not in non_finite
            ):
                yield _Entry(file, finding)


def _name(owner: FileReport | MemberReport) -> str:
    return owner.path if isinstance(owner, FileReport) else str(owner.member)


def _failure(entry: _Entry, with_parameters: bool) -> str:
    owner, finding = entry
    parameters = ""
    if isinstance(owner, MemberReport):
        where = f"member {text(owner.member, 60)}"
        parameters = listed([f"{name}={exact(value)}" for name, value in owner.parameters.items()])
    else:
        where = text(place(owner.path, finding.line))
        if owner.members > 1 and finding.member is not None:
            where += f", member {text(finding.member, 60)}"
        if len(owner.failed_members) > 1:
            members = listed([str(failed.member) for failed in owner.failed_members], 5)
            where += small(f"{len(owner.failed_members):,} of {owner.members:,} members fail: {members}")
    return (
        f'<tr><td>{badge(finding.severity)}</td><td class="name">{where}</td>'
        f"<td>{text(finding.message, 500)}{small(finding.detail)}</td>"
        f"{f'<td>{text(parameters, 300)}</td>' * with_parameters}</tr>\n"
    )


def checks_table(checks: Sequence[CheckReport]) -> str:
    if not any(check.checked for check in checks):
        return ""
    shown = sorted(checks, key=_urgency)[:_MOST_CHECKS] if len(checks) > _MOST_CHECKS else checks
    kinds = {check.kind for check in checks}
    worst = "Largest residual" if "mismatch" in kinds and not kinds & {"drift", "negative"} else "Extreme"
    cells = [_measures(check, worst) for check in shown]
    heads = [head for head in cells[0] if any(row[head] for row in cells)]
    rows = ""
    for check, row in zip(shown, cells, strict=True):
        rows += f'<tr><td>{_status(check)}</td><td class="name">{text(check.name, 80)}{_settings(check)}</td>'
        rows += "".join(f'<td class="number" data-label="{head}">{row[head]}</td>' for head in heads)
        rows += f'<td data-label="Worst at">{_worst_place(check)}</td></tr>\n'
    if rest := len(checks) - len(shown):
        failing = sum(bool(check.failures) for check in checks) - sum(bool(check.failures) for check in shown)
        rows += _more(f"{rest:,} more, {failing:,} of them with failures; --json lists them", len(heads) + 3)
    name = "Variable" if kinds == {"mismatch"} else "Name"
    numbers = [f'<th class="number">{head}</th>' for head in heads]
    return table(["<th></th>", f"<th>{name}</th>", *numbers, "<th>Worst at</th>"], [rows])


def _urgency(check: CheckReport) -> tuple[bool, bool, float]:
    share = check.share_of_limit or 0.0
    return not check.failures, not check.strict, -math.inf if math.isnan(share) else -share


def _status(check: CheckReport) -> str:
    if not check.checked:
        return badge("unused")
    return badge("pass" if not check.failures else "fail" if check.strict else "warning")


def _settings(check: CheckReport) -> str:
    tolerances = {"rtol": check.rtol, "atol": check.atol}
    return small(", ".join(f"{name} {value:g}" for name, value in tolerances.items() if value))


def _measures(check: CheckReport, worst_head: str) -> dict[str, str]:
    worst = number(check.max_abs_drift)
    if worst and check.kind == "drift":
        worst = f"drift {worst}"
    elif check.kind == "negative" and check.worst is not None:
        worst = f"minimum {number(check.worst.value)}"
    share = "" if check.share_of_limit is None else share_text(check.share_of_limit)
    files = small(f"in {check.failed_files:,} files") * (check.failed_files > 1)
    return {
        "Checked": f"{check.checked:,}",
        "Failed": f"{check.failures:,}{files}",
        worst_head: worst,
        "Share": share,
        # Rounded down, so that 100% means all of it.
        "Coverage": "" if check.coverage is None else f"{1000 * check.coverage // 1 / 10:g}%",
    }


def _worst_place(check: CheckReport) -> str:
    point = check.worst
    if point is None or not (check.failures or check.max_abs_drift or check.kind == "negative"):
        return ""
    where = place(point.path, point.line) + f", member {point.member}" * (point.member != 0)
    if point.index is not None:
        where = f"member {point.member}, snapshot {point.index}"
    what = "off by" if check.kind in ("mismatch", "drift") else f"{point.name} is"
    return text(where) + small(f"t={point.t:.10g}, {what} {point.value:.6g}")


def small(words: str) -> str:
    return words and f"<small>{text(words, 300)}</small>"


def _more(words: str, columns: int) -> str:
    return f'<tr><td></td><td class="more" colspan="{columns - 1}">{words}</td></tr>\n'


def table(heads: list[str], bodies: list[str]) -> str:
    rows = "".join(f"<tbody>{body}</tbody>" for body in bodies)
    return f"<table><thead><tr>{''.join(heads)}</tr></thead>\n{rows}</table>"
