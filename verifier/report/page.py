"""The HTML report: one page that loads nothing, runs nothing, and does not grow with the ensemble."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError
from verifier.base.wording import counted
from verifier.report.parts import ReportData
from verifier.report.phrases import share_text, shortened, solver_text

if TYPE_CHECKING:
    import jinja2


class PageContent(NamedTuple):
    """What one kind of report puts on the page."""

    template: str  # a file in templates/ that extends page.html
    outcome: str  # follows the verdict in the headline
    counts: Mapping[str, int]  # shown beside the headline
    values: Mapping[str, object]  # whatever else the template reads


def write_html(report: ReportData, content: PageContent, path: str | os.PathLike[str]) -> None:
    _write_page(content, path, verdict=report.verdict, report=report, provenance=_provenance(report))


def write_html_error(error: VerifierError, path: str | os.PathLike[str]) -> None:
    """Replaces an earlier run's page, which would otherwise pass for this run's."""
    verdict = error.exit_code.verdict
    outcome = "there is no verdict on the results"
    if verdict == "fail":
        outcome = "the results were not checked"
    _write_page(PageContent("error.html", outcome, counts={}, values={"error": error}), path, verdict=verdict)


def _write_page(content: PageContent, path: str | os.PathLike[str], **frame: object) -> None:
    counts = {name: f"{count:,}" for name, count in content.counts.items()}
    template = _templates().get_template(content.template)
    page = template.render(content.values, outcome=content.outcome, counts=counts, **frame)
    with atomic_file(path) as stream:
        stream.write(page.encode())


@cache
def _templates() -> jinja2.Environment:
    import jinja2

    from verifier.report.charts import trace_figures

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("verifier.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(counted=counted, share_text=share_text, shortened=shortened)
    templates.globals.update(trace_figures=trace_figures)
    return templates


def _provenance(report: ReportData) -> dict[str, str]:
    known = report.provenance
    facts = {"backend": f"{report.backend} ({report.backend_reason})"}
    if "engine" in known:
        facts["engine"] = f"{known['engine']} ({known.get('engine_reason')})"
    if isinstance(model := known.get("model"), Mapping):
        facts["model"] = str(model.get("path"))
    if report.solver:
        facts["solver"] = solver_text(report.solver, f"{report.solver.steps:,} steps")
    if "verifier" in known:
        facts["made by"] = f"verifier {known['verifier']}, {known.get('created', '')}"
    return facts
