"""Ctrl-C ends a fused solve that would take hours, and leaves no thread at work."""

import signal
import subprocess
import sys

import pytest
from samples import SUPPORT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")]

# Python waits for its threads before it exits, so the process ends only if every kernel has returned.
PROGRAM = """
import signal, sys, numpy, verifier
from kernel_samples import equations
from verifier.solving.fused import cpu as fused_cpu

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
def announced(*arguments, run=fused_cpu.CpuKernel.run):
    print("solving", flush=True)
    return run(*arguments)
fused_cpu.CpuKernel.run = announced

spring = equations({"x": "w * v", "v": "-w * x"}, {"x": 1, "v": 0}, {"w": 1})
times, members = [0, 1e7], {"w": numpy.linspace(1, 2, 500)}
options = {"max_steps": 10**9, "method": "stiff", "solver_rtol": 1e-13}
try:
    CALL
except KeyboardInterrupt as interruption:
    assert not getattr(interruption, "report", None)
    assert verifier.solve(spring, [0, 1], engine="fused", method="stiff")  # a later job is not stopped
    sys.exit(42)
"""


@pytest.mark.parametrize(
    "call",
    [
        "verifier.solve(spring, times, engine='fused', **options)",
        "import scipy.integrate; verifier.solve(spring, times, max_steps=10**9, solver_rtol=1e-13)",
        "verifier.sweep(spring, times, members, non_negative='x', backend='cpu', threads=3, **options)",
    ],
    ids=["solve", "after SciPy, in the main thread", "sweep in threads"],
)
def test_ctrl_c(call):
    program = f"import sys; sys.path.append({str(SUPPORT)!r})" + PROGRAM.replace("CALL", call)
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("solving")
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 42
        finally:
            process.kill()
