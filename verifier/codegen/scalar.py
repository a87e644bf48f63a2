"""A model as one piece of straight-line code on scalars."""

from __future__ import annotations

from collections.abc import Sequence

from verifier.ir.blocks import Table
from verifier.ir.code import Builder, Code, Node
from verifier.ir.expr import PARAMETERS, STATES, TIME, Expr, Name, Row
from verifier.ir.lowering import lowered, lowered_block
from verifier.ir.model import Model


def scalar_code(model: Model, exprs: Sequence[Expr]) -> Code:
    """Code for the expressions, whose leaves are "const", "t" and the entries of "y" and "p".

    The name of a table stands for all its rows, so `model.rate_exprs` gives a result for each state. Only a
    user's function needs JAX; it raises VerifierError if that cannot be written out.
    """
    builder = Builder()
    scalars = {TIME.name: builder.add(Node("t"))}
    tables: dict[str, list[int]] = {}
    for table, leaf, names in ((STATES, "y", model.states), (PARAMETERS, "p", model.parameters)):
        tables[table.name] = [builder.add(Node(leaf, entry=entry)) for entry in range(len(names))]
        scalars.update(zip(names, tables[table.name], strict=True))

    def read(variable: Name | Row) -> int:
        if isinstance(variable, Row):
            return tables[variable.name][variable.index]
        return scalars[variable.name]

    for block in model.blocks_for(exprs):
        if isinstance(block, Table):
            inputs = [tables[name] if name in tables else scalars[name] for name in block.inputs]
            tables[block.output] = _traced(builder, block, inputs)
        else:
            scalars.update(zip(block.outputs, lowered_block(builder, block, read), strict=True))
    each: list[Expr] = []
    for expr in exprs:
        if isinstance(expr, Name) and expr.name in tables:
            each += [Row(expr.name, index) for index in range(len(tables[expr.name]))]
        else:
            each.append(expr)
    return builder.finish(lowered(builder, each, read))


def _traced(builder: Builder, block: Table, inputs: Sequence[int | list[int]]) -> list[int]:
    from verifier.codegen.scalarise import scalarised

    known: dict[Node, int] = {}

    def stand_in(place: int) -> Node:
        known[node := Node("in", entry=place)] = place
        return node

    leaves = [stand_in(it) if isinstance(it, int) else [*map(stand_in, it)] for it in inputs]
    return builder.include(scalarised(block, leaves)[0], known)
