"""Runs users' commands: without a shell, under a time limit, and with their output kept off ours."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from verifier.base.errors import VerifierError
from verifier.jobs.gates.outcomes import CommandFailed

_THIS_PYTHON = "{python}"
_KEPT_BYTES = 1 << 14
_SHOWN_LINES = 10


def program_of(command: Sequence[str], folder: str) -> str:
    """The absolute path that the command starts. Links are kept, since a program may act on its own name."""
    name = sys.executable if command[0] == _THIS_PYTHON else command[0]
    folder = os.path.abspath(folder)
    search = os.pathsep.join(os.path.join(folder, entry) for entry in os.get_exec_path())
    program = os.path.join(folder, name) if os.path.dirname(name) else name
    if found := shutil.which(program, path=search):
        return found
    remedy = "install it, or correct PATH"
    if os.path.dirname(name):
        remedy = "check that it exists, from the gate file's folder, and is executable"
    elif os.path.exists(os.path.join(folder, name)):
        remedy = f"write ./{name} for the one beside the gate file"
    raise VerifierError(f"there is no program {shlex.quote(name)}", remedy)


def run_command(command: Sequence[str], folder: str, timeout: float) -> tuple[str, str]:
    """Return the ends of the command's stdout and stderr. Nothing in its process group outlives it."""
    words = [program_of(command, folder), *command[1:]]
    # The output goes to files, since a child of the command could hold a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                words, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
        except OSError as problem:
            cause = f"cannot start {shlex.join(command)}: {problem.strerror}"
            raise VerifierError(cause, "a script needs a #! line, or its interpreter before it") from None
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            _end_group(process)
        texts = _read_tail(out), _read_tail(err)
    if code == 0:
        return texts
    if code is None:
        cause = f"{shlex.join(command)} was stopped after {timeout:g} s"
        error = CommandFailed(cause, "raise timeout if it needs more")
    elif code > 0:
        error = CommandFailed(f"{shlex.join(command)} exited with {code}")
    else:
        error = CommandFailed(f"{shlex.join(command)} was ended by signal {-code}")
    last_lines = [line for text in texts for line in text.strip().splitlines()[-_SHOWN_LINES:]]
    error.output = "\n".join(line[:300] for line in last_lines)
    raise error


@contextmanager
def expect_new_file(path: str) -> Iterator[None]:
    """Sets an earlier file aside, so that it cannot pass for new, and puts it back if no other comes.

    Timestamps would not do: they are coarse, and `touch` or an append renews them.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    aside = os.path.join(folder, f".previous-{os.urandom(4).hex()}-{name}")
    was_there = os.path.exists(target)
    if was_there and not os.path.isfile(target):
        raise VerifierError("this is not a plain file", "name the file that the command writes", path=path)
    try:
        os.makedirs(folder, exist_ok=True)
        if was_there:
            os.rename(target, aside)
    except OSError as problem:
        cause = f"cannot make way for new results: {problem.strerror}"
        raise VerifierError(cause, "check the folder and its permissions", path=path) from None
    try:
        yield
        if not os.path.isfile(path) or not os.path.getsize(path):
            cause = "the command did not write it"
            if was_there:
                cause += ", and the file there is stale"
            raise VerifierError(cause, "results must name the file that run writes", path=path)
    finally:
        with suppress(OSError):
            if was_there and os.path.exists(target) and os.path.getsize(target):
                os.unlink(aside)
            elif was_there:
                os.replace(aside, target)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    process.wait()


def _read_tail(stream: IO[bytes]) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - _KEPT_BYTES))
    return stream.read().decode(errors="replace")
