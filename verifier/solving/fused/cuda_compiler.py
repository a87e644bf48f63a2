"""Compiles CUDA text to machine code with NVRTC, which needs no GPU."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from importlib import import_module, metadata
from types import ModuleType
from typing import Any, NamedTuple

from verifier.base.extras import install_remedy
from verifier.solving.fused.device import KernelUnavailable, Stopped

# No fast-math, and subnormals are kept. 177 is the warning of a function that is not used.
FLAGS = ("--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-diag-suppress=177", "--ptxas-options=-v")
_REMEDY = "use --engine diffrax or --backend cpu"
_POLL_SECONDS = 0.1


class Cubin(NamedTuple):
    code: bytes
    log: str  # has each function's registers, stack frame and spills


def cuda_remedy() -> str:
    """Names the extra that matches JAX's plugin, since the other would install a second CUDA beside it."""
    extra = "cuda12" if any(metadata.distributions(name="jax-cuda12-plugin")) else "cuda"
    return install_remedy(extra)


def cuda_bindings(part: str) -> ModuleType:
    try:
        return import_module(f"cuda.bindings.{part}")
    except ImportError as problem:
        cause = f"the fused engine needs cuda-bindings for a GPU ({problem})"
        raise KernelUnavailable(cause, cuda_remedy()) from None


def nvrtc_version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def architecture_for(capability: int) -> int:
    """Chooses NVRTC's target: 90 means sm_90. A GPU also runs code for earlier ones of its major version."""
    [known] = _call("nvrtcGetSupportedArchs")
    if fitting := [int(one) for one in known if one // 10 == capability // 10 and one <= capability]:
        return max(fitting)
    raise KernelUnavailable(
        f"NVRTC {nvrtc_version()[0]} cannot compile for this GPU (sm_{capability})",
        "use the extra cuda12 for an older GPU, and the newest NVRTC for a new one",
    )


def compile_cubin(source: str, architecture: int) -> Cubin:
    [program] = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        options = [flag.encode() for flag in (f"-arch=sm_{architecture}", *FLAGS)]
        [result] = cuda_bindings("nvrtc").nvrtcCompileProgram(program, len(options), options)
        log = _fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
        if result:
            reason = next((line for line in log.splitlines() if "error" in line), result.name)
            raise KernelUnavailable(f"NVRTC failed: {reason[:400]}", _REMEDY)
        return Cubin(_fetch("CUBIN", program), log)
    finally:
        _call("nvrtcDestroyProgram", program)


def compile_until_stopped(source: str, architecture: int, stopped: threading.Event) -> Cubin:
    """NVRTC does not hear Ctrl-C, so it works in a thread that can be left behind."""
    pool = ThreadPoolExecutor(1, "verifier")
    cubin = pool.submit(compile_cubin, source, architecture)
    pool.shutdown(wait=False)  # Python still waits for it at exit: unloading NVRTC at work would crash
    while not wait([cubin], _POLL_SECONDS).done:
        if stopped.is_set():
            raise Stopped
    return cubin.result()


def _fetch(what: str, program: object) -> bytes:
    [size] = _call(f"nvrtcGet{what}Size", program)
    content = bytearray(size)
    _call(f"nvrtcGet{what}", program, content)
    return bytes(content)


def _call(name: str, *arguments: object) -> list[Any]:
    try:
        result, *values = getattr(cuda_bindings("nvrtc"), name)(*arguments)
    except (RuntimeError, OSError) as problem:  # the library is loaded at the first call
        reason = str(problem).partition("\n")[0][:200]
        raise KernelUnavailable(f"NVRTC cannot be loaded ({reason})", cuda_remedy()) from None
    if result:
        raise KernelUnavailable(f"{name} gave {result.name}", _REMEDY)
    return list(values)
