"""Folders of results with a few faults, for the tests of long runs."""

import numpy as np
from samples import SIR, results, write

import verifier

TIMES = np.linspace(0, 100, 21)
SWEEP = {"vary": {"beta": (1e-4, 6e-4)}, "count": 8, "backend": "numpy", "conserve": ["S+I+R"]}


def many_results(count=200):
    """Of these, 7 drifts, 11 is negative, 13 is cut and 17 has too few digits."""
    for run in range(count):
        rows = [[900.0 - step, 99.0 + step, 1.0] for step in range(20)]
        if run == 7:
            rows[5][0] += 1e-3
        if run == 11:
            rows[9] = [1001.0, -2.0, 1.0]
        if run == 17:
            rows = [[round(900 - step / 7, 3), round(99 + step / 7, 4), 1.0] for step in range(20)]
        results(rows, f"results/{run:04d}.jsonl")
    write("results/0013.jsonl", '{"t": 0, "conc": [900, 99, 1]}\n{"t": 1, "co')
    return {"files": "results", "conserve": ["S+I+R"], "non_negative": ["*"], "species": ["S", "I", "R"]}


def many_runs(count=6):
    """In runs/ and references/. Run 2 is wrong."""
    right = verifier.solve(SIR, TIMES, backend="numpy")
    wrong = verifier.solve(SIR, TIMES, backend="numpy", set={"gamma": 0.101})
    for run in range(count):
        (wrong if run == 2 else right).save(f"runs/{run}.csv")
        right.save(f"references/{run}.csv")


def verdicts(report):
    return "".join(file.verdict.value[0] for file in report.files)
