"""Finds and runs the user's C compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence

from verifier.base.errors import VerifierError


def environment_words(variable: str) -> list[str]:
    """Splits an environment variable as a shell would."""
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as problem:
        raise VerifierError(f"{variable} cannot be read: {problem}", "correct it") from None


def find_compiler(user: str) -> list[str]:
    """Gives the command in CC, or else a usual one. `user` says in the error what needs a compiler."""
    commands, missing = [["cc"], ["gcc"], ["clang"]], "none"
    if chosen := environment_words("CC"):
        commands, missing = [chosen], f"no {chosen[0]}"
    for command in commands:
        if shutil.which(command[0]):
            return command
    raise VerifierError(
        f"{user} needs a C compiler, and there is {missing}", "install GCC or Clang, or name one in CC"
    )


def run_compiler(command: Sequence[str]) -> None:
    remedy = "check CC, CFLAGS and TMPDIR"
    try:
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except (OSError, ValueError) as problem:
        raise VerifierError(f"cannot run the C compiler: {problem}", remedy) from None
    if run.returncode:
        lines = run.stderr.strip().splitlines() or [f"exit {run.returncode}"]
        reason = next((line for line in lines if "error" in line), lines[-1])
        raise VerifierError(f"the C compiler failed: {reason[:400]}", remedy)
