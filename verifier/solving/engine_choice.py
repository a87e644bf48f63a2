"""Which engine solves a job, and where: the one that was asked for, or the one expected to finish first."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.codegen.kernel_source import rate_code
from verifier.ir.code import size_of
from verifier.ir.model import Model
from verifier.runtime.backend import Backend, BackendName, choose_backend, jax_backend, may_have_gpu
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving.backends import ImpatientBackend
from verifier.solving.changing_backend import ChangingBackend, explain_missing_kernel
from verifier.solving.fused.backend import FusedBackend
from verifier.solving.fused.cpu import CpuDevice
from verifier.solving.fused.device import FusedDevice, KernelUnavailable

EngineName: TypeAlias = Literal["auto", "diffrax", "fused"]

# Seconds, for about a thousand evaluations of the rates. Only their order of magnitude matters.
_SCIPY_IMPORT = 0.4
_SCIPY_AN_OPERATION, _SCIPY_STIFF_FACTOR = 8e-4, 4
_FUSED_COMPILE, _FUSED_AN_OPERATION = 0.3, 1e-6
_DIFFRAX_COMPILE, _DIFFRAX_COMPILE_AN_OPERATION, _DIFFRAX_SPEED_UP = 2.0, 0.01, 100
_WORTH_A_GPU = 4.0  # on the CPU; a guess at the GPU's start and NVRTC's time
_SCIPY_MARGIN = (
    6  # SciPy is tried before a kernel only where it should take this many times less than compiling
)
_OPERATIONS_A_STATE = 10  # the solver's own


def backend_for_solves(
    backend: str | Backend, engine: str, model: Model, members: int, threads: int
) -> Backend:
    """A backend that has been chosen already stands for itself."""
    if engine not in get_args(EngineName):
        raise VerifierError(f"there is no engine {quoted(engine)}", "choose auto, fused or diffrax")
    if not isinstance(backend, str) or backend not in get_args(BackendName):
        return choose_backend(backend)
    if backend == "numpy" and engine != "auto":
        raise VerifierError(
            f"--backend numpy solves with SciPy, and not with --engine {engine}", "leave one of the two out"
        )
    if backend == "numpy":
        return choose_backend(backend)
    if model.needs_numpy and (backend, engine) == ("auto", "auto"):
        return NumpyBackend("JAX cannot trace the model")
    if model.needs_numpy:
        raise VerifierError(
            "JAX cannot trace this function",
            "write it with jax.numpy, or use --backend numpy",
            path=model.path,
        )
    job = _Job(backend, model, members, threads)
    if engine == "diffrax":
        return job.diffrax()
    return job.fused() if engine == "fused" else job.fastest()


@dataclass
class _Job:
    backend: str
    model: Model
    members: int
    threads: int

    def fastest(self) -> Backend:
        try:
            fused = self.fused()
        except VerifierError as error:
            return self._without_kernel(error)
        fused.engine_reason = "it is expected to finish first"
        if self.backend == "auto" and _SCIPY_MARGIN * self._scipy_seconds < _FUSED_COMPILE:
            first = self._scipy("the job takes less time than compiling a kernel", _FUSED_COMPILE)
            return ChangingBackend(first, [lambda: fused, self.diffrax])
        if self.backend == "auto" and fused.accelerators:
            return ChangingBackend(fused, [lambda: FusedBackend(CpuDevice(), "the GPU failed"), self.diffrax])
        return ChangingBackend(fused, [self.diffrax])

    def fused(self) -> Backend:
        rate_code(self.model)  # raises for a function that cannot be written out
        if self.backend != "auto":
            return FusedBackend(_gpu() if self.backend == "gpu" else CpuDevice(), "as asked")
        if not may_have_gpu():
            return FusedBackend(CpuDevice(), "no GPU was found")
        if self.members * self._operations * _FUSED_AN_OPERATION / self.threads <= _WORTH_A_GPU:
            return FusedBackend(CpuDevice(), "a GPU would take longer to start")
        try:
            return FusedBackend(_gpu(), "the job is large enough to repay starting the GPU")
        except KernelUnavailable as error:
            note = f"the GPU did not start, so this ran on the CPU: {error.message}"
            return FusedBackend(CpuDevice(), "the GPU did not start", (note,))

    def diffrax(self) -> Backend:
        if self.backend != "auto":
            return choose_backend(self.backend)
        chosen = self._scipy_or_diffrax()
        return (
            jax_backend("cpu", "no GPU would end it sooner", chosen.notes)
            if chosen.engine == "scipy"
            else chosen
        )

    def _without_kernel(self, error: VerifierError) -> Backend:
        chosen = self._scipy_or_diffrax() if self.backend == "auto" else self.diffrax()
        if chosen.engine != "scipy":
            explain_missing_kernel(chosen, error)
            return chosen
        first = self._scipy(chosen.reason, self._diffrax_compile, chosen.notes)
        explain_missing_kernel(first, error)
        return ChangingBackend(first, [self.diffrax])

    def _scipy_or_diffrax(self) -> Backend:
        in_jax = self._scipy_seconds / (_DIFFRAX_SPEED_UP * self.threads)
        return choose_backend("auto", self._scipy_seconds, in_jax, self._diffrax_compile)

    def _scipy(self, reason: str, seconds: float, notes: tuple[str, ...] = ()) -> Backend:
        """It gives way once it has worked for about so long. The work is counted, so that runs are alike."""
        backend = ImpatientBackend(
            reason, notes, patience=1000 * seconds / (self._operations * _SCIPY_AN_OPERATION)
        )
        backend.engine_reason = "it is expected to finish first"
        return backend

    @cached_property
    def _operations(self) -> int:
        try:
            own = size_of(rate_code(self.model))
        except VerifierError:
            own = 0
        return own + _OPERATIONS_A_STATE * len(self.model.states) + 1

    @property
    def _scipy_seconds(self) -> float:
        each = self._operations * _SCIPY_AN_OPERATION * (_SCIPY_STIFF_FACTOR if self.model.stiff else 1)
        return self.members * each + (0 if "scipy.integrate" in sys.modules else _SCIPY_IMPORT)

    @property
    def _diffrax_compile(self) -> float:
        written_out = self._operations if isinstance(self.model.rates, tuple) else len(self.model.states)
        return _DIFFRAX_COMPILE + written_out * _DIFFRAX_COMPILE_AN_OPERATION


def _gpu() -> FusedDevice:
    from verifier.solving.fused.gpu import working_gpus

    return working_gpus()
