"""Chooses a backend from the estimated time of the kernels. Reading takes as long on any backend."""

from __future__ import annotations

from collections.abc import Sequence

from verifier.checks.spec import CheckSet, Invariant
from verifier.runtime.backend import Backend, choose_backend

MOST_CHUNK_ROWS = 1 << 24

_BYTES_A_VALUE = 22
# Rough seconds on one core for each term of an invariant, the other checks included.
# XLA's CPU code beats NumPy's at some widths only, so `auto` leaves NumPy only for a GPU.
_NUMPY_TERM, _JAX_CPU_TERM = 2e-9, 2e-9


def backend_for_files(
    name: str | Backend, size: int, check_sets: Sequence[CheckSet], threads: int
) -> Backend:
    return backend_for_values(name, size // _BYTES_A_VALUE, max(check_sets, key=_passes), threads)


def backend_for_values(name: str | Backend, values: int, checks: CheckSet, threads: int) -> Backend:
    terms = values * _passes(checks) / threads
    return choose_backend(name, terms * _NUMPY_TERM, terms * _JAX_CPU_TERM)


def _passes(checks: CheckSet) -> float:
    """How many times each value is summed."""
    width, passes = len(checks.order or ()), 0.2
    for check in checks.checks:
        if isinstance(check, Invariant):
            passes += len(check.terms) / width if width and not check.wildcards else 1
    return passes
