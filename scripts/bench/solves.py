"""Members a second on reaction networks of 3 to 501 species, beside RoadRunner with a process on every core.

Both sides give whole trajectories. Accuracy is matched: we take the loosest rtol of a ladder that gives no
larger an error than the peer's, with its ratio of atol to rtol. An error is the largest difference from
RoadRunner at rtol 1e-12, over each variable's peak.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from networks import NETWORKS
from timing import VERIFIER, compare_calls, run_process

PEER_RTOL, TIGHT_RTOL = 1e-8, 1e-12
LADDER = [float(f"{digits}e-{power}") for power in range(6, 10) for digits in (7, 5, 3, 2, 1.5, 1)]
CHECKED = 12  # members whose error is measured


@cache
def runner(name: str) -> Any:
    import roadrunner

    peer = roadrunner.RoadRunner(NETWORKS[name].sbml())
    peer.timeCourseSelections = list(NETWORKS[name].initial)
    return peer


def peer_solve(
    name: str, rates: np.ndarray, times: np.ndarray | None = None, rtol: float = PEER_RTOL
) -> np.ndarray:
    peer, network = runner(name), NETWORKS[name]
    peer.reset()
    peer.model.setGlobalParameterValues(np.arange(len(rates), dtype=np.int32), rates)
    peer.integrator.relative_tolerance = rtol
    peer.integrator.absolute_tolerance = network.peer_atol * rtol / PEER_RTOL
    return np.array(peer.simulate(times=(network.times if times is None else times).tolist()))


def peer_share(name: str, rates: np.ndarray) -> None:
    """Nothing travels back, so the peer pays nothing for being in other processes."""
    for member in rates:
        peer_solve(name, member)


def throughput(name: str, folder: Path, options: argparse.Namespace) -> None:
    import verifier

    network, cores = NETWORKS[name], os.cpu_count() or 1
    model = verifier.load_model(network.write_model(folder / f"{name}.json"))
    shape = network.members, len(network.rates)
    rates = list(network.rates.values()) * np.random.default_rng(0).uniform(0.5, 2, shape)

    def ours(job: Any, rtol: float, count: int = network.members) -> Any:
        members = dict(zip(network.rates, rates[:count].T, strict=True))
        tolerances = {"solver_rtol": rtol, "solver_atol": network.peer_atol * rtol / PEER_RTOL}
        return job(
            model, network.times, members, backend=options.backend, engine=options.engine, **tolerances
        )

    def error(values: np.ndarray) -> float:
        return (abs(values - truth) / abs(truth).max(axis=1, keepdims=True)).max()

    def our_error(rtol: float) -> float:
        return error(ours(verifier.solve_ensemble, rtol, CHECKED).values)

    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        truth = np.array(pool.starmap(peer_solve, [(name, it, None, TIGHT_RTOL) for it in rates[:CHECKED]]))
        theirs = error(np.array(pool.starmap(peer_solve, [(name, it) for it in rates[:CHECKED]])))
        rtol = next(rtol for rtol in LADDER if our_error(rtol) <= theirs)
        shares = [(name, share) for share in np.array_split(rates, 8 * cores)]
        calls = {
            "RoadRunner": lambda: pool.starmap(peer_share, shares),
            "solve_ensemble": lambda: ours(verifier.solve_ensemble, rtol),
            "sweep, with its checks": lambda: ours(verifier.sweep, rtol),
        }
        seconds = compare_calls(calls, options.repeats)
    print(f"\n{name}: {network.members:,} members on {cores} cores")
    print(f"  errors: RoadRunner {theirs:.1e} at {PEER_RTOL:g}, ours {our_error(rtol):.1e} at rtol {rtol:g}")
    for label, time in seconds.items():
        ratio = seconds["RoadRunner"] / time
        print(f"  {label:<24} {network.members / time:9,.0f} a second  {ratio:6.1f} times", flush=True)


def whole_processes(folder: Path, options: argparse.Namespace) -> None:
    print("verifier sweep, whole process")
    for name, count, state in (
        *((name, 256, state) for name in ("sir", "robertson") for state in ("cold", "warm")),
        ("sir", 1_000_000, "warm"),
    ):
        network = NETWORKS[name]
        command = [*VERIFIER, "sweep", str(network.write_model(folder / f"{name}.json"))]
        command += [f"--vary={key}={rate / 2}:{rate * 2}" for key, rate in network.rates.items()]
        command += [f"--count={count}", f"--t-end={network.times[-1]}", "--points=201"]
        run = run_process([*command, f"--backend={options.backend}", f"--engine={options.engine}"])
        print(
            f"  {name:<10} {count:>9,} members, {state}  {run.seconds:6.1f} s  {run.megabytes:5.0f} MB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["processes", *NETWORKS])
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VERIFIER_CACHE"] = os.path.join(folder, "cache")
        for part in options.parts:
            if part == "processes":
                whole_processes(Path(folder), options)
            else:
                throughput(part, Path(folder), options)


if __name__ == "__main__":
    main()
