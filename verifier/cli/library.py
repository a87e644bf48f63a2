"""Build libveribiota_checks and write its header, for checks inside C, C++ and Fortran programs."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.cli import flags
from verifier.cli.output import print_lines, print_notes


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="where to put them; CC and CFLAGS are obeyed")


def run(options: argparse.Namespace) -> int:
    from verifier.live.library import build_library

    paths = build_library(options.folder, options.notes)
    print_notes(options.notes)
    print_lines(*paths)
    return ExitCode.PASS
