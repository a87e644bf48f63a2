"""From expressions and blocks to straight-line code, in the written order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from verifier.ir.blocks import Assignment, Loop
from verifier.ir.code import Builder, Node, Rounds
from verifier.ir.expr import Call, Expr, Name, Number, Row, names_in, walk
from verifier.ir.iteration import Iteration
from verifier.ir.operations import FOLDED

Read: TypeAlias = Callable[[Name | Row], int]  # the place of the node that holds a variable


def lowered(builder: Builder, exprs: Sequence[Expr], read: Read) -> list[int]:
    """Adds the expressions' nodes, and gives the place of each."""
    places: dict[int, int] = {}
    for node in walk(*exprs):
        if isinstance(node, Call):
            places[id(node)] = applied(builder, node.op, [places[id(arg)] for arg in node.args])
        elif isinstance(node, Number):
            places[id(node)] = builder.constant(node.value)
        else:
            places[id(node)] = read(node)
    return [places[id(expr)] for expr in exprs]


def lowered_block(builder: Builder, block: Assignment | Loop, read: Read) -> list[int]:
    """Adds the block's nodes, and gives the place of each output."""
    if isinstance(block, Assignment):
        return lowered(builder, [block.expr], read)
    carried = {} if block.iteration is None else _iterated(builder, block.iteration, read)
    return lowered(builder, block.results, lambda it: carried[it.name] if it.name in carried else read(it))


def applied(builder: Builder, op: str, args: Sequence[int]) -> int:
    """One call of an expression, as operations of code."""
    if op in ("and", "or", "xor") and len(args) == 1:
        return builder.apply("ne", args[0], builder.constant(0))
    if op in FOLDED:
        return reduce(lambda left, right: builder.apply(op, left, right), args)
    if op == "factorial":
        return _factorial(builder, args[0])
    return builder.apply(op, *args)


def _factorial(builder: Builder, value: int) -> int:
    """Rounded at whole numbers, where a library's gamma can be a few ULPs off."""
    gamma = builder.apply("gamma", builder.apply("add", value, builder.constant(1)))
    is_whole = builder.apply("eq", value, builder.apply("floor", value))
    result = builder.apply("select", is_whole, builder.apply("rint", gamma), gamma)
    is_negative = builder.apply("lt", value, builder.constant(0))
    return builder.apply("select", is_negative, builder.constant(math.nan), result)


def _iterated(builder: Builder, iteration: Iteration, read: Read) -> dict[str, int]:
    """The place of each last carried value."""
    each_round = (iteration.stop, *iteration.step)
    fixed = sorted(names_in(*each_round) - {*iteration.carried})
    entries = {name: entry for entry, name in enumerate((*iteration.carried, *fixed))}
    inner = Builder()
    results = lowered(inner, each_round, lambda it: inner.add(Node("in", entry=entries[it.name])))
    rounds = Rounds(inner.finish(results), len(iteration.carried), iteration.limit)
    args = (*lowered(builder, iteration.start, read), *(read(Name(name)) for name in fixed))
    place = builder.add(Node("iterate", args, rounds=rounds))
    return {name: builder.add(Node("carried", (place,), entries[name])) for name in iteration.carried}
