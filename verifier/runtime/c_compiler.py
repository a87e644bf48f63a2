"""Finds and runs the user's C compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence

from verifier.base.errors import VerifierError


def words_of(variable: str) -> list[str]:
    """An environment variable, split as a shell would."""
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as problem:
        raise VerifierError(f"{variable} cannot be read: {problem}", "correct it") from None


def find_compiler(user: str) -> list[str]:
    """`user` is what needs it."""
    chosen = words_of("CC")
    for command in [chosen] if chosen else (["cc"], ["gcc"], ["clang"]):
        if shutil.which(command[0]):
            return command
    raise VerifierError(
        f"{user} needs a C compiler, and there is {f'no {chosen[0]}' if chosen else 'none'}",
        "install GCC or Clang, or name one in CC",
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
