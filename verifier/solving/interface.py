"""The one interface of SciPy, diffrax and the fused kernel. Members are on the last axis until the result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

import numpy as np

from verifier.ir.code import Code
from verifier_kernels.ops import Array

if TYPE_CHECKING:
    from verifier.solving.comparing import Comparisons, RunsToCompare
    from verifier.solving.watching import Watch, Watched

Method: TypeAlias = Literal["auto", "explicit", "stiff"]

EXPLICIT, STIFF = "Tsit5", "Rodas5P"


class TooSlow(Exception):
    """SciPy has done as much work as it was given, and another engine should take the task."""


@dataclass(frozen=True)
class Settings:
    method: Method
    rtol: float
    most_steps: int


@dataclass(frozen=True)
class Task:
    """Members that are fit to solve: finite states, and times that ascend from `start`."""

    start: Array  # (members,)
    times: Array  # (times, members)
    initial: Array  # (states, members), as is `atol`
    parameters: Array
    breakpoints: Array  # (any, members), ascending and padded with inf; the rates jump just after each
    atol: Array
    longest_step: Array
    comparison: RunsToCompare | None = None  # for a solver that can watch; any other passes over it
    variables: Code | None = None  # which such a solver keeps in place of the states
    room: Array | None = None  # (members, times, any): such a solver may keep the trajectories there

    def of(self, members: Array) -> Task:
        comparison = self.comparison.of(members) if self.comparison and np.ndim(members) else None
        return Task(
            start=self.start[..., members],
            times=times_of(self.times, members),
            initial=self.initial[:, members],
            parameters=self.parameters[:, members],
            breakpoints=self.breakpoints[:, members],
            atol=self.atol[:, members],
            longest_step=self.longest_step[..., members],
            comparison=comparison,
            variables=self.variables,
        )


def times_of(times: Array, members: Array) -> Array:
    """Times that all members share stay one column in memory."""
    if times.strides[1] or np.ndim(members) == 0:
        return times[:, members]
    return np.broadcast_to(times[:, :1], (len(times), len(members)))


@dataclass
class Solved:
    states: Array  # (members, times, states), in NumPy or a `Resident`; void for failed members
    steps: Array
    rejected: Array
    methods: Array  # the name of the one that each member ended with
    regrown: Array  # (members, states): it sank below its atol's reach and came back
    failures: dict[int, str] = field(default_factory=dict)
    watched: Watched | None = None  # in place of the states, which are then None
    compared: Comparisons | None = None  # beside the states, if the solver ran the task's comparison
    has_variables: bool = False  # `states` holds the task's variables

    @classmethod
    def blank(cls, task: Task) -> Solved:
        members = len(task.start)
        states = np.empty((members, len(task.times), len(task.initial)))
        return cls(
            states,
            np.zeros(members, np.int64),
            np.zeros(members, np.int64),
            np.full(members, "", "U12"),
            np.zeros((members, len(task.initial)), np.bool_),
        )

    def put(self, members: Array, again: Solved) -> None:
        """Replaces these members' results with those of a second solve of them."""
        if self.watched is not None and again.watched is not None:
            self.watched.records[..., members] = again.watched.records
        else:
            self.put_states(members, again.states)
        if self.compared is not None and again.compared is not None:
            self.compared.put(members, again.compared)
        else:
            self.compared = None
        self.steps[members], self.rejected[members] = again.steps, again.rejected
        self.methods[members], self.regrown[members] = again.methods, again.regrown
        self.failures |= {int(members[place]): reason for place, reason in again.failures.items()}

    def put_states(self, members: Array, states: Array) -> None:
        if isinstance(self.states, np.ndarray):
            self.states[members] = np.asarray(states)
        else:
            self.states = self.states.assigned(members, states)


class Solver(Protocol):
    @property
    def members_a_call(self) -> int: ...

    @property
    def can_watch(self) -> bool:
        """Whether it can run checks on the way."""

    def solve(self, task: Task, watch: Watch | None = None) -> Solved:
        """Each member's trajectory, or only its extremes if there is a `watch` and the solver can keep it."""


def step_too_small(t: float) -> str:
    return f"the step size fell to nothing at t={t:.10g}: the solution blows up or is undefined there"


def too_many_steps(t: float, most: int) -> str:
    return f"{most:,} steps reached only t={t:.10g}; raise --max-steps, or look for a rate that chatters"
