"""Record the values that gates are held to, with the runtimes that made them."""

from __future__ import annotations

import argparse

from verifier.cli import flags
from verifier.cli.gate import add_gate_arguments, drop_default_tolerances
from verifier.cli.output import complain, print_notes, write_out


def add_arguments(parser: flags.Parser) -> None:
    add_gate_arguments(parser)
    add = parser.add_argument
    add("--dry-run", action="store_true", help="show what would change, and write no baseline")


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.gates.api import baseline

    drop_default_tolerances(options)
    print_notes(options.notes)
    report = baseline(
        options.file,
        options.names,
        dry_run=options.dry_run,
        show=lambda text: write_out([text]),
        backend=options.backend,
        solver_rtol=options.solver_rtol,
        solver_atol=options.solver_atol,
    )
    write_out([report._actions_text()])
    for line in report._refusals_text().splitlines():
        complain(line)
    return report.exit_code
