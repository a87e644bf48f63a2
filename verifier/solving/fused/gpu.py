"""Compiles fused kernels with NVRTC, and runs them on the GPUs that get a known solve right."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from verifier.codegen.kernel_source import WARP, KernelChoice, Layout, kernel_source
from verifier.ir.model import Model
from verifier.solving.fused.cuda_compiler import FLAGS, compile_until_stopped, nvrtc_version
from verifier.solving.fused.cuda_driver import REMEDY, Gpu, count_gpus
from verifier.solving.fused.device import KernelUnavailable, cached_kernel
from verifier.solving.fused.gpu_launch import Launch, LoadedKernel
from verifier.solving.known_solve import known_solve
from verifier_kernels.ops import Array

_WARPS_A_MULTIPROCESSOR = 16  # at a time, of a large model's kernel


def working_gpus() -> GpuDevice:
    """For one job. Raises KernelUnavailable if there is none; its notes name those that were left out."""
    working, troubles = [], []
    for number in range(count_gpus()):
        try:
            working.append(_proven_gpu(number))
        except KernelUnavailable as trouble:
            troubles.append(KernelUnavailable(f"gpu:{number} is unfit: {trouble.cause}", trouble.remedy))
    if not working:
        raise troubles[0] if troubles else KernelUnavailable("there is no GPU", REMEDY)
    notes = tuple(f"{trouble.cause}, so it was left out" for trouble in troubles)
    return GpuDevice(working, notes)


@cache
def opened_gpu(number: int) -> Gpu:
    return Gpu(number)


@cache
def _proven_gpu(number: int) -> Gpu:
    gpu = opened_gpu(number)
    if problem := known_solve(GpuDevice([gpu])):
        raise KernelUnavailable(f"it gets a known solve wrong ({problem})", REMEDY)
    return gpu


class GpuDevice:
    """Each call of a kernel goes to the least busy GPU. Jobs get theirs from `working_gpus`."""

    platform = "gpu"

    def __init__(self, gpus: Sequence[Gpu], notes: tuple[str, ...] = ()) -> None:
        self.notes, self.accelerators = notes, len(gpus)
        self.kernel_seconds = 0.0  # summed over the calls
        self._calls_now = dict.fromkeys(gpus, 0)
        self._used: set[Gpu] = set()
        self._lock, self._stopped = threading.Lock(), threading.Event()

    @property
    def name(self) -> str:
        """Of several GPUs, those that have done work."""
        used = [gpu for gpu in self._calls_now if gpu in self._used] or list(self._calls_now)
        kinds = ", ".join(dict.fromkeys(gpu.name for gpu in used))
        if self.accelerators == 1 and not self.notes:
            return kinds
        return f"{kinds} ({', '.join(gpu.label for gpu in used)})"

    def layout(self, members: int) -> Layout:
        return "threads"

    def members_a_call(self, layout: Layout) -> int:
        return WARP * _WARPS_A_MULTIPROCESSOR * max(gpu.multiprocessors for gpu in self._calls_now)

    def kernel(self, model: Model, choice: KernelChoice) -> GpuKernel:
        return GpuKernel(self, model, choice)

    def stop(self) -> None:
        self._stopped.set()

    def run(
        self, kernel: GpuKernel, job: Array, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> None:
        with self._lock:
            gpu = min(self._calls_now, key=self._calls_now.__getitem__)
            self._calls_now[gpu] += 1
        try:
            loaded = self._program(kernel.model, kernel.choice, gpu.architecture).on(gpu)
            with gpu.stream() as stream:
                seconds = Launch(loaded, stream, self._stopped).run(job, inputs, outputs)
            with self._lock:
                self.kernel_seconds += seconds
                self._used.add(gpu)
        finally:
            with self._lock:
                self._calls_now[gpu] -= 1

    def _program(self, model: Model, choice: KernelChoice, architecture: int) -> _Program:
        def build() -> bytes:
            return compile_until_stopped(kernel_source(model, choice), architecture, self._stopped).code

        return cached_kernel(model, choice, ("NVRTC", nvrtc_version(), architecture, FLAGS), build, _Program)


@dataclass(frozen=True)
class GpuKernel:
    """It is compiled when it first runs, for the GPU that the call falls to."""

    device: GpuDevice
    model: Model
    choice: KernelChoice
    lanes = 1

    def run(self, job: Array, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        self.device.run(self, job, inputs, outputs)


@dataclass
class _Program:
    cubin: bytes
    _loaded: dict[Gpu, LoadedKernel] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def on(self, gpu: Gpu) -> LoadedKernel:
        with self._lock:
            if gpu not in self._loaded:
                self._loaded[gpu] = LoadedKernel(gpu, self.cubin)
            return self._loaded[gpu]
