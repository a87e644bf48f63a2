"""A job's JAX devices: which thread uses which, and which really did the work."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import jax
import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.jax_start import first_line, jax_settings, local_devices
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.memory import SOLVES_IN_FLIGHT, Budget, free_bytes
from verifier_kernels.arrays import HostArray

NUMPY = "numpy"  # stands for the device where NumPy did the work


class Device:
    """`accelerated` chooses the shapes and transfers that suit a GPU. Tests set it on a CPU to try those."""

    def __init__(self, handle: jax.Device, accelerated: bool = False, memory: int | None = None) -> None:
        self.handle, self.label = handle, label_of(handle)
        self.is_gpu: bool = handle.platform != "cpu"
        self.accelerated = accelerated or self.is_gpu
        self.budget = Budget(self.label, memory=None)
        self.turn_to_solve: AbstractContextManager[object] = nullcontext()
        if self.accelerated:
            self.budget = Budget(self.label, memory or free_bytes(handle))
            self.turn_to_solve = threading.Semaphore(SOLVES_IN_FLIGHT)

    def put(self, array: HostArray) -> jax.Array:
        """Sends an array to the device. It returns at once, while a GPU's transfer goes on."""
        placed: jax.Array = jax.device_put(array, self.handle)
        if placed.dtype != array.dtype:
            cause = "this thread is outside the backend's scope"
            raise TypeError(f"{array.dtype} became {placed.dtype}: {cause}")
        return placed


class DevicePool:
    """Gives each thread the least busy device. A device that is not needed stays unused, and uncompiled."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self.devices = tuple(devices)
        self._users = dict.fromkeys(devices, 0)
        self._lock = threading.Lock()
        self._local = threading.local()
        self._calls: Counter[jax.Device] = Counter()

    @property
    def current(self) -> Device:
        return getattr(self._local, "device", None) or self.devices[0]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Gives this thread a device. A scope inside another keeps the device of the outer one."""
        outer = getattr(self._local, "device", None)
        new_users = 1 if outer is None else 0
        with self._lock:
            device = self._local.device = outer or min(self._users, key=self._users.__getitem__)
            self._users[device] += new_users
        try:
            with jax_settings(device.handle):
                yield
        finally:
            with self._lock:
                self._users[device] -= new_users
            self._local.device = outer

    def holding(self, array: jax.Array) -> Device | None:
        handles = array.devices()
        return next((device for device in self.devices if {device.handle} == handles), None)

    def record(self, handles: Iterable[jax.Device]) -> None:
        """Counts a result for the devices that it lies on, or for `NUMPY`."""
        with self._lock:
            self._calls.update(handles)

    def work(self) -> dict[jax.Device, int]:
        """How many results each device gave."""
        with self._lock:
            return dict(self._calls)


def label_of(handle: jax.Device) -> str:
    return f"{handle.platform}:{handle.id}"


def working_devices(platform: str) -> tuple[list[Device], list[str]]:
    """Gives the devices of "cpu" or "gpu" that can compute, and what is wrong with each of the others."""
    devices, troubles = [], []
    for handle in local_devices(platform):
        if platform != "cpu" and (trouble := why_unusable(handle)):
            troubles.append(f"{label_of(handle)} cannot run a program ({trouble})")
        else:
            devices.append(Device(handle))
    if not devices:
        raise VerifierError(troubles[0], "see `verifier doctor`, or choose another --backend")
    return devices, troubles


def why_unusable(handle: jax.Device) -> str | None:
    """Says why a device cannot compute. A listed GPU may be full, or lack its assembler or maths library."""
    points = np.linspace(0, 1, 8)
    try:
        with jax_settings(handle):  # a name that is no string is not stored, so this always compiles
            [found] = run_compiled(("trial",), lambda: lambda x: (jax.numpy.exp(x),), handle, points)
            error = abs(np.asarray(found) - np.exp(points)).max()
    except (RuntimeError, ValueError) as problem:
        return first_line(problem)
    return None if error < 1e-14 else f"its exp is off by {error:.1g}"
