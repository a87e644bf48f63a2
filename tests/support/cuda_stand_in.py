"""The CPU in the place of NVIDIA's driver and of NVRTC, below the real cuda-bindings: see the folder cuda."""

import ctypes
import subprocess
import tempfile
from collections import OrderedDict
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from verifier.solving.fused import cuda_compiler
from verifier.solving.fused import device as fused_device
from verifier.solving.fused import gpu as fused_gpu

SOURCES = Path(__file__).parent / "cuda"


class Settings(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_long) for name in ("version", "gpus", "capability", "multiprocessors", "memory")),
        ("has_pools", ctypes.c_long),
        ("hidden_use", ctypes.c_long),  # bytes that count as free, and yet cannot be had
        ("faulty_mask", ctypes.c_long),  # GPUs whose kernels meet an illegal address
        ("idle_mask", ctypes.c_long),  # GPUs whose kernels do nothing
        *((name, ctypes.c_long) for name in ("held", "last_blocks", "running", "most_running")),
        ("launches", ctypes.c_long * 4),
    )


def built(text, *flags):
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-std=gnu++17", "-w", *flags, "-x", "c++", "-", "-o", f"{folder}/built"]
        subprocess.run(command, input=text, text=True, check=True)
        return Path(folder, "built").read_bytes()


def for_the_cpu(kernel):
    return "\n".join([(SOURCES / "warps.h").read_text(), kernel, (SOURCES / "launch.h").read_text()])


@cache
def cubin_for_the_cpu(kernel, architecture):
    library = built(for_the_cpu(kernel), "-O0", "-shared", "-fPIC")
    return cuda_compiler.Cubin(len(library).to_bytes(8, "little") + library, "")


@cache
def driver_settings():
    """None where there is a real driver, since a process can load only one."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        flags = "-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1"
        with tempfile.NamedTemporaryFile(suffix=".so.1") as file:
            Path(file.name).write_bytes(built((SOURCES / "driver.cpp").read_text(), *flags))
            return Settings.in_dll(ctypes.CDLL(file.name), "settings")
    return None


@contextmanager
def stand_in_driver():
    """Gives its settings, which begin as one sound GPU. Afterwards it has no GPU."""
    settings = driver_settings()
    ctypes.memset(ctypes.byref(settings), 0, ctypes.sizeof(settings))
    settings.version, settings.gpus, settings.capability = 99_000, 1, 90
    settings.multiprocessors, settings.memory, settings.has_pools = 1, 1 << 30, 1
    try:
        with (
            patch.object(cuda_compiler, "compile_cubin", cubin_for_the_cpu),
            patch.object(fused_gpu, "FLAGS", ("a stand-in",)),  # keeps its kernels apart in the cache
            patch.object(fused_device, "_loaded", OrderedDict()),
        ):
            yield settings
    finally:
        settings.gpus = 0
        fused_gpu.open_gpu.cache_clear()
        fused_gpu._proven_gpu.cache_clear()
