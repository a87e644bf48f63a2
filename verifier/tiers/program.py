"""A model as numbered blocks of named variables: what tiers compute, and in which order they are compared."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.codegen.emission import Section
from verifier.codegen.unrolling import unrolled
from verifier.ir.blocks import Array, Assignment, Block, Function, Loop, Origin, Table
from verifier.ir.code import Builder, Code, Node, size_of
from verifier.ir.evaluation import Evaluator
from verifier.ir.expr import PARAMETERS, STATES, TIME, Expr, Name, Row
from verifier.ir.lowering import Lowering
from verifier.ir.model import Model
from verifier.ir.tape import model_leaves, model_lowering
from verifier.tiers.formula import formula, in_python_source


@dataclass(frozen=True, eq=False)
class Step:
    """One block. Its variables are the entries `rows` of `out`."""

    number: int
    block: Block
    rows: range
    read: Callable[[Name | Row], Node]
    tables: dict[str, list[Node]]
    made_by: str | None = None  # where the model has no block of its own for it

    def origin(self, row: int) -> Origin:
        if isinstance(self.block, Assignment):
            return self.block.origin
        if isinstance(self.block, Loop):
            return self.block.origins[row - self.rows.start]
        origin = self.block.rows[row - self.rows.start]
        if isinstance(self.block, Function) and (origin.path or "").endswith(".py"):
            with suppress(VerifierError):
                return in_python_source(origin, self._scalarised[1][row - self.rows.start])
        return origin

    @property
    def has_rows(self) -> bool:
        """Whether its one output is a table."""
        return isinstance(self.block, Table | Function)

    @cached_property
    def code(self) -> Code:
        """On scalars. It reads earlier variables as entries of "out"."""
        if isinstance(self.block, Function):
            return self._scalarised[0]
        tables = [name for name in self.block.inputs if name in self.tables]

        def leaf(variable: Name | Row) -> Node:
            if isinstance(variable, Name) and variable.name in tables:
                return Node("table", entry=tables.index(variable.name))
            return self.read(variable)

        lowering = Lowering(leaf)
        source = lowering.finish(lowering.block(self.block))
        return unrolled(source, [self.tables[name] for name in tables]) if self.has_rows else source.code

    @cached_property
    def _scalarised(self) -> tuple[Code, list[Any]]:
        from verifier.codegen.scalarise import scalarised

        assert isinstance(self.block, Function)
        inputs = [self.tables[it] if it in self.tables else self.read(Name(it)) for it in self.block.inputs]
        return scalarised(self.block, inputs)


def joined(steps: Sequence[Step]) -> Code:
    """The code of successive steps, with all their variables as its results."""
    builder = Builder()
    known: dict[Node, int] = {}
    for step in steps:
        places = builder.include(step.code, known)
        known.update(zip((Node("out", entry=row) for row in step.rows), places, strict=True))
    return builder.finish(known.values())


class TierProgram:
    """The model's blocks, then one for each derivative and each output that is not yet a variable."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.steps: list[Step] = []
        self._tables = {
            table.name: [Node(array, entry=at) for at in range(len(names))]
            for table, array, names in ((STATES, "y", model.states), (PARAMETERS, "p", model.parameters))
        }
        inputs = dict(
            zip(
                (*model.states, *model.parameters),
                (*self._tables[STATES.name], *self._tables[PARAMETERS.name]),
                strict=True,
            )
        )
        self._scalars = {TIME.name: Node("t"), **inputs}
        self._names: list[str] = []
        for block in model.blocks:
            self._add(block)
        rates = model.rates
        each = rates if isinstance(rates, tuple) else [Row(rates.name, at) for at in range(len(model.states))]
        derivatives = {f"d({state})/dt": rate for state, rate in zip(model.states, each, strict=True)}
        why = "the sum of the reactions' rates" if model.reactions else "the model's derivatives"
        rate_nodes = {name: self._node(name, expr, why, computed=True) for name, expr in derivatives.items()}
        outputs = {
            name: self._node(name, expr, "the model's outputs") for name, expr in model.outputs.items()
        }
        self.rate_rows = [node.entry for node in rate_nodes.values()]
        self._name_rows(outputs | rate_nodes)
        self.names = tuple(self._names)  # of the entries of `out`
        # Every name that a tier may use, with the entry that it stands for.
        self.entries = {name: Node("out", entry=row) for row, name in enumerate(self.names)}
        spelt_as_modelica = {f"der({state})": rate_nodes[f"d({state})/dt"] for state in model.states}
        for name, node in (spelt_as_modelica | rate_nodes | inputs | outputs).items():
            if node.op != "t":
                self.entries.setdefault(name, node)

    @cached_property
    def step_of(self) -> list[Step]:
        """By entry of `out`."""
        return [step for step in self.steps for _ in step.rows]

    @cached_property
    def size(self) -> int:
        return sum(size_of(step.code) for step in self.steps)

    @property
    def sections(self) -> list[Section]:
        """For an emitted function that fills `out`."""
        return [
            Section(f"block {it.number}", it.code, [f"out[{row}]" for row in it.rows]) for it in self.steps
        ]

    @cached_property
    def digest(self) -> str:
        parts = [step.code for step in self.steps]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def as_solves_do(self, xp: Any, t: Array, y: Array, p: Array) -> list[Array]:
        """Every variable, with tables and functions run on whole arrays."""
        found = iter(self._on_arrays(xp, model_leaves(t, y, p), y.shape[1:]))
        out: list[Array] = []
        for step in self.steps:
            out.extend(next(found) if step.has_rows else islice(found, len(step.rows)))
        return out

    def written_out(self, t: Array, y: Array, p: Array) -> list[Array]:
        """Every variable, from the steps' code on scalars, in NumPy."""
        return self._on_scalars(np, model_leaves(t, y, p))

    @cached_property
    def _on_arrays(self) -> Evaluator:
        lowering = model_lowering(self.model)
        return Evaluator(*lowering.finish([it for step in self.steps for it in lowering.block(step.block)]))

    @cached_property
    def _on_scalars(self) -> Evaluator:
        return Evaluator(joined(self.steps))

    def _read(self, expr: Name | Row) -> Node:
        return self._tables[expr.name][expr.index] if isinstance(expr, Row) else self._scalars[expr.name]

    def _add(self, block: Block, made_by: str | None = None, name: str | None = None) -> None:
        names = [name] if name else _variable_names(block)
        rows = range(len(self._names), len(self._names) + len(names))
        # A block may take the name of a state or a parameter, so it keeps what its inputs mean now.
        scalars = {read: self._scalars[read] for read in block.inputs if read in self._scalars}

        def read(expr: Name | Row) -> Node:
            return self._read(expr) if isinstance(expr, Row) else scalars[expr.name]

        self.steps.append(Step(len(self.steps), block, rows, read, self._tables, made_by))
        self._names += names
        nodes = [Node("out", entry=row) for row in rows]
        if isinstance(block, Table | Function):
            self._tables[block.output] = nodes
        else:
            self._scalars.update(zip(block.outputs, nodes, strict=True))

    def _node(self, name: str, expr: Expr, made_by: str, *, computed: bool = False) -> Node:
        if isinstance(expr, Name | Row) and (not computed or self._read(expr).op == "out"):
            return self._read(expr)
        origin = Origin(f"{name} = {formula(expr)}", self.model.path)
        self._add(Assignment(f"<{name}>", expr, origin), made_by, name)
        return self._scalars[f"<{name}>"]

    def _name_rows(self, public: dict[str, Node]) -> None:
        """A variable goes by the name that users know it by. No two share a name."""
        unnamed = {row for step in self.steps if step.has_rows for row in step.rows}
        # With --amounts, SBML's block S is known as [S].
        for row, name in enumerate(self._names):
            if name in public and public[name] != Node("out", entry=row):
                unnamed.add(row)
        for name, node in public.items():
            if node.op == "out" and node.entry in unnamed:
                self._names[node.entry] = name
                unnamed.remove(node.entry)
        seen = Counter[str]()
        for row, name in enumerate(self._names):
            seen[name] += 1
            if seen[name] > 1:
                self._names[row] = f"{name}#{seen[name]}"


@lru_cache(maxsize=8)
def program_of(model: Model) -> TierProgram:
    return TierProgram(model)


def _variable_names(block: Block) -> Sequence[str]:
    """Rows that name themselves keep their names when others are added or removed."""
    if not isinstance(block, Table | Function):
        return block.outputs
    return getattr(block.rows, "names", None) or [f"{block.output}[{row}]" for row in range(len(block.rows))]
