"""The kernels in NumPy: no compile, and the last word on whatever JAX leaves in doubt."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from verifier.base.errors import VerifierError
from verifier.checks.weighted_sum import KernelCall
from verifier_kernels.checks import Extremes
from verifier_kernels.ops import Array, NumpyOps


class NumpyBatch:
    fell_back = False

    def __init__(self, values: Array, starts: Array) -> None:
        self.dtype = values.dtype
        self.values, self.starts = values, starts
        self._ops = NumpyOps(starts, values.shape[1])

    def run(self, call: KernelCall) -> Extremes:
        return call.kernel(self._ops, self.values, *call.per_segment, *call.shared)

    def submit(self, call: KernelCall) -> Callable[[], Extremes]:
        return partial(self.run, call)

    def take(self, rows: Array) -> Array:
        return self.values[:, rows]


class NumpyBackend:
    name = "numpy"
    device = "cpu"
    cells_per_chunk = 1 << 19
    accelerators = 0
    engine, engine_reason = "scipy", "the backend numpy has no other"

    def __init__(self, reason: str, notes: tuple[str, ...] = ()) -> None:
        self.reason, self.notes = reason, notes
        keep_freed_memory()

    def scope(self) -> AbstractContextManager[object]:
        return host_arithmetic()

    def held(self, array: Array) -> Array:
        return np.asarray(array)

    def ragged(self, values: Array, starts: Array, capacity: int) -> NumpyBatch:
        return NumpyBatch(values, starts)

    def dense(self, values: Array) -> NumpyBatch:
        return dense_batch(values)

    def add_note(self, note: str) -> None:
        self.notes += (note,)

    def stop(self) -> None:
        """SciPy runs where Ctrl-C reaches it."""


def dense_batch(values: Array) -> NumpyBatch:
    members, times, columns = values.shape
    by_column = np.ascontiguousarray(np.moveaxis(np.asarray(values), 2, 0)).reshape(columns, -1)
    return NumpyBatch(by_column, np.arange(members) * times)


def keep_freed_memory() -> None:
    """Freeing one large block raises glibc's thresholds, so temporaries stop being mapped and unmapped."""
    np.empty(24 << 20, np.uint8)


def host_arithmetic() -> AbstractContextManager[object]:
    """NaN and overflow are results here, not warnings. Refuses to run where subnormals read as zero."""
    if not math.ulp(0.0) * 2 > 0:
        raise VerifierError(
            "this process reads subnormal numbers as zero, so signs and sums cannot be trusted",
            "a library built with -ffast-math does that: run the checks in a process without it",
        )
    return np.errstate(all="ignore")
