"""Compiles fused kernels with the user's C compiler, and runs them on the CPU."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from verifier.base.errors import VerifierError
from verifier.codegen.kernel_source import KernelChoice, Layout, kernel_source
from verifier.ir.model import Model
from verifier.runtime.c_compiler import build_library, find_compiler, load_library
from verifier.runtime.cache_entries import processor
from verifier.runtime.memory import round_up
from verifier.solving.fused.device import JobArrays, KernelUnavailable, Stopped, cached_kernel
from verifier_kernels.arrays import HostArray, Ints

# No fast-math, whatever CC holds. Fusing a product with a sum is the one liberty that the compiler has.
FLAGS = ("-std=gnu11", "-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math")

_FEWEST_FOR_LANES = 3  # members
_MEMBERS_A_CALL = 32  # several for each lane, so that few lanes idle while the last members end
_MOST_STATES_LEAST_OPTIMISED = 64
_ALIGNMENT = 64  # bytes


class CpuDevice:
    platform = name = "cpu"
    accelerators = 0
    notes: tuple[str, ...] = ()

    def __init__(self) -> None:
        """Raises KernelUnavailable if there is no compiler."""
        try:
            self._compiler = find_compiler("the fused engine")
        except VerifierError as error:
            raise KernelUnavailable(error.cause, error.remedy) from None
        self._stop = np.zeros(1, np.int64)  # a flag that running kernels read

    def layout(self, members: int) -> Layout:
        return "lanes" if members >= _FEWEST_FOR_LANES else "one lane"

    def members_per_call(self, layout: Layout) -> int:
        return _MEMBERS_A_CALL if layout == "lanes" else 1

    def kernel(self, model: Model, choice: KernelChoice) -> CpuKernel:
        command = (*self._compiler, *_tuning(self._compiler, choice.layout, len(model.states)), *FLAGS)
        program = os.path.realpath(shutil.which(command[0]) or command[0])
        try:
            compiler = command, program, os.stat(program).st_mtime_ns, processor()
            library = cached_kernel(model, choice, compiler, partial(_compile, model, choice, command), _load)
        except OSError as problem:
            cause = f"the fused kernel cannot be made: {problem}"
            raise KernelUnavailable(cause, "check CC and TMPDIR") from None
        return CpuKernel(library, self._stop)

    def stop(self) -> None:
        self._stop[0] = 1


class CpuKernel:
    def __init__(self, library: ctypes.CDLL, stop: Ints) -> None:
        self._library, self._stop = library, stop
        self.lanes: int = library.lanes()

    def run(self, job: HostArray, inputs: JobArrays, outputs: JobArrays) -> None:
        workspace = np.zeros(self._library.workspace_bytes() + _ALIGNMENT, np.uint8)
        arrays = {**inputs, **outputs, "taken": np.zeros(1, np.int64), "stop": self._stop}
        for name, array in arrays.items():
            job[name] = array.ctypes.data
        solve = partial(self._library.solve, job.ctypes.data, round_up(workspace.ctypes.data, _ALIGNMENT))
        if threading.current_thread() is threading.main_thread():
            # Python hears Ctrl-C only in its main thread, and only while that is outside C.
            with ThreadPoolExecutor(1, "verifier") as pool:
                try:
                    pool.submit(solve).result()
                except BaseException:
                    self._stop[0] = 1
                    raise
        else:
            solve()
        if self._stop[0]:
            raise Stopped


def _tuning(compiler: Sequence[str], layout: Layout, states: int) -> list[str]:
    """Tunes for this processor, unless CC names another. A single solve ends sooner with less optimising."""
    if layout == "lanes":
        level = "-O2"
    elif states > _MOST_STATES_LEAST_OPTIMISED:
        level = "-O1"
    else:
        level = "-Og"
    if any(word.startswith(("-march=", "-mcpu=")) for word in compiler):
        return [level]
    native = "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"
    return [level, native]


def _compile(model: Model, choice: KernelChoice, command: Sequence[str]) -> bytes:
    source = kernel_source(model, choice)
    try:
        return build_library(source, command)
    except VerifierError as error:
        raise KernelUnavailable(error.cause, error.remedy) from None


def _load(binary: bytes) -> ctypes.CDLL:
    library = load_library(binary)
    library.lanes.restype = library.workspace_bytes.restype = ctypes.c_int64
    library.solve.argtypes, library.solve.restype = (ctypes.c_void_p, ctypes.c_void_p), None
    return library
