"""The entry point. Nothing heavy is imported until a command runs."""

from __future__ import annotations

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from verifier.base.errors import VerifierError
from verifier.base.provenance import VERSION
from verifier.base.verdict import ExitCode
from verifier.cli import COMMANDS
from verifier.cli.flags import Parser
from verifier.cli.output import emit_error, emit_report, refuse_to_overwrite_results

_INTERRUPTED = 130  # the shell's code for SIGINT
_EXIT_CODES = (
    "exit codes: 0 pass, 1 could not check, 2 fail, 3 wrong digest or payload, 4 malformed signature, "
    "5 no signature, 6 inconclusive"
)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    options = argparse.Namespace(json="--json" in arguments, junit=None)
    try:
        if arguments[:1] == ["help"]:
            arguments = [*arguments[1:2], "--help"]
        if not arguments or arguments[0] not in COMMANDS:
            _answer_without_command(arguments)
        command = import_module(f"verifier.cli.{arguments[0]}")
        parser = Parser(f"verifier {arguments[0]}", description=command.__doc__, epilog=_EXIT_CODES)
        command.add_arguments(parser)
        options = parser.parse_with_defaults(arguments[1:], arguments[0])
        if "html" in options:  # the command has the flags for report files
            refuse_to_overwrite_results(options)
        code: int = command.run(options)
        return code
    except VerifierError as error:
        emit_error(error, options)
        return error.exit_code
    except MemoryError:
        emit_error(VerifierError("out of memory", "lower --threads or --chunk-rows"), options)
    except KeyboardInterrupt as interruption:
        if (report := getattr(interruption, "report", None)) is not None:
            emit_report(report, options)
        else:
            emit_error(VerifierError("interrupted, so there is no verdict"), options)
        return _INTERRUPTED
    except Exception as problem:
        if os.environ.get("VERIFIER_DEBUG"):
            raise
        cause = f"internal error ({type(problem).__name__}: {problem})"
        emit_error(VerifierError(cause, "please report it; VERIFIER_DEBUG=1 shows where it arose"), options)
    return ExitCode.ERROR


def run() -> None:
    """The `verifier` program. The process is ours here, so it may be tuned."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on our cores
    gc.set_threshold(400_000)  # imports and reports make many objects and few cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # queues send it when time runs out
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = main()
    with suppress(AttributeError, OSError):
        sys.stdout.flush()
    if code == _INTERRUPTED:
        os._exit(code)  # or Python would wait for the solves that were abandoned
    gc.freeze()  # spares a last collection over everything loaded
    sys.exit(int(code))


def _answer_without_command(arguments: list[str]) -> None:
    """Prints the help or the version and exits. Anything else is a usage error."""
    if not arguments:
        raise VerifierError("no command is given", "verifier --help lists them, and verifier demo is a tour")
    parser = Parser("verifier", description="Find the simulation runs that are wrong.", epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"verifier {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        commands.add_parser(name, help=import_module(f"verifier.cli.{name}").__doc__)
    if not arguments[0].startswith("-"):
        parser.refuse_misspelt("command", arguments[0], COMMANDS)
    elif arguments[0] not in ("-h", "--help", "--version") and {*arguments} & {*COMMANDS}:
        raise VerifierError("the command must come first", "put the flags after it")
    parser.parse_args(arguments)
