"""The jitted kernels on JAX's devices of one kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from verifier.runtime.devices import NUMPY, Device, DevicePool, label_of
from verifier.runtime.jax_batch import JaxBatch, Placed, place_ragged
from verifier.runtime.memory import power_above
from verifier.runtime.numpy_backend import NumpyBatch, dense_batch, host_arithmetic, keep_freed_memory
from verifier.runtime.resident import Resident
from verifier_kernels.ops import Array

_CELLS_WORTH_A_SHAPE = 1 << 19  # of padding: more takes longer to send, chunk after chunk, than a compile


class JaxBackend:
    """Once there are results, `name` and `device` say where those lay, and no longer what was asked for."""

    engine, engine_reason = "diffrax", "as asked"

    def __init__(self, devices: Sequence[Device] | Any, reason: str, notes: Sequence[str] = ()) -> None:
        """`devices` may also be one of JAX's own."""
        devices = devices if isinstance(devices, Sequence) else [Device(devices)]
        self.pool = DevicePool(devices)
        self.accelerators = sum(device.accelerated for device in devices)
        self._reason, self._notes = reason, tuple(notes)
        keep_freed_memory()

    @property
    def name(self) -> str:
        used = self.pool.work().keys() or {self.pool.devices[0].handle}
        platforms = {handle.platform for handle in used - {NUMPY}}
        return "numpy" if not platforms else "cpu" if "cpu" in platforms else "gpu"

    @property
    def device(self) -> str:
        work = self.pool.work()
        used = sorted(work.keys() - {NUMPY}, key=lambda handle: handle.id)
        if not used:
            return "cpu" if work else "none"
        text = ", ".join(dict.fromkeys(str(handle.device_kind) for handle in used))
        if len(self.pool.devices) > 1:
            text += f" ({', '.join(map(label_of, used))})"
        return text + " and NumPy" * (NUMPY in work)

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
        """Each thread must enter it, and gets a device by doing so."""
        with host_arithmetic(), self.pool.scope():
            yield

    def held(self, array: Array) -> Array:
        device = self.pool.holding(array) if isinstance(array, jax.Array) else None
        if device is None or not device.accelerated or array.ndim != 3:
            return np.asarray(array)  # for a JAX array on the CPU, a view
        return Resident.of(array)

    def ragged(self, values: Array, starts: Array, capacity: int) -> JaxBatch:
        device, (width, rows) = self.pool.current, values.shape
        while device.accelerated and capacity >= 4 * rows and capacity * width >= _CELLS_WORTH_A_SHAPE:
            capacity //= 4
        return JaxBatch(
            self.pool,
            device,
            values.dtype,
            (capacity, width),
            lambda: place_ragged(device, values, starts, capacity),
            lambda: NumpyBatch(values, starts),
            lambda rows: values[:, rows],
        )

    def dense(self, values: Array) -> JaxBatch:
        """Values that lie on one of our devices are checked there."""
        if not isinstance(values, Resident) or self.pool.holding(values.store) is None:
            values = self.held(values)
        members, times, width = values.shape
        count = power_above(2, members)  # padded with copies, for few shapes
        is_resident = isinstance(values, Resident)
        device = (is_resident and self.pool.holding(values.store)) or self.pool.current

        def place() -> Placed:
            if is_resident:
                return Placed(values.gathered(count), None, count)
            padded = values if count == members else values[np.arange(count) % members]
            return Placed(device.put(padded), None, count)

        def take(rows: Array) -> Array:
            places = np.divmod(rows, times)
            return (values.cells(*places) if is_resident else values[places]).T

        return JaxBatch(
            self.pool, device, values.dtype, (count * times, width), place, lambda: dense_batch(values), take
        )

    def add_note(self, note: str) -> None:
        self._notes += (note,)

    def stop(self) -> None:
        """Nothing stops a jitted solve, so it ends in the background."""
