"""Straight-line code: operations on doubles, in the one order that every evaluator and emitter follows.

Code is a list of nodes. A node's index in that list is called its place, and nodes refer to each other by it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from verifier.ir.expr import RowOperation


class Node(NamedTuple):
    """A leaf, or an operation on earlier nodes.

    - The leaves are "const", "t", and an `entry` of an array such as "y" or "p".
    - An operation is any key of `OPERATIONS` but "factorial". Those in `FOLDED` have two arguments here.
    - "iterate" runs `rounds`. Its arguments are the carried values' starts and then the fixed inputs.
    - "carried" is the last carried value number `entry` of its argument, which is an "iterate". To a
      derivative it is a constant.

    Code that still holds whole tables has three more kinds: see `verifier.ir.lowering.ArrayCode`.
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
    carried: int  # how many values are carried
    limit: int


class Builder:
    """Collects nodes and returns their places. Equal nodes are made once, and nothing is reordered."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.operations: dict[RowOperation, int] = {}  # each with the `entry` of its "across" nodes
        self._known: dict[object, int] = {}

    def add(self, node: Node) -> int:
        is_zero = node.op == "const" and node.value == 0
        key = repr(node.value) if is_zero else node  # -0 is not +0
        place = self._known.setdefault(key, len(self.nodes))
        if place == len(self.nodes):
            self.nodes.append(node)
        return place

    def constant(self, value: float) -> int:
        if value != value:
            value = math.nan  # NaNs are equal as keys only if they are the same object
        return self.add(Node("const", value=float(value)))

    def value(self, place: int) -> float | None:
        """Returns the node's value if it is a constant."""
        node = self.nodes[place]
        return node.value if node.op == "const" else None

    def apply(self, op: str, *args: int) -> int:
        return self.add(Node(op, args))

    def across(self, operation: RowOperation, *args: int) -> int:
        return self.add(Node("across", args, self.operations.setdefault(operation, len(self.operations))))

    def include(self, code: Code, known: Mapping[Node, int]) -> list[int]:
        """Adds the code and returns the places of its results. `known` replaces some of its leaves."""
        places: list[int] = []
        for node in code.nodes:
            if not node.args and node in known:
                places.append(known[node])
            else:
                places.append(self.add(_renumber(node, places)))
        return [places[result] for result in code.results]

    def finish(self, results: Iterable[int]) -> Code:
        return prune(self.nodes, list(results))


def prune(nodes: Sequence[Node], results: Sequence[int]) -> Code:
    """Returns code without the nodes that the results do not need."""
    needed = set(results)
    for place in range(max(results, default=-1), -1, -1):
        if place in needed:
            needed.update(nodes[place].args)
    if len(needed) == len(nodes):
        return Code(tuple(nodes), tuple(results))
    moved = {old: new for new, old in enumerate(sorted(needed))}
    kept = [_renumber(nodes[old], moved) for old in moved]
    return Code(tuple(kept), tuple([moved[old] for old in results]))


def _renumber(node: Node, places: Sequence[int] | Mapping[int, int]) -> Node:
    if not node.args:
        return node
    return Node(node.op, tuple([places[arg] for arg in node.args]), *node[2:])


def size_of(code: Code) -> int:
    """Counts the nodes, those of its iterations included."""
    return len(code.nodes) + sum(size_of(node.rounds.code) for node in code.nodes if node.rounds)


class IterationParts(NamedTuple):
    """Code with one iteration, cut into three parts that have none."""

    before: Code  # gives the iteration's arguments
    rounds: Rounds
    after: Code  # reads the last carried values as the leaves "carried"


def split_at_iteration(code: Code) -> IterationParts | None:
    """Splits the code of one block, which has one iteration at most. Returns None if it has none."""
    for node in code.nodes:
        if node.rounds is not None:
            cut = [each._replace(args=()) if each.op == "carried" else each for each in code.nodes]
            return IterationParts(prune(code.nodes, node.args), node.rounds, prune(cut, code.results))
    return None
