"""Sends a report, or the error that prevented one, wherever the flags ask."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from verifier.base.errors import VerifierError
from verifier.base.verdict import ExitCode, overall
from verifier.base.wording import printable

if TYPE_CHECKING:
    from verifier.report.model import Report

# For each flag: how such a report's name ends, how its text begins, and the remedy for naming another file.
# A page must begin with more than "<", since an SBML model begins with that too.
_REPORT_FILES = {
    "junit": ((".xml",), b"<", "name an XML file"),
    "html": ((".html", ".htm"), b"<!doctype html", "name an HTML file"),
}


def emit_report(report: Report, options: argparse.Namespace) -> ExitCode:
    """Writes the report in every format that the flags ask for, and returns the command's exit code."""
    from dataclasses import replace

    report = replace(report, notes=(*options.notes, *report.notes))
    unwritten = []
    for path, write in ((options.junit, report.write_junit), (options.html, report.write_html)):
        try:
            if path:
                write(path)
        except VerifierError as error:
            unwritten.append(error)
    if options.json:
        print_notes(report.notes)
        printed = write_out(report._json_pieces())
    else:
        printed = write_out([terminal_text(report)])
    for problem in unwritten:  # these come last, or a terminal would end on PASS
        complain(f"error: {problem}")
    return final_code(report.exit_code, written=printed and not unwritten)


def terminal_text(report: Report) -> str:
    """The text report, in colour if stdout can show it."""
    is_terminal = sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return report._text(colour=is_terminal and not os.environ.get("NO_COLOR"))


def final_code(code: ExitCode, *, written: bool) -> ExitCode:
    """A pass whose report could not be written is an error."""
    return code if written else overall([code, ExitCode.ERROR])


def emit_error(error: VerifierError, options: argparse.Namespace) -> None:
    complain(f"error: {error}")
    if getattr(options, "junit", None) and not _holds_data("junit", options.junit):
        from verifier.report.junit import write_junit_error

        with suppress(VerifierError):
            write_junit_error(error, options.junit)
    if getattr(options, "html", None) and not _holds_data("html", options.html):
        from verifier.report.page import write_html_error

        with suppress(VerifierError):
            write_html_error(error, options.html)
    if getattr(options, "json", False):
        from verifier.report.json_report import error_pieces

        write_out(error_pieces(error))


def refuse_to_overwrite_results(options: argparse.Namespace) -> None:
    """`--junit results/*.jsonl` would make the first result the report, and leave it unchecked."""
    for flag, (_, _, remedy) in _REPORT_FILES.items():
        if (path := getattr(options, flag)) and _holds_data(flag, path):
            raise VerifierError(f"--{flag} would overwrite this file, which is no report", remedy, path=path)
    for flag in ("junit", "out"):
        path = getattr(options, flag, None)
        if path and options.html and os.path.realpath(path) == os.path.realpath(options.html):
            page = options.html
            options.html = None  # or the error's own page would overwrite that file
            raise VerifierError(f"--html and --{flag} name the same file", "name two files", path=page)


def _holds_data(flag: str, path: str) -> bool:
    """Whether the file exists and is something other than an earlier report of this kind."""
    endings, opening, _ = _REPORT_FILES[flag]
    if os.path.isfile(path) and not path.lower().endswith(endings):
        with suppress(OSError), open(path, "rb") as stream:
            return stream.read(len(opening)).lower() not in (b"", opening)
    return False


def refuse_to_overwrite(out: str | None, *inputs: str | None) -> None:
    if out and os.path.isfile(out):
        from verifier.base.text import decode
        from verifier.signing.keys import holds_private_key, read_key_file

        if holds_private_key(decode(read_key_file(out), errors="replace")):
            raise VerifierError("--out would overwrite this private key", "name another file", path=out)
    for path in inputs:
        with suppress(OSError, ValueError):
            if out and path and os.path.samefile(out, path):
                raise VerifierError("--out would overwrite this input", "name another file", path=path)


def write_out(pieces: Iterable[str]) -> bool:
    """Returns whether stdout could be written. A reader that stops early, such as `head`, is no fault."""
    if sys.stdout is None:
        return True
    try:
        pieces = iter(pieces)
        while text := "".join(islice(pieces, 256)):  # stdout may be unbuffered
            sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as problem:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush and fail
        if not isinstance(problem, BrokenPipeError):
            complain(f"error: cannot write the report: {problem.strerror}")
            return False
    return True


def print_lines(*lines: str) -> bool:
    return write_out(printable(line) + "\n" for line in lines)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        complain(f"note: {note}")


def complain(text: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr)
