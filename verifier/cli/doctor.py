"""Show what is installed, and try the numerical safeguards on each device."""

from __future__ import annotations

import argparse

from verifier.cli import flags
from verifier.cli.output import final_code, print_notes, write_out


def add_arguments(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("--backend", choices=flags.BACKENDS, default="auto", help="try only this one; default: all")
    add("--json", action="store_true", help="print JSON and nothing else")


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.doctor.examination import examine
    from verifier.jobs.doctor.printing import as_json, as_text

    print_notes(options.notes)
    found = examine(options.backend)
    text = as_json(found) if options.json else as_text(found)
    return final_code(found.exit_code, written=write_out([text]))
