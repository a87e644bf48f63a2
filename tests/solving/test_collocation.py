"""The quick second method of an overlay, against exact answers and SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from samples import ROBERTSON, decay, network, reaction, write
from sbml_samples import document, parameter, rate
from scipy.special import gammaln

import verifier
from verifier.solving import newton_matrix
from verifier.solving.collocation import CollocationBackend
from verifier.solving.ensemble import EnsembleSolver
from verifier.solving.fused.device import Stopped


def solved(path, times, rtol=1e-8, backend=None):
    model = verifier.load_model(path)
    options = {"backend": backend or CollocationBackend(), "max_steps": 5000}
    solver = EnsembleSolver(model, model.default_outputs, 1, len(times), rtol, options)
    return solver.block({}, np.zeros(1), np.array(times, float)[:, None])


def equation(formula, start=1):
    return write("model.xml", document(parameter("x", start), rate("x", formula)))


@pytest.mark.parametrize("rtol", [1e-5, 1e-8, 1e-11])
def test_the_tolerance_holds_between_the_steps(rtol):
    t = np.linspace(0, 30, 3001)
    block = solved(equation("x * (1 - x)", 1e-3), t, rtol)
    assert block.values[0, :, 0] == pytest.approx(1 / (1 + 999 * np.exp(-t)), rel=rtol)
    assert block.steps[0] < 150


def test_a_stiff_model_agrees_with_scipy_in_few_steps():
    t = np.r_[0, np.logspace(-5, 5, 50)]
    block = solved(ROBERTSON, t)
    expected = verifier.solve(ROBERTSON, t, backend="numpy", solver_rtol=1e-11).values
    assert block.values[0] == pytest.approx(expected, rel=1e-7, abs=1e-13)
    assert block.steps[0] < 100


def test_a_long_chain_takes_the_sparse_lu_and_emitted_rates():
    """Its species follow Poisson's distribution."""
    names, t = [f"s{number}" for number in range(120)], np.array([0.5, 5, 40])
    steps = [reaction({a: 1}, {b: 1}, "k") for a, b in pairwise(names)]
    block = solved(network(dict.fromkeys(names, 0) | {"s0": 1}, {"k": 1}, *steps), t)
    count = np.arange(120)
    exact = np.exp(count * np.log(t[:, None]) - t[:, None] - gammaln(count + 1))
    assert block.values[0] == pytest.approx(exact, rel=1e-7, abs=1e-11)


@pytest.mark.parametrize("fewest_emitted", [0, 100])
def test_jumps_repeated_times_and_a_branch_that_divides_by_zero(fewest_emitted, monkeypatch):
    monkeypatch.setattr(newton_matrix, "_FEWEST_EMITTED", fewest_emitted)
    block = solved(equation("piecewise(2, time > 1, 1 / x, time > 9, 0)", 0), [0, 0, 0.5, 1, 1, 2, 3, 3])
    assert block.values[0, :, 0] == pytest.approx([0, 0, 0, 0, 0, 2, 4, 4], abs=1e-9)


def test_a_mechanism_gets_the_same_steps_from_its_symbolic_jacobian_with_hubs(monkeypatch):
    pytest.importorskip("cantera")
    model, t = verifier.load_model("h2o2.yaml", reactor="constant-pressure"), np.linspace(0, 1e-4, 5)
    given = {"T": np.array([1400.0]), "X_H2": np.array([2.0]), "X_O2": np.array([1.0])}
    blocks = []
    for most_dense in (100, 0):
        monkeypatch.setattr(newton_matrix, "_MOST_DENSE", most_dense)
        solver = EnsembleSolver(model, ["T"], 1, len(t), 1e-6, {"backend": CollocationBackend()})
        blocks.append(solver.block(given, np.zeros(1), t[:, None]))
    dense, sparse = blocks
    assert dense.values[0, -1, 0] > 2500 and sparse.values == pytest.approx(dense.values, rel=1e-6)
    assert sparse.steps[0] == pytest.approx(dense.steps[0], rel=0.2)


def test_a_state_that_grows_back():
    t = np.linspace(0, 20, 21)
    block = solved(equation("(time - 10) * x"), t)
    assert block.values[0, :, 0] == pytest.approx(np.exp(t * (t / 2 - 10)), rel=1e-6, abs=1e-20)


@pytest.mark.parametrize("formula", ["x^2", "-1 / sqrt(x)", "piecewise(-1, x > 0, 1)"])
def test_what_cannot_be_solved_is_a_failure(formula):
    block = solved(equation(formula), [0, 2])
    assert (len(block.solved), list(block.failures)) == (0, [0])


def test_it_can_be_stopped():
    backend = CollocationBackend()
    backend.stop()
    with pytest.raises(Stopped):
        solved(decay(), [0, 1], backend=backend)
