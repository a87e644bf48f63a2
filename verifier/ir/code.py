"""Straight-line code: operations on doubles, in the one order that every evaluator and emitter follows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from verifier.ir.expr import RowOperation


class Node(NamedTuple):
    """A leaf, or an operation on earlier nodes.

    - The leaves are "const", "t", and an `entry` of an array such as "y" or "p".
    - Any key of `OPERATIONS` but "factorial". Those that fold, such as "add", have two arguments here.
    - "iterate" runs `rounds`. Its arguments are the carried values' starts and then the fixed inputs.
    - "carried" is the last carried value number `entry` of its argument, which is an "iterate". To a
      derivative it is a constant.

    Code that still holds whole tables has three more: see `verifier.ir.lowering.ArrayCode`.
    """

    op: str
    args: tuple[int, ...] = ()
    entry: int = 0
    value: float = 0.0
    rounds: Rounds | None = None


class Code(NamedTuple):
    nodes: tuple[Node, ...]
    results: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Rounds:
    """An algebraic loop's iteration: at most `limit` times, stop or else replace all carried values at once.

    The leaves of `code` are "const" and entries of "in": the carried values and then the fixed inputs. Its
    results are whether to stop and then the next carried values.
    """

    code: Code
    carried: int  # how many
    limit: int


class Builder:
    """Equal nodes are made once. Nothing is reordered or simplified."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.operations: dict[RowOperation, int] = {}  # the entries of its nodes "across"
        self._known: dict[object, int] = {}

    def add(self, node: Node) -> int:
        is_zero = node.op == "const" and node.value == 0
        key = repr(node.value) if is_zero else node  # -0 is not +0
        place = self._known.setdefault(key, len(self.nodes))
        if place == len(self.nodes):
            self.nodes.append(node)
        return place

    def constant(self, value: float) -> int:
        return self.add(Node("const", value=float(value) if value == value else math.nan))

    def apply(self, op: str, *args: int) -> int:
        return self.add(Node(op, args))

    def across(self, operation: RowOperation, *args: int) -> int:
        return self.add(Node("across", args, self.operations.setdefault(operation, len(self.operations))))

    def include(self, code: Code, known: Mapping[Node, int]) -> list[int]:
        """Its results. `known` holds what stands for some of its leaves."""
        places: list[int] = []
        for node in code.nodes:
            if node.args:
                places.append(self.add(_moved(node, places)))
            else:
                places.append(known[node] if node in known else self.add(node))
        return [places[result] for result in code.results]

    def finish(self, results: Iterable[int]) -> Code:
        return pruned(self.nodes, list(results))


def pruned(nodes: Sequence[Node], results: Sequence[int]) -> Code:
    """Without the nodes that the results do not need."""
    needed = set(results)
    for place in range(max(results, default=-1), -1, -1):
        if place in needed:
            needed.update(nodes[place].args)
    if len(needed) == len(nodes):
        return Code(tuple(nodes), tuple(results))
    moved = {old: new for new, old in enumerate(sorted(needed))}
    return Code(tuple([_moved(nodes[old], moved) for old in moved]), tuple([moved[old] for old in results]))


def _moved(node: Node, places: Sequence[int] | Mapping[int, int]) -> Node:
    if not node.args:
        return node
    return Node(node.op, tuple([places[arg] for arg in node.args]), *node[2:])


def size_of(code: Code) -> int:
    """Its nodes, with those of its iterations."""
    return len(code.nodes) + sum(size_of(node.rounds.code) for node in code.nodes if node.rounds)


class Split(NamedTuple):
    """Code with one iteration, as three parts that have none."""

    before: Code  # gives the iteration's arguments
    rounds: Rounds
    after: Code  # reads the last carried values as the leaves "carried"


def split_at_iteration(code: Code) -> Split | None:
    """For the code of one block, which has one iteration at most. None if it has none."""
    for node in code.nodes:
        if node.rounds is not None:
            cut = [each._replace(args=()) if each.op == "carried" else each for each in code.nodes]
            return Split(pruned(code.nodes, node.args), node.rounds, pruned(cut, code.results))
    return None
