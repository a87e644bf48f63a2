"""Lowering turns expressions and blocks into straight-line code, and keeps the written order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from verifier.ir.blocks import Assignment, Block, Iteration, Loop, Table
from verifier.ir.code import Builder, Code, Node, Rounds
from verifier.ir.expr import Across, Call, Expr, Name, Number, Row, RowOperation, names_in, walk
from verifier.ir.operations import FOLDED, LOGICAL

Read: TypeAlias = Callable[[Name | Row], int]  # gives the place of the node that holds a variable


class ArrayCode(NamedTuple):
    """Code in which a value may be a whole table. It has three more kinds of node.

    "table" is a leaf, "row" is the row `entry` of its argument, and "across" is `operations[entry]`.
    """

    code: Code
    operations: tuple[RowOperation, ...]


class Lowering:
    """Adds blocks and expressions to one piece of code. An output hides an earlier variable of its name."""

    def __init__(self, leaf: Callable[[Name | Row], Node]) -> None:
        """`leaf` gives the node for a variable that no block defines."""
        self._builder = Builder()
        self._leaf = leaf
        self._defined: dict[str, int] = {}

    def code_for(self, exprs: Sequence[Expr], blocks: Sequence[Block]) -> ArrayCode:
        """Adds the blocks, and returns the finished code for expressions that may read their outputs."""
        for block in blocks:
            self.block(block)
        return self.finish(self._expressions(exprs))

    def block(self, block: Block) -> list[int]:
        """Adds the block, and returns the place of each output."""
        if isinstance(block, Assignment):
            places = self._expressions([block.expr])
        elif isinstance(block, Table):
            places = self._expressions([block.formula])
        elif isinstance(block, Loop):
            if block.iteration is not None:
                self._defined |= _lower_iteration(self._builder, block.iteration, self._read)
            places = self._expressions(block.results)
        else:
            places = [self._builder.across(block, *self._expressions([*map(Name, block.inputs)]))]
        self._defined.update(zip(block.outputs, places, strict=True))
        return places

    def finish(self, results: Sequence[int]) -> ArrayCode:
        return ArrayCode(self._builder.finish(results), tuple(self._builder.operations))

    def _expressions(self, exprs: Sequence[Expr]) -> list[int]:
        return lower(self._builder, exprs, self._read)

    def _read(self, variable: Name | Row) -> int:
        if variable.name not in self._defined:
            return self._builder.add(self._leaf(variable))
        place = self._defined[variable.name]
        if isinstance(variable, Row):
            return self._builder.add(Node("row", (place,), variable.index))
        return place


def lower(builder: Builder, exprs: Sequence[Expr], read: Read) -> list[int]:
    """Adds the expressions' nodes, and returns the place of each."""
    places: dict[int, int] = {}
    for node in walk(*exprs):
        if isinstance(node, Across):
            places[id(node)] = builder.across(node.operation, *(places[id(arg)] for arg in node.args))
        elif isinstance(node, Call):
            places[id(node)] = _lower_call(builder, node.op, [places[id(arg)] for arg in node.args])
        elif isinstance(node, Number):
            places[id(node)] = builder.constant(node.value)
        else:
            places[id(node)] = read(node)
    return [places[id(expr)] for expr in exprs]


def _lower_call(builder: Builder, op: str, args: Sequence[int]) -> int:
    """Adds the nodes for one call. Code has no factorial, and its sums and products have two arguments."""
    if op in LOGICAL and len(args) == 1:
        return builder.apply("ne", args[0], builder.constant(0))
    if op in FOLDED:
        return reduce(lambda left, right: builder.apply(op, left, right), args)
    if op == "factorial":
        return _lower_factorial(builder, args[0])
    return builder.apply(op, *args)


def _lower_factorial(builder: Builder, value: int) -> int:
    """The result is rounded at whole numbers, where a library's gamma can be a few ULPs off."""
    gamma = builder.apply("gamma", builder.apply("add", value, builder.constant(1)))
    is_whole = builder.apply("eq", value, builder.apply("floor", value))
    result = builder.apply("select", is_whole, builder.apply("rint", gamma), gamma)
    is_negative = builder.apply("lt", value, builder.constant(0))
    return builder.apply("select", is_negative, builder.constant(math.nan), result)


def _lower_iteration(builder: Builder, iteration: Iteration, read: Read) -> dict[str, int]:
    """Adds the iteration, and returns the place of each carried value after the last round."""
    each_round = (iteration.stop, *iteration.step)
    fixed = sorted(names_in(*each_round) - {*iteration.carried})
    entries = {name: entry for entry, name in enumerate((*iteration.carried, *fixed))}
    inner = Builder()
    results = lower(inner, each_round, lambda leaf: inner.add(Node("in", entry=entries[leaf.name])))
    rounds = Rounds(inner.finish(results), len(iteration.carried), iteration.limit)
    args = (*lower(builder, iteration.start, read), *(read(Name(name)) for name in fixed))
    place = builder.add(Node("iterate", args, rounds=rounds))
    return {name: builder.add(Node("carried", (place,), entries[name])) for name in iteration.carried}
