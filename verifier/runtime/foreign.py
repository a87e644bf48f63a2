"""Guards this process against the users' code that runs in it.

A library that was linked with `-ffast-math` makes the thread flush subnormal numbers to zero when it loads.
Fortran's STOP exits with the status 0, which would read as a pass. Any code may print into a report.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from verifier.base.errors import VerifierError
from verifier.base.verdict import ExitCode

_FENV_BYTES = 512  # more than any platform's fenv_t

_running: list[ForeignCode] = []


class ForeignCode:
    """Gives the code inside it a floating-point environment of its own, and restores ours afterwards."""

    def __init__(self) -> None:
        self._ours = ctypes.create_string_buffer(_FENV_BYTES)
        self._theirs: ctypes.Array[ctypes.c_char] | None = None

    def __enter__(self) -> None:
        _watch_for_exit()
        _libm().fegetenv(self._ours)
        if self._theirs is not None:
            _libm().fesetenv(self._theirs)
        _running.append(self)

    def __exit__(self, *_: object) -> None:
        _running.remove(self)
        self._theirs = ctypes.create_string_buffer(_FENV_BYTES)
        _libm().fegetenv(self._theirs)
        _libm().fesetenv(self._ours)


@contextmanager
def native_output_to(descriptor: int) -> Iterator[None]:
    """Redirects file descriptor 1, to which libraries and child processes write past `sys.stdout`."""
    _flush_stdout()
    with open(os.dup(1), "wb") as stdout:
        os.dup2(descriptor, 1)
        try:
            yield
        finally:
            _flush_stdout()
            os.dup2(stdout.fileno(), 1)


def _flush_stdout() -> None:
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)


@cache
def _libm() -> ctypes.CDLL:
    for name in ("libm.so.6", "libm.dylib", "ucrtbase", None):
        with suppress(OSError, TypeError):
            if hasattr(library := ctypes.CDLL(name), "fegetenv"):
                return library
    remedy = "dump a table instead"
    raise VerifierError("the C library has no fegetenv, so a model's code cannot be run safely", remedy)


@cache
def _watch_for_exit() -> object:
    """Makes C's `exit` inside `ForeignCode` an error. Returns the callback, which the cache keeps alive."""

    def on_exit(_: object) -> None:
        if _running:
            os.write(2, b"error: a model's code ended the process, so there is no verdict\n")
            os._exit(ExitCode.ERROR)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(on_exit)
    if os.name == "posix" and hasattr(libc := ctypes.CDLL(None), "__cxa_finalize"):
        libc["__cxa_atexit"](callback, None, callback)
        atexit.register(libc["__cxa_finalize"], callback)  # takes it off again while Python can still run it
    return callback
