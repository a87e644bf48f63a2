"""Runs the jitted check kernels on one chunk, in smaller pieces where the device has no room for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from verifier.checks.weighted_sum import KernelCall
from verifier.results.snapshots import aligned_empty
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.devices import NUMPY, Device, DevicePool
from verifier.runtime.memory import FEWEST_ROWS, power_above, power_of_two_below, unless_out_of_memory
from verifier.runtime.numpy_backend import ByColumn, NumpyBatch
from verifier_kernels.arrays import HostArray, Ints
from verifier_kernels.checks import Extremes
from verifier_kernels.jax_ops import traceable

T = TypeVar("T")

_ZERO = np.int64(0)  # given at run time, where XLA cannot see it, to keep products and sums from fusing
_VOID = np.empty(0, np.int64)  # for results that are in doubt, and so are not fetched


class Placed(NamedTuple):
    values: jax.Array
    padded_count: int  # of segments
    segments: jax.Array | None = None  # each row's; None if the values are (members, times, columns)


@dataclass(eq=False)
class JaxBatch:
    pool: DevicePool
    device: Device
    dtype: np.dtype[np.generic]
    shape: tuple[int, int]  # the rows and columns that `place` sends, padding included
    place: Callable[[], Placed]  # sends the values to the device
    on_host: Callable[[], NumpyBatch]  # gives the same values in NumPy
    take: Callable[[Ints], ByColumn]
    fell_back: bool = False
    _placed: Placed | None = None

    def run(self, call: KernelCall) -> Extremes:
        return self.submit(call)()

    def submit(self, call: KernelCall) -> Callable[[], Extremes]:
        """A GPU starts now. The CPU waits until the result is asked for, as its threads are busy enough."""
        if call.needs_numpy:
            return partial(self._in_numpy, call)
        if not self.device.accelerated:
            return lambda: self._finish(call, self._start(call))
        return partial(self._finish, call, self._start(call))

    @cached_property
    def _host(self) -> NumpyBatch:
        return self.on_host()

    def _start(self, call: KernelCall) -> Extremes[jax.Array] | None:
        """Gives the kernel's outputs, which may not be ready yet, or None if the whole chunk does not fit."""

        def start() -> Extremes[jax.Array]:
            self._placed = self._placed or self.place()
            return _launch(self.device, self._placed, call)

        if self.shape[0] > self._most_rows:
            return None
        return self._unless_too_large(start)

    def _finish(self, call: KernelCall, started: Extremes[jax.Array] | None) -> Extremes:
        found = None
        if started is not None:  # a GPU may report its lack of memory only now
            found = self._unless_too_large(partial(self._fetch, started, len(call.per_segment[0])))
        found = found or self._in_pieces(call)
        return self._in_numpy(call) if found.in_doubt else found

    def _unless_too_large(self, compute: Callable[[], T]) -> T | None:
        found = unless_out_of_memory(compute)
        if found is None:
            self._placed = None
            self.device.budget.halve_rows(*self.shape)
        return found

    @property
    def _most_rows(self) -> float:
        return max(self.device.budget.most_cells / max(self.shape[1], 1), FEWEST_ROWS)

    def _fetch(self, started: Extremes[jax.Array], count: int) -> Extremes:
        """Waits for the kernel, and brings the results of its first `count` segments to the host."""
        if started.in_doubt:
            return Extremes(_VOID, _VOID, _VOID, _VOID, in_doubt=True)
        failures, first_row, worst, worst_row = (np.asarray(array)[:count] for array in started[:4])
        self.pool.record(started.worst.devices())
        return Extremes(failures, first_row, worst, worst_row, in_doubt=False)

    def _in_numpy(self, call: KernelCall) -> Extremes:
        self.pool.record([NUMPY])
        self.fell_back = True
        return self._host.run(call)

    def _in_pieces(self, call: KernelCall) -> Extremes:
        """A piece may end inside a segment. Ties go to the earlier row, as they do in one call."""
        self._placed = None
        values, starts = self._host.values, self._host.starts
        failures, first_row, worst, worst_row = np.zeros((4, len(starts)), np.int64)
        worst[:] = np.iinfo(np.int64).min

        def piece(rows: slice, segments: slice) -> Extremes:
            own_starts = np.maximum(starts[segments] - rows.start, 0)
            placed = place_ragged(self.device, values[:, rows], own_starts, rows.stop - rows.start)
            part = call._replace(per_segment=tuple(array[segments] for array in call.per_segment))
            return self._fetch(_launch(self.device, placed, part), len(own_starts))

        row = 0
        while row < values.shape[1]:
            size = power_of_two_below(int(self._most_rows))
            own = slice(starts.searchsorted(row, "right") - 1, starts.searchsorted(row + size))
            found = unless_out_of_memory(partial(piece, slice(row, row + size), own))
            if found is None:
                self.device.budget.halve_rows(size, len(values))
                continue
            if found.in_doubt:
                return found
            first_row[own] = np.where(failures[own] > 0, first_row[own], found.first_row + row)
            worst_row[own] = np.where(worst[own] >= found.worst, worst_row[own], found.worst_row + row)
            worst[own] = np.maximum(worst[own], found.worst)
            failures[own] += found.failures
            row += size
        return Extremes(failures, first_row, worst, worst_row, in_doubt=False)


def place_ragged(device: Device, values: ByColumn, starts: Ints, capacity: int) -> Placed:
    """Rows are padded to the capacity and segments to a power of 16, so few shapes are compiled."""
    padded_count = power_above(16, len(starts), least=256)
    segments = np.arange(len(starts) + 1, dtype=np.int32)
    segments[-1] = padded_count
    segments = segments.repeat(np.diff(starts, append=[values.shape[1], capacity]))
    return Placed(device.put(_with_unused_rows(values, capacity)), padded_count, device.put(segments))


def _launch(device: Device, placed: Placed, call: KernelCall) -> Extremes[jax.Array]:
    per_segment = tuple(_padded(array, placed.padded_count) for array in call.per_segment)
    arguments = placed.values, placed.segments, _ZERO, per_segment, call.shared
    outputs = run_compiled(call.kernel.__name__, partial(traceable, call.kernel), device.handle, *arguments)
    if device.accelerated:
        for output in outputs:  # one wait for all, and not one each
            output.copy_to_host_async()
    return Extremes(*outputs)


def _padded(array: HostArray, length: int) -> HostArray:
    if array.shape[-1] == length:
        return array
    padded: HostArray = aligned_empty((*array.shape[:-1], length), array.dtype)
    padded[..., : array.shape[-1]] = array
    padded[..., array.shape[-1] :] = 0
    return padded


def _with_unused_rows(values: ByColumn, capacity: int) -> ByColumn:
    """Padding may hold anything. So where the values are a chunk's first rows, its other rows serve."""
    block, size = values.base, values.itemsize
    has_chunk_layout = values.strides == (capacity * size, size)
    if has_chunk_layout and isinstance(block, np.ndarray) and block.flags.c_contiguous:
        offset = values.ctypes.data - block.ctypes.data
        if offset + len(values) * capacity * size <= block.nbytes:
            return np.ndarray((len(values), capacity), values.dtype, block, offset)
    return _padded(values, capacity)
