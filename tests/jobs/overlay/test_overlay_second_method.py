"""References that a second method must confirm."""

from pathlib import Path

import numpy as np
import pytest
from ensembles import TIMES, many_runs, verdicts
from samples import SIR, python, write

import verifier
from verifier.codegen.kernel_source import kernel_source
from verifier.jobs.overlay import scheduling
from verifier.solving.collocation import CollocationSolver
from verifier.solving.fused import cpu as fused_cpu
from verifier.solving.scipy_solver import ScipySolver

FUSED = {"backend": "cpu", "engine": "fused"}


def spoil(monkeypatch, solver, fault, method=None):
    """Its states are off by the fault, or with None it fails."""
    solve = solver.solve

    def faulty(self, task, watch=None):
        solved = solve(self, task, watch)
        if fault is None:
            solved.failures[0] = "spoilt"
        elif method in (None, solved.methods[0]):
            solved.states *= 1 + fault
        return solved

    monkeypatch.setattr(solver, "solve", faulty)


@pytest.mark.parametrize("fault", [0, 1e-3])
def test_a_fault_that_both_tolerances_share_is_caught(monkeypatch, fault):
    spoil(monkeypatch, ScipySolver, fault, "LSODA")
    monkeypatch.setattr(scheduling, "_FILES_A_SHARD", 1)
    many_runs(2)  # which have the same fault
    report = verifier.overlay("runs", model=SIR, backend="numpy", window=(0, TIMES[-1]))
    assert verdicts(report) == ("ii" if fault else "pp")
    assert ("two methods differ" in str(report)) == bool(fault)


def test_a_kernel_that_was_compiled_wrongly_is_caught(monkeypatch):
    model = write(
        "model.json", Path(SIR).read_text().replace('"gamma"', '"miscompiled"')
    )  # a kernel of its own
    right = "job->parameters[at * job->members + member]"
    monkeypatch.setattr(
        fused_cpu, "kernel_source", lambda *given: kernel_source(*given).replace(right, f"1.01 * {right}")
    )
    verifier.solve(model, TIMES, **FUSED).save("run.csv")  # which has the same fault
    report = verifier.overlay("run.csv", model=model, **FUSED)
    assert (report.verdict, "two methods differ" in str(report)) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("collocation", "scipy", "expected", "is_noted"),
    [
        (0, 1e-3, "pp", False),
        (1e-3, 0, "pp", False),
        (None, 0, "pp", False),
        (None, None, "pp", True),
        (1e-3, 1e-3, "ii", False),
        (1e-3, None, "ii", False),
        (None, 1e-3, "ii", False),
        (np.nan, None, "ii", False),
    ],
)
def test_scipy_decides_where_collocation_does_not_confirm(
    monkeypatch, collocation, scipy, expected, is_noted
):
    many_runs(2)
    spoil(monkeypatch, CollocationSolver, collocation)
    spoil(monkeypatch, ScipySolver, scipy)
    report = verifier.overlay("runs", model=SIR, **FUSED)
    assert (verdicts(report), "no second method" in "".join(report.notes)) == (expected, is_noted)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_note_says_when_the_first_file_gives_it_no_run(threads):
    many_runs(2)
    write("runs/0.csv", "t,S,I,R\n")
    report = verifier.overlay("runs", model=SIR, threads=threads, **FUSED)
    assert (verdicts(report), "no second method" in "".join(report.notes)) == ("ep", True)


def test_it_takes_a_later_member_if_the_first_has_no_reference(monkeypatch):
    many_runs(1)
    with open("runs/0.csv") as stream:
        header, *rows = stream
    write("both.csv", "".join([f"member,{header}", f"a,{rows[0]}", *(f"b,{row}" for row in rows)]))
    spoil(monkeypatch, CollocationSolver, 1e-3)
    spoil(monkeypatch, ScipySolver, 1e-3)
    assert "two methods differ" in str(verifier.overlay("both.csv", model=SIR, **FUSED))


def test_the_fused_engine_imports_neither_jax_nor_scipy():
    many_runs(2)
    job = f"assert verifier.overlay('runs', model={SIR!r}, engine='fused')"
    run = python("-c", f"import sys, verifier; {job}; print({{'jax', 'scipy'}} & set(sys.modules))")
    assert run.stdout.strip() == b"set()", run.stderr
