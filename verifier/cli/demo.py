"""Simulate an ensemble, plant a few faults in it, and find them."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.base.wording import printable
from verifier.cli import flags
from verifier.cli.output import write_out


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", nargs="?", default="verifier-demo", help="default: verifier-demo"
    )


def run(options: argparse.Namespace) -> int:
    import shlex
    import sys

    from verifier.jobs.demo import api as demo
    from verifier.jobs.demo import audit as demo_audit
    from verifier.report.text import text_report, wants_colour

    def say(text: str = "") -> None:
        write_out([printable(text), "\n"])

    say(f"Solving {demo.RUNS:,} SIR epidemics, and planting {len(demo.FAULTS)} faults:")
    ensemble = demo.make_ensemble(options.folder)
    for fault in demo.FAULTS:
        say(f"  {ensemble.path_of(fault.run)}:{fault.line}  {fault.story}")
    say()
    say(f"$ verifier {shlex.join(ensemble.batch_arguments)}")
    report = ensemble.check()
    write_out([text_report(report, wants_colour(sys.stdout)), "\n"])
    mistakes = ensemble.mistakes(report)

    say(f"Now {demo.SWEPT:,} members straight from the model. The range of gamma dips just below 0:")
    say(f"$ verifier {shlex.join(ensemble.sweep_arguments)}")
    report = ensemble.sweep()
    write_out([text_report(report, wants_colour(sys.stdout)), "\n"])
    mistakes += ensemble.sweep_mistakes(report)

    audit = demo_audit.DemoAudit(ensemble.root, ensemble.sweep_arguments[1], ensemble.backend)
    audit.write()
    say(f"Last, {demo_audit.RUNS} runs of which {audit.path_of(demo_audit.WRONG_RUN)} has a rate 1% off.")
    say(f"$ verifier {shlex.join(audit.batch_arguments)}")
    invariants = audit.check_invariants()
    write_out([text_report(invariants, wants_colour(sys.stdout)).splitlines()[-1], "\n\n"])
    say(f"$ verifier {shlex.join(audit.overlay_arguments)}")
    report = audit.audit()
    write_out([text_report(report, wants_colour(sys.stdout)), "\n"])
    mistakes += audit.mistakes(invariants, report)

    if mistakes:
        say(f"DEMO FAILED: {'; '.join(mistakes[:5])}")
        return ExitCode.FAIL
    say(f"Found exactly the planted faults. Open {audit.page} to see the last one.")
    return ExitCode.PASS
