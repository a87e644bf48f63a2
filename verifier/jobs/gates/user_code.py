"""Models and exact solutions run in this process. They must not speak for a gate, or end it with 0."""

from __future__ import annotations

import ctypes
import os
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from verifier.jobs.gates.spec import Gate
from verifier.report.gates import without_sentinels
from verifier.runtime.foreign import ForeignCode


@contextmanager
def guarded(gate: Gate, sentinels: Collection[str]) -> Iterator[None]:
    """What the gate's own code prints goes to stderr, less the sentinels."""
    with ExitStack() as stack:
        if gate.runs_in_process:
            stream: Any = _Blanking(sys.stderr, sentinels)
            stack.enter_context(ForeignCode())
            with suppress(OSError):  # stdout may be closed
                stack.enter_context(_native_output_to(stream))
            stack.enter_context(redirect_stdout(stream))
            stack.enter_context(redirect_stderr(stream))
        yield


class _Blanking:
    def __init__(self, stream: TextIO | None, sentinels: Collection[str]) -> None:
        self._stream, self._sentinels = stream, sentinels

    def write(self, text: str) -> int:
        if self._stream is not None and text:
            self._stream.write(without_sentinels(text, self._sentinels))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _native_output_to(stream: _Blanking) -> Iterator[None]:
    """A compiled library or a child process writes past Python's streams."""
    _flush()
    with open(os.dup(1), "wb") as stdout, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 1)
        try:
            yield
        finally:
            _flush()
            os.dup2(stdout.fileno(), 1)
            held.seek(0)
            for line in held:
                stream.write(line.decode(errors="replace"))


def _flush() -> None:
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
