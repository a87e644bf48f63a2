"""Radau IIA collocation in NumPy: a quick second opinion on another engine's solve.

It shares no stepper, LU or compiled code with the engines. Its steps are few and long, and a large
model's LU is sparse, so it takes a tenth of LSODA's time there. A small model is spared importing SciPy.
"""

from __future__ import annotations

import threading

import numpy as np
from numpy.polynomial import legendre

from verifier.ir.model import Model
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving.fused.device import Stopped
from verifier.solving.interface import Settings, Solved, Solver, Task, step_too_small, too_many_steps
from verifier.solving.newton_matrix import LinearSolver, NewtonMatrix
from verifier.solving.stage_rates import StageRates
from verifier.solving.watching import Watch
from verifier_kernels.ode import dips
from verifier_kernels.ops import Array

_STAGES = 8  # an even count, so that the eigenvalues below come in conjugate pairs
_MIDDLE = _STAGES // 2
_MOST_ROUNDS, _CONVERGED = 16, 0.1  # of Newton's method, and the share of the tolerance that it may leave
_EASY_ROUNDS, _HARD_ROUNDS = 6, 10  # fewer keep the Jacobian; more keep the step from growing
_MOST_REJECTED = 1000
_FIRST_STEP, _LONGEST_STEP = 1e-6, 1 / 16  # of the span
_STRETCH = 3  # over a task's longest step: the stages still lie closer together than Tsit5's

# A step is [-1, 1] here.
_ROOTS = np.sort(legendre.legroots([0] * (_STAGES - 1) + [-1, 1]).real)
_NODES = (_ROOTS + 1) / 2
# From the rates at the stages to the changes there, and from those to their Legendre series.
_INTEGRALS = np.linalg.solve(
    legendre.legvander(_ROOTS, _STAGES - 1).T,
    legendre.legval(_ROOTS, legendre.legint(np.eye(_STAGES), lbnd=-1, scl=0.5)),
)
_SERIES = np.linalg.inv(legendre.legvander(np.r_[-1, _ROOTS], _STAGES)).T[1:]
# In this basis Newton's equations fall apart, stage by stage. One of each conjugate pair is enough.
_EIGENVALUES, _BASIS = np.linalg.eig(_INTEGRALS)
_UPPER = _EIGENVALUES.imag > 0
_SHIFTS, _INTO_BASIS, _OUT_OF_BASIS = (
    _EIGENVALUES[_UPPER],
    _BASIS[:, _UPPER],
    2 * np.linalg.inv(_BASIS)[_UPPER],
)


class CollocationBackend(NumpyBackend):
    def __init__(self) -> None:
        super().__init__("a second opinion")
        self._stopped = threading.Event()

    def solver(self, model: Model, settings: Settings, members: int, times: int) -> Solver:
        return CollocationSolver(model, settings, self._stopped)

    def stop(self) -> None:
        self._stopped.set()


class _Failure(Exception):
    pass


class CollocationSolver:
    members_a_call = 1
    can_watch = False

    def __init__(self, model: Model, settings: Settings, stopped: threading.Event) -> None:
        self._rates, self._settings, self._stopped = StageRates(model), settings, stopped
        self._matrix = NewtonMatrix(model, self._rates)

    def solve(self, task: Task, watch: Watch | None = None) -> Solved:
        solved = Solved.blank(task)
        for member in range(len(task.start)):
            course = _Course(self._rates, self._matrix, self._settings, task.of(member))
            try:
                course.fill(solved.states[member], self._stopped)
            except _Failure as failure:
                solved.failures[member] = str(failure)
            solved.steps[member], solved.rejected[member] = course.accepted, course.rejected
            solved.methods[member], solved.regrown[member] = "Radau IIA", course.phases == dips.REGROWN
        return solved


