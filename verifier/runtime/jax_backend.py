"""Runs the jitted check kernels on JAX's CPU, or on its GPUs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax
import numpy as np

from verifier.runtime.backend import Trajectories
from verifier.runtime.devices import NUMPY, Device, DevicePool, label_of
from verifier.runtime.jax_batch import JaxBatch, Placed, place_ragged
from verifier.runtime.memory import power_above
from verifier.runtime.numpy_backend import (
    ByColumn,
    NumpyBatch,
    dense_batch,
    host_arithmetic,
    keep_freed_memory,
)
from verifier.runtime.resident import Resident
from verifier_kernels.arrays import Array, Ints

_CELLS_WORTH_A_SHAPE = 1 << 19  # sending more padding, chunk after chunk, takes longer than another compile


class JaxBackend:
    """Once there are results, `name` and `device` say what computed them, and not what was asked for."""

    engine, engine_reason = "diffrax", "as asked"

    def __init__(self, devices: Sequence[Device], reason: str, notes: Sequence[str] = ()) -> None:
        self.pool = DevicePool(devices)
        self.accelerators = sum(device.accelerated for device in devices)
        self._reason, self._notes = reason, tuple(notes)
        keep_freed_memory()

    @property
    def name(self) -> str:
        used = self.pool.work().keys() or {self.pool.devices[0].handle}
        platforms = {handle.platform for handle in used - {NUMPY}}
        if not platforms:
            return "numpy"
        return "cpu" if "cpu" in platforms else "gpu"

    @property
    def device(self) -> str:
        work = self.pool.work()
        used = sorted(work.keys() - {NUMPY}, key=lambda handle: handle.id)
        if not used:
            return "cpu" if work else "none"
        text = ", ".join(dict.fromkeys(str(handle.device_kind) for handle in used))
        if len(self.pool.devices) > 1:
            text += f" ({', '.join(map(label_of, used))})"
        if NUMPY in work:
            text += " and NumPy"
        return text

    @property
    def reason(self) -> str:
        work = self.pool.work()
        if NUMPY not in work:
            return self._reason
        if len(work) == 1:
            return f"{self._reason}, but only NumPy could decide these values"
        return f"{self._reason}; NumPy decided what the jitted kernels could not"

    @property
    def notes(self) -> tuple[str, ...]:
        short = [device.label for device in self.pool.devices if device.budget.ran_out]
        return self._notes + tuple(f"{one} ran out of memory, so it took less at a time" for one in short)

    @property
    def cells_per_chunk(self) -> int:
        return min(device.budget.chunk_cells for device in self.pool.devices)

    @contextmanager
    def scope(self) -> Iterator[None]:
        with host_arithmetic(), self.pool.scope():
            yield

    def keep(self, array: Array | Resident) -> Trajectories:
        """Trajectories that lie on one of our GPUs stay there, and are checked there."""
        if isinstance(array, Resident) and self.pool.holding(array.store):
            return array
        if isinstance(array, jax.Array) and array.ndim == 3:
            device = self.pool.holding(array)
            if device is not None and device.accelerated:
                return Resident.of(array)
        return np.asarray(array)  # for a JAX array on the CPU, a view

    def ragged(self, values: ByColumn, starts: Ints, capacity: int) -> JaxBatch:
        device = self.pool.current
        width, rows = values.shape
        while device.accelerated and capacity >= 4 * rows and capacity * width >= _CELLS_WORTH_A_SHAPE:
            capacity //= 4
        return JaxBatch(
            pool=self.pool,
            device=device,
            dtype=values.dtype,
            shape=(capacity, width),
            place=lambda: place_ragged(device, values, starts, capacity),
            on_host=lambda: NumpyBatch(values, starts),
            take=lambda rows: values[:, rows],
        )

    def dense(self, values: Trajectories) -> JaxBatch:
        values, device = self.keep(values), self.pool.current
        if isinstance(values, Resident):
            device = self.pool.holding(values.store) or device
        members, times, width = values.shape
        count = power_above(2, members)  # the members are padded with copies, so that few shapes are compiled

        def place() -> Placed:
            if isinstance(values, Resident):
                return Placed(values.gathered(count), count)
            if count == members:
                return Placed(device.put(values), count)
            return Placed(device.put(values[np.arange(count) % members]), count)

        def take(rows: Ints) -> ByColumn:
            if isinstance(values, Resident):
                return values.cells(*np.divmod(rows, times)).T
            return values[np.divmod(rows, times)].T

        return JaxBatch(
            pool=self.pool,
            device=device,
            dtype=values.dtype,
            shape=(count * times, width),
            place=place,
            on_host=lambda: dense_batch(values),
            take=take,
        )

    def add_note(self, note: str) -> None:
        self._notes += (note,)

    def stop(self) -> None:
        """Nothing stops a jitted solve, so it ends in the background."""
