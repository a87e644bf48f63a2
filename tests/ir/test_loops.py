"""Algebraic loops in the IR, and the symbolic work behind them."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import verifier
from verifier.ir.algebra import ONE, derivatives, linear_form
from verifier.ir.blocks import Assignment, Origin
from verifier.ir.evaluation import BlockValues, evaluate
from verifier.ir.expr import Name, Number, call
from verifier.ir.loops import Equation, block_for
from verifier.ir.operations import OPERATIONS, STEPWISE

x, y, a = map(Name, "xya")


@pytest.fixture(autouse=True)
def quiet_doubles():
    with np.errstate(all="ignore"), jax.enable_x64(True):
        yield


def run(blocks, values, xp):
    values |= BlockValues(blocks)(xp, values)
    return values


def block(guesses=None, **sides):
    return block_for({name: Equation(*pair, Origin(name)) for name, pair in sides.items()}, guesses or {})


def linear(count):
    def row(i):
        return call("add", *(call("mul", Name(f"a{i} {j}"), Name(f"x{j}")) for j in range(count)))

    return block(**{f"x{i}": (row(i), Name(f"b{i}")) for i in range(count)})


@pytest.mark.parametrize("count", [2, 3, 7])
def test_linear_loops_agree_with_lapack(count):
    random = np.random.default_rng(count)
    matrices, sides = random.normal(size=(200, count, count)), random.normal(size=(200, count))
    matrices[:, 0, 0] = 0  # so that it must pivot
    values = {f"a{i} {j}": matrices[:, i, j] for i in range(count) for j in range(count)}
    loop = linear(count)
    run([loop], values := values | {f"b{i}": sides[:, i] for i in range(count)}, np)
    assert loop.iteration is None
    expected = np.linalg.solve(matrices, sides[..., None])[..., 0]
    np.testing.assert_allclose(np.transpose([values[name] for name in loop.outputs]), expected, rtol=1e-9)


def test_a_loop_that_is_singular_but_for_rounding_gives_nan():
    values = {"a0 0": 0.1, "a0 1": 0.3, "a1 0": 0.1 * 3, "a1 1": 0.9, "b0": 1.0, "b1": 2.0}
    assert np.isnan(run([linear(2)], values, np)["x0"])


@pytest.mark.parametrize("xp", [np, jnp])
def test_no_solution_gives_nan_to_that_member_alone(xp):
    given = xp.array([4.0, -1.0, -1e-12, np.nan, np.inf, 0.0, 1e-30, 1e30])
    found = run([block({"x": ONE}, x=(call("mul", x, x), a))], {"a": given}, xp)["x"]
    np.testing.assert_allclose(found, [2, *[np.nan] * 4, 0, 1e-15, 1e15], rtol=1e-15, atol=1e-20)


@pytest.mark.parametrize(
    "left", [call("exp", x), call("div", 1, x), call("add", x, call("select", call("gt", x, 0), 1, -1))]
)
def test_an_asymptote_or_a_jump_is_not_a_root(left):
    assert np.isnan(run([block({"x": ONE}, x=(left, a))], {"a": 0.0}, np)["x"])


@pytest.mark.parametrize(
    ("left", "right"),
    [(call("sin", x), 2.0), (call("sub", call("sqrt", call("add", call("mul", x, x), 1)), x), -1.0)],
)
def test_rounding_far_out_is_not_a_root(left, right):
    guesses = np.r_[np.linspace(-3, 3, 200), np.pi / 2 - np.logspace(-16, -1, 50)]
    assert np.isnan(run([block({"x": y}, x=(left, a))], {"a": right, "y": guesses}, np)["x"]).all()


@pytest.mark.parametrize(
    ("left", "guess", "inverse"),
    [
        (call("mul", x, call("abs", x)), 0, lambda a: a**0.5),  # no slope at the guess
        (call("log", x), 0, np.exp),  # no value at the guess
        (call("arctan", x), 30, np.tan),  # plain Newton steps diverge
        (call("sqrt", x), 100, np.square),  # the first step leaves the domain
    ],
)
def test_hard_starts(left, guess, inverse):
    given = np.array([0.01, 0.5, 1.2])
    found = run([block({"x": Number(guess)}, x=(left, a))], {"a": given}, np)["x"]
    np.testing.assert_allclose(found, inverse(given), rtol=1e-14)


def test_a_member_gets_the_same_bits_alone_and_its_derivative_is_the_implicit_one():
    loop = block(x=(call("add", call("mul", x, x, x), y), a), y=(call("mul", 2, y), x))
    given = np.linspace(-50, 50, 11)
    together = run([loop], {"a": given}, np)["x"]
    assert together.tolist() == [float(run([loop], {"a": each}, np)["x"]) for each in given]
    _, slopes = jax.jvp(lambda a: run([loop], {"a": a}, jnp)["x"], (given,), (np.ones(11),))
    np.testing.assert_allclose(slopes, 1 / (3 * together**2 + 0.5), rtol=1e-11)


def test_a_linear_equation_is_rearranged_and_a_step_is_not_linear():
    found = block(x=(call("mul", a, x), call("sub", 6, x)))
    assert isinstance(found, Assignment)
    assert evaluate(found.expr, {"a": 2.0}, np) == 2
    assert linear_form(call("add", x, call("floor", x)), {"x"}) is None


def test_too_large_a_loop_is_refused():
    with pytest.raises(verifier.VerifierError, match=r"algebraic loop of x.* is too large"):
        linear(60)


@pytest.mark.parametrize("op", sorted(OPERATIONS.keys() - {*STEPWISE}))
def test_derivatives_agree_with_differences(op):
    inner = call("add", x, 1) if op == "arccosh" else x
    binary = ("add", "sub", "mul", "div", "pow", "rem", "arctan2", "min", "max")
    others = {"select": 2, **dict.fromkeys(binary, 1)}
    expr = call(op, inner, *[call("mul", x, x, 1.7)] * others.get(op, 0))
    at = np.array([0.21, 0.43, 0.87])
    expected = (evaluate(expr, {"x": at + 1e-6}, np) - evaluate(expr, {"x": at - 1e-6}, np)) / 2e-6
    np.testing.assert_allclose(
        evaluate(derivatives([expr], {"x": ONE})[0], {"x": at}, np), expected, rtol=1e-7
    )


@pytest.mark.parametrize("at", [-2.001, -0.5, 1e-6, 3.0, 150.0])
def test_the_slope_of_gamma_holds_near_its_poles_and_far_out(at):
    found = evaluate(derivatives([call("gamma", x)], {"x": ONE})[0], {"x": at}, np)
    assert found == pytest.approx(special.gamma(at) * special.digamma(at), rel=1e-7)


def test_modelica_on_an_old_python_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 11, 9))
    Path("m.mo").write_text("model M end M;")
    with pytest.raises(verifier.VerifierError, match=r"m.mo: reading Modelica needs Python 3.12"):
        verifier.load_model("m.mo")
