"""Exact solutions for users' own solvers. A state is (density, velocity, pressure) of an ideal gas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from verifier.base.errors import VerifierError
from verifier.base.tolerance import non_negative_number
from verifier.base.wording import quoted
from verifier_kernels import gas_dynamics
from verifier_kernels.arrays import Floats

_OUT_OF_RANGE = "the solution is beyond the range of float64", "rescale the states"


class RiemannSolution(NamedTuple):
    rho: Floats
    u: Floats
    p: Floats
    p_star: float  # the pressure between the two waves
    u_star: float  # the velocity of the contact, or NaN where there is a vacuum in its place


class ChapmanJouguet(NamedTuple):
    speed: float
    rho: float  # rho, u and p are the state of the burnt gas
    u: float
    p: float


def riemann_solution(
    left: Sequence[float],
    right: Sequence[float],
    x: ArrayLike,
    t: float,
    *,
    gamma: float = 1.4,
    x0: float = 0.0,
) -> RiemannSolution:
    """The flow at the points `x`, a time `t` after `left` and `right` met at `x0`.

    Either state may be a vacuum, `(0, 0, 0)`, and one may open between them. All three values are 0 there.
    """
    states = _checked_state(left, "left"), _checked_state(right, "right")
    gamma = _checked_gamma(gamma)
    t = non_negative_number(t, "t")
    try:
        offsets = np.asarray(x, np.float64) - x0
    except (TypeError, ValueError):
        offsets = np.array(np.nan)
    if not np.isfinite(offsets).all():
        raise VerifierError("x or x0 is not a finite number", "give finite positions")
    try:
        with np.errstate(over="ignore"):
            rays = offsets / t if t else np.where(offsets < 0, -np.inf, np.inf)
        rho, u, p = gas_dynamics.sample(*states, gamma, np.asarray(rays))
        log_p, velocity, _ = gas_dynamics.star_state(*states, gamma)
    except OverflowError:
        raise VerifierError(*_OUT_OF_RANGE) from None
    u_star = velocity if log_p > -math.inf else math.nan
    return RiemannSolution(rho, u, p, math.exp(log_p), u_star)


def chapman_jouguet(fresh: Sequence[float], heat_release: float, *, gamma: float = 1.4) -> ChapmanJouguet:
    """A detonation that runs to the right into `fresh`, releasing `heat_release` for each unit of mass."""
    state = _checked_state(fresh, "fresh")
    if not state[0]:
        raise VerifierError("the fresh gas is a vacuum", "give a positive density and pressure")
    gamma = _checked_gamma(gamma)
    heat_release = non_negative_number(heat_release, "heat_release")
    with suppress(OverflowError, ZeroDivisionError):
        speed, burnt = gas_dynamics.chapman_jouguet_state(state, gamma, heat_release)
        if all(map(math.isfinite, (speed, *burnt))):
            return ChapmanJouguet(speed, *burnt)
    raise VerifierError(*_OUT_OF_RANGE)


def _checked_state(given: Sequence[float], name: str) -> gas_dynamics.State:
    remedy = "give finite (density, velocity, pressure), with the first and last both positive or both 0"
    try:
        rho, u, p = map(float, given)
    except (TypeError, ValueError):
        raise VerifierError(f"{name} is {quoted(given)}", remedy) from None
    if not all(map(math.isfinite, (rho, u, p))) or not (min(rho, p) > 0 or rho == p == 0):
        raise VerifierError(f"{name} is {quoted([rho, u, p])}", remedy)
    return rho, u, p


def _checked_gamma(gamma: float) -> float:
    if not non_negative_number(gamma, "gamma") > 1:
        raise VerifierError(f"gamma is {gamma}", "give a ratio of specific heats above 1")
    return float(gamma)
