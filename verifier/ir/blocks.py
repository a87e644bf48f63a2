"""Blocks: the steps of a model, each with the text and line that it came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from types import ModuleType
from typing import NamedTuple, TypeAlias

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.ir.expr import Expr, names_in
from verifier_kernels.arrays import Array


class Origin(NamedTuple):
    text: str  # the equation as people read it, or what made it
    path: str | None = None
    line: int | None = None
    column: int | None = None


@dataclass(frozen=True)
class Assignment:
    output: str
    expr: Expr
    origin: Origin

    @property
    def inputs(self) -> Iterable[str]:
        return sorted(names_in(self.expr))

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.output,)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Many like equations as one formula, which compiles far faster than as many scalars."""

    output: str
    formula: Expr  # see `verifier.ir.tables`
    rows: Sequence[Origin]  # one for each row of the output

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(sorted(names_in(self.formula)))

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.output,)


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """A user's Python function, whose output is a table. Only tracing it shows what it computes."""

    output: str
    inputs: tuple[str, ...]
    compute: Callable[..., Array]  # (xp, *inputs)
    rows: Sequence[Origin]  # one for each row of the output

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.output,)

    def on_arrays(self, xp: ModuleType, members: tuple[int, ...], *inputs: Array) -> Array:
        return self.compute(xp, *inputs)


@dataclass(frozen=True, eq=False, repr=False)
class Iteration:
    """Means `carried = start`, then at most `limit` times: `if stop: break`, `carried = step` all at once."""

    carried: tuple[str, ...]  # known only inside their loop
    start: tuple[Expr, ...]
    stop: Expr
    step: tuple[Expr, ...]
    limit: int


@dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """Equations that are solved together. `verifier.ir.loops` makes these.

    The method is spelt out as expressions, so whatever evaluates them in order gets the same bits. They
    share nodes heavily: go through them with `walk`.
    """

    outputs: tuple[str, ...]
    origins: tuple[Origin, ...]  # for each output, the equation that is matched to it
    residuals: tuple[Expr, ...]  # likewise, its left side minus its right. For analysis: they read `outputs`
    iteration: Iteration | None  # None if the equations are linear
    # For each output, from the inputs and the last carried values; NaN if no solution was found. They take
    # one more Newton step, so their derivatives are right with the carried values held constant.
    results: tuple[Expr, ...]

    @cached_property
    def exprs(self) -> tuple[Expr, ...]:
        """All that is evaluated."""
        inner = self.iteration
        return self.results if inner is None else (*inner.start, inner.stop, *inner.step, *self.results)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(sorted(names_in(*self.exprs) - {*(self.iteration.carried if self.iteration else ())}))


Block: TypeAlias = Assignment | Loop | Table | Function


def needed_for(names: Iterable[str], blocks: Sequence[Block]) -> list[Block]:
    """Those of the ordered blocks that the names depend on."""
    wanted, kept = set(names), []
    for block in reversed(blocks):
        if not wanted.isdisjoint(block.outputs):
            wanted.update(block.inputs)
            kept.append(block)
    return kept[::-1]


def in_order(assignments: Iterable[Assignment]) -> tuple[Assignment, ...]:
    """Each after those that it reads."""
    by_output = {assignment.output: assignment for assignment in assignments}
    graph = {name: [read for read in block.inputs if read in by_output] for name, block in by_output.items()}
    try:
        return tuple(by_output[name] for name in TopologicalSorter(graph).static_order())
    except CycleError as problem:
        cycle = problem.args[1][1:]
        origin = by_output[cycle[0]].origin
        raise VerifierError(
            f"{listed(cycle)} depend on each other" if len(cycle) > 1 else f"{cycle[0]} depends on itself",
            "break the loop",
            path=origin.path,
            line=origin.line,
        ) from None
