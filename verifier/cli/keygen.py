"""Make a signing key, and add its public half to a key set."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.base.wording import quoted
from verifier.cli import flags
from verifier.cli.output import print_lines, print_notes


def add_arguments(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("--kid", metavar="ID", required=True, action=flags.Once, help="the key's name")
    add("--key", metavar="FILE", required=True, action=flags.Once, help="a new file for the private key")
    add("--jwks", metavar="FILE", required=True, action=flags.Once, help="the key set to add to, or to begin")


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.signing.api import keygen

    keygen(options.kid, options.key, options.jwks)
    print_notes(options.notes)
    print_lines(f"{options.key}: the private key; keep it secret")
    print_lines(f"{options.jwks}: added {quoted(options.kid)}")
    return ExitCode.PASS
