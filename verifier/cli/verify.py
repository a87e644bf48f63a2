"""Verify a bundle's signature (checks), or that results name its model and hold to it (results)."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from verifier.base.errors import VerifierError
from verifier.base.verdict import ExitCode
from verifier.cli import flags
from verifier.cli.eval import add_results_flags, check_and_explain
from verifier.cli.output import print_lines, print_notes


def add_arguments(parser: flags.Parser) -> None:
    parser.usage = (
        "%(prog)s checks CHECKS [--jwks FILE] [--sig-mode MODE] [--print-details]\n"
        "       %(prog)s results CHECKS RESULTS [--jwks FILE] [--sig-mode MODE] [--species A,B,C] ..."
    )
    add = parser.add_argument
    what_help = "for checks, --sig-mode defaults to signed-soft"
    add("what", metavar="checks|results", choices=["checks", "results"], help=what_help)
    add("checks", metavar="CHECKS", help="a checks bundle")
    add("results", metavar="RESULTS", nargs="?", help="JSONL with a modelHash on each line, or - for stdin")
    add("--print-details", action="store_true", help="describe the bundle and its signature")
    add_results_flags(parser)


def run(options: argparse.Namespace) -> int:
    if options.what == "checks":
        return _verify_checks(options)
    if options.results is None or options.print_details:
        raise VerifierError("verify results takes CHECKS and RESULTS, and no --print-details", "see --help")
    report = check_and_explain(options, needs_model_hash=True)
    if report:
        print_lines(f"verify-results: validated {report.summary.snapshots} samples.")
    return report.exit_code


def _verify_checks(options: argparse.Namespace) -> ExitCode:
    from verifier.jobs.signing.api import read_trusted_bundle, stated_trust
    from verifier.signing.trust import SigMode

    if options.results is not None or options.species is not None or options.baseline:
        raise VerifierError("verify checks takes one bundle, and reads no results", "use verify results")
    mode = SigMode.of("signed-soft" if options.sig_mode is None else options.sig_mode)
    only_mode_is_defaulted = "--sig-mode" in options.defaulted and "--jwks" not in options.defaulted
    if not mode and options.jwks is not None and only_mode_is_defaulted:
        cause = "its sig-mode would let an unsigned bundle pass, though --jwks is given"
        raise VerifierError(cause, "give --sig-mode too", path=flags.DEFAULTS_FILE)
    bundle, document = read_trusted_bundle(options.checks, stated_trust(options.jwks, mode))
    print_notes([*options.notes, *bundle.notes])
    print_lines(f"Checks OK: {options.checks}")
    if options.print_details:
        print_lines(*_details(document))
    return ExitCode.PASS


def _details(document: dict[str, Any]) -> Iterator[str]:
    """Describes a bundle, with the labels that VeriBiota prints."""
    from verifier.checks.bundle import SCHEMA

    yield f"  schema: {document.get('schema', SCHEMA)}"
    yield f"  modelHash: {document['modelHash']}"
    tools = _dict_or_empty(document.get("toolchain"))
    names = dict.fromkeys([*(name for name in ("lean", "mathlib") if name in tools), *tools])
    yield f"  toolchain: {' '.join(f'{name}={tools[name]}' for name in names) or '<none>'}"
    yield f"  checks: {len(document['checks'])}"
    if signature := _dict_or_empty(document.get("signature")):
        yield f"  signature.kid={signature.get('kid')}"
        yield f"  signature.payloadHash={signature.get('payloadHash')}"
        yield f"  canonicalization={_dict_or_empty(signature.get('canonicalization')).get('scheme')}"
    else:
        yield "  signature: <none>"


def _dict_or_empty(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
