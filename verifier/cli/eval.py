"""Check results against a bundle, and print one tally as VeriBiota's biosim-eval does."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.cli import flags
from verifier.cli.output import complain, final_code, print_lines, print_notes

if TYPE_CHECKING:
    from verifier.report.model import Report


def add_arguments(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("--checks", metavar="FILE", required=True, action=flags.Once, help="a checks bundle")
    add("--results", metavar="FILE", required=True, action=flags.Once, help="the results, or - for stdin")
    add("--json", action="store_true", help="print the tally as an object")
    add_results_flags(parser)


def add_results_flags(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("--species", metavar="A,B,C", action=flags.Once, help="the order of the results' columns")
    add("--baseline", choices=["initial"], help="hold the bundle's sums to each member's first snapshot")
    flags.add_signature_flags(parser)


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.veribiota.api import tally
    from verifier.report.json_report import plain

    report = check_and_explain(options)
    figures = tally(report)
    if options.json:
        text = json.dumps(plain(figures), separators=(",", ":"))
    else:
        text = "tally: " + " ".join(f"{key}={_figure_text(value)}" for key, value in figures.items())
    return final_code(report.exit_code, written=print_lines(text))


def _figure_text(value: bool | float) -> str:
    return str(value).lower() if isinstance(value, bool) else f"{value:.6f}"


def check_and_explain(options: argparse.Namespace, needs_model_hash: bool = False) -> Report:
    """Findings and notes go to stderr, so that stdout is what VeriBiota's scripts expect."""
    from verifier.jobs.veribiota.api import checked_results
    from verifier.report.phrases import located
    from verifier.signing.trust import Trust

    try:
        report = checked_results(
            options.checks,
            options.results,
            Trust.of(options.jwks, options.sig_mode),
            needs_model_hash=needs_model_hash,
            species=options.species,
            baseline=options.baseline,
        )
    except VerifierError as error:
        print_notes(_notes_on_missing_flags(error.message))
        raise
    lines = [f"{one.severity}: {located(file, one)}" for file in report.files for one in file.findings]
    notes = [*options.notes, *report.notes]
    if unused := [check.name for check in report.checks if check.kind == "drift" and not check.checked]:
        notes.append(f"not checked, as these results lack their array: {listed(unused)}")
    notes += _notes_on_missing_flags(" ".join([*lines, *notes]))
    for line in lines:
        complain(line)
    print_notes(notes)
    return report


def _notes_on_missing_flags(advice: str) -> list[str]:
    """The messages are those of `batch`, whose advice may name a flag that these commands lack."""
    named = [flag for flag in ("--atol", "--conserve", "--non-negative", "--time-column") if flag in advice]
    if not named:
        return []
    return [f"for {listed(named)}, use `verifier batch`, which runs the same checks"]
