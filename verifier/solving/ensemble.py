"""Solves blocks of members: validates them on the host, solves the fit ones, and reads their variables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypedDict, get_args

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.findings import SolverReport
from verifier.base.tolerance import non_negative_number
from verifier.base.wording import listed, nearest, quoted, split_names
from verifier.checks.patterns import matching
from verifier.codegen.scalar import scalar_code
from verifier.ir.breakpoints import find_breakpoints
from verifier.ir.code import Code
from verifier.ir.expr import STATES, Expr, Name, Row
from verifier.ir.model import Model
from verifier.ir.tape import Tape
from verifier.runtime.backend import BackendName
from verifier.runtime.threads import positive_count, thread_count
from verifier.solving.backends import solver_on
from verifier.solving.comparing import Comparisons, RunsToCompare
from verifier.solving.engine_choice import EngineName, backend_for_solves
from verifier.solving.interface import Method, Settings, Solved, Solver, Task, times_of
from verifier.solving.regrowth import settle_regrowth
from verifier.solving.watching import Watch, Watched
from verifier_kernels.ops import Array

MOST_STEPS = 100_000
RTOL_FOR_ONE, RTOL_FOR_MANY = 1e-10, 1e-8  # the defaults for one member, and for an ensemble
_ATOL_SCALE = 1e-4  # the default atol over rtol, for a state of size 1
_VALUES_A_BLOCK = 1 << 20
_VALUES_A_GPU_BLOCK = 1 << 25
_THREADS_A_GPU = 4  # enough to keep it busy; each holds a block in its memory


class SolverOptions(TypedDict, total=False):
    """Keywords shared by every function that solves. Each is the flag of the same name."""

    method: Method
    solver_rtol: float | None
    solver_atol: float | None
    max_steps: int | None
    backend: BackendName
    engine: EngineName
    threads: int | None


@dataclass
class SolvedBlock:
    """Rows of the arrays are the members in `solved`, which count from the block's first."""

    solved: Array
    values: Array  # (members, times, variables); a `Resident` if a GPU computed it
    failures: dict[int, str]
    steps: Array
    atol: Array  # the largest of each member
    statistics: SolverReport
    watched: Watched | None = None  # in place of the values, which are then None
    undecided: Sequence[int] = ()  # members that were watched, and whose trajectories are needed after all
    compared: Comparisons | None = None  # in place of the values too


