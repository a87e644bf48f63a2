"""Sign a checks bundle."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.base.wording import quoted
from verifier.cli import flags
from verifier.cli.output import print_lines, print_notes


def add_arguments(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("checks", metavar="CHECKS", help="the bundle; a signature that it has is replaced")
    add("--key", metavar="FILE", required=True, action=flags.Once, help="an Ed25519 private key in PEM")
    add("--kid", metavar="ID", required=True, action=flags.Once, help="that key's name in the key set")
    add("--out", metavar="FILE", required=True, action=flags.Once, help="the signed bundle; it may be CHECKS")


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.signing.api import sign

    digest = sign(options.checks, options.key, options.kid, options.out)
    print_notes(options.notes)
    print_lines(f"{options.out}: signed by {quoted(options.kid)}, checksDigest {digest}")
    return ExitCode.PASS
