"""Gates for people: each one's findings, then every quantity, and its sentinel if it passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from verifier.base.findings import Finding
from verifier.base.verdict import Verdict
from verifier.base.wording import counted, exact, printable
from verifier.report.gates import GateResult, GatesReport, QuantityResult, without_sentinels
from verifier.report.markup import share_text
from verifier.report.text import painted

HEADS = ("value", "reference", "deviation", "relative", "limit", "share")
_SHOWN_FINDINGS = 20
_STATUS = {"pass": "ok", "fail": "FAIL", "error": "error", "inconclusive": "open"}
_OUTCOMES = {
    "fail": "failed",
    "error": "could not be checked",
    "inconclusive": "inconclusive",
    "pass": "passed",
}

Line = tuple[str, str]  # its text and its style


def gates_text(report: GatesReport, colour: bool) -> str:
    def shown(line: Line) -> str:
        return painted(without_sentinels(line[0], report._sentinels), line[1], colour=colour)

    # A skew may explain the other gates' failures too, so those that have one come first.
    gates = sorted(report.gates, key=lambda gate: all(one.kind != "runtime_skew" for one in gate.findings))
    sections = [[*map(shown, gate_lines(gate)), *filter(None, [gate.sentinel])] for gate in gates]
    closing = [(f"note: {note}", "dim") for note in report.notes]
    closing += [(f"backend: {report.backend} ({report.backend_reason})", "dim")] * (report.backend != "numpy")
    closing += [(f"{report.verdict.upper()}: {outcome(report)}", report.verdict)]
    return "\n\n".join(map("\n".join, [*sections, map(shown, closing)])) + "\n"


def outcome(report: GatesReport) -> str:
    counts = Counter(gate.verdict.value for gate in report.gates)
    parts = [f"{counts[verdict]:,} {word}" for verdict, word in _OUTCOMES.items() if counts[verdict]]
    if warned := sum(any(one.severity == "warning" for one in gate.findings) for gate in report.gates):
        parts.append(f"{warned:,} with warnings (--strict fails them)")
    return ", ".join([counted(len(report.gates), "gate"), *parts])


def gate_lines(gate: GateResult) -> Iterator[Line]:
    yield f"{gate.name}: {gate.verdict}", gate.verdict
    yield from finding_lines(gate.findings)
    if any(one.value is not None for one in gate.quantities):
        rows = [("", "", *HEADS), *((_STATUS[one.verdict], one.name, *cells(one)) for one in gate.quantities)]
        widths = [max(len(printable(cell)) for cell in column) for column in zip(*rows, strict=True)]
        styles = ["dim", *("" if one.verdict is Verdict.PASS else one.verdict for one in gate.quantities)]
        for row, style in zip(rows, styles, strict=True):
            yield "  " + "  ".join(map(str.ljust, map(printable, row), widths)).rstrip(), style
    if gate.overlay is not None:
        yield f"  {overlay_words(gate)}", ""
    for note in gate.notes:
        yield f"  note: {note}", "dim"


def finding_lines(findings: Sequence[Finding]) -> Iterator[Line]:
    details = set()
    for finding in findings[:_SHOWN_FINDINGS]:
        label = (
            "" if finding.severity == "fail" or finding.kind == "runtime_skew" else f"{finding.severity}: "
        )
        yield f"  {label}{finding.message}", finding.severity
        if finding.detail not in details:
            details.add(finding.detail)
            margin = "| " * (finding.kind == "error")  # a command's output
            yield from ((f"    {margin}{line}", "") for line in finding.detail.splitlines())
    if len(findings) > _SHOWN_FINDINGS:
        yield f"  {counted(len(findings) - _SHOWN_FINDINGS, 'more finding')}; --json lists them", ""


def cells(one: QuantityResult) -> tuple[str, ...]:
    """Under HEADS."""
    if one.value is None or one.expected is None or one.deviation is None:
        return ("not measured", *[""] * (len(HEADS) - 1))
    reference = f"{exact(one.expected)} ({'stated' if one.reference == 'expect' else one.reference})"
    if one.share_of_limit is None:
        return exact(one.value), f"{exact(one.expected)} (bound)", "", "", "", ""
    relative = f"{one.deviation / abs(one.expected):.3g}" if one.expected else ""
    if one.ulps is not None:
        return exact(one.value), reference, counted(one.ulps, "ULP"), relative, "equal bits", ""
    measures = f"{one.deviation:.3g}", relative, f"{one.limit:.3g}", share_text(one.share_of_limit)
    return exact(one.value), reference, *measures


def overlay_words(gate: GateResult) -> str:
    assert gate.overlay is not None
    compared = [check for check in gate.overlay.checks if check.kind == "mismatch"]
    words = f"overlay: {gate.overlay.verdict}, {counted(len(compared), 'variable')}"
    if worst := max(compared, key=lambda check: check.share_of_limit or 0, default=None):
        share = worst.share_of_limit or 0
        words += f"; the worst is {worst.name}, at {share_text(share)}" * bool(
            share and (worst.rtol or worst.atol)
        )
    return words
