"""Times JAX on the GPU beside this machine's CPU, on the same jobs: `python gpu.py [--rehearse] [PART ...]`.

Each line has the first call, which compiles, and the median of the later ones. The GPU's answer must be the
CPU's. `--rehearse` gives the CPU a GPU's programs at a small size, so its figures mean nothing.
gpu_fused.py times the fused engine.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import batch_data
import numpy as np

import verifier
from verifier.ir.jax_start import local_devices
from verifier.runtime.backend import choose_backend
from verifier.runtime.devices import Device
from verifier.runtime.jax_backend import JaxBackend

Job = Callable[[Any, int], verifier.Report]  # of a backend and a size
_REPEATS, _ENOUGH_SECONDS = 3, 5


class Bench:
    def __init__(self, rehearse: bool) -> None:
        self.rehearse = rehearse

    def size(self, full: int) -> int:
        return max(full // 4096, 4) if self.rehearse else full

    def gpu(self) -> Any:
        if self.rehearse:
            device = Device(local_devices("cpu")[0], accelerated=True, memory=1 << 30)
            return JaxBackend([device], "a rehearsal")
        return choose_backend("gpu")

    def compare(self, title: str, unit: str, job: Job, peer: str, size: int, peer_size: int = 0) -> None:
        """The peer may get a smaller job, where it would take too long."""
        rates = {}
        for name, count in (("gpu", size), (peer, peer_size or size)):
            seconds: list[float] = []
            while len(seconds) < 2 or (len(seconds) <= _REPEATS and sum(seconds[1:]) < _ENOUGH_SECONDS):
                began = time.perf_counter()
                report = job(self.gpu() if name == "gpu" else name, count)
                seconds.append(time.perf_counter() - began)
                if not report or report.backend != ("cpu" if self.rehearse and name == "gpu" else name):
                    sys.exit(f"{title} should pass on {name}:\n{report}")
            rates[name] = count / statistics.median(seconds[1:])
            print(
                f"{title:<18} {name:<5} {count:>9,} {unit:<7} first {seconds[0]:6.2f} s, "
                f"then {rates[name]:>11,.0f} a second on {report.provenance['device']}",
                flush=True,
            )
        ratio = f"the GPU is {rates['gpu'] / rates[peer]:.2f} times as fast"
        print(f"{title:<18} {'a rehearsal: no GPU ran' if self.rehearse else ratio}\n", flush=True)


def sweep_of(model: Any, times: Any, vary: dict[str, tuple[float, float]], **options: Any) -> Job:
    return lambda backend, count: verifier.sweep(
        model, times, vary=vary, count=count, backend=backend, engine="diffrax", **options
    )


def shipped(name: str) -> Any:
    return verifier.load_model(str(resources.files("verifier_configs") / f"{name}.model.json"))


def sir(bench: Bench) -> None:
    vary = {"beta": (1.5e-4, 6e-4), "gamma": (0.05, 0.2)}
    job = sweep_of(shipped("sir"), np.linspace(0, 160, 201), vary, solver_rtol=5e-8)
    bench.compare("sweep SIR", "members", job, "cpu", bench.size(1 << 19), peer_size=bench.size(1 << 17))


def robertson(bench: Bench) -> None:
    vary = {"k1": (0.02, 0.08), "k2": (1.5e7, 6e7), "k3": (5e3, 2e4)}
    job = sweep_of(shipped("robertson"), np.r_[0, np.logspace(-5, 5, 200)], vary, solver_rtol=2e-7)
    bench.compare(
        "sweep Robertson", "members", job, "cpu", bench.size(1 << 19), peer_size=bench.size(1 << 17)
    )


def files(bench: Bench) -> None:
    count = bench.size(1000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "results").mkdir()
        (folder / "checks.json").write_bytes(batch_data.bundle(3))
        batch_data.write_run(first := folder / "run.jsonl", 0, 1000, 3)
        for number in range(count):
            (folder / "results" / f"{number}.jsonl").write_bytes(first.read_bytes())

        def job(backend: Any, _: int) -> verifier.Report:
            return verifier.batch(folder / "results", folder / "checks.json", backend=backend)

        bench.compare("batch narrow", "files", job, "numpy", count)


def arrays(bench: Bench) -> None:
    values = batch_data.states(np.random.default_rng(0), (bench.size(400), 2000, 53))

    def job(backend: Any, _: int) -> verifier.Report:
        return verifier.check_arrays(np.arange(2000), values, conserve="*", backend=backend)

    bench.compare("check_arrays wide", "members", job, "numpy", len(values))


def gri(bench: Bench) -> None:
    if not find_spec("cantera"):
        print("sweep GRI-Mech     not run: it needs cantera", flush=True)
        return
    model = verifier.load_model("gri30.yaml", reactor="constant-volume")
    mixture = {"P": 101325, "X": "CH4:1,O2:2,N2:7.52"}
    # The sums of the elements hold to the solver's tolerance, and a radical may dip below 0 by as much.
    checks = {"conserve": "Y_*=1", "rtol": 1e-4, "variables": "T,Y_*", "solver_rtol": 2e-5}
    job = sweep_of(model, np.linspace(0, 5e-3, 2001), {"T": (1400, 1800)}, set=mixture, **checks)
    bench.compare("sweep GRI-Mech", "members", job, "cpu", bench.size(4096), peer_size=bench.size(512))


PARTS = {part.__name__: part for part in (sir, robertson, files, arrays, gri)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    try:
        for name in options.parts or PARTS:
            PARTS[name](Bench(options.rehearse))
    except verifier.VerifierError as error:
        sys.exit(f"error: {error}")
