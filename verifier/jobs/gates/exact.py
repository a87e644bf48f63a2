"""Exact solutions for users' own solvers. A state is (density, velocity, pressure) of an ideal gas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verifier.base.errors import VerifierError
from verifier.base.tolerance import non_negative_number
from verifier.base.wording import quoted
from verifier_kernels.exact import riemann
from verifier_kernels.exact.detonation import chapman_jouguet_state

_OUT_OF_RANGE = "the solution is beyond the range of float64", "rescale the states"


class RiemannSolution(NamedTuple):
    rho: NDArray[np.float64]
    u: NDArray[np.float64]
    p: NDArray[np.float64]
    p_star: float  # between the two waves
    u_star: float  # of the contact; NaN where there is a vacuum in its place


class ChapmanJouguet(NamedTuple):
    speed: float
    rho: float  # this and the next two: the burnt state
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
    states, gamma = (_state(left, "left"), _state(right, "right")), _gamma(gamma)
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
        rho, u, p = riemann.sample(*states, gamma, np.asarray(rays))
        log_p, velocity, _ = riemann.star_state(*states, gamma)
    except OverflowError:
        raise VerifierError(*_OUT_OF_RANGE) from None
    return RiemannSolution(rho, u, p, math.exp(log_p), velocity if log_p > -math.inf else math.nan)


def chapman_jouguet(fresh: Sequence[float], heat_release: float, *, gamma: float = 1.4) -> ChapmanJouguet:
    """A detonation that runs to the right into `fresh`, releasing `heat_release` for each unit of mass."""
    state = _state(fresh, "fresh")
    if not state[0]:
        raise VerifierError("the fresh gas is a vacuum", "give a positive density and pressure")
    gamma, heat_release = _gamma(gamma), non_negative_number(heat_release, "heat_release")
    with suppress(OverflowError, ZeroDivisionError):
        speed, burnt = chapman_jouguet_state(state, gamma, heat_release)
        if all(map(math.isfinite, (speed, *burnt))):
            return ChapmanJouguet(speed, *burnt)
    raise VerifierError(*_OUT_OF_RANGE)


def _state(given: Sequence[float], name: str) -> riemann.State:
    remedy = "give finite (density, velocity, pressure), with the first and last both positive or both 0"
    try:
        rho, u, p = map(float, given)
    except (TypeError, ValueError):
        raise VerifierError(f"{name} is {quoted(given)}", remedy) from None
    if not all(map(math.isfinite, (rho, u, p))) or not (min(rho, p) > 0 or rho == p == 0):
        raise VerifierError(f"{name} is {quoted([rho, u, p])}", remedy)
    return rho, u, p


def _gamma(gamma: float) -> float:
    if not non_negative_number(gamma, "gamma") > 1:
        raise VerifierError(f"gamma is {gamma}", "give a ratio of specific heats above 1")
    return float(gamma)
