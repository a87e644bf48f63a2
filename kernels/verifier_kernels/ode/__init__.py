"""ODE solvers for many members at once.

Members lie on the last axis, the lanes: a time or a step is (lanes,), and a state is (n, lanes).
This is `vmap` done by hand, which lets the loop share one step counter and write its dense output
contiguously. The solvers also work without lanes, in `diffrax.diffeqsolve`.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from verifier_kernels.ops import Array

Rates: TypeAlias = Callable[[Array, Array, Array], Array]  # (t, y, p)
# (t, y, p, shift) to a function that solves (shift*I - J) x = b, where J is the Jacobian at y.
Linearize: TypeAlias = Callable[[Array, Array, Array, Array], Callable[[Array], Array]]


class Status(IntEnum):
    RUNNING = 0  # when a call returns: a straggler, to be solved apart
    DONE = 1
    STIFF = 2  # the explicit method gave up
    STEP_TOO_SMALL = 3
    TOO_MANY_STEPS = 4
    BAD_PIVOT = 5  # the fused kernel's LU needs to pivot for this member


class LaneProblem(NamedTuple):
    """Lanes are last. Output times ascend, from no earlier than `start`."""

    start: Array
    times: Array  # (times, lanes)
    initial: Array  # (n, lanes), as is `atol`
    parameters: Array
    breakpoints: Array  # (any, lanes), ascending, padded with inf; the rates jump just after each
    atol: Array
    longest_step: Array
    rtol: Array  # a scalar, as are the next two
    most_steps: Array
    gives_up_if_stiff: Array


class LaneSolutions(NamedTuple):
    states: Array  # (lanes, times, n); meaningless unless DONE
    status: Array
    reached: Array
    accepted: Array
    rejected: Array
    regrown: Array  # (lanes, n); see dips.py
