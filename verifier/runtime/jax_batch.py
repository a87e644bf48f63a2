"""The jitted check kernels on one chunk, in smaller pieces where the device has no room for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from verifier.checks.weighted_sum import KernelCall
from verifier.results.snapshots import aligned_empty
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.devices import Device, DevicePool
from verifier.runtime.memory import FEWEST_ROWS, power_above, power_of_two_below, unless_out_of_memory
from verifier.runtime.numpy_backend import NumpyBatch
from verifier_kernels.checks import Extremes
from verifier_kernels.jax_ops import traceable
from verifier_kernels.ops import Array

_ZERO = np.int64(0)


class Placed(NamedTuple):
    values: jax.Array
    segments: jax.Array | None  # of each row; None for (members, times, columns)
    padded_count: int  # of segments


class JaxBatch:
    """`shape` is the rows and columns that `place` sends to the device, padding included."""

    def __init__(
        self,
        pool: DevicePool,
        device: Device,
        dtype: Any,
        shape: tuple[int, int],
        place: Callable[[], Placed],
        on_host: Callable[[], NumpyBatch],
        take: Callable[[Array], Array],
    ) -> None:
        self.dtype, self.take = dtype, take
        self._pool, self._device, self._shape = pool, device, shape
        self._place, self._on_host = place, on_host
        self._placed: Placed | None = None
        self.fell_back = False

    def run(self, call: KernelCall) -> Extremes:
        return self.submit(call)()

    def submit(self, call: KernelCall) -> Callable[[], Extremes]:
        """A GPU starts now. The CPU waits to be asked, since its threads are busy enough."""
        if call.needs_numpy:
            return partial(self._in_numpy, call)
        if not self._device.accelerated:
            return lambda: self._finish(call, self._start(call))
        return partial(self._finish, call, self._start(call))

    @cached_property
    def _host(self) -> NumpyBatch:
        return self._on_host()

    def _start(self, call: KernelCall) -> Extremes | None:
        def start() -> Extremes:
            self._placed = self._placed or self._place()
            return _launch(self._device, self._placed, call)

        rows, width = self._shape
        if rows > self._most_rows(width):
            return None
        started = unless_out_of_memory(start)
        if started is None:
            self._give_way()
        return started

    def _finish(self, call: KernelCall, started: Extremes | None) -> Extremes:
        found = None
        if started is not None:  # a GPU may report its lack of memory only now
            found = unless_out_of_memory(partial(self._fetch, started, len(call.per_segment[0])))
            if found is None:
                self._give_way()
        found = self._in_pieces(call) if found is None else found
        return self._in_numpy(call) if found.in_doubt else found

    def _give_way(self) -> None:
        self._placed = None
        self._device.budget.halve_rows(*self._shape)

    def _most_rows(self, width: int) -> float:
        return max(self._device.budget.most_cells / max(width, 1), FEWEST_ROWS)

    def _fetch(self, started: Extremes, count: int) -> Extremes:
        if started.in_doubt:
            return started._replace(in_doubt=True)
        failures, first_row, worst, worst_row = (np.asarray(array)[:count] for array in started[:4])
        self._pool.record(started.worst)
        return Extremes(failures, first_row, worst, worst_row, False)

    def _in_numpy(self, call: KernelCall) -> Extremes:
        self._pool.record(None)
        self.fell_back = True
        return self._host.run(call)

    def _in_pieces(self, call: KernelCall) -> Extremes:
        """A piece may end inside a segment. Ties go to the earlier row, as they do in one call."""
        self._placed = None
        values, starts = self._host.values, self._host.starts
        failures, first_row, worst, worst_row = np.zeros((4, len(starts)), np.int64)
        worst[:] = np.iinfo(np.int64).min

        def piece(rows: slice, segments: slice) -> Extremes:
            own = np.maximum(starts[segments] - rows.start, 0)
            placed = place_ragged(self._device, values[:, rows], own, rows.stop - rows.start)
            part = call._replace(per_segment=tuple(array[segments] for array in call.per_segment))
            return self._fetch(_launch(self._device, placed, part), len(own))

        row = 0
        while row < values.shape[1]:
            size = power_of_two_below(int(self._most_rows(len(values))))
            own = slice(starts.searchsorted(row, "right") - 1, starts.searchsorted(row + size))
            found = unless_out_of_memory(partial(piece, slice(row, row + size), own))
            if found is None:
                self._device.budget.halve_rows(size, len(values))
                continue
            if found.in_doubt:
                return found
            first_row[own] = np.where(failures[own] > 0, first_row[own], found.first_row + row)
            worst_row[own] = np.where(worst[own] >= found.worst, worst_row[own], found.worst_row + row)
            worst[own] = np.maximum(worst[own], found.worst)
            failures[own] += found.failures
            row += size
        return Extremes(failures, first_row, worst, worst_row, False)


def place_ragged(device: Device, values: Array, starts: Array, capacity: int) -> Placed:
    """Rows are padded to the capacity and segments to a power of 16, so few shapes are compiled."""
    padded_count = power_above(16, len(starts), 256)
    segments = np.arange(len(starts) + 1, dtype=np.int32)
    segments[-1] = padded_count
    segments = segments.repeat(np.diff(starts, append=[values.shape[1], capacity]))
    return Placed(device.put(_with_unused_rows(values, capacity)), device.put(segments), padded_count)


def _launch(device: Device, placed: Placed, call: KernelCall) -> Extremes:
    per_segment = tuple(_padded(array, placed.padded_count) for array in call.per_segment)
    arguments = placed.values, placed.segments, _ZERO, per_segment, call.shared
    outputs = run_compiled(call.kernel.__name__, partial(traceable, call.kernel), device.handle, *arguments)
    if device.accelerated:
        for output in outputs:  # one wait for all, and not one each
            output.copy_to_host_async()
    return Extremes(*outputs)


def _padded(array: Array, length: int) -> Array:
    if array.shape[-1] == length:
        return array
    padded = aligned_empty((*array.shape[:-1], length), array.dtype)
    padded[..., : array.shape[-1]] = array
    padded[..., array.shape[-1] :] = 0
    return padded


def _with_unused_rows(values: Array, capacity: int) -> Array:
    """Padding may hold anything. So the leading rows of a chunk are padded by the others, with no copy."""
    block, size = values.base, values.itemsize
    if (
        isinstance(block, np.ndarray)
        and block.flags.c_contiguous
        and values.strides == (capacity * size, size)
    ):
        offset = values.ctypes.data - block.ctypes.data
        if offset + len(values) * capacity * size <= block.nbytes:
            return np.ndarray((len(values), capacity), values.dtype, block, offset)
    return _padded(values, capacity)
