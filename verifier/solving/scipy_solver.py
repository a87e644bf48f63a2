"""Solves with SciPy, a member at a time: no compile, and methods that share nothing with the jitted ones."""

from __future__ import annotations

import math
import threading
import warnings
from typing import Any

import numpy as np
from scipy import integrate

from verifier.ir.model import Model
from verifier.ir.tape import Tape
from verifier.solving.interface import Settings, Solved, Task, TooSlow, step_too_small, too_many_steps
from verifier.solving.watching import Watch
from verifier_kernels.ode import dips
from verifier_kernels.ops import Array

_METHODS = {
    "auto": ("LSODA", "Radau"),
    "explicit": ("RK45",),
    "stiff": ("Radau",),
}  # later ones are fallbacks
_SMALLEST_RTOL = 2.3e-14  # SciPy's own floor
_SHORTEST_SPAN = 2.0**-46  # of the time: LSODA refuses less, and nothing changes over it
_one_at_a_time = threading.RLock()  # neither LSODA nor `catch_warnings` is safe among threads


class _Failure(Exception):
    pass


class ScipySolver:
    members_a_call = 1
    can_watch = False

    def __init__(self, model: Model, settings: Settings, patience: float = math.inf) -> None:
        """It raises TooSlow, once, when it has evaluated the rates `patience` times."""
        self._patience = patience
        self._tape = Tape(model, model.rate_exprs)
        self._settings = settings

    def solve(self, task: Task, watch: Watch | None = None) -> Solved:
        solved = Solved.blank(task)
        with _one_at_a_time, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a failure is reported, with its member
            for member in range(len(task.start)):
                own = task.of(member)
                for method in _METHODS[self._settings.method]:
                    solved.methods[member] = method
                    try:
                        solved.steps[member], solved.regrown[member] = self._member(
                            method, own, solved.states[member]
                        )
                    except _Failure as failure:
                        solved.failures[member], worth_retrying = failure.args
                        if worth_retrying:
                            continue
                    else:
                        solved.failures.pop(member, None)
                    break
        return solved

    def _member(self, method: str, task: Task, states: Array) -> tuple[int, Array]:
        t, y, end = float(task.start), task.initial, task.times[-1]
        done = steps = 0
        phases, scale = np.full_like(y, dips.SMALL_SO_FAR), task.atol / self._settings.rtol
        for stop in [*task.breakpoints[task.breakpoints < end], end]:
            reached = task.times.searchsorted(t, "right")
            states[done:reached], done = y, reached
            if stop - t > _SHORTEST_SPAN * abs(stop) + 1e-290:
                solver = self._solver(method, task, t, y, stop)
                while solver.status == "running":
                    self._step(solver, steps := steps + 1)
                    phases, y = dips.next_phase(np, phases, y, solver.y, scale), solver.y.copy()
                    if (reached := task.times.searchsorted(solver.t, "right")) > done:
                        states[done:reached] = solver.dense_output()(task.times[done:reached]).T
                        done = reached
            t = np.nextafter(stop, np.inf)
        states[done:] = y
        if not np.isfinite(states).all():
            raise _Failure(step_too_small(task.times[np.isfinite(states).all(axis=1).argmin()]), True)
        return steps, phases == dips.REGROWN

    def _step(self, solver: Any, number: int) -> None:
        before = solver.t
        if self._patience < 0:
            self._patience = math.inf
            raise TooSlow
        if number > self._settings.most_steps:
            # LSODA can stall at a jump in the rates, which the other methods step across.
            stalled = solver.step_size * 1000 * number < solver.t_bound - before
            raise _Failure(too_many_steps(before, self._settings.most_steps), stalled)
        try:
            solver.step()
        except (ValueError, ArithmeticError):  # its LU refuses a NaN
            raise _Failure(step_too_small(before), True) from None
        if solver.status == "failed" or not solver.t > before or not np.isfinite(solver.y).all():
            raise _Failure(step_too_small(before), True)

    def _solver(self, method: str, task: Task, start: float, y: Array, stop: float) -> Any:
        def rates(t: float, y: Array) -> Array:
            self._patience -= 1
            p = task.parameters if y.ndim == 1 else task.parameters[:, None]
            return self._tape.rates(np, np.float64(min(t, stop)), y, p)

        def jacobian(t: float, y: Array) -> Array:
            """Forward differences, all columns in one evaluation."""
            steps = (y + 2.0**-26 * np.maximum(abs(y), task.atol / self._settings.rtol)) - y
            shifted = rates(t, np.column_stack([y, y[:, None] + np.diag(steps)]))
            return np.nan_to_num((shifted[:, 1:] - shifted[:, :1]) / steps, nan=0, posinf=0, neginf=0)

        options = {
            "rtol": max(self._settings.rtol, _SMALLEST_RTOL),
            "atol": task.atol,
            "max_step": task.longest_step,
        }
        if not np.isfinite(rates(start, y)).all():  # SciPy would choose a step of NaN, and never leave it
            raise _Failure(step_too_small(start), False)
        return getattr(integrate, method)(
            rates, start, y, stop, **options, **{} if method == "RK45" else {"jac": jacobian}
        )
