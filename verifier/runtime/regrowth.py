"""Solves again, with a far smaller atol, the members in which a state grew back from the solver's noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from verifier.runtime.solving import Solved, Solver, Task

_TIGHTENING, _MOST_ROUNDS = 1e-15, 12
_AGREEMENT = 100  # times the tolerance: two solves this close show that the growth had a real source


def settle_regrowth(solver: Solver, task: Task, solved: Solved, rtol: float) -> None:
    """Corrects `solved`, which holds trajectories."""
    members = np.setdiff1d(np.flatnonzero(solved.regrown.any(axis=1)), list(solved.failures))
    atol, regrown = task.atol[:, members], solved.regrown[members]
    for _ in range(_MOST_ROUNDS):
        if not len(members):
            return
        atol = np.where(regrown.T, np.maximum(atol * _TIGHTENING, 1e-290), atol)
        again = solver.solve(replace(task.of(members), atol=atol))
        old, new = np.asarray(solved.states[members]), np.asarray(again.states)
        allowed = rtol * abs(new).max(axis=1, keepdims=True) + task.atol.T[members, None]
        agrees = (abs(new - old) <= _AGREEMENT * allowed).all(axis=(1, 2))
        solved.put(members, again)
        still_open = ~agrees & again.regrown.any(axis=1)
        still_open[list(again.failures)] = False
        members, atol, regrown = members[still_open], atol[:, still_open], again.regrown[still_open]
    reason = "a state sinks below every absolute tolerance and grows back, so what follows is noise"
    solved.failures |= dict.fromkeys(members.tolist(), reason)
