"""Gate files and results for the tests of gates."""

import sys
from pathlib import Path

import numpy as np

import verifier

TIMES = np.linspace(0, 2, 201)


def write_table(path, digits=17, **columns):
    Path(path).parent.mkdir(exist_ok=True)
    table = np.column_stack(np.broadcast_arrays(*columns.values()))
    np.savetxt(path, table, f"%.{digits}g", ",", header=",".join(columns), comments="")


def write_ignition(path="run.csv", t=TIMES, scale=1.0, **more):
    """T is steepest at t = 0.753, and the radical peaks at 0.9."""
    columns = {"T": scale * (2000 + 500 * np.tanh((t - 0.753) * 8)), "OH": np.exp(-((t - 0.9) ** 2)) / 3}
    write_table(path, **{"t": t, **columns, **more})


def write_gate(quantities, keys='results = "run.csv"', tables="", name="ignition", path="gates.toml"):
    Path(path).write_text(f'[[gate]]\nname = "{name}"\n{keys}\n[gate.quantities]\n{quantities}\n{tables}\n')
    return path


def run_gate(*arguments, **keywords):
    [gate] = verifier.gate(write_gate(*arguments), **keywords).gates
    return gate


def said(gate):
    return "\n".join(f"{finding.message}\n{finding.detail}" for finding in gate.findings)


def write_script(path, code):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!{sys.executable} -IS\n{code}\n")
    Path(path).chmod(0o755)
