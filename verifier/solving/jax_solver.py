"""Jitted solves, a fixed number of members a call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.model import Model
from verifier.ir.tape import Tape
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.devices import Device, DevicePool
from verifier.runtime.memory import power_above, power_of_two_below, unless_out_of_memory
from verifier.runtime.resident import Resident
from verifier.solving.interface import EXPLICIT, STIFF, Settings, Solved, Task, step_too_small, too_many_steps
from verifier.solving.watching import Watch
from verifier_kernels.ode import LaneProblem, LaneSolutions, Status
from verifier_kernels.ops import Array

_FEW_LANES = 8
# Each step of a GPU's loop costs some tens of launches and a wait, however few its lanes. So narrow calls
# save it nothing, and wide ones cost little until they fill it.
_GPU_LANES = 256, 1 << 16


class JaxSolver:
    """Call it inside the backend's scope. On a GPU the states stay there while it has room."""

    can_watch = False

    def __init__(self, model: Model, settings: Settings, pool: DevicePool, members: int, times: int) -> None:
        self._model, self._settings, self._pool, self._members = model, settings, pool, members
        size = len(model.states)
        self._steps_a_round = 256 if size <= 8 else 512
        cells = min(device.budget.solve_cells for device in pool.devices)
        self._most_lanes = power_of_two_below(
            cells // ((self._steps_a_round + times) * (6 * size + 1) + 4 * size * size)
        )
        if pool.devices[0].accelerated:
            best, wanted = _GPU_LANES[1], max(-(-members // len(pool.devices)), _GPU_LANES[0])
        else:
            best = model.running.lanes or (256 if size <= 4 else 64 if size <= 32 else 16)
            # Few sizes, so that a second run with other members finds its program in the cache.
            wanted = (
                1
                if members == 1
                else _FEW_LANES
                if members <= _FEW_LANES
                else 16 ** ((members.bit_length() + 3) // 4 + 1)
            )
        self.members_a_call = min(best, wanted, self._most_lanes)
        self._stiff_first = settings.method == "stiff" or (settings.method == "auto" and model.stiff)

    def solve(self, task: Task, watch: Watch | None = None) -> Solved:
        solved, device = Solved.blank(task), self._pool.current
        padded = _padded(task, device.accelerated)
        switches = self._settings.method == "auto"
        waiting = {EXPLICIT: np.arange(0), STIFF: np.arange(0)}
        waiting[STIFF if self._stiff_first else EXPLICIT] = np.arange(len(task.start))
        for method in waiting:
            while len(waiting[method]):
                lanes = self._lanes_for(device, len(waiting[method]), len(task.start))
                members, rest = np.split(waiting[method], [lanes])
                ended = unless_out_of_memory(partial(self._call, method, lanes, padded, members, solved))
                if ended is None:
                    device.budget.halve_lanes(lanes)
                    solved.states = np.asarray(solved.states)  # which frees what it held there
                    continue
                (status, reached), waiting[method] = ended, rest
                waiting[method] = np.append(waiting[method], members[status == Status.RUNNING])
                if method == EXPLICIT and switches:
                    again = status > Status.DONE  # for whatever reason the explicit method failed
                    waiting[STIFF] = np.append(waiting[STIFF], members[again])
                    self._stiff_first |= bool(
                        (status == Status.STIFF).mean() > 0.5 and len(members) > _FEW_LANES
                    )
                    status = np.where(again, Status.RUNNING, status)
                    if self._stiff_first:  # the others are likely to be stiff too
                        waiting[STIFF], waiting[method] = (
                            np.append(waiting[STIFF], waiting[method]),
                            members[:0],
                        )
                for place in np.flatnonzero(status > Status.DONE):
                    too_small = status[place] == Status.STEP_TOO_SMALL
                    reason = (
                        step_too_small(reached[place])
                        if too_small
                        else too_many_steps(reached[place], self._settings.most_steps)
                    )
                    solved.failures[int(members[place])] = reason
        return solved

    def _lanes_for(self, device: Device, waiting: int, members: int) -> int:
        if device.accelerated:  # a job's last block uses the program of the others
            is_last = self._members > self.members_a_call and members == self._members % self.members_a_call
            wanted = self.members_a_call if is_last else min(members, _GPU_LANES[1])
            lanes = min(power_above(4, wanted, _GPU_LANES[0]), self._most_lanes)
        else:  # a few stragglers may take very long, which repays compiling a narrow program for them
            is_narrow = (
                waiting <= _FEW_LANES
                and self.members_a_call > 4 * _FEW_LANES
                and members % self.members_a_call != waiting
            )
            lanes = _FEW_LANES if is_narrow else self.members_a_call
        return int(min(lanes, device.budget.most_lanes))

    def _call(
        self, method: str, lanes: int, task: Task, members: Array, solved: Solved
    ) -> tuple[Array, Array]:
        device = self._pool.current
        chosen = np.resize(members, lanes)  # padded with copies, which cannot fail on their own
        shares_times = task.times.shape[1] < len(task.start)
        problem = LaneProblem(
            **{
                name: array if name == "times" and shares_times else array.take(chosen, axis=-1)
                for name, array in vars(task).items()
                if name in LaneProblem._fields
            },
            rtol=np.float64(self._settings.rtol),
            most_steps=np.int64(self._settings.most_steps),
            gives_up_if_stiff=np.bool_(self._settings.method == "auto"),
        )
        name = f"{method} {self._steps_a_round} {self._model.fingerprint}"
        with device.turn_to_solve:
            outcome = LaneSolutions(*run_compiled(name, partial(self.driver, method), device.handle, problem))
            status, reached, accepted, rejected, solved.regrown[members] = (
                np.asarray(array)[: len(members)] for array in outcome[1:]
            )
        count, length, _ = solved.states.shape
        if not device.accelerated or device.budget.ran_out:
            solved.put_states(members, np.asarray(outcome.states)[: len(members), :length])
        elif len(members) == count:  # all of them, though perhaps in another order
            solved.states = Resident(outcome.states, members.argsort(), range(length))
        else:
            solved.put_states(members, Resident(outcome.states, np.arange(len(members)), range(length)))
        self._pool.record(outcome.states)
        solved.steps[members], solved.rejected[members], solved.methods[members] = accepted, rejected, method
        return status, reached

    def driver(self, method: str) -> Callable[[LaneProblem], LaneSolutions]:
        from verifier_kernels.ode.driver import Driver
        from verifier_kernels.ode.rodas5p import Rodas5P
        from verifier_kernels.ode.tsit5 import UnrolledTsit5

        model = self._model
        solver = (
            Rodas5P(model.running.linearize, not model.reads_time) if method == STIFF else UnrolledTsit5()
        )
        driver = Driver(solver, partial(Tape(model, model.rate_exprs).rates, jnp), self._steps_a_round)

        def traced(problem: LaneProblem) -> LaneSolutions:
            times = jnp.broadcast_to(problem.times, (len(problem.times), len(problem.start)))
            try:
                return driver(problem._replace(times=times))
            except (ValueError, NotImplementedError) as problem:
                if isinstance(model.rates, tuple):
                    raise
                cause = f"JAX cannot batch or differentiate the model: {str(problem).partition(chr(10))[0]}"
                raise VerifierError(
                    cause, "try --method explicit or --backend numpy", path=model.path
                ) from None

        return traced


def _padded(task: Task, shares_times: bool) -> Task:
    """Times and breakpoints to a few fixed counts. A last breakpoint of inf is never passed.

    Times that all members share may be cut to one column: they are most of what a GPU would be sent.
    """
    count = len(task.times)
    step = max(16, 1 << max(count.bit_length() - 3, 0))
    times = task.times[:, :1] if shares_times and task.times.strides[1] == 0 else task.times
    times = times[np.minimum(np.arange(-(-count // step) * step), count - 1)]
    count = len(task.breakpoints)
    extra = 16 ** ((count.bit_length() + 3) // 4) - count if count else 0
    breakpoints = np.pad(task.breakpoints, ((0, extra), (0, 0)), constant_values=np.inf)
    return Task(task.start, times, task.initial, task.parameters, breakpoints, task.atol, task.longest_step)
