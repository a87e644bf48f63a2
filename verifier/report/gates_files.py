"""Gates as JUnit XML, a test case each, and as an HTML page."""

from __future__ import annotations

import os
from xml.etree import ElementTree

from verifier.base.wording import printable
from verifier.report.gates import GateResult, GatesReport
from verifier.report.gates_text import HEADS, cells, gate_lines, outcome, overlay_words
from verifier.report.junit import cause_of, junit_case, write_cases
from verifier.report.markup import badge, section, text
from verifier.report.page import footer, notes_section, terms, traces_section, write_page
from verifier.report.tables import small, table

_MOST_FINDINGS = 40


def write_junit(report: GatesReport, path: str | os.PathLike[str]) -> None:
    write_cases(report, map(_case, report.gates), path)


def write_html(report: GatesReport, path: str | os.PathLike[str]) -> None:
    gates = sorted(report.gates, key=bool)
    measured = sum(one.value is not None for gate in gates for one in gate.quantities)
    body = "".join([*map(_section, gates), notes_section(report.notes), footer(report)])
    write_page(path, report.verdict, outcome(report), terms({"Quantities checked": f"{measured:,}"}), body)


def _case(gate: GateResult) -> ElementTree.Element:
    lines = [*(printable(line) for line, _ in gate_lines(gate)), *filter(None, [gate.sentinel])]
    cause = {}
    if not gate:
        finding = cause_of(gate.verdict, gate.findings)
        cause = {"type": finding.kind, "message": printable(finding.message)}
    case = junit_case(gate.name, gate.verdict, lines, **cause)
    case.set("time", f"{gate.seconds:.3f}")
    return case


def _section(gate: GateResult) -> str:
    facts = [gate.sentinel, gate.source, *(f"{name} {version}" for name, version in gate.runtimes.items())]
    remarks = [
        f"{badge(one.severity)} {text(one.message, 1000)}{''.join(map(small, one.detail.splitlines()))}"
        for one in gate.findings[:_MOST_FINDINGS]
    ]
    if len(gate.findings) > _MOST_FINDINGS:
        remarks.append(f"{len(gate.findings) - _MOST_FINDINGS:,} more; --json lists them")
    remarks += [text(overlay_words(gate))] if gate.overlay is not None else []
    remarks += [text(note, 600) for note in gate.notes]
    listing = "".join(f"<li>{remark}</li>" for remark in remarks)
    body = (listing and f'<ul class="notes">{listing}</ul>') + _quantities(gate)
    title = f"{badge(gate.verdict)} {text(gate.name)}"
    traces = "" if gate.overlay is None else traces_section(gate.overlay, f"Overlay of {text(gate.name)}")
    return section(title, body, text(" · ".join(filter(None, facts)), 600)) + traces


def _cell(words: str) -> str:
    """Where a reference came from goes below it, or the table would be too wide."""
    number, _, origin = words.partition(" (")
    return text(number) + small(origin.removesuffix(")"))


def _quantities(gate: GateResult) -> str:
    if all(one.value is None for one in gate.quantities):
        return ""
    rows = ""
    for one in gate.quantities:
        numbers = zip(HEADS, cells(one), strict=True)
        rows += f'<tr><td>{badge(one.verdict)}</td><td class="name">{text(one.name, 80)}</td>'
        rows += "".join(
            f'<td class="number" data-label="{head}">{_cell(cell)}</td>' for head, cell in numbers
        )
        rows += "</tr>\n"
    heads = [f'<th class="number">{head.capitalize()}</th>' for head in HEADS]
    return table(["<th></th>", "<th>Quantity</th>", *heads], [rows])
