"""NVRTC compiles the fused kernel with no GPU present, and says what each thread needs."""

import re
import sys
import threading
from typing import NamedTuple

import pytest
from fused_samples import source_for_threads
from gpu_models import CASES, cascade, diode, hill

from verifier.runtime import cuda_compiler
from verifier.runtime.cuda_compiler import architecture_for, compile_cubin
from verifier.runtime.fused_device import KernelUnavailable, Stopped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the test extra has NVRTC only for Linux")

MODELS = CASES | {
    "cascade101": lambda: cascade(20),
    "cascade11": lambda: cascade(2),
    "hill": hill,
    "diode": diode,
}
A100_AND_H100 = [pytest.param(80, marks=pytest.mark.slow), 90]


class Needs(NamedTuple):
    registers: int
    stack: int  # bytes, which the driver reserves for every thread that the GPU can hold
    spills: int  # bytes stored, over all functions


def needs(name, method, watcher, architecture=90):
    cubin = compile_cubin(source_for_threads(MODELS[name](), method, watcher), architecture)
    assert cubin.code.startswith(b"\x7fELF") and "warning" not in cubin.log, cubin.log
    stack = re.findall(r"(\d+) bytes (?:stack frame|cumulative stack)", cubin.log)
    return Needs(
        registers=int(re.search(r"Used (\d+) registers", cubin.log)[1]),
        stack=max(map(int, stack)),
        spills=sum(map(int, re.findall(r"(\d+) bytes spill stores", cubin.log))),
    )


@pytest.mark.parametrize("architecture", A100_AND_H100)
@pytest.mark.parametrize(
    ("name", "method", "watcher"),
    [
        ("sir", "explicit", "checks"),
        ("sir", "explicit", "store"),
        ("robertson", "stiff", "checks"),
        ("robertson", "stiff", "comparison"),
    ],
)
def test_a_small_model_lives_in_registers(name, method, watcher, architecture):
    found = needs(name, method, watcher, architecture)
    assert (found.stack, found.spills) == (0, 0)


@pytest.mark.parametrize("architecture", A100_AND_H100)
@pytest.mark.parametrize("name", ["hill", "diode"])
def test_powers_switches_and_iterations_need_little_more(name, architecture):
    """CUDA's own `pow` and `sin` call functions that have a stack frame."""
    found = needs(name, "stiff", "checks", architecture)
    assert found.stack <= 256 and found.spills <= 256


@pytest.mark.parametrize("architecture", A100_AND_H100)
@pytest.mark.parametrize("name", ["cascade101", pytest.param("gri", marks=pytest.mark.slow)])
def test_a_large_model_has_a_small_stack_frame(name, architecture):
    """Its arrays would take 25 kB and more. At 128 registers, 16 warps share a multiprocessor."""
    found = needs(name, "stiff", "checks", architecture)
    assert found.registers <= 128 and found.stack <= 512 and found.spills <= 512


@pytest.mark.parametrize(
    ("name", "method", "watcher"),
    [
        ("cascade11", "explicit", "comparison"),
        ("cascade11", "pivoting", "store"),
        pytest.param("operations", "explicit", "checks", marks=pytest.mark.slow),
    ],
)
def test_the_other_kernels_compile(name, method, watcher):
    found = needs(name, method, watcher)
    assert found.registers <= 128 and found.stack <= 512


def test_an_error_is_quoted():
    with pytest.raises(KernelUnavailable, match=r'NVRTC failed: kernel.cu\(1\): error: .*"nothing"'):
        compile_cubin("__global__ void solve() { nothing(); }", 90)


def test_a_gpu_gets_the_nearest_architecture_that_it_can_run():
    assert (architecture_for(80), architecture_for(90), architecture_for(85)) == (80, 90, 80)
    with pytest.raises(KernelUnavailable, match="sm_35"):
        architecture_for(35)


def test_a_job_that_has_stopped_does_not_wait_for_the_compiler(monkeypatch):
    stopped, released = threading.Event(), threading.Event()
    monkeypatch.setattr(cuda_compiler, "compile_cubin", lambda *_: (stopped.set(), released.wait(60)))
    with pytest.raises(Stopped):
        cuda_compiler.compile_until_stopped("", 90, stopped)
    released.set()
