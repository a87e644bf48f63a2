"""Canaries for solves that a stock solver gets wrong while it reports success. They share one ensemble."""

from __future__ import annotations

from functools import cache
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from verifier.ir.model import Model
from verifier.jobs.solve.api import EnsembleSolution, solve_ensemble
from verifier.models.loading import load_model
from verifier.runtime.backend import Backend, BackendName
from verifier_kernels.arrays import Floats, HostArray

_PULSE = 0.3, 0.3 + 2.0**-20
_MOST_ERROR = 1e-6
_TIMES = np.linspace(0, 3, 61)
_SMOOTH, _STIFF, _BLOWS_UP, _UNSORTED, _NOT_A_NUMBER = range(5)  # the members
_MEMBERS = {"k": [1, 1e8, 1, 1, np.nan], "growth": [0, 0, 2, 0, 0]}


def solve_members(backend: Backend) -> EnsembleSolution:
    times = np.tile(_TIMES, (5, 1))
    times[_UNSORTED, 7] = 0
    return solve_ensemble(_model(), times, _MEMBERS, backend=cast(BackendName, backend), solver_rtol=1e-8)


def failed_solve(solution: EnsembleSolution) -> str | None:
    if solution.success[_BLOWS_UP] or not np.isnan(solution.values[_BLOWS_UP]).all():
        return "a solution that blows up was given as solved"
    return None


def stiff_decay(solution: EnsembleSolution) -> str | None:
    return _compare("a decay at a rate of 1e8", solution["follower"][_STIFF], _exact_follower(1e8))


def short_pulse(solution: EnsembleSolution) -> str | None:
    return _compare("the area of a short pulse", solution["area"][_SMOOTH], _PULSE[1] < _TIMES)


def dense_output(solution: EnsembleSolution) -> str | None:
    found = solution["x"][[_SMOOTH, _STIFF]]  # by the explicit method and by the stiff one
    return _compare("a cosine between the steps", found, np.cos(_TIMES))


def bad_member(solution: EnsembleSolution) -> str | None:
    if solution.success[[_UNSORTED, _NOT_A_NUMBER]].any():
        return "a member with unsorted times or a NaN was given as solved"
    return _compare("a good member beside bad ones", solution["follower"][_SMOOTH], _exact_follower(1))


CANARIES = failed_solve, stiff_decay, short_pulse, dense_output, bad_member


@cache
def _model() -> Model:
    """It has five states, so that the stiff method calls the device's library for its LU."""

    def rates(t: jax.Array, y: jax.Array, p: dict[str, jax.Array]) -> list[jax.Array]:
        pulse = jnp.where((t > _PULSE[0]) & (t <= _PULSE[1]), 1 / (_PULSE[1] - _PULSE[0]), 0.0)
        return [y[1], -y[0], p["k"] * (y[0] - y[2]), p["growth"] * y[3] ** 2, pulse]

    initial = {"x": 1, "v": 0, "follower": 1, "runaway": 1, "area": 0}
    return load_model(rates, initial=initial, parameters={"k": 1, "growth": 0}, breakpoints=_PULSE)


def _exact_follower(k: float) -> Floats:
    return (k * k * np.cos(_TIMES) + k * np.sin(_TIMES) + np.exp(-k * _TIMES)) / (k * k + 1)


def _compare(what: str, found: HostArray, exact: HostArray) -> str | None:
    error = abs(found - exact).max()
    return None if error <= _MOST_ERROR else f"{what} is off by {error:.2g}"
