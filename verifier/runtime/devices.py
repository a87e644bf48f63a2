"""A job's devices: which thread uses which, and which really did the work."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.jax_start import first_line, jax_settings, local_devices
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.memory import SOLVES_IN_FLIGHT, Budget, free_bytes
from verifier_kernels.ops import Array

NUMPY = "numpy"


class Device:
    """`accelerated` chooses the shapes and transfers that suit a GPU, which a CPU can rehearse."""

    def __init__(self, handle: Any, accelerated: bool | None = None, memory: int | None = None) -> None:
        self.handle, self.label = handle, label_of(handle)
        self.is_gpu: bool = handle.platform != "cpu"
        self.accelerated = self.is_gpu if accelerated is None else accelerated
        self.budget = Budget(self.label, (memory or free_bytes(handle)) if self.accelerated else None)
        self.turn_to_solve: AbstractContextManager[object] = (
            threading.Semaphore(SOLVES_IN_FLIGHT) if self.accelerated else nullcontext()
        )

    def put(self, array: Array) -> jax.Array:
        """Returns at once, while a GPU's transfer goes on."""
        placed: jax.Array = jax.device_put(array, self.handle)
        if placed.dtype != array.dtype:
            raise TypeError(
                f"{array.dtype} became {placed.dtype}: this thread is outside the backend's scope"
            )
        return placed


class DevicePool:
    """Gives each thread the least busy device. One that would add nothing stays unused, sparing a compile."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self.devices = tuple(devices)
        self._users = dict.fromkeys(devices, 0)
        self._lock, self._local = threading.Lock(), threading.local()
        self._calls: Counter[Any] = Counter()

    @property
    def current(self) -> Device:
        device: Device | None = getattr(self._local, "device", None)
        return device or self.devices[0]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """A scope inside another keeps its device."""
        outer = getattr(self._local, "device", None)
        with self._lock:
            device = self._local.device = outer or min(self._users, key=self._users.__getitem__)
            self._users[device] += outer is None
        try:
            with jax_settings(device.handle):
                yield
        finally:
            with self._lock:
                self._users[device] -= outer is None
            self._local.device = outer

    def holding(self, array: jax.Array) -> Device | None:
        handles = array.devices()
        return next((device for device in self.devices if {device.handle} == handles), None)

    def record(self, output: jax.Array | None) -> None:
        """Counts a result for the device that it lies on, or for NumPy."""
        with self._lock:
            self._calls.update([NUMPY] if output is None else output.devices())

    def work(self) -> dict[Any, int]:
        """Results by JAX's device, and by `NUMPY`."""
        with self._lock:
            return dict(self._calls)


def label_of(handle: Any) -> str:
    return f"{handle.platform}:{handle.id}"


def working_devices(platform: str) -> tuple[list[Device], list[str]]:
    """The devices of "cpu" or "gpu" that can compute, and what is wrong with each of the others."""
    devices, troubles = [], []
    for handle in local_devices(platform):
        if platform != "cpu" and (trouble := trial(handle)):
            troubles.append(f"{label_of(handle)} cannot run a program ({trouble})")
        else:
            devices.append(Device(handle))
    if not devices:
        raise VerifierError(troubles[0], "see `verifier doctor`, or choose another --backend")
    return devices, troubles


def trial(handle: Any) -> str | None:
    """A GPU may be listed and yet be full, or lack its assembler or its library of functions."""

    def build() -> Callable[[Array], tuple[Array]]:
        return lambda x: (jax.numpy.exp(x),)

    points = np.linspace(0, 1, 8)
    try:
        with jax_settings(handle):
            [found] = run_compiled(("trial",), build, handle, points)  # not stored, so it is compiled
            error = abs(np.asarray(found) - np.exp(points)).max()
    except (RuntimeError, ValueError) as problem:
        return first_line(problem)
    return None if error < 1e-14 else f"its exp is off by {error:.1g}"
