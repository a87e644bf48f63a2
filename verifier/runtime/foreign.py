"""Keeps other people's code from changing how this process rounds, and from ending it as if it had passed.

Loading a library that was linked with `-ffast-math` makes the thread flush subnormal numbers to zero.
Fortran's STOP exits with the status 0.
"""

from __future__ import annotations

import atexit
import ctypes
import os
from functools import cache
from typing import Any

from verifier.base.errors import VerifierError
from verifier.base.verdict import ExitCode

_BYTES = 512  # more than any platform's fenv_t

_running: list[ForeignCode] = []


class ForeignCode:
    """Code inside it gets the floating-point environment that it last left there. Then ours comes back."""

    def __init__(self) -> None:
        self._ours = ctypes.create_string_buffer(_BYTES)
        self._theirs: Any = None

    def __enter__(self) -> None:
        _watch_for_exit()
        _libm().fegetenv(self._ours)
        if self._theirs is not None:
            _libm().fesetenv(self._theirs)
        _running.append(self)

    def __exit__(self, *_: object) -> None:
        _running.remove(self)
        self._theirs = ctypes.create_string_buffer(_BYTES)
        _libm().fegetenv(self._theirs)
        _libm().fesetenv(self._ours)


@cache
def _libm() -> ctypes.CDLL:
    for name in ("libm.so.6", "libm.dylib", "ucrtbase", None):
        try:
            library = ctypes.CDLL(name)
        except (OSError, TypeError):
            continue
        if hasattr(library, "fegetenv"):
            return library
    raise VerifierError(
        "the C library has no fegetenv, so a model's code cannot be run safely", "dump a table instead"
    )


@cache
def _watch_for_exit() -> object:
    """The callback, which the cache keeps alive."""

    def on_exit(_: object) -> None:
        if _running:
            os.write(2, b"error: a model's code ended the process, so there is no verdict\n")
            os._exit(ExitCode.ERROR)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(on_exit)
    if os.name == "posix" and hasattr(libc := ctypes.CDLL(None), "__cxa_finalize"):
        libc["__cxa_atexit"](callback, None, callback)
        atexit.register(libc["__cxa_finalize"], callback)  # takes it off again while Python can still run it
    return callback
