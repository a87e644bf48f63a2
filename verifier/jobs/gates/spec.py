"""A gate, as its file defines it. Paths are as written there; `Gate.path` resolves them."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from verifier.base.errors import VerifierError

SOLVER_RUNTIMES = ("jax", "diffrax", "numpy", "scipy", "device")


@dataclass(frozen=True)
class Quantity:
    name: str
    kind: str
    variable: str
    options: Mapping[str, Any]  # of the kind, defaults included
    expect: float | None
    exact: str | None  # a name in the gate's exact solution
    above: float | None
    below: float | None
    rtol: float
    atol: float
    bitwise: bool

    @property
    def reference(self) -> str:
        if self.above is not None or self.below is not None:
            return "bounds"
        return "expect" if self.expect is not None else "exact" if self.exact is not None else "baseline"

    @property
    def definition(self) -> dict[str, Any]:
        return {self.kind: self.variable, **self.options}


@dataclass(frozen=True)
class ModelProblem:
    """A model, and what is asked of it."""

    model: str
    settings: Mapping[str, float | str]
    reactor: Any
    amounts: bool
    solver: Mapping[str, Any]  # keywords of `solve`

    @property
    def definition(self) -> dict[str, Any]:
        parts = {
            "model": self.model,
            "set": dict(self.settings),
            "reactor": self.reactor,
            "amounts": self.amounts,
        }
        return {key: value for key, value in parts.items() if value}


@dataclass(frozen=True)
class ResultSource:
    """Where results come from: a file, a command that writes that file, or a solve."""

    results: str | None
    run: tuple[str, ...]
    problem: ModelProblem | None
    timeout: float

    @property
    def definition(self) -> dict[str, Any]:
        if self.problem is not None:
            return self.problem.definition | dict(self.problem.solver)
        return {"results": self.results, **({"run": list(self.run)} if self.run else {})}


@dataclass(frozen=True)
class Runtime:
    name: str
    command: tuple[str, ...]  # empty for one of SOLVER_RUNTIMES
    pin: str | None
    baseline_only: bool


@dataclass(frozen=True)
class Extent:
    """What a run must cover, which for a model is what to solve."""

    t_start: float | None = None
    t_end: float | None = None
    points: int | None = None
    span: tuple[float, float] | None = None  # of a profile


@dataclass(frozen=True)
class Audit:
    reference: str | None
    problem: ModelProblem | None
    keywords: Mapping[str, Any]  # of `overlay`


@dataclass(frozen=True)
class Gate:
    file: str
    name: str
    sentinel: str
    side: ResultSource
    quantities: tuple[Quantity, ...]
    extent: Extent
    axis: str | None  # of a profile; None for a time series
    time_column: str | None
    species: tuple[str, ...]
    baseline: str | None
    baseline_side: ResultSource | None  # None where the baseline is a run of `side`
    inputs: tuple[str, ...]
    runtimes: tuple[Runtime, ...]
    audit: Audit | None
    exact: Mapping[str, Any] = field(default_factory=dict)  # one key, which is its kind

    @property
    def folder(self) -> str:
        return os.path.dirname(self.file) or os.curdir

    @property
    def regenerate(self) -> str:
        """As a remedy."""
        file = os.path.join(os.curdir, self.file) if self.file.startswith("-") else self.file
        return f"make it with: {shlex.join(['verifier', 'baseline', file, self.name])}"

    @property
    def runs_in_process(self) -> bool:
        """Whether it has a model or a function, and not only files and commands."""
        sources = (self.side, self.baseline_side, self.audit)
        return "function" in self.exact or any(one and one.problem for one in sources)

    @property
    def audits_baseline_run(self) -> bool:
        """Whether the overlay's reference is the file that the baseline is taken from."""
        audit, side = self.audit, self.baseline_side
        return audit is not None and side is not None and self.is_same_file(audit.reference, side.results)

    def path(self, written: str) -> str:
        return os.path.join(os.path.dirname(self.file), written)

    def is_same_file(self, one: str | None, other: str | None) -> bool:
        return bool(one and other and os.path.realpath(self.path(one)) == os.path.realpath(self.path(other)))


@dataclass(frozen=True)
class BrokenGate:
    """One that cannot be run. It does not stop the others."""

    name: str
    sentinel: str
    error: VerifierError
