"""Make a signing key, and add its public half to a key set."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.base.wording import printable, quoted
from verifier.cli import flags
from verifier.cli.output import complain, write_out


def add_arguments(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("--kid", metavar="ID", required=True, action=flags.Once, help="the key's name")
    add("--key", metavar="FILE", required=True, action=flags.Once, help="a new file for the private key")
    add("--jwks", metavar="FILE", required=True, action=flags.Once, help="the key set to add to, or to begin")


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.signing.api import keygen

    keygen(options.kid, options.key, options.jwks)
    for note in options.notes:
        complain(f"note: {note}")
    lines = f"{options.key}: the private key; keep it secret", f"{options.jwks}: added {quoted(options.kid)}"
    write_out(printable(line) + "\n" for line in lines)
    return ExitCode.PASS