class EnsembleSolver:
    def __init__(
        self,
        model: Model,
        variables: Sequence[str],
        members: int,
        times: int,
        default_rtol: float,
        options: SolverOptions,
    ) -> None:
        if unknown := sorted(options.keys() - SolverOptions.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        if (method := options.get("method", "auto")) not in get_args(Method):
            raise VerifierError(f"there is no method {quoted(method)}", "choose auto, explicit or stiff")
        rtol, self._atol = options.get("solver_rtol"), options.get("solver_atol")
        rtol = default_rtol if rtol is None else non_negative_number(rtol, "--solver-rtol")
        if not 1e-14 <= rtol <= 0.1 or (
            self._atol is not None and not non_negative_number(self._atol, "--solver-atol")
        ):
            raise VerifierError(
                "the solver's tolerance is out of range",
                "give an rtol from 1e-14 to 0.1, and an atol above 0",
            )
        self.settings = Settings(
            method, rtol, positive_count(options.get("max_steps"), "--max-steps", 10**9) or MOST_STEPS
        )
        self.model = model
        self._rates = Tape(model, model.rate_exprs)
        exprs = [model.outputs[name] for name in variables]
        self._names, self._variables = tuple(variables), Tape(model, exprs)
        places: dict[Expr, int] = {Name(name): place for place, name in enumerate(model.states)}
        self._state_places = [places.get(expr) if isinstance(expr, Name) else None for expr in exprs]
        self._shows_states = exprs in (
            [*map(Name, model.states)],
            [Row(STATES.name, i) for i in range(len(model.states))],
        )
        threads = thread_count(options.get("threads"))
        self.backend = backend_for_solves(
            options.get("backend", "auto"), options.get("engine", "auto"), model, members, threads
        )
        self.threads = min(threads, _THREADS_A_GPU * self.backend.accelerators or threads)
        if self.backend.engine == "scipy":  # SciPy's solvers hold the GIL
            self.threads = 1
        self._solver: Solver = solver_on(self.backend, model, self.settings, members, times)
        self.can_watch = self._solver.can_watch
        self._members = members
        # For few values, a kernel that serves every choice of variables is worth more.
        is_large = members * times * len(variables) >= _VALUES_A_BLOCK
        self._observes_in_kernel = self.can_watch and is_large and not self._shows_states
        self.members_a_block = self.block_size(times * max(len(variables), len(model.states)))

    def block_size(self, values_a_member: int) -> int:
        """Enough members for the solver's calls, and few enough for memory and to keep all threads busy."""
        wanted = min(_VALUES_A_BLOCK // values_a_member, self._members // (4 * self.threads))
        fewest = self._solver.members_a_call
        if self.backend.engine == "fused" and self.backend.accelerators:  # its results all come to the host
            fewest = min(fewest, _VALUES_A_GPU_BLOCK // values_a_member)
        return max(fewest, 1 << max(wanted.bit_length() - 1, 0))

    def block(
        self,
        given: Mapping[str, Array],
        start: Array,
        times: Array,
        watch: Watch | None = None,
        comparison: RunsToCompare | None = None,
        room: Array | None = None,
    ) -> SolvedBlock:
        """`given` and `start` are (members,), and `times` is (times, members).

        The block's values may be put in `room`, which spares a copy.
        """
        with self.backend.scope():
            task, fit, failures = self._task(given, start, times)
            if comparison is not None:
                task = replace(task, comparison=comparison.of(fit))
            elif watch is None and self._observes_in_kernel:
                task = replace(task, variables=self._variable_code)
            if not failures and (self._shows_states or task.variables is not None):
                task = replace(task, room=room)
            solved = self._solver.solve(task, watch) if task.initial.size else Solved.blank(task)
            is_good, undecided = np.ones(len(fit), np.bool_), np.zeros(len(fit), np.bool_)
            if solved.has_variables:
                self._settle_by_states(task, solved)
            elif solved.watched is None:
                settle_regrowth(self._solver, task, solved, self.settings.rtol)
            else:
                undecided = solved.watched.in_doubt | solved.regrown.any(axis=1)
            is_good[list(solved.failures)] = undecided[list(solved.failures)] = False
            is_good &= ~undecided
            good = slice(None) if is_good.all() else np.flatnonzero(is_good)
            failures |= {int(fit[place]): reason for place, reason in solved.failures.items()}
            values = None
            if solved.has_variables:
                values = solved.states[good]
            elif solved.watched is None and solved.compared is None:
                values = self._observe(
                    solved.states[good], times_of(task.times, good), task.parameters[:, good]
                )
        return SolvedBlock(
            solved=fit[good],
            values=values,
            failures=failures,
            steps=solved.steps[good],
            atol=task.atol.max(axis=0, initial=0)[good],
            statistics=_statistics(solved, ~undecided, good, len(failures), self.settings.rtol, task.atol),
            watched=solved.watched and solved.watched.of(good),
            undecided=fit[undecided].tolist(),
            compared=solved.compared and solved.compared.of(good),
        )

    @cached_property
    def _variable_code(self) -> Code:
        return scalar_code(self.model, [self.model.outputs[name] for name in self._names])

    def _settle_by_states(self, task: Task, solved: Solved) -> None:
        """Regrowth is judged by the states, which a solver that kept the variables no longer has."""
        members = np.setdiff1d(np.flatnonzero(solved.regrown.any(axis=1)), list(solved.failures))
        if len(members):
            own = replace(task.of(members), variables=None)
            again = self._solver.solve(own)
            settle_regrowth(self._solver, own, again, self.settings.rtol)
            again.states = self._observe(again.states, own.times, own.parameters)
            solved.put(members, again)

    def _task(
        self, given: Mapping[str, Array], start: Array, times: Array
    ) -> tuple[Task, Array, dict[int, str]]:
        """With the members that are fit to be in it, and why each of the others is not."""
        initial, parameters = self.model.start.resolve(given, start)
        failures = self._unfit(initial, start, times)
        reasons = getattr(self.model.start, "reasons", None)  # some starts can say why they gave NaN
        if reasons is not None and (failures or np.isnan(parameters).any()):
            failures |= reasons(given, start)
        fit = np.delete(np.arange(len(start)), list(failures))
        breakpoints, problems = self._breakpoints(
            initial[:, fit], parameters[:, fit], start[fit], times[-1, fit]
        )
        failures |= {int(fit[place]): reason for place, reason in problems.items()}
        fit, breakpoints = np.delete(fit, list(problems)), np.delete(breakpoints, list(problems), axis=1)
        if failures:
            start, initial, parameters = (array[..., fit] for array in (start, initial, parameters))
            times = times_of(times, fit)
        span = times[-1] - start
        atol = self._atols(initial, parameters, start, span)
        # Error control cannot see a smooth pulse that no stage lands on.
        longest = span / np.clip(2 * len(times), 200, 2000) if self.model.reads_time else span + np.inf
        longest = np.where(span > 0, longest, np.inf)
        return Task(start, times, initial, parameters, breakpoints, atol, longest), fit, failures

    def least_atols(self, given: Mapping[str, Array], start: Array, end: float) -> Array:
        """For each variable, over these members: its state's atol, or the largest where it is no state."""
        with self.backend.scope():
            atols = self._atols(*self.model.start.resolve(given, start), start, end - start)
            rows = [
                atols.max(axis=0, initial=0) if place is None else atols[place]
                for place in self._state_places
            ]
        return np.fmin.reduce(rows, axis=1, initial=np.inf)

    def _atols(self, initial: Array, parameters: Array, start: Array, span: Array) -> Array:
        """By default it follows each state's size, so that a model in tiny units is solved as well as any."""
        if self._atol is not None or self.model.atol_scale is not None or not initial.size:
            return np.full(initial.shape, self._atol or self.settings.rtol * (self.model.atol_scale or 1))
        sizes = np.where(initial != 0, abs(initial), np.inf)
        if (initial == 0).any():  # as small as the smallest other state, or as its first rate would make it
            growth = abs(self._rates.rates(np, start, initial, parameters)) * span
            sizes = np.where(initial != 0, sizes, np.where(growth > 0, growth, np.inf))
            sizes = np.where(initial != 0, sizes, sizes.min(axis=0))
        return self.settings.rtol * _ATOL_SCALE * np.clip(sizes, 1e-100, 1)

    def _unfit(self, initial: Array, start: Array, times: Array) -> dict[int, str]:
        failures = {}
        for member in np.flatnonzero(~np.isfinite(initial).all(axis=0)).tolist():
            state = int(np.isfinite(initial[:, member]).argmin())
            failures[member] = f"the initial value of {self.model.states[state]} is {initial[state, member]}"
        times = times[:, :1] if times.strides[1] == 0 else times
        in_order = (
            np.isfinite(start)
            & (times[0] >= start)
            & np.isfinite(times[-1])
            & (times[1:] >= times[:-1]).all(axis=0)
        )
        return failures | dict.fromkeys(
            np.flatnonzero(~in_order).tolist(), "its times are not finite and ascending"
        )

    def _breakpoints(
        self, initial: Array, parameters: Array, start: Array, end: Array
    ) -> tuple[Array, Mapping[int, str]]:
        if not len(start):
            return np.empty((0, 0)), {}
        if not self.model.jumps:
            return find_breakpoints(self.model, parameters, start, end, initial)
        # The jump may lie on either side of the stated time.
        times = np.array([time for jump in self.model.jumps for time in (np.nextafter(jump, -np.inf), jump)])
        times = np.unique(times)[:, None]
        return np.sort(np.where((start <= times) & (times < end), times, np.inf), axis=0), {}

    def _observe(self, states: Array, times: Array, parameters: Array) -> Array:
        if self._shows_states:
            return states
        observe = partial(_observed, self._variables)
        if len(states) and not isinstance(states, np.ndarray):
            values = states.mapped(("variables", self.model, self._names), observe, times, parameters)
            if values is not None:
                return values
        return observe(np.asarray(states), times, parameters)


def _statistics(
    solved: Solved, counted: Array, good: Array, failed: int, rtol: float, atol: Array
) -> SolverReport:
    methods, members = solved.methods[good], {}
    while len(methods):  # there are few, and sorting their names would take longer than a small model's solve
        is_same = methods == methods[0]
        members[str(methods[0] or "none")], methods = int(is_same.sum()), methods[~is_same]
    return SolverReport(
        dict(sorted(members.items())),
        failed,
        int(solved.steps[counted].sum()),
        int(solved.rejected[counted].sum()),
        int(solved.steps[counted].max(initial=0)),
        rtol,
        float(atol.max(initial=0)),
    )


def _observed(variables: Tape, states: Array, times: Array, parameters: Array) -> Array:
    xp, shape = states.__array_namespace__(), states.shape[:2]
    columns = variables(xp, xp.broadcast_to(times.T, shape), xp.moveaxis(states, 2, 0), parameters[..., None])
    return xp.stack([xp.broadcast_to(xp.asarray(column, xp.float64), shape) for column in columns], -1)


def chosen_variables(model: Model, wanted: str | Iterable[str] | None) -> tuple[str, ...]:
    """Names or patterns, in the order given."""
    names = list(model.default_outputs) if wanted is None else []
    for pattern in split_names(wanted) if isinstance(wanted, str) else () if wanted is None else wanted:
        if not (matches := matching(pattern, model.outputs)):
            raise VerifierError(
                f"the model has no variable {quoted(pattern)}",
                f"it has {listed(nearest(pattern, model.outputs))}",
                path=model.path,
            )
        names += matches
    if not names:
        raise VerifierError("there is no variable to report", "name some with --variables", path=model.path)
    return tuple(names)
