"""`verifier solve`: reference trajectories for one member or many."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verifier.base.errors import VerifierError
from verifier.base.findings import SolverReport
from verifier.ir.model import Model
from verifier.models.loading import ModelSource, load_model
from verifier.results.writing import Header, Trajectory, trajectory_file
from verifier.runtime.running import hearing_ctrl_c
from verifier.runtime.threads import ordered_map
from verifier.solving.ensemble import (
    RTOL_FOR_MANY,
    RTOL_FOR_ONE,
    EnsembleSolver,
    SolverOptions,
    chosen_variables,
)
from verifier.solving.output_times import shared_times, times_as_floats
from verifier.solving.population import Members, Population, Setting, from_table, single
from verifier_kernels.ops import Array


@dataclass(frozen=True, eq=False)
class Solution:
    """True only if the solve succeeded. Otherwise every value is NaN, and `reason` says why."""

    times: NDArray[np.float64]
    variables: tuple[str, ...]
    values: NDArray[np.float64]  # (times, variables)
    success: bool
    reason: str | None
    steps: int
    backend: str
    backend_reason: str
    solver: SolverReport
    model_hash: str
    settings: Mapping[str, float]
    device: str
    notes: tuple[str, ...]
    engine: str = ""
    engine_reason: str = ""

    def __bool__(self) -> bool:
        return self.success

    def __getitem__(self, variable: str) -> NDArray[np.float64]:
        return self.values[:, _place(self.variables, variable)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As CSV, JSONL or NPZ, by the ending."""
        if not self.success:
            raise VerifierError(f"the solve failed: {self.reason}", "there is nothing to save")
        with trajectory_file(path, Header(self.times, self.variables, self.model_hash, False)) as write:
            write(Trajectory(self.values, settings=self.settings))


@dataclass(frozen=True, eq=False)
class EnsembleSolution:
    """True only if every member succeeded. One that failed has NaN for every value."""

    times: NDArray[np.float64]  # (times,) or (members, times), as given
    variables: tuple[str, ...]
    values: NDArray[np.float64]  # (members, times, variables)
    success: NDArray[np.bool_]
    reasons: Mapping[int, str]
    steps: NDArray[np.int64]
    backend: str
    backend_reason: str
    solver: SolverReport
    device: str
    notes: tuple[str, ...]
    engine: str = ""
    engine_reason: str = ""

    def __bool__(self) -> bool:
        return not self.reasons

    def __getitem__(self, variable: str) -> NDArray[np.float64]:
        return self.values[..., _place(self.variables, variable)]


def solve(
    model: ModelSource,
    times: ArrayLike,
    *,
    set: Mapping[str, Setting] | None = None,
    variables: str | Iterable[str] | None = None,
    t_start: float | None = None,
    **options: Unpack[SolverOptions],
) -> Solution:
    """Solve from `t_start`, or from the first of the times. `set` changes parameters and initial values."""
    model = load_model(model)
    population = single(model, set)
    many = _solve(model, population, shared_times(times, t_start), variables, t_start, RTOL_FOR_ONE, options)
    return Solution(
        *(many.times, many.variables, many.values[0], bool(many), many.reasons.get(0), int(many.steps[0])),
        *(many.backend, many.backend_reason, many.solver, model.hash, population.fixed),
        device=many.device,
        notes=many.notes,
        engine=many.engine,
        engine_reason=many.engine_reason,
    )


def solve_ensemble(
    model: ModelSource,
    times: ArrayLike,
    members: Members,
    *,
    set: Mapping[str, Setting] | None = None,
    variables: str | Iterable[str] | None = None,
    t_start: ArrayLike | None = None,
    **options: Unpack[SolverOptions],
) -> EnsembleSolution:
    """Solve every member: `members` maps names to a value for each, or is the path of such a table.

    `times` is (times,) or (members, times), and `t_start` one time or one for each member.
    """
    model = load_model(model)
    population = from_table(model, members, set)
    grid, starts = times_as_floats(times), None if t_start is None else times_as_floats(t_start)
    if grid.ndim != 2:
        grid = shared_times(grid, None if starts is None or starts.ndim else starts)
    elif len(grid) != population.count or not grid.size:
        raise VerifierError(f"times is {grid.shape} for {population.count} members", "give a row for each")
    if starts is not None and starts.shape not in ((), (population.count,)):
        raise VerifierError("t_start does not fit the members", "give one time, or one for each")
    return _solve(model, population, grid, variables, t_start, RTOL_FOR_MANY, options)


def _place(variables: tuple[str, ...], name: str) -> int:
    if name not in variables:
        raise KeyError(name)
    return variables.index(name)


def _solve(
    model: Model,
    population: Population,
    times: Array,
    wanted: str | Iterable[str] | None,
    start: Any,
    default_rtol: float,
    options: SolverOptions,
) -> EnsembleSolution:
    variables, count = chosen_variables(model, wanted), population.count
    solver = EnsembleSolver(model, variables, count, times.shape[-1], default_rtol, options)
    grid = np.broadcast_to(times, (count, times.shape[-1])).T
    starts = grid[0] if start is None else np.broadcast_to(np.asarray(start, np.float64), count)
    values = np.empty((count, len(grid), len(variables)))
    steps = np.zeros(count, np.int64)
    reasons: dict[int, str] = {}

    def work(members: range) -> tuple[dict[int, str], SolverReport]:
        some = slice(members.start, members.stop)
        block = solver.block(population.given(members), starts[some], grid[:, some], room=values[some])
        solved = np.asarray(block.values)
        if not np.may_share_memory(solved, values):
            values[some][block.solved] = solved
        steps[some][block.solved] = block.steps
        # Not the block, which would hold a GPU's memory while it waits.
        return block.failures, block.statistics

    blocks = population.blocks(solver.members_a_block)
    statistics = []
    backend, results = solver.backend, ordered_map(work, blocks, solver.threads)
    try:
        for members, (failures, part) in zip(blocks, hearing_ctrl_c(results, backend), strict=True):
            reasons |= {members[place]: reason for place, reason in sorted(failures.items())}
            statistics.append(part)
    except BaseException:
        backend.stop()
        raise
    success = np.ones(count, np.bool_)
    success[list(reasons)], values[list(reasons)] = False, np.nan
    return EnsembleSolution(
        times,
        variables,
        values,
        success,
        reasons,
        steps,
        backend.name,
        backend.reason,
        SolverReport.of_all(statistics),
        backend.device,
        backend.notes,
        backend.engine,
        backend.engine_reason,
    )