class _Course:
    """One member's solve. An array of stages is (states, stages)."""

    def __init__(self, rates: StageRates, matrix: NewtonMatrix, settings: Settings, task: Task) -> None:
        self._rates, self._matrix, self._rtol, self._task = rates, matrix, settings.rtol, task
        self._most_steps = settings.most_steps // _STAGES
        self._t, self._y = float(task.start), task.initial
        span = task.times[-1] - self._t
        self._h, self._longest = _FIRST_STEP * span, min(_LONGEST_STEP * span, _STRETCH * task.longest_step)
        self._jacobian: Array = None
        self._factorised: LinearSolver | None = None
        self._factorised_step = 0.0
        self._slope = np.zeros_like(self._y)  # at the end of the last step
        self.accepted = self.rejected = 0
        self.phases = np.full_like(self._y, dips.SMALL_SO_FAR)

    def fill(self, states: Array, stopped: threading.Event) -> None:
        times, breakpoints, done = self._task.times, self._task.breakpoints, 0
        for stop in [*breakpoints[breakpoints < times[-1]], times[-1]]:
            reached = times.searchsorted(self._t, "right")
            states[done:reached], done = self._y, reached
            while self._t < stop:
                if stopped.is_set():
                    raise Stopped
                t, y = self._t, self._y
                series = self._step(stop)
                if (reached := times.searchsorted(self._t, "right")) > done:
                    inside = 2 * (times[done:reached] - t) / (self._t - t) - 1
                    states[done:reached], done = y + legendre.legvander(inside, _STAGES) @ series.T, reached
            self._t = np.nextafter(stop, np.inf)
        states[done:] = self._y

    def _step(self, stop: float) -> Array:
        """Moves on by one accepted step, and returns the Legendre series of the change over it."""
        t, y, atol = self._t, self._y, self._task.atol
        while True:
            if self.accepted >= self._most_steps or self.rejected >= _MOST_REJECTED:
                raise _Failure(too_many_steps(t, self.accepted + self.rejected))
            wanted = min(self._h, self._longest)
            end = min(t + wanted, stop)
            if not end > t:
                raise _Failure(step_too_small(t))
            changes, rounds = self._newton(end)
            factor = 0.3
            if changes is not None:
                series, after = changes @ _SERIES, y + changes[:, -1]
                # The series' last term stands for its error, between the stages too.
                error = (abs(series[:, -1]) / (atol + self._rtol * np.maximum(abs(y), abs(after)))).max()
                factor = min(max(0.8 * error ** (-1 / _STAGES), 0.1), 1 if rounds > _HARD_ROUNDS else 5)
                if error <= 1:
                    break
            self._h, self.rejected = (end - t) * min(0.8, factor), self.rejected + 1
            if changes is None:
                self._jacobian = None
        if end < stop and not 1 <= factor < 1.2:  # the same step keeps its factors
            self._h = wanted * factor
        if rounds >= _EASY_ROUNDS:
            self._jacobian = None
        self.phases = dips.next_phase(np, self.phases, y, after, atol / self._rtol)
        self._slope = (changes[:, -1] - changes[:, -2]) / ((end - t) * (1 - _NODES[-2]))
        self._t, self._y, self.accepted = end, after, self.accepted + 1
        return series

    def _newton(self, end: float) -> tuple[Array, int]:
        """The changes at the stages, or None if they do not converge, and the count of rounds."""
        y, atol, h = self._y[:, None], self._task.atol[:, None], end - self._t
        times, changes = np.minimum(self._t + h * _NODES, end), self._slope[:, None] * (h * _NODES)
        # The guess is a straight line, or for a state that shrinks a decay, which keeps its sign.
        changes = np.where(changes * y < 0, y * np.expm1(changes / y), changes)
        if (solve := self._linear_solver(h, times[_MIDDLE], self._y + changes[:, _MIDDLE])) is None:
            return None, 0
        last = np.inf
        for rounds in range(1, _MOST_ROUNDS + 1):
            residual = (
                h * self._rates.at_few(times, y + changes, self._task.parameters) @ _INTEGRALS - changes
            )
            correction = (solve((residual @ _INTO_BASIS).T).T @ _OUT_OF_BASIS).real
            changes += correction
            size = (abs(correction) / (atol + self._rtol * np.maximum(abs(y), abs(y + changes)))).max()
            if size <= _CONVERGED and (rounds > 1 or size == 0) and size <= last / 2:
                return changes, rounds
            if not size < np.inf or (rounds > 3 and size > last):
                break
            last = max(size, _CONVERGED / 100)  # below that, rounding may keep it from shrinking
        return None, rounds

    def _linear_solver(self, h: float, t: float, y: Array) -> LinearSolver | None:
        """A Jacobian that is due is taken at `t` and `y`."""
        if self._jacobian is None:
            self._jacobian = self._matrix.jacobian(t, y, self._task.parameters, self._task.atol / self._rtol)
        elif abs(h - self._factorised_step) <= 1e-3 * h:
            return self._factorised
        self._factorised, self._factorised_step = self._matrix.solver(self._jacobian, h * _SHIFTS), h
        return self._factorised
