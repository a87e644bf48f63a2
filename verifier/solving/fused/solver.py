"""Solves with the fused kernel: explicitly first, then the stiff members, then those whose LU must pivot."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from verifier.codegen.kernel_source import KernelChoice
from verifier.ir.model import Model
from verifier.solving.fused.device import JOB, FusedDevice
from verifier.solving.interface import EXPLICIT, STIFF, Settings, Solved, Task, step_too_small, too_many_steps
from verifier.solving.watching import RECORD_FIELDS, Watch, Watched
from verifier_kernels.ode import Status
from verifier_kernels.ops import Array

_MOST_STATES_FOR_BOTH = 200  # beyond, a stiff kernel takes too long to make one that may not be needed


class FusedSolver:
    """A member's result depends on neither the other members nor the lane that it falls to."""

    can_watch = True

    def __init__(self, model: Model, settings: Settings, device: FusedDevice, members: int) -> None:
        self._model, self._settings, self._device = model, settings, device
        self._layout = device.layout(members)
        self.members_a_call = device.members_a_call(self._layout)
        self._compiles_both = self._layout == "one lane" and len(model.states) <= _MOST_STATES_FOR_BOTH

    def solve(self, task: Task, watch: Watch | None = None) -> Solved:
        method = self._settings.method
        is_stiff = method == "stiff" or (method == "auto" and self._model.stiff)
        compared = None if task.comparison is None else task.comparison.variables
        choice = KernelChoice(
            is_stiff, self._layout, watch and watch.checks, compared=compared, kept=task.variables
        )
        if method == "auto" and not is_stiff and self._compiles_both:
            self._compile_both_methods(choice)
        solved, status, reached = self._call(choice, task, watch)

        def again(members: Array, choice: KernelChoice) -> None:
            nonlocal solved, status, reached
            if len(members) == len(status):
                solved, status, reached = self._call(choice, task, watch)
            elif len(members):
                part, status[members], reached[members] = self._call(choice, task.of(members), watch)
                solved.put(members, part)

        if method == "auto" and not is_stiff:
            again(np.flatnonzero(status != Status.DONE), replace(choice, is_stiff=True))
        pivoting = replace(choice, is_stiff=True, pivots=True, layout=self._device.layout(1))
        again(np.flatnonzero(status == Status.BAD_PIVOT), pivoting)
        for member in np.flatnonzero(status != Status.DONE).tolist():
            if status[member] == Status.TOO_MANY_STEPS:
                solved.failures[member] = too_many_steps(reached[member], self._settings.most_steps)
            else:
                solved.failures[member] = step_too_small(reached[member])
        return solved

    def _compile_both_methods(self, explicit: KernelChoice) -> None:
        """A single solve mostly waits for the compiler, and most models prove stiff."""
        self._compiles_both = False
        with ThreadPoolExecutor(1, "verifier") as pool:
            pool.submit(self._device.kernel, self._model, replace(explicit, is_stiff=True))
            self._device.kernel(self._model, explicit)

    def _call(self, choice: KernelChoice, task: Task, watch: Watch | None) -> tuple[Solved, Array, Array]:
        """With each member's status, and the time that it reached."""
        kernel = self._device.kernel(self._model, choice)
        (states, members), times = task.initial.shape, len(task.times)
        padded = -(-times // kernel.lanes) * kernel.lanes
        shares_times = task.times.strides[1] == 0
        own_times = task.times[:, :1] if shares_times else task.times

        job = np.zeros((), JOB)
        job["members"], job["breakpoints"] = members, len(task.breakpoints)
        job["times"], job["padded_times"], job["times_apart"] = times, padded, 0 if shares_times else padded
        job["rtol"], job["most_steps"] = self._settings.rtol, self._settings.most_steps
        job["gives_up_if_stiff"] = self._settings.method == "auto" and not choice.is_stiff
        inputs = {
            "start": task.start,
            "output_times": own_times.T[:, np.minimum(np.arange(padded), times - 1)],
            "initial": task.initial,
            "parameters": task.parameters,
            "breakpoint_times": task.breakpoints,
            "atol": task.atol,
            "longest_step": task.longest_step,
        }
        trajectories = compared = None
        if task.comparison is not None:
            inputs["given"] = task.comparison.given(padded)
            found, trajectories, compared = task.comparison.room(states, times, padded)
        elif watch is not None:
            inputs["given"], found = watch.limits, np.empty((len(watch.limits), RECORD_FIELDS, members))
        else:
            inputs["given"] = np.empty(0)
            shape = members, times, len(choice.kept.results) if choice.kept else states
            fits = task.room is not None and task.room.shape == shape and task.room.flags.c_contiguous
            found = trajectories = task.room if fits else np.empty(shape)
        endings, regrown = np.zeros((4, members)), np.zeros((states, members), np.bool_)
        kernel.run(
            job,
            {name: np.ascontiguousarray(array, np.float64) for name, array in inputs.items()},
            {"found": found, "endings": endings, "regrown": regrown},
        )

        status, reached, accepted, rejected = endings
        solved = Solved(
            states=trajectories,
            steps=accepted.astype(np.int64),
            rejected=rejected.astype(np.int64),
            methods=np.full(members, STIFF if choice.is_stiff else EXPLICIT, "U12"),
            regrown=regrown.T,
            watched=None if watch is None else Watched(found),
            compared=compared,
            has_variables=choice.kept is not None,
        )
        return solved, status, reached
