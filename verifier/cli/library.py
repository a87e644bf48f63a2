"""Build libveribiota_checks and write its header, for checks inside C, C++ and Fortran programs."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.base.wording import printable
from verifier.cli import flags
from verifier.cli.output import complain, write_out


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="where to put them; CC and CFLAGS are obeyed")


def run(options: argparse.Namespace) -> int:
    from verifier.live.library import build_library

    notes = list(options.notes)
    paths = build_library(options.folder, notes)
    for note in notes:
        complain(f"note: {note}")
    write_out(printable(path) + "\n" for path in paths)
    return ExitCode.PASS
