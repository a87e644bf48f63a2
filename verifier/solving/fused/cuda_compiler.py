"""Compiles CUDA text to machine code with NVRTC, which needs no GPU."""

from __future__ import annotations

import threading
from concurrent.futures import Future, wait
from importlib import import_module, metadata
from typing import Any, NamedTuple

from verifier.base.extras import install_remedy
from verifier.solving.fused.device import KernelUnavailable, Stopped

# No fast-math, and subnormals are kept. 177 is the warning of a function that is not used.
FLAGS = ("--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-diag-suppress=177", "--ptxas-options=-v")
_SECONDS_A_LOOK = 0.1


class Cubin(NamedTuple):
    code: bytes
    log: str  # has each function's registers, stack frame and spills


def cuda_remedy() -> str:
    """The extra that goes with JAX's plugin: the other would put a second CUDA beside it."""
    return install_remedy("cuda12" if any(metadata.distributions(name="jax-cuda12-plugin")) else "cuda")


def cuda_bindings(part: str) -> Any:
    try:
        return import_module(f"cuda.bindings.{part}")
    except ImportError as problem:
        raise KernelUnavailable(
            f"the fused engine needs cuda-bindings for a GPU ({problem})", cuda_remedy()
        ) from None


def nvrtc_version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def architecture_for(capability: int) -> int:
    """90 stands for sm_90. A GPU runs the code of any earlier one with the same tens."""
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
        log = _fetched("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
        if result:
            reason = next((line for line in log.splitlines() if "error" in line), result.name)
            raise KernelUnavailable(f"NVRTC failed: {reason[:400]}", "use --engine diffrax or --backend cpu")
        return Cubin(_fetched("CUBIN", program), log)
    finally:
        _call("nvrtcDestroyProgram", program)


def compile_until_stopped(source: str, architecture: int, stopped: threading.Event) -> Cubin:
    """NVRTC does not hear Ctrl-C, so it works in a thread that can be left behind."""
    cubin: Future[Cubin] = Future()

    def work() -> None:
        try:
            cubin.set_result(compile_cubin(source, architecture))
        except Exception as error:
            cubin.set_exception(error)

    # No daemon: unloading NVRTC while it works would crash a Python that is ending.
    threading.Thread(target=work, name="verifier").start()
    while not wait([cubin], _SECONDS_A_LOOK).done:
        if stopped.is_set():
            raise Stopped
    return cubin.result()


def _fetched(what: str, program: Any) -> bytes:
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
        raise KernelUnavailable(f"{name} gave {result.name}", "use --engine diffrax or --backend cpu")
    return list(values)
