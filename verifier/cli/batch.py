"""Check result files for negative and non-finite values and for drift in conserved sums."""

from __future__ import annotations

import argparse

from verifier.cli import flags, model_flags
from verifier.cli.output import emit_report, refuse_to_overwrite_results

_SOLVER_FLAGS = (
    "--solver-rtol",
    "--solver-atol",
)  # taken so that one set of flags serves every checking command


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument(
        "files", metavar="FILES", nargs="+", help="files, folders, quoted globs, @list.txt, or - for stdin"
    )
    parser.add_argument(
        "--time-column",
        metavar="NAME",
        action=flags.Once,
        help="the time's column or key, or its number from 1",
    )
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first failure")
    parser.add_argument("--chunk-rows", metavar="N", type=int, help="snapshots a kernel call")
    parser.add_argument("--model", action=flags.Once, help=f"derive the checks from {model_flags.MODEL_HELP}")
    parser.add_argument("--amounts", action="store_true", help="an SBML model's species are saved as amounts")
    parser.set_defaults(reactor=None)
    flags.add_check_flags(parser)
    for flag in _SOLVER_FLAGS:
        parser.add_argument(
            flag, metavar="X", type=float, help="as for other commands, but batch solves nothing"
        )
    flags.add_run_flags(parser)
    flags.add_long_run_flags(parser)
    flags.add_report_flags(parser)


def run(options: argparse.Namespace) -> int:
    from verifier.jobs.batch.api import batch
    from verifier.report.progress import progress_bar

    refuse_to_overwrite_results(options)
    for flag, value in zip(_SOLVER_FLAGS, (options.solver_rtol, options.solver_atol), strict=True):
        if value is not None and flag not in options.defaulted:
            options.notes.append(f"{flag} changes nothing, since batch solves nothing; overlay --model does")
    with progress_bar("checking") as progress:
        report = batch(
            options.files,
            options.checks,
            model=None if options.model is None else model_flags.model_of(options),
            time_column=options.time_column,
            fail_fast=options.fail_fast,
            backend=options.backend,
            threads=options.threads,
            chunk_rows=options.chunk_rows,
            progress=progress,
            **flags.long_run_options(options),
            **flags.check_options(options),
        )
    return emit_report(report, options)
