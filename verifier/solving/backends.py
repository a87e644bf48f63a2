"""The solver that goes with each backend. SciPy and diffrax are imported only when they are to solve."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

from verifier.base.errors import VerifierError
from verifier.ir.model import Model
from verifier.runtime.backend import Backend
from verifier.runtime.numpy_backend import NumpyBackend, host_arithmetic
from verifier.solving.interface import Settings, Solver

if TYPE_CHECKING:
    from verifier.runtime.jax_backend import JaxBackend


@runtime_checkable
class BringsSolver(Protocol):
    """A backend that makes its own solver. The plain NumPy and JAX backends get SciPy's and diffrax's."""

    def solver(self, model: Model, settings: Settings, members: int, times: int) -> Solver: ...


def solver_on(backend: Backend, model: Model, settings: Settings, members: int, times: int) -> Solver:
    """A solver for a job of so many members, each with so many output times."""
    if isinstance(backend, BringsSolver):
        return backend.solver(model, settings, members, times)
    if backend.engine == "diffrax":
        return _diffrax_solver(cast("JaxBackend", backend), model, settings, members, times)
    from verifier.solving.scipy_solver import ScipySolver

    return ScipySolver(model, settings)


class ImpatientBackend(NumpyBackend):
    """Solves with SciPy, and raises TooSlow once that has evaluated the rates `patience` times."""

    def __init__(self, reason: str, notes: tuple[str, ...], patience: float) -> None:
        super().__init__(reason, notes)
        self._patience = patience

    def solver(self, model: Model, settings: Settings, members: int, times: int) -> Solver:
        from verifier.solving.scipy_solver import ScipySolver

        return ScipySolver(model, settings, self._patience)


def _diffrax_solver(
    backend: JaxBackend, model: Model, settings: Settings, members: int, times: int
) -> Solver:
    from verifier.solving.jax_solver import JaxSolver

    for device in backend.pool.devices:
        if device.is_gpu and (problem := _wrong_known_solve(device.handle)):
            raise VerifierError(
                f"{device.label} is unfit: diffrax gets a known solve wrong there ({problem})",
                "see `verifier doctor`, or choose another --backend",
            )
    return JaxSolver(model, settings, backend.pool, members, times)


@cache
def _wrong_known_solve(handle: Any) -> str | None:
    from verifier.runtime.devices import Device, DevicePool
    from verifier.solving.jax_solver import JaxSolver
    from verifier.solving.known_solve import known_stiff_solve

    pool = DevicePool([Device(handle, accelerated=True)])  # of its own, so that it counts as no job's work
    with host_arithmetic(), pool.scope():
        return known_stiff_solve(lambda model, settings, *sizes: JaxSolver(model, settings, pool, *sizes))
