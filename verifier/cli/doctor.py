"""Show what is installed, and try the numerical safeguards on each device."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode, overall
from verifier.cli import flags
from verifier.cli.output import complain, write_out


def add_arguments(parser: flags.Parser) -> None:
    choices = ["auto", "gpu", "cpu", "numpy"]
    parser.add_argument("--backend", choices=choices, default="auto", help="try only this one; default: all")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.doctor.examination import examine
    from verifier.jobs.doctor.printing import as_json, as_text

    for note in options.notes:
        complain(f"note: {note}")
    found = examine(options.backend)
    printed = write_out([as_json(found) if options.json else as_text(found)])
    return found.exit_code if printed else overall([found.exit_code, ExitCode.ERROR])
