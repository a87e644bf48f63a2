"""The backend of a job that the fused kernel solves. It needs no JAX: stored arrays are checked in NumPy."""

from __future__ import annotations

from verifier.ir.model import Model
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving.fused.device import FusedDevice
from verifier.solving.fused.solver import FusedSolver
from verifier.solving.interface import Settings, Solver


class FusedBackend(NumpyBackend):
    engine, engine_reason = "fused", "as asked"

    def __init__(self, device: FusedDevice, reason: str, notes: tuple[str, ...] = ()) -> None:
        super().__init__(reason, (*notes, *device.notes))
        self._device = device
        self.name, self.accelerators = device.platform, device.accelerators

    @property
    def device(self) -> str:  # type: ignore[override]
        return self._device.name

    def solver(self, model: Model, settings: Settings, members: int, times: int) -> Solver:
        return FusedSolver(model, settings, self._device, members)

    def stop(self) -> None:
        self._device.stop()
