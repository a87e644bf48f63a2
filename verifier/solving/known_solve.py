"""Two small solves with exact answers, which a device must get right before its results count.

Each is a chain of decays, x0 -> x1 -> ..., at one rate k. From x0 = a, a state is a (kt)^n exp(-kt) / n!, and
the last one holds the rest. The short chain is solved explicitly and checked, in a GPU's registers.
The long one is solved by the stiff method and stored, with an allocated workspace.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Annotated

import numpy as np

from verifier.codegen.kernel_source import CheckedTerms, KernelChecks
from verifier.codegen.unrolling import scalar_code
from verifier.ir.expr import Expr, Name, Number, call
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.solving.fused.device import FusedDevice
from verifier.solving.fused.solver import FusedSolver
from verifier.solving.interface import Method, Settings, Solved, Solver, Task
from verifier.solving.watching import Watch
from verifier_kernels.arrays import Floats

SolverMaker = Callable[[Model, Settings, int, int], Solver]  # the numbers are members and output times

_SHORT, _LONG = 3, 12  # states
_MEMBERS = 70  # over 64 and not a multiple of 32, so that a GPU has a warp that is partly filled
_NEGATIVE, _UNDEFINED = 37, 41  # the member that starts below 0, and the one whose rate is NaN
_TIMES = np.linspace(0, 4, 9)
_BREAKPOINT = 1.7  # nothing jumps there, but each member must stop and start again
_RTOL, _MOST_ERROR, _LIMIT = 1e-9, 1e-7, 1e-6
_RATES = np.linspace(0.5, 2, _MEMBERS)
_AMOUNTS = np.where(np.arange(_MEMBERS) == _NEGATIVE, -1.0, 1.0)
_IS_DEFINED = np.arange(_MEMBERS) != _UNDEFINED


def known_solve(device: FusedDevice) -> str | None:
    """Says what the device gets wrong, or gives None. Raises KernelUnavailable if it cannot run."""

    def fused(model: Model, settings: Settings, members: int, _: int) -> Solver:
        return FusedSolver(model, settings, device, members)

    return _known_explicit_solve(fused) or known_stiff_solve(fused)


def known_stiff_solve(solver: SolverMaker) -> str | None:
    """Tries only the long chain, which needs no checks in the solver and so suits any engine."""
    solved = _solve_chain(solver, _LONG, "stiff")
    states = np.asarray(solved.states)
    return _wrong_ending(solved) or _error("Rodas5P", states[_IS_DEFINED], _exact(_LONG)[_IS_DEFINED])


def _known_explicit_solve(solver: SolverMaker) -> str | None:
    model, every = _chain(_SHORT), tuple(range(_SHORT))
    checks = KernelChecks(
        variables=scalar_code(model, list(model.outputs.values())),
        signs=(CheckedTerms(every),),
        sums=(CheckedTerms(every, (1.0,) * _SHORT), CheckedTerms(every[:-1], (1.0,) * (_SHORT - 1))),
    )
    limits = np.array([(0, 0, 0), (_LIMIT, 0, 0), (_LIMIT, 0, math.nan), (_LIMIT, 0, math.nan)])
    solved = _solve_chain(solver, _SHORT, "explicit", Watch(checks, limits, numbers=(0, 1, 2, 3)))
    if problem := _wrong_ending(solved):
        return problem
    assert solved.watched is not None
    finite, signs, whole, leaking = solved.watched.of(_IS_DEFINED)
    if finite.failures.any() or whole.failures.any():
        return "a check that holds failed"
    if (signs.failures != len(_TIMES) * (_AMOUNTS[_IS_DEFINED] < 0)).any():
        return "the check of signs did not find the negative member alone"
    if (leaking.failures != len(_TIMES) - 1).any() or (leaking.first_row != 1).any():
        return "a sum that drifts did not fail at each time"
    return _error("Tsit5", leaking.worst_score, abs(_exact(_SHORT)[_IS_DEFINED, -1, -1]))


def _wrong_ending(solved: Solved) -> str | None:
    if _UNDEFINED not in solved.failures:
        return "a member with a NaN was given as solved"
    if len(solved.failures) > 1:
        return f"{len(solved.failures) - 1} sound members were not solved"
    return None


def _error(method: str, found: Floats, exact: Floats) -> str | None:
    error = abs(found - exact).max()
    return None if error <= _MOST_ERROR else f"{method} is off by {error:.2g}"


def _solve_chain(solver: SolverMaker, states: int, method: Method, watch: Watch | None = None) -> Solved:
    task = Task(
        start=np.zeros(_MEMBERS),
        times=np.broadcast_to(_TIMES[:, None], (len(_TIMES), _MEMBERS)),
        initial=np.vstack([_AMOUNTS, np.zeros((states - 1, _MEMBERS))]),
        parameters=np.where(_IS_DEFINED, np.log(_RATES), math.nan)[None],
        breakpoints=np.full((1, _MEMBERS), _BREAKPOINT),
        atol=np.full((states, _MEMBERS), _RTOL),
        longest_step=np.full(_MEMBERS, math.inf),
    )
    settings = Settings(method, _RTOL, most_steps=1000)
    return solver(_chain(states), settings, _MEMBERS, len(_TIMES)).solve(task, watch)


def _exact(states: int) -> Annotated[Floats, "members times states"]:
    kt = _RATES[:, None] * _TIMES
    shares = [kt**n * np.exp(-kt) / math.factorial(n) for n in range(states - 1)]
    return np.stack([_AMOUNTS[:, None] * share for share in (*shares, 1 - sum(shares))], axis=-1)


@cache
def _chain(states: int) -> Model:
    """Builds the chain's model. Its parameter is log k, so that the device's `exp` is tried too."""
    names = tuple(f"x{n}" for n in range(states))
    flows: list[Expr] = [call("mul", call("exp", Name("log_k")), Name(name)) for name in names[:-1]]
    rates = tuple(call("sub", into, out) for into, out in pairwise([Number(0.0), *flows, Number(0.0)]))
    return Model(
        name="known solve",
        path=None,
        hash="",
        fingerprint=f"a known chain of {states}",
        states=names,
        parameters=("log_k",),
        start=ScalarStart(names, ("log_k",), (), {}),
        blocks=(),
        rates=rates,
        outputs={name: Name(name) for name in names},
        default_outputs=names,
    )
