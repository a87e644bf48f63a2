"""Medians of interleaved runs, so that the machine's drift touches product and peer alike."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

VERIFIER = [sys.executable, "-m", "verifier"]

# Both sides keep their bytecode, as installed packages do.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run_process(command: Sequence[str], exit_code: int = 0) -> Run:
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode != exit_code:
            sys.exit(f"{command[:6]} exited {process.returncode}:\n{output.read(2000).decode()}")
        return Run(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())


def compare_processes(
    commands: Mapping[str, Sequence[str]], repeats: int, exit_codes: Mapping[str, int] = {}
) -> dict[str, Run]:
    """The median time and the highest memory, after one run that fills the caches."""
    rounds = [
        {name: run_process(command, exit_codes.get(name, 0)) for name, command in commands.items()}
        for _ in range(repeats + 1)
    ]
    return {
        name: Run(
            statistics.median(runs[name].seconds for runs in rounds[1:]),
            max(runs[name].megabytes for runs in rounds),
            rounds[-1][name].output,
        )
        for name in commands
    }


def compare_calls(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Median seconds, after one call that compiles."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            began = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def print_runs(title: str, runs: Mapping[str, Run], peer: str) -> None:
    print(f"\n{title}")
    for name, run in runs.items():
        ratio = run.seconds / runs[peer].seconds
        print(
            f"  {name:<28} {run.seconds:7.3f} s  {ratio:5.2f} of {peer}  {run.megabytes:6.0f} MB", flush=True
        )
