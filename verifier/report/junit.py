"""JUnit XML: a test case a file. What was not decided is an error there, since CI shows a skip as green."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError
from verifier.base.findings import Finding
from verifier.base.verdict import Verdict
from verifier.base.wording import printable
from verifier.report.model import FileReport, MemberReport, Report
from verifier.report.text import located


def write_junit(report: Report, path: str | os.PathLike[str]) -> None:
    write_cases(report, (_case(file, report.members) for file in report.files), path)


def write_cases(report: Report, cases: Iterable[ElementTree.Element], path: str | os.PathLike[str]) -> None:
    """A case for each of the report's files."""
    summary = report.summary
    counts = (
        f'tests="{summary.files}" failures="{summary.failed}" '
        f'errors="{summary.errors + summary.inconclusive}" skipped="0" '
        f'time="{report.provenance.get("seconds", 0):.3f}"'
    )
    with atomic_file(path) as stream:
        stream.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        stream.write(f'<testsuites {counts}>\n<testsuite name="verifier" {counts}>\n'.encode())
        for case in cases:
            stream.write(ElementTree.tostring(case, "utf-8") + b"\n")
        stream.write(b"</testsuite>\n</testsuites>\n")


def write_junit_error(error: VerifierError, path: str | os.PathLike[str]) -> None:
    """Replaces an earlier run's report, which CI would otherwise show as this run's."""
    failed = error.exit_code.verdict is Verdict.FAIL
    finding = Finding("error", "fail" if failed else "error", "input", error.message, line=error.line)
    file = FileReport(error.path or "verifier", error.exit_code, findings=(finding,))
    write_junit(Report((file,), (), "none", "nothing was checked"), path)


def _case(file: FileReport, members: tuple[MemberReport, ...]) -> ElementTree.Element:
    lines = [
        printable(line)
        for finding in file.findings
        for line in (located(file, finding), finding.detail and f"  {finding.detail}")
        if line
    ]
    lines += [
        printable(f"member {one.member} {dict(one.parameters)}: {one.findings[0].message}")
        for one in members[:1000]
    ]
    if file.verdict is Verdict.PASS:
        return junit_case(file.path, file.verdict, lines)
    cause = cause_of(file.verdict, file.findings)
    return junit_case(
        file.path, file.verdict, lines, type=cause.kind, message=printable(located(file, cause))
    )


def cause_of(verdict: Verdict, findings: Sequence[Finding]) -> Finding:
    return next((finding for finding in findings if finding.severity == verdict.value), findings[0])


def junit_case(name: str, verdict: Verdict, lines: Sequence[str], **cause: str) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname="verifier", name=printable(name))
    if verdict is not Verdict.PASS:
        tag = "failure" if verdict is Verdict.FAIL else "error"
        ElementTree.SubElement(case, tag, cause).text = "\n".join(lines)
    elif lines:
        ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    return case
