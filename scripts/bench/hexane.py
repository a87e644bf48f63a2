"""One ignition of n-hexane (1,268 species), as a whole process beside Cantera's. Needs the `cantera` extra.

An error is the largest difference in T from Cantera at rtol 1e-10, over the peak of T.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile

import numpy as np
from timing import Run, run_process

SETTING = """
import json, sys, warnings, numpy
warnings.simplefilter("ignore")
mechanism, mixture = "example_data/n-hexane-NUIG-2015.yaml", "NC6H14:1,O2:9.5,N2:35.72"
T, P, times, rtol = 1200.0, 20 * 101325.0, numpy.linspace(0, 1e-3, 201), float(sys.argv[1])
"""
PEER = """
import cantera
gas = cantera.Solution(mechanism, transport_model=None)
gas.TPX = T, P, mixture
network = cantera.ReactorNet([reactor := cantera.IdealGasReactor(gas, clone=False)])
network.rtol = rtol
print(json.dumps([(network.advance(t), reactor.T)[1] for t in times]))
"""
OURS = """
import verifier
solution = verifier.solve(mechanism, times, set={"T": T, "P": P, "X": mixture}, solver_rtol=rtol)
print(json.dumps(solution["T"].tolist()))
"""


def ignite(program: str, rtol: float) -> Run:
    return run_process([sys.executable, "-c", SETTING + program, str(rtol)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rtol", type=float, default=1e-6, help="of both sides")
    rtol = parser.parse_args().rtol
    truth = np.array(json.loads(ignite(PEER, 1e-10).output))
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["VERIFIER_CACHE"] = empty_cache
        runs = {
            "Cantera": ignite(PEER, rtol),
            "empty cache": ignite(OURS, rtol),
            "cached": ignite(OURS, rtol),
        }
    for name, run in runs.items():
        error = abs(json.loads(run.output) - truth).max() / truth.max()
        ratio = run.seconds / runs["Cantera"].seconds
        print(f"{name:<12} {run.seconds:5.1f} s  {ratio:5.2f} of Cantera", end="  ")
        print(f"{run.megabytes:4.0f} MB  error {error:.1e}")


if __name__ == "__main__":
    main()
