"""GRI-Mech 3.0 ignitions a second beside Cantera, at matched accuracy. Needs the `cantera` extra.

A member's error is its largest over all output times of T and every mass fraction, relative to that
variable's peak in a much tighter Cantera solve. We run at the loosest tolerance whose median and worst errors
are both no larger than Cantera's.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial

import cantera
import numpy as np
from timing import compare_calls

import verifier

MECHANISM, PRESSURE, MIXTURE = "gri30.yaml", 101325.0, "CH4:1,O2:2,N2:7.52"
TIMES = np.linspace(0, 5e-3, 2001)
PEER_RTOL, PEER_ATOL = 1e-6, 1e-15  # the second is Cantera's default
OUR_RTOLS = (1e-4, 5e-5, 2e-5, 1e-5, 5e-6, 2e-6, 1e-6, 1e-7, 1e-8)
SMALLEST_PEAK = 1e-12  # a species that stays below this is not resolved by either side


@cache
def peer_gas() -> cantera.Solution:
    return cantera.Solution(MECHANISM, transport_model=None)


def peer_member(rtol: float, atol: float, temperature: float) -> np.ndarray:
    gas = peer_gas()
    gas.TPX = temperature, PRESSURE, MIXTURE
    network = cantera.ReactorNet([cantera.IdealGasReactor(gas, clone=False)])
    network.rtol, network.atol = rtol, atol
    network.initialize()
    states = np.empty((len(TIMES), network.n_vars))
    for row, t in enumerate(TIMES):
        if row:
            network.advance(t)
        states[row] = network.get_state()
    return states[:, 2:]  # after the mass and the volume


def load() -> verifier.Model:
    return verifier.load_model(MECHANISM, reactor="constant-volume")


def ours(model: verifier.Model, temperatures: np.ndarray, rtol: float, where: dict[str, str]) -> np.ndarray:
    solution = verifier.solve_ensemble(
        model,
        TIMES,
        members={"T": temperatures},
        set={"P": PRESSURE, "X": MIXTURE},
        variables=["T", *(f"Y_{name}" for name in peer_gas().species_names)],
        solver_rtol=rtol,
        **where,
    )
    if not solution.success.all():
        sys.exit(f"a member failed at rtol {rtol}")
    return solution.values


def errors(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The median and the worst member's."""
    peaks = np.maximum(abs(truth).max(axis=1, keepdims=True), SMALLEST_PEAK)
    return np.quantile((abs(values - truth) / peaks).max(axis=(1, 2)), [0.5, 1])


def compile_seconds(solve: Callable[[], object]) -> float:
    """How much longer the first call takes than the second."""
    began = time.perf_counter()
    solve()
    between = time.perf_counter()
    solve()
    return (between - began) - (time.perf_counter() - between)


def throughput(members: int, repeats: int, where: dict[str, str]) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    temperatures = np.random.default_rng(0).uniform(1400, 1800, members)
    sample = temperatures[:64]
    model = load()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        peer = partial(pool.map, partial(peer_member, PEER_RTOL, PEER_ATOL))
        truth = np.array(pool.map(partial(peer_member, 1e-12, 1e-22), sample))
        limit = errors(np.array(peer(sample)), truth)
        compiling = compile_seconds(partial(ours, model, temperatures, PEER_RTOL, where))
        for rtol in OUR_RTOLS:
            reached = errors(ours(model, sample, rtol, where), truth)
            if (reached <= limit).all():
                break
        else:
            sys.exit("no tolerance matched Cantera's accuracy")
        calls = {
            "Cantera": partial(peer, temperatures),
            "verifier": partial(ours, model, temperatures, rtol, where),
        }
        seconds = compare_calls(calls, repeats)
    print(f"{members} members on {cores} cores; errors of the first {len(sample)}")
    for name, tolerance, (median, worst) in (("Cantera", PEER_RTOL, limit), ("verifier", rtol, reached)):
        print(
            f"  {name:<9} {members / seconds[name]:7.1f} members/s  "
            f"{seconds['Cantera'] / seconds[name]:5.2f} x Cantera  "
            f"rtol {tolerance:.0e}  median error {median:.1e}  worst {worst:.1e}",
            flush=True,
        )
    as_ignitions = compiling * members / seconds["Cantera"]
    print(f"  making the kernel took {compiling:.1f} s, as long as {as_ignitions:.0f} of Cantera's ignitions")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["VERIFIER_CACHE"] = empty_cache
        throughput(options.members, options.repeats, {"backend": options.backend, "engine": options.engine})


if __name__ == "__main__":
    main()
