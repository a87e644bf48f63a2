"""Simulate an ensemble, plant a few faults in it, and find them."""

from __future__ import annotations

import argparse

from verifier.base.verdict import ExitCode
from verifier.cli import flags
from verifier.cli.output import print_lines, terminal_text, write_out


def add_arguments(parser: flags.Parser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", nargs="?", default="verifier-demo", help="default: verifier-demo")


def run(options: argparse.Namespace) -> int:
    import shlex

    from verifier.jobs.demo import api as demo
    from verifier.jobs.demo import audit as demo_audit

    print_lines(f"Solving {demo.RUNS:,} SIR epidemics, and planting {len(demo.FAULTS)} faults:")
    ensemble = demo.make_ensemble(options.folder)
    for fault in demo.FAULTS:
        print_lines(f"  {ensemble.path_of(fault.run)}:{fault.line}  {fault.story}")
    print_lines("", f"$ verifier {shlex.join(ensemble.batch_arguments)}")
    report = ensemble.check()
    write_out([terminal_text(report), "\n"])
    mistakes = ensemble.mistakes(report)

    print_lines(f"Now {demo.SWEPT:,} members straight from the model. The range of gamma dips just below 0:")
    print_lines(f"$ verifier {shlex.join(ensemble.sweep_arguments)}")
    report = ensemble.sweep()
    write_out([terminal_text(report), "\n"])
    mistakes += ensemble.sweep_mistakes(report)

    audit = demo_audit.DemoAudit(ensemble.root, ensemble.sweep_arguments[1], ensemble.backend)
    audit.write()
    wrong_run = audit.path_of(demo_audit.WRONG_RUN)
    print_lines(f"Last, {demo_audit.RUNS} runs of which {wrong_run} has a rate 1% off.")
    print_lines(f"$ verifier {shlex.join(audit.batch_arguments)}")
    invariants = audit.check_invariants()
    write_out([terminal_text(invariants).splitlines()[-1], "\n\n"])
    print_lines(f"$ verifier {shlex.join(audit.overlay_arguments)}")
    report = audit.audit()
    write_out([terminal_text(report), "\n"])
    mistakes += audit.mistakes(invariants, report)

    if mistakes:
        print_lines(f"DEMO FAILED: {'; '.join(mistakes[:5])}")
        return ExitCode.FAIL
    print_lines(f"Found exactly the planted faults. Open {audit.page} to see the last one.")
    return ExitCode.PASS
