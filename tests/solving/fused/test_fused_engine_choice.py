"""Which engine solves, what happens when the fused one cannot, and its compile cache."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from kernel_samples import FUSED, equations
from samples import decay, network, python, reaction, write

import verifier
from verifier.base.errors import VerifierError
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving import ENGINES, engine_choice
from verifier.solving.backends import ChangingBackend
from verifier.solving.fused.device import KernelUnavailable, Stopped

TIMES = np.linspace(0, 4, 5)
SOLVE = ["--t-end=4", "--points=5", "--out=out.csv"]
SWEEP = ["--t-end=4", "--points=5", "--vary=k=0.1:2", "--count=64"]


def test_a_report_names_its_engine_and_the_reason(cli):
    def named(*flags):
        provenance = cli("sweep", decay(), *SWEEP, "--json", *flags).report["provenance"]
        return provenance["engine"], provenance["engine_reason"]

    assert named() == named("--backend=cpu") == ("fused", "it is expected to finish first")
    assert named("--engine=fused") == ("fused", "as asked")
    assert named("--backend=numpy")[0] == "scipy"


@pytest.mark.parametrize("engine", ["fused", "diffrax"])
def test_numpy_has_no_other_engine(cli, engine):
    run = cli("solve", decay(), *SOLVE, "--backend=numpy", f"--engine={engine}")
    assert (run.code, "solves with SciPy" in run.err) == (1, True)


def test_a_new_engine_needs_only_its_name_and_its_file(monkeypatch):
    """SciPy's solver has the file and the class that a new engine of that name would have."""
    monkeypatch.setattr(engine_choice, "ENGINES", (*ENGINES, "scipy"))
    found = verifier.solve(decay(), TIMES, engine="scipy")
    assert (found.engine, found.engine_reason, found.solver.methods) == ("scipy", "as asked", {"LSODA": 1})
    with pytest.raises(VerifierError, match="cannot use a GPU"):
        verifier.solve(decay(), TIMES, engine="scipy", backend="gpu")


