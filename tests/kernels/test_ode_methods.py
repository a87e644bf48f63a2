"""The solvers as diffrax solvers: their order, dense output and stability."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from verifier_kernels.ode.linear import by_autodiff
from verifier_kernels.ode.rodas5p import Rodas5P
from verifier_kernels.ode.tsit5 import UnrolledTsit5


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def exact(t):
    return jnp.stack([jnp.exp(jnp.sin(t)), 1 / (1 + t * t)])


def rates(t, y, _):
    """Nonlinear, coupled, and reading the time."""
    return jnp.stack([y[0] * jnp.cos(t) * y[1] * (1 + t * t), -2 * t * y[1] ** 2 + y[0] - exact(t)[0]])


TERM = diffrax.ODETerm(rates)


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


@pytest.mark.parametrize("solver", [Rodas5P(), UnrolledTsit5()], ids=["Rodas5P", "Tsit5"])
def test_orders_of_the_step_its_estimate_and_its_dense_output(solver):
    @jax.jit
    def errors(h):
        t, y = jnp.float64(0.7), exact(0.7)
        end, estimate, dense, *_ = solver.step(
            TERM, t, t + h, y, None, solver.init(TERM, t, t + h, y, None), False
        )
        interpolant = solver.interpolation_cls(t0=t, t1=t + h, **dense)
        inside = interpolant.evaluate(t + 0.3 * h) - exact(t + 0.3 * h)
        return [
            abs(x).max() for x in (end - exact(t + h), estimate, inside, interpolant.evaluate(t + h) - end)
        ]

    step, estimate, dense, gap = np.array([errors(h) for h in (0.08, 0.04, 0.02)]).T
    assert orders(step).min() > 5.6  # a local error is one order higher than the method
    assert orders(estimate) == pytest.approx(5, abs=0.4)
    assert orders(dense).min() > 4.6
    assert gap.max() < 1e-13


def test_rodas5p_converges_at_order_5_through_diffeqsolve_both_ways():
    @jax.jit
    def error(t0, t1, steps):
        times = jnp.linspace(t0, t1, 50)
        solution = diffrax.diffeqsolve(
            TERM, Rodas5P(), t0, t1, (t1 - t0) / steps, exact(t0), saveat=diffrax.SaveAt(ts=times)
        )
        return abs(solution.ys - exact(times).T).max()

    for span in ((0.0, 2.0), (2.0, 0.0)):
        assert orders([error(*span, steps) for steps in (16, 32, 64)]) == pytest.approx(5, abs=0.5)


def test_rodas5p_damps_an_infinitely_stiff_mode():
    term = diffrax.ODETerm(lambda t, y, _: -1e14 * y)
    assert (
        abs(Rodas5P().step(term, jnp.float64(0), jnp.float64(1), jnp.ones(1), None, None, False)[0]) < 1e-10
    )


def test_tsit5_equals_diffraxs_own():
    def step(solver):
        y, state = exact(0.0), solver.init(TERM, 0.0, 0.5, exact(0.0), None)
        end, error, dense, *_ = solver.step(TERM, 0.0, 0.5, y, None, state, False)
        return jnp.stack([end, error, solver.interpolation_cls(t0=0.0, t1=0.5, **dense).evaluate(0.2)])

    np.testing.assert_allclose(step(UnrolledTsit5()), step(diffrax.Tsit5()), atol=1e-13)


@pytest.mark.parametrize("size", [1, 3, 4, 9, 33])
def test_linear_solves_pivot(size):
    rng = np.random.default_rng(size)
    jacobians, right = rng.normal(size=(size, size, 5)), rng.normal(size=(size, 5))
    if size > 1:
        jacobians[0, 0] = 2  # a zero in the first pivot's place

    def solve(right):
        linearize = by_autodiff(lambda t, y, p: (p * y[None]).sum(axis=1))
        return linearize(jnp.zeros(5), right, jacobians, jnp.full(5, 2.0))(right)

    expected = np.linalg.solve(2 * np.eye(size) - np.moveaxis(jacobians, 2, 0), right.T[..., None])[..., 0].T
    np.testing.assert_allclose(jax.jit(solve)(right), expected, rtol=1e-9)
