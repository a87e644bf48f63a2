"""The exact references against published values, and against the conservation laws that define them."""

import numpy as np
import pytest

from verifier import VerifierError, chapman_jouguet, riemann_solution


def conserved_and_flux(rho, u, p, gamma, heat=0.0):
    energy = p / (gamma - 1) + rho * (u * u / 2 + heat)
    return np.array([rho, rho * u, energy]), np.array([rho * u, rho * u * u + p, u * (energy + p)])


def test_sod_has_the_known_star_state():
    found = riemann_solution((1, 0, 1), (0.125, 0, 0.1), [0.1, 0.6, 0.8, 0.9], 0.2, x0=0.5)
    assert (found.p_star, found.u_star) == pytest.approx((0.30313, 0.92745), abs=5e-6)
    np.testing.assert_allclose(found.rho, [1, 0.42632, 0.26557, 0.125], atol=5e-6)


def random_problems():
    random = np.random.default_rng(5)
    for _ in range(60):
        left, right = (
            (10 ** random.uniform(-2, 2), random.normal(0, 6), 10 ** random.uniform(-2, 2)) for _ in "lr"
        )
        yield left, right, random.uniform(1.05, 3)
    yield (1, 0, 1), (0, 0, 0), 1.4
    yield (0, 0, 0), (1, -2, 1), 5 / 3
    yield (1, -20, 1), (1, 20, 1), 1.4
    yield (1, 0, 1), (1, 0, 1), 1.4
    yield (1, -190, 1), (1, 190, 1), 1.01


def test_any_two_states_conserve_mass_momentum_and_energy():
    for left, right, gamma in random_problems():
        speeds = [abs(u) + 3 * np.sqrt(gamma * p / rho) for rho, u, p in (left, right) if rho]
        reach = 6 * max(speeds)
        x = ((np.arange(40_000) + 0.5) / 20_000 - 1) * reach
        found = riemann_solution(left, right, x, 1, gamma=gamma)
        amounts = conserved_and_flux(*found[:3], gamma)[0]
        (held_left, inflow), (held_right, outflow) = (
            conserved_and_flux(*one, gamma) for one in (left, right)
        )
        expected = reach * (held_left + held_right) + inflow - outflow
        step = x[1] - x[0]  # the midpoint rule misplaces each jump by half of it at most
        allowed = step * abs(np.diff(amounts)).sum(axis=1) / 2 + 1e-9 * abs(expected)
        assert (abs(step * amounts.sum(axis=1) - expected) <= allowed).all(), (left, right, gamma)


def test_entropy_is_constant_in_a_fan_and_never_falls():
    for left, right, gamma in list(random_problems())[:60]:
        found = riemann_solution(left, right, np.linspace(-60, 60, 2001), 1, gamma=gamma)
        if not np.isnan(found.u_star):
            is_left = np.linspace(-60, 60, 2001) <= found.u_star
            rho, _, p = np.where(is_left, np.c_[list(left)], np.c_[list(right)])
            gain = np.log(found.p / p) - gamma * np.log(found.rho / rho)
            assert (gain > -1e-9).all() and (abs(gain[found.p <= p]) < 1e-9).all()


def test_a_vacuum_opens_and_time_0_is_the_initial_state():
    found = riemann_solution((1, -20, 1), (1, 20, 1), 0.0, 1)
    assert (found.rho, found.p, found.p_star) == (0, 0, 0) and np.isnan(found.u_star)
    assert riemann_solution((1, 0, 1), (2, 3, 4), [-1e-9, 1e-9], 0).p.tolist() == [1, 4]


def test_chapman_jouguet_gives_the_known_values():
    assert chapman_jouguet((1, 0, 1), 25) == pytest.approx((7.12470, 1.6812, 2.8867, 21.5672), abs=6e-5)


@pytest.mark.parametrize(("fresh", "heat", "gamma"), [((1.2, -30, 1e5), 3e6, 1.25), ((2, 1, 3), 0.1, 5 / 3)])
def test_a_detonation_meets_the_jump_conditions_and_is_sonic(fresh, heat, gamma):
    speed, *burnt = chapman_jouguet(fresh, heat, gamma=gamma)
    (ahead, inflow), (behind, outflow) = (
        conserved_and_flux(*fresh, gamma, heat),
        conserved_and_flux(*burnt, gamma),
    )
    np.testing.assert_allclose(inflow - speed * ahead, outflow - speed * behind, rtol=1e-12)
    assert speed - burnt[1] == pytest.approx(np.sqrt(gamma * burnt[2] / burnt[0]), rel=1e-13)


@pytest.mark.parametrize("state", [(1, 0), (-1, 0, 1), (1, 0, 0), (1, np.nan, 1), "abc"])
def test_states_that_are_no_gas_are_refused(state):
    with pytest.raises(VerifierError, match="density"):
        riemann_solution(state, (1, 0, 1), [0], 1)
    with pytest.raises(VerifierError, match="density"):
        chapman_jouguet(state, 1)


@pytest.mark.parametrize(
    ("left", "right", "star"),
    [  # Toro's tests 2 to 5
        ((1, -2, 0.4), (1, 2, 0.4), (0.00189387, 0)),
        ((1, 0, 1000), (1, 0, 0.01), (460.894, 19.5975)),
        ((1, 0, 0.01), (1, 0, 100), (46.0950, -6.19633)),
        ((5.99924, 19.5975, 460.894), (5.99242, -6.19633, 46.0950), (1691.64, 8.68975)),
    ],
)
def test_strong_waves_have_the_known_star_states(left, right, star):
    assert riemann_solution(left, right, [0], 1)[3:] == pytest.approx(star, rel=1e-5)


def test_what_float64_cannot_hold_is_refused():
    with pytest.raises(VerifierError, match="range of float64"):
        riemann_solution((1e-300, 0, 1e300), (1, 0, 1), [1], 1)
    for fresh, gamma in (((1e-300, 0, 1e300), 1.4), ((1, 0, 1), 1e200)):
        with pytest.raises(VerifierError, match="range of float64"):
            chapman_jouguet(fresh, 1, gamma=gamma)
    with pytest.raises(VerifierError, match="finite positions"):
        riemann_solution((1, 0, 1), (1, 0, 1), "a", 1)
