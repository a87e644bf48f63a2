"""Runs every canary on every device.

A canary is a small computation with a known answer. It returns what went wrong, or None.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TypeVar

from verifier.base.errors import VerifierError
from verifier.base.extras import install_remedy
from verifier.base.verdict import ExitCode, overall
from verifier.ir.jax_start import first_line, local_devices, start_jax
from verifier.jobs.doctor import device_canaries, host_canaries, installation, kernel_canaries, solve_canaries
from verifier.results import scanner
from verifier.runtime.backend import Backend, BackendName, may_have_gpu
from verifier.runtime.devices import Device, label_of, why_unusable
from verifier.runtime.jax_backend import JaxBackend
from verifier.runtime.memory import free_bytes
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving.fused.cpu import CpuDevice
from verifier.solving.fused.cuda_compiler import cuda_remedy
from verifier.solving.fused.cuda_driver import count_gpus
from verifier.solving.fused.device import KernelUnavailable
from verifier.solving.fused.gpu import GpuDevice, open_gpu
from verifier.solving.known_solve import known_solve

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class CanaryResult:
    name: str
    exit_code: ExitCode  # `FAIL` for a wrong answer, `ERROR` for no answer
    problem: str | None = None


@dataclass(frozen=True)
class DeviceReport:
    name: str  # "host", "numpy", or as "gpu:0" for JAX and "fused:gpu:0" for the fused engine
    kind: str
    canaries: tuple[CanaryResult, ...]
    free_bytes: int | None = None  # the memory of a GPU that JAX may take
    traps: tuple[str, ...] = ()  # those that plain JAX falls into on this device


@dataclass(frozen=True, kw_only=True)
class Examination:
    versions: dict[str, str | None] = field(default_factory=installation.versions)
    extras: list[installation.Extra]
    reader: str
    cache: installation.Cache = field(default_factory=installation.cache)
    devices: list[DeviceReport]
    notes: list[str]

    @property
    def exit_code(self) -> ExitCode:
        return overall(canary.exit_code for device in self.devices for canary in device.canaries)


def examine(backend: BackendName = "auto") -> Examination:
    """`auto` examines all there is. A GPU that is there and has its plugin must then work."""
    extras = installation.extras()
    notes: list[str] = []
    trouble = start_jax()
    devices = [DeviceReport("host", "reading and signatures", tuple(map(_try, host_canaries.CANARIES)))]
    if backend in ("auto", "numpy"):
        devices.append(DeviceReport("numpy", "NumPy and SciPy", _on_backend(partial(NumpyBackend, ""))))
    if backend in ("auto", "cpu"):
        devices += _on_platform("cpu")
        devices += _fused_on_cpu(notes)
    has_plugin = any(extra.version for extra in extras if extra.name.startswith("cuda"))
    if backend == "gpu" or (backend == "auto" and (_jax_has_gpu() or (may_have_gpu() and has_plugin))):
        devices += _on_platform("gpu")
    elif backend == "auto" and may_have_gpu():
        notes.append(f"there is a GPU, but JAX cannot use it; {install_remedy('cuda')}")
    elif backend == "auto":
        notes.append(f"no GPU was found ({trouble})" if trouble else "no GPU was found")
    if backend == "gpu" or (backend == "auto" and may_have_gpu()):
        devices += _fused_on_gpus(notes, must_start=backend == "gpu" or has_plugin)
    reader = "compiled" if scanner.AVAILABLE else "python"
    return Examination(extras=extras, reader=reader, devices=devices, notes=notes)


def examine_device(device: Device) -> DeviceReport:
    handle = device.handle
    traps = []
    if trouble := why_unusable(handle):
        results = _failed_start(trouble)
    else:
        results = (CanaryResult("start", ExitCode.PASS), *_on_backend(partial(JaxBackend, [device], "")))
        results += _run_canaries([device_canaries.functions, device_canaries.written_order], lambda: handle)
        traps = device_canaries.traps_present(handle)
    memory = None if handle.platform == "cpu" else free_bytes(handle)
    return DeviceReport(label_of(handle), str(handle.device_kind), results, memory, tuple(traps))


def _jax_has_gpu() -> bool:
    try:
        return bool(local_devices("gpu"))
    except VerifierError:
        return False


def _on_platform(platform: str) -> Iterator[DeviceReport]:
    try:
        handles = local_devices(platform)
    except VerifierError as error:
        yield DeviceReport(platform, "missing", _failed_start(error.cause))
    else:
        yield from (examine_device(Device(handle)) for handle in handles)


def _fused_on_cpu(notes: list[str]) -> list[DeviceReport]:
    try:
        device = CpuDevice()
    except KernelUnavailable as error:
        notes.append(f"solves take a slower engine: {error.message}")
        return []
    return [DeviceReport("fused:cpu", "the fused engine", _run_canaries([known_solve], lambda: device))]


def _fused_on_gpus(notes: list[str], *, must_start: bool) -> list[DeviceReport]:
    """Other packages bring cuda-bindings too, so a failed start is a fault only if `must_start`."""
    if installation.version_of("cuda-bindings") is None:
        notes.append(f"the fused engine needs cuda-bindings for a GPU; {cuda_remedy()}")
        return []
    try:
        return [_fused_on_gpu(number) for number in range(count_gpus())]
    except KernelUnavailable as error:
        if not must_start:
            notes.append(f"the fused engine cannot use a GPU: {error.cause}")
            return []
        return [DeviceReport("fused:gpu", "missing", _failed_start(error.message))]


def _fused_on_gpu(number: int) -> DeviceReport:
    name = f"fused:gpu:{number}"
    try:
        gpu = open_gpu(number)
    except KernelUnavailable as error:
        return DeviceReport(name, "the fused engine", _failed_start(error.message))
    device = GpuDevice([gpu])
    return DeviceReport(name, f"the fused engine on {gpu.name}", _run_canaries([known_solve], lambda: device))


def _failed_start(problem: str) -> tuple[CanaryResult, ...]:
    return (CanaryResult("start", ExitCode.ERROR, problem),)


def _on_backend(new_backend: Callable[[], Backend]) -> tuple[CanaryResult, ...]:
    """Each canary of the kernels gets a backend of its own. Those of the solvers share one solution."""
    solution = cache(lambda: solve_canaries.solve_members(new_backend()))
    kernels = _run_canaries(kernel_canaries.CANARIES, new_backend)
    return kernels + _run_canaries(solve_canaries.CANARIES, solution)


def _run_canaries(
    canaries: Iterable[Callable[[Subject], str | None]], make_subject: Callable[[], Subject]
) -> tuple[CanaryResult, ...]:
    return tuple(_try(canary, make_subject) for canary in canaries)


def _try(canary: Callable[..., str | None], *argument_makers: Callable[[], object]) -> CanaryResult:
    try:
        problem = canary(*(make() for make in argument_makers))
    except Exception as error:  # Whatever is broken here, the other canaries still say something.
        return CanaryResult(canary.__name__, ExitCode.ERROR, first_line(error))
    return CanaryResult(canary.__name__, ExitCode.PASS if problem is None else ExitCode.FAIL, problem)
