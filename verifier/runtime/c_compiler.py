"""Finds and runs the user's C compiler, and loads what it makes."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from verifier.base.errors import VerifierError
from verifier.runtime.foreign import ForeignCode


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
    remedy = "install GCC or Clang, or name one in CC"
    raise VerifierError(f"{user} needs a C compiler, and there is {missing}", remedy)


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


def build_library(source: str, command: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="verifier-") as folder:
        text, library = Path(folder, "kernel.c"), Path(folder, "kernel.so")
        text.write_text(source, "utf-8")
        run_compiler([*command, "-pipe", "-shared", "-fPIC", "-o", str(library), str(text), "-lm"])
        return library.read_bytes()


def load_library(binary: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="verifier-") as folder:
        path = Path(folder, "kernel.so")
        path.write_bytes(binary)
        with ForeignCode():  # CC may hold -Ofast, which links in code that flushes subnormals
            return ctypes.CDLL(str(path))
