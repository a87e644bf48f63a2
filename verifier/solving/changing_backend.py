"""The backend of `--engine auto`: it changes to another engine if the first proves slow or cannot run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.model import Model
from verifier.runtime.backend import Backend
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving.backends import solver_on
from verifier.solving.fused.device import KernelUnavailable, Stopped
from verifier.solving.interface import Settings, Solved, Solver, Task, TooSlow
from verifier.solving.watching import Watch, Watched


class ChangingBackend(NumpyBackend):
    """Its name, engine, device and reason are those of the engine that it has come to."""

    def __init__(self, first: Backend, others: Sequence[Callable[[], Backend]]) -> None:
        """The others are made only when they are needed. One that raises is passed over."""
        super().__init__(first.reason)
        self._others, self._lock = list(others), threading.Lock()
        self._is_stopped = False
        self._take(first)

    def solver(self, model: Model, settings: Settings, members: int, times: int) -> Solver:
        return _ChangingSolver(self, lambda backend: solver_on(backend, model, settings, members, times))

    def stop(self) -> None:
        self._is_stopped = True
        self.present.stop()

    def leave(self, backend: Backend, trouble: TooSlow | KernelUnavailable) -> None:
        """Several threads may meet the same trouble. SciPy goes on if nothing else can run."""
        with self._lock:
            if self._is_stopped:  # Ctrl-C at a terminal ends the compiler too
                raise Stopped
            while self.present is backend and self._others:
                with suppress(VerifierError):
                    following = self._others.pop(0)()
                    if isinstance(trouble, TooSlow):
                        following.engine_reason = "the job began in SciPy, which proved slow"
                    else:
                        explain_missing_kernel(following, trouble)
                    self._take(following)
            if self.present is backend and not isinstance(trouble, TooSlow):
                raise trouble

    def _take(self, backend: Backend) -> None:
        self.present = backend
        self.name, self.device, self.accelerators = backend.name, backend.device, backend.accelerators
        self.reason, self.engine, self.engine_reason = backend.reason, backend.engine, backend.engine_reason
        self.notes = tuple(dict.fromkeys([*self.notes, *backend.notes]))


def explain_missing_kernel(backend: Backend, error: VerifierError) -> None:
    if backend.engine == "fused":
        backend.engine_reason = "it is expected to finish first"
        backend.add_note(f"the GPU failed, so the job went on with the CPU: {error.message}")
        return
    backend.engine_reason = f"the fused engine cannot run: {error.cause}"
    if isinstance(error, KernelUnavailable):  # and not the model's own doing
        backend.add_note(f"a slower engine solved this: {error.message}")


class _ChangingSolver:
    def __init__(self, owner: ChangingBackend, make: Callable[[Backend], Solver]) -> None:
        self._owner, self._make = owner, make
        first = make(owner.present)
        self._solvers = {owner.present: first}
        self.members_a_call, self.can_watch = first.members_a_call, first.can_watch

    def solve(self, task: Task, watch: Watch | None = None) -> Solved:
        while True:
            backend = self._owner.present
            try:
                with backend.scope():
                    if backend not in self._solvers:
                        self._solvers[backend] = self._make(backend)
                    if watch is not None and not self._solvers[backend].can_watch:
                        return _left_undecided(task, watch)
                    solved = self._solvers[backend].solve(task, watch)
                    if solved.states is not None:
                        solved.states = np.asarray(solved.states)
            except (TooSlow, KernelUnavailable) as trouble:
                self._owner.leave(backend, trouble)
            else:
                self._owner.device = backend.device
                return solved


def _left_undecided(task: Task, watch: Watch) -> Solved:
    """A watched task may be far too large for trajectories. The caller then asks for them in small blocks."""
    blank = Solved.blank(replace(task, times=task.times[:0]))
    return replace(blank, states=None, watched=Watched.undecided(watch, len(task.start)))
