"""Runs the check kernels in NumPy. That needs no compiling, and settles whatever JAX leaves in doubt."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeAlias

import numpy as np

from verifier.base.errors import VerifierError
from verifier.checks.weighted_sum import KernelCall
from verifier_kernels.arrays import HostArray, Ints
from verifier_kernels.checks import Extremes
from verifier_kernels.ops import NumpyOps

ByColumn: TypeAlias = Annotated[HostArray, "columns rows"]

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class NumpyBatch:
    fell_back = False

    def __init__(self, values: ByColumn, starts: Ints) -> None:
        self.dtype = values.dtype
        self.values, self.starts = values, starts
        self._ops = NumpyOps(starts, values.shape[1])

    def run(self, call: KernelCall) -> Extremes:
        return call.kernel(self._ops, self.values, *call.per_segment, *call.shared)

    def submit(self, call: KernelCall) -> Callable[[], Extremes]:
        return partial(self.run, call)

    def take(self, rows: Ints) -> ByColumn:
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

    def keep(self, array: ArrayLike) -> HostArray:
        return np.asarray(array)

    def ragged(self, values: ByColumn, starts: Ints, capacity: int) -> NumpyBatch:
        return NumpyBatch(values, starts)

    def dense(self, values: ArrayLike) -> NumpyBatch:
        return dense_batch(values)

    def add_note(self, note: str) -> None:
        self.notes += (note,)

    def stop(self) -> None:
        """There is nothing to stop: SciPy runs in the thread that Ctrl-C reaches."""


def dense_batch(values: Annotated[ArrayLike, "members times columns"]) -> NumpyBatch:
    members, times, columns = np.shape(values)
    by_column = np.ascontiguousarray(np.moveaxis(np.asarray(values), 2, 0)).reshape(columns, -1)
    return NumpyBatch(by_column, np.arange(members) * times)


def keep_freed_memory() -> None:
    """Freeing one large block raises glibc's thresholds, so temporaries stop being mapped and unmapped."""
    np.empty(24 << 20, np.uint8)


def host_arithmetic() -> AbstractContextManager[object]:
    """Makes NaN and overflow results, not warnings. Refuses a process that reads subnormals as zero."""
    if not math.ulp(0.0) * 2 > 0:
        raise VerifierError(
            "this process reads subnormal numbers as zero, so signs and sums cannot be trusted",
            "a library built with -ffast-math does that: run the checks in a process without it",
        )
    return np.errstate(all="ignore")
