"""Compiles fused kernels with the user's C compiler, and runs them on the CPU."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from verifier.base.errors import VerifierError
from verifier.codegen.kernel_source import KernelChoice, Layout, kernel_source
from verifier.ir.model import Model
from verifier.runtime.c_compiler import find_compiler, run_compiler
from verifier.runtime.cache_entries import processor
from verifier.runtime.foreign import ForeignCode
from verifier.solving.fused.device import KernelUnavailable, Stopped, cached_kernel
from verifier_kernels.ops import Array

# No fast-math, whatever CC holds. Fusing a product with a sum is the one liberty that the compiler has.
FLAGS = ("-std=gnu11", "-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math")

_FEWEST_FOR_LANES = 3  # members
_MEMBERS_A_CALL = 32  # several for each lane, so that few lanes idle while the last members end
_MOST_STATES_LEAST_OPTIMISED = 64
_ALIGNMENT = 64  # bytes


class CpuDevice:
    platform = name = "cpu"
    accelerators, notes = 0, ()

    def __init__(self) -> None:
        """Raises KernelUnavailable if there is no compiler."""
        try:
            self._compiler = find_compiler("the fused engine")
        except VerifierError as error:
            raise KernelUnavailable(error.cause, error.remedy) from None
        self._stop = np.zeros(1, np.int64)

    def layout(self, members: int) -> Layout:
        return "lanes" if members >= _FEWEST_FOR_LANES else "one lane"

    def members_a_call(self, layout: Layout) -> int:
        return _MEMBERS_A_CALL if layout == "lanes" else 1

    def kernel(self, model: Model, choice: KernelChoice) -> CpuKernel:
        command = (*self._compiler, *_tuning(self._compiler, choice.layout, len(model.states)), *FLAGS)
        program = os.path.realpath(shutil.which(command[0]) or command[0])
        try:
            compiler = command, program, os.stat(program).st_mtime_ns, processor()
            library = cached_kernel(
                model, choice, compiler, lambda: compiled(kernel_source(model, choice), command), loaded
            )
        except OSError as problem:
            raise KernelUnavailable(
                f"the fused kernel cannot be made: {problem}", "check CC and TMPDIR"
            ) from None
        return CpuKernel(library, self._stop)

    def stop(self) -> None:
        self._stop[0] = 1


class CpuKernel:
    def __init__(self, library: ctypes.CDLL, stop: Array) -> None:
        self._library, self._stop = library, stop
        self.lanes: int = library.lanes()

    def run(self, job: Array, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        workspace = np.zeros(self._library.workspace_bytes() + _ALIGNMENT, np.uint8)
        arrays = {**inputs, **outputs, "taken": np.zeros(1, np.int64), "stop": self._stop}
        for name, array in arrays.items():
            job[name] = array.ctypes.data
        aligned = -(-workspace.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        self._interruptible(partial(self._library.solve, job.ctypes.data, aligned))
        if self._stop[0]:
            raise Stopped

    def _interruptible(self, call: Callable[[], object]) -> None:
        """Python hears Ctrl-C only in its main thread, and only while that is outside C."""
        if threading.current_thread() is not threading.main_thread():
            call()
            return
        with ThreadPoolExecutor(1, "verifier") as pool:
            try:
                pool.submit(call).result()
            except BaseException:
                self._stop[0] = 1
                raise


def _tuning(compiler: Sequence[str], layout: Layout, states: int) -> list[str]:
    """For this processor, unless CC names another. A single solve ends sooner with less optimising."""
    if layout == "lanes":
        level = "-O2"
    elif states > _MOST_STATES_LEAST_OPTIMISED:
        level = "-O1"
    else:
        level = "-Og"
    if any(word.startswith(("-march=", "-mcpu=")) for word in compiler):
        return [level]
    return [level, "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"]


def compiled(source: str, command: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="verifier-") as folder:
        text, library = Path(folder, "kernel.c"), Path(folder, "kernel.so")
        text.write_text(source, "utf-8")
        try:
            run_compiler([*command, "-pipe", "-shared", "-fPIC", "-o", str(library), str(text), "-lm"])
        except VerifierError as error:
            raise KernelUnavailable(error.cause, error.remedy) from None
        return library.read_bytes()


def loaded(binary: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="verifier-") as folder:
        path = Path(folder, "kernel.so")
        path.write_bytes(binary)
        with ForeignCode():  # CC may hold -Ofast, which links in code that flushes subnormals
            library = ctypes.CDLL(str(path))
    library.lanes.restype = library.workspace_bytes.restype = ctypes.c_int64
    library.solve.argtypes, library.solve.restype = (ctypes.c_void_p, ctypes.c_void_p), None
    return library
