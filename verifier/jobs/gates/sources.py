"""Gets one side's results: reads its file, runs its command first, or solves its model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.spelling import match_names
from verifier.ir.model import Model
from verifier.jobs.gates.commands import run_command, written_anew
from verifier.jobs.gates.outcomes import Unmeasurable
from verifier.jobs.gates.results import Frame, Results, read_results
from verifier.jobs.gates.runtimes import NUMPY_DEVICE, Found, probe, solver_runtimes
from verifier.jobs.gates.spec import Gate, ModelProblem, ResultSource
from verifier.jobs.solve.api import Solution, solve
from verifier.models.loading import load_model
from verifier.runtime.backend import choose_backend


@dataclass(frozen=True)
class Solving:
    """The flags for solves. They win over the gate file."""

    backend: str = "auto"
    solver_rtol: float | None = None
    solver_atol: float | None = None

    def keywords(self, problem: ModelProblem) -> dict[str, Any]:
        flags = {"solver_rtol": self.solver_rtol, "solver_atol": self.solver_atol}
        return dict(problem.solver) | {key: value for key, value in flags.items() if value is not None}


class Producer:
    """Knows its runtimes before it runs anything, so a wrong one can be refused or named."""

    def __init__(
        self,
        gate: Gate,
        side: ResultSource,
        solving: Solving,
        recorded: Mapping[str, Found],
        for_baseline: bool,
    ) -> None:
        self._gate, self.side, self.solving = gate, side, solving
        self._probed = probe(gate, side, for_baseline)
        self.backend = "numpy"
        self.solution: Solution | None = None
        self._model = None if side.problem is None else model_of(gate, side.problem)
        if self._model is not None:
            self.backend = _backend(solving.backend, self._model, recorded.get("device"))

    @property
    def runtimes(self) -> dict[str, Found]:
        """After a solve, those of the backend that really did it."""
        if self._model is None or self.side.problem is None:
            return self._probed
        traced = bool(_split(self.side.problem.model)[1]) and not self._model.needs_numpy
        return solver_runtimes(self.backend, traced) | self._probed

    def results(self) -> Results:
        gate, side = self._gate, self.side
        if self._model is not None and side.problem is not None:
            return self._solved(self._model, side.problem)
        path = gate.path(side.results or "")
        if side.run:
            with written_anew(path):
                run_command(side.run, gate.folder, side.timeout)
        return read_results(gate, path)

    def _solved(self, model: Model, problem: ModelProblem) -> Results:
        extent = self._gate.extent
        assert extent.t_end is not None and extent.points is not None
        wanted = [quantity.variable for quantity in self._gate.quantities]
        wanted += self._gate.audit.keywords.get("variables", ()) if self._gate.audit else ()
        variables = dict.fromkeys([*model.default_outputs, *match_names(wanted, model.variables).values()])
        keywords: dict[str, Any] = self.solving.keywords(problem) | {"backend": self.backend}
        if self.backend != "numpy":  # baselines name the versions of JAX and diffrax that made them
            keywords["engine"] = "diffrax"
        self.solution = solution = solve(
            model,
            np.linspace(extent.t_start or 0.0, extent.t_end, extent.points),
            set=problem.settings,
            variables=list(variables),
            **keywords,
        )
        self.backend = solution.backend
        if not solution:
            raise Unmeasurable(
                "solve_failed", f"the solve failed: {solution.reason}", severity="inconclusive"
            )
        return Results("t", solution.variables, (Frame(solution.times, solution.values.T, None),))


def model_of(gate: Gate, problem: ModelProblem) -> Model:
    path, function = _split(problem.model)
    # A mechanism that is not beside the gate file may be one of Cantera's own.
    is_local = os.path.lexists(gate.path(path)) or not path.lower().endswith((".yaml", ".yml"))
    source = gate.path(path) + function if is_local or os.path.dirname(path) else path
    return load_model(source, amounts=problem.amounts, reactor=problem.reactor)


def model_file(gate: Gate, problem: ModelProblem) -> str:
    path = gate.path(_split(problem.model)[0])
    return path if os.path.lexists(path) else model_of(gate, problem).path or path


def _split(model: str) -> tuple[str, str]:
    """The file, and `:name` for a function."""
    path, colon, name = model.rpartition(":")
    return (path, colon + name) if path.endswith(".py") else (model, "")


def _backend(asked: str, model: Model, device: Found | None) -> str:
    """`auto` does not pick by speed here: a choice that changed between runs would itself be a skew."""
    if asked != "auto":
        return asked
    if model.needs_numpy or (device is not None and device.version == NUMPY_DEVICE):
        return "numpy"
    if device is not None and device.version.startswith("gpu"):
        with suppress(VerifierError):
            return choose_backend("gpu").name
    return "cpu"