@pytest.mark.parametrize("compiler", ["/no/compiler", "false", "true", "'unclosed"])
def test_the_fused_engine_is_an_error_without_a_working_compiler(cli, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    for command in (["solve", decay(), *SOLVE], ["sweep", decay(), *SWEEP]):
        run = cli(*command, "--engine=fused")
        assert (run.code, "CC" in run.err, "Traceback" in run.err) == (1, True, False)


def test_without_a_compiler_a_small_job_goes_to_scipy_and_says_so(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", os.getcwd())
    report = verifier.sweep(decay(), TIMES, {"k": [1, 2, -1]})
    assert [(one.member, one.verdict) for one in report.members] == [(2, "fail")]
    assert report.provenance["engine"] == "scipy"
    assert "needs a C compiler" in report.provenance["engine_reason"]
    assert any("slower engine" in note for note in report.notes)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["/no/compiler", "false"])
def test_without_a_working_compiler_a_large_job_goes_to_diffrax_and_says_so(monkeypatch, compiler):
    """A compiler that fails shows only once the sweep is under way, in each thread."""
    monkeypatch.setenv("CC", compiler)
    rates = np.where(np.arange(2000) % 700 == 5, -1, 1.0)
    report = verifier.sweep(decay(), TIMES, {"k": rates}, threads=2)
    assert [one.member for one in report.members] == [5, 705, 1405]
    assert (report.files[0].snapshots, report.solver.methods) == (2000 * len(TIMES), {"Tsit5": 2000})
    assert report.provenance["engine"] == "diffrax"
    assert "compiler" in report.provenance["engine_reason"]
    assert sum("slower engine" in note for note in report.notes) == 1


@pytest.mark.slow
def test_a_function_that_cannot_be_written_out_is_solved_by_another_engine():
    import jax
    import jax.numpy as jnp

    def rates(t, y, p):
        return -y * jax.scipy.special.i0e(0 * y) * jnp.ones(1)

    model = verifier.load_model(rates, initial=[1])
    found = verifier.solve(model, TIMES)
    np.testing.assert_allclose(found.values[:, 0], np.exp(-TIMES), rtol=1e-7)
    assert "the fused engine cannot run" in found.engine_reason
    with pytest.raises(VerifierError, match="i0e"):
        verifier.solve(model, TIMES, **FUSED)


SPRING = equations({"x": "w * v", "v": "-w * x"}, {"x": 1, "v": 0}, {"w": 1})


def test_scipy_keeps_a_short_solve_and_hands_a_long_one_over():
    short, long = (verifier.solve(SPRING, TIMES, set={"w": w}) for w in (0.1, 300))
    assert (short.engine, short.backend) == ("scipy", "numpy")
    assert (long.engine, long.backend, long.solver.methods) == ("fused", "cpu", {"Tsit5": 1})
    assert "began in SciPy" in long.engine_reason
    np.testing.assert_allclose(long["x"], np.cos(300 * TIMES), atol=1e-7)


@pytest.mark.slow
def test_scipy_hands_over_in_the_middle_of_a_sweep():
    model = equations({"x": "w * cos(w * t)"}, {"x": 0}, {"w": 1})
    report = verifier.sweep(model, TIMES, {"w": [0.1, 1, 1999]}, non_negative=["x"])
    assert [(one.member, one.verdict) for one in report.members] == [(1, "fail"), (2, "fail")]
    assert report.members[0].findings[0].value == pytest.approx(np.sin(4), abs=1e-6)
    assert report.provenance["engine"] == "fused"
    assert "began in SciPy" in report.provenance["engine_reason"]
    assert report.solver.methods == {"LSODA": 2, "Tsit5": 1}


@pytest.mark.slow
def test_scipy_hands_over_to_diffrax_if_the_compiler_fails(monkeypatch):
    monkeypatch.setenv("CC", "false")
    found = verifier.solve(SPRING, TIMES, set={"w": 300})
    assert (found.engine, len(found.notes)) == ("diffrax", 1)
    np.testing.assert_allclose(found["x"], np.cos(300 * TIMES), atol=1e-7)


def test_a_job_that_was_stopped_starts_no_other_engine():
    """Ctrl-C at a terminal ends the compiler too, which then looks as if it had failed."""
    first = NumpyBackend("first")
    backend = ChangingBackend(first, [lambda: pytest.fail("it went on")])
    backend.stop()
    with pytest.raises(Stopped):
        backend.leave(first, KernelUnavailable("the C compiler failed", "check CC"))


PROGRAM = """
import json, sys, verifier
from verifier.solving.fused import device as fused_device
options = {"engine": sys.argv[1], "backend": "cpu", "method": "explicit"}
value = verifier.solve("model.json", [0, 1], set={"k": float(sys.argv[2])}, **options)["A"][-1]
assert verifier.sweep("model.json", [0, 1], {"k": [1, 2]}, **options).provenance["jax"]
print(json.dumps([fused_device.compilations, value]))
assert not {"jax", "scipy.integrate"} & sys.modules.keys()
"""


@pytest.mark.slow
def test_a_second_process_uses_the_cache_and_repairs_it_and_neither_imports_jax():
    def outcome(order, k=1, engine="fused", cache="cache"):
        network({"A": 1}, {"k": 1}, reaction({"A": order}, {"A": order - 1}, "k"))
        run = python("-c", PROGRAM, engine, str(k), env={**os.environ, "VERIFIER_CACHE": cache})
        assert run.returncode == 0, run.stderr.decode()
        return json.loads(run.stdout)

    assert outcome(2) == [2, pytest.approx(1 / 2)]
    assert outcome(2, k=3, engine="auto") == [0, pytest.approx(1 / 4)]
    first, second = Path("cache").iterdir()
    whole = second.read_bytes()
    first.write_bytes(whole)  # sound, but another kernel
    second.write_bytes(whole[: len(whole) // 2])
    assert outcome(2) == [2, pytest.approx(1 / 2)]
    assert outcome(2) == [0, pytest.approx(1 / 2)]
    assert outcome(3) == [2, pytest.approx(3**-0.5)]
    assert outcome(3, cache=write("file", "")) == [2, pytest.approx(3**-0.5)]


def test_one_model_with_other_checks_gets_another_kernel():
    verdicts = [
        verifier.sweep(decay(), TIMES, {"k": [1]}, conserve=[law], **FUSED).verdict
        for law in ("A + B", "A + 1.001*B", "A + B")
    ]
    assert verdicts == ["pass", "fail", "pass"]
