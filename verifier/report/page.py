"""The HTML report: one page that loads nothing, runs nothing, and does not grow with the ensemble."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError
from verifier.base.verdict import Verdict
from verifier.base.wording import counted
from verifier.report.charts import histogram, trace_figure
from verifier.report.margins import EDGES, Margins
from verifier.report.markup import STYLE, section, text
from verifier.report.model import Report
from verifier.report.tables import checks_table, failures_table

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_MOST_NOTES = 20
_MOST_TRACES = 6


def write_html(report: Report, path: str | os.PathLike[str]) -> None:
    compared = {check.kind == "mismatch" for check in report.checks}
    checks = " and ".join(name for kind, name in ((True, "variables"), (False, "checks")) if kind in compared)
    body = [
        section("Findings" if report else "Failures", failures_table(report)),
        traces_section(report),
        _margins(report),
        section(checks.capitalize(), checks_table(report.checks)),
        notes_section(report.notes),
        footer(report),
    ]
    write_page(path, report.verdict, _outcome(report), terms(_extent(report)), "".join(body))


def write_html_error(error: VerifierError, path: str | os.PathLike[str]) -> None:
    """Replaces an earlier run's page, which would otherwise pass for this run's."""
    failed = error.exit_code.verdict is Verdict.FAIL
    cause = section("Cause", f'<ul class="notes"><li>{text(error, 2000)}</li></ul>')
    write_page(
        path,
        error.exit_code.verdict,
        "the results were not checked" if failed else "there is no verdict on the results",
        "",
        cause,
    )


def write_page(path: str | os.PathLike[str], verdict: Verdict, outcome: str, extent: str, body: str) -> None:
    page = (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{verdict.upper()}: {outcome} · verifier</title>\n<style>{STYLE}</style>\n</head>\n<body>\n"
        f'<header class="{verdict}"><h1><b>{verdict.upper()}</b> {outcome}</h1>{extent}</header>\n'
        f"{body}\n</body>\n</html>\n"
    )
    with atomic_file(path) as stream:
        stream.write(page.encode())


def _outcome(report: Report) -> str:
    summary = report.summary
    if summary.files == 1 and (report.members or (report.solver and report)):
        total, noun = summary.members, "member"
        counts = {"failed": summary.failed_members, "inconclusive": summary.inconclusive_members}
    else:
        total, noun = summary.files, "file"
        counts = {
            "failed": summary.failed,
            "could not be checked": summary.errors,
            "inconclusive": summary.inconclusive,
        }
    parts = [(count, word) for word, count in counts.items() if count]
    if not parts:
        return f"{counted(total, noun)} passed" if report else "the results could not be checked"
    (count, word), *others = parts
    return f"{count:,} of {counted(total, noun)} {word}" + "".join(f", {n:,} {word}" for n, word in others)


def _extent(report: Report) -> dict[str, str]:
    summary = report.summary
    counts = {
        "Files": 0 if report.solver and summary.files == 1 else summary.files,
        "Files passed": summary.passed if summary.files > 1 and not report else 0,
        "With warnings": sum(any(f.severity == "warning" for f in file.findings) for file in report.files),
        "Members": summary.members,
        "Members failed": summary.failed_members if summary.members > summary.files else 0,
    }
    shown = {name: f"{count:,}" for name, count in counts.items() if count}
    return shown | {"Snapshots checked": f"{summary.snapshots:,}"}


def traces_section(report: Report, title: str = "Worst members") -> str:
    ensembles = {file.path for file in report.files if file.members > 1}
    suspects = [trace for trace in report._traces if trace.verdict is not Verdict.PASS][:_MOST_TRACES]
    passes = [trace for trace in report._traces if trace.verdict is Verdict.PASS]
    shown = suspects + passes[: len(suspects) % 2 if suspects else 2]  # passes only fill a row of two
    figures = "".join(trace_figure(trace, trace.path in ensembles) for trace in shown)
    lead = "Each with the variable that is worst for its limit."
    return section(title, figures and f'<div class="traces">{figures}</div>', lead)


def _margins(report: Report) -> str:
    margins, noun = report._margins, "member"
    if margins is None:
        shares = (file.share_of_limit for file in report.files if file.share_of_limit is not None)
        margins, noun = Margins(math.inf if math.isnan(share) else share for share in shares), "file"
    total = sum(margins.counts)
    if total < 2:  # the table of checks says more about one
        return ""
    over = sum(margins.counts[EDGES.index(1) + 1 :])
    lead = (
        f"How much of its tolerance each {noun} used at its worst: "
        f"{total - over:,} within the limit, {over:,} over it."
    )
    if max(report.summary.failed, report.summary.failed_members * (noun == "member")) > over:
        lead += " Failures that no tolerance measures, such as a negative value, are not counted as over."
    return section("Margins", histogram(margins.counts, noun), lead)


def notes_section(notes: tuple[str, ...]) -> str:
    items = [text(note, 600) for note in notes[:_MOST_NOTES]]
    if len(notes) > _MOST_NOTES:
        items.append(f"{counted(len(notes) - _MOST_NOTES, 'more note')}; --json lists them")
    listing = "".join(f"<li>{item}</li>" for item in items)
    return section("Notes", listing and f'<ul class="notes">{listing}</ul>')


def footer(report: Report) -> str:
    return f"<footer>{terms(_provenance(report))}</footer>"


def _provenance(report: Report) -> dict[str, str]:
    known = report.provenance
    facts = {"backend": f"{report.backend} ({report.backend_reason})"}
    if "engine" in known:
        facts["engine"] = f"{known['engine']} ({known.get('engine_reason')})"
    if isinstance(model := known.get("model"), Mapping):
        facts["model"] = str(model.get("path"))
    if solver := report.solver:
        methods = ", ".join(f"{count:,} by {name}" for name, count in solver.methods.items()) or "none solved"
        facts["solver"] = (
            f"{methods}; {solver.steps:,} steps; rtol {solver.rtol:g}, atol up to {solver.atol:g}"
        )
    if "verifier" in known:
        facts["made by"] = f"verifier {known['verifier']}, {known.get('created', '')}"
    return facts


def terms(facts: Mapping[str, str]) -> str:
    items = "".join(f"<div><dt>{name}</dt><dd>{text(value, 300)}</dd></div>" for name, value in facts.items())
    return f"<dl>{items}</dl>"
