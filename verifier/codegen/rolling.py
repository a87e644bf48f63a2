"""Rolls long straight-line code into tables of like statements, so that it compiles as a few short loops.

The code is cut into statements at each value that is read more than once. Statements of one shape that do not
depend on each other are the rows of a table. Sums of any length, with constant weights, are one shape.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from verifier.ir.code import Builder, Code, Node
from verifier.ir.operations import SIGNS

# A tree of operations: (op, *arguments). Its leaves are the number of an input, and None for a constant.
Shape: TypeAlias = tuple[str, *tuple["Shape", ...]] | int | None

COPY = "copy"
SUM = ("sum",)  # the shape of every weighted sum
WRITTEN_OUT = ("written out",)  # stands for a shape that is not worth a loop

_LARGEST_TREE = 32  # operations
_FEWEST_ROWS = 4  # a shape with fewer statements is rare
_FEWEST_TERMS = 4  # a sum with this many terms is taken out of a larger formula


class Statement(NamedTuple):
    place: int  # of the node that it computes
    shape: Shape
    inputs: list[int]  # places of leaves and of other statements
    constants: list[float]  # in the order of the shape's leaves, or a sum's weights
    size: int  # in operations

    def formula(self) -> Code:
        """Returns the shape as code. Its leaves are entries of "in": first the constants, then the inputs."""
        builder = Builder()
        constants = iter(range(len(self.constants)))

        def build(tree: Shape) -> int:
            if isinstance(tree, tuple):
                return builder.apply(tree[0], *map(build, tree[1:]))
            entry = next(constants) if tree is None else len(self.constants) + tree
            return builder.add(Node("in", entry=entry))

        return builder.finish([build(self.shape)])


# Statements of one shape that read only leaves and earlier batches.
Batch: TypeAlias = list[Statement]


def roll(code: Code, most_written_out: int) -> list[Batch]:
    """Cuts code into batches. Rare shapes stay straight code, up to `most_written_out` operations in all."""
    cutter = _Cutter(code)
    statements = cutter.statements()
    counts = Counter(statement.shape for statement in statements)
    rare = {shape for shape, count in counts.items() if count < _FEWEST_ROWS} - {SUM, WRITTEN_OUT}
    if sum(statement.size for statement in statements if statement.shape in rare) > most_written_out:
        # Single operations have few shapes, whatever the model.
        cutter.cut_to_pieces(statement for statement in statements if statement.shape in rare)
        statements = cutter.statements()
        rare.clear()
    levels: dict[int, int] = {}
    by_level: dict[int, dict[Shape, Batch]] = {}
    for statement in statements:
        level = levels[statement.place] = 1 + max([levels.get(at, 0) for at in statement.inputs], default=0)
        if statement.shape in rare:
            statement = statement._replace(shape=WRITTEN_OUT)
        by_level.setdefault(level, {}).setdefault(statement.shape, []).append(statement)
    return [batch for level in sorted(by_level) for batch in by_level[level].values()]


class _Cutter:
    def __init__(self, code: Code) -> None:
        self._nodes, self._results = code
        uses = Counter([arg for node in code.nodes for arg in node.args])
        self._cuts = {*code.results, *(place for place, count in uses.items() if count > 1)}
        for place, node in enumerate(code.nodes):
            # A loop of exponentials alone keeps the processor busier, and the formulas around them alike.
            if node.op in ("carried", "exp"):
                self._cuts.add(place)
            elif node.op == "iterate":
                self._cuts.update(node.args)
        self._cut_long_sums_and_large_trees()
        self._made: dict[int, Statement] = {}

    def statements(self) -> list[Statement]:
        """Returns the statements, each after those that it reads."""
        needed = set(self._results)
        found = []
        for place in reversed(range(len(self._nodes))):
            node = self._nodes[place]
            if place in needed and (node.args or node.op == "const"):
                if place not in self._made:
                    self._made[place] = self._statement(place)
                found.append(self._made[place])
                needed.update(found[-1].inputs)
        return found[::-1]

    def cut_to_pieces(self, statements: Iterable[Statement]) -> None:
        waiting = [statement.place for statement in statements]
        for place in waiting:
            del self._made[place]
        while waiting:
            inner = [arg for arg in self._nodes[waiting.pop()].args if not self._is_leaf(arg)]
            self._cuts.update(inner)
            waiting += inner

    def _cut_long_sums_and_large_trees(self) -> None:
        inside_sum: set[int] = set()
        for place in reversed(range(len(self._nodes))):
            if self._nodes[place].op in SIGNS and place not in inside_sum:
                terms, partial_sums = self._terms(place)
                if len(terms) >= _FEWEST_TERMS:
                    self._cuts.update([place, *(term for term, _ in terms)])
                    inside_sum.update(partial_sums)
        sizes: list[int] = []
        for place, node in enumerate(self._nodes):
            size = 1 + sum([sizes[arg] for arg in node.args])
            if size > _LARGEST_TREE and node.op != "iterate" and place not in inside_sum:
                self._cuts.add(place)
            sizes.append(0 if self._is_leaf(place) or place in inside_sum else size)

    def _is_leaf(self, place: int) -> bool:
        """Whether a statement that reads the node treats it as a leaf."""
        return place in self._cuts or not self._nodes[place].args

    def _terms(self, place: int) -> tuple[list[tuple[int, float]], list[int]]:
        """Returns the node's weighted terms, from left to right, and the partial sums on the way."""
        terms, partial_sums = [], []
        rest = place
        while (node := self._nodes[rest]).op in SIGNS and (rest == place or rest not in self._cuts):
            terms.append(self._weighted(node.args[1], SIGNS[node.op]))
            partial_sums.append(rest)
            rest = node.args[0]
        return [self._weighted(rest, 1.0), *reversed(terms)], partial_sums

    def _weighted(self, place: int, sign: float) -> tuple[int, float]:
        node = self._nodes[place]
        if node.op == COPY:
            return node.args[0], sign
        if node.op == "neg":
            return node.args[0], -sign
        if node.op == "mul" and (factor := self._nodes[node.args[0]]).op == "const":
            return node.args[1], sign * factor.value
        return place, sign

    def _statement(self, place: int) -> Statement:
        nodes = self._nodes
        if nodes[place].op == "const":
            return Statement(place, (COPY, None), [], [nodes[place].value], 1)
        if nodes[place].op == "carried":
            given = [arg for arg in nodes[nodes[place].args[0]].args if nodes[arg].op != "const"]
            return Statement(place, WRITTEN_OUT, given, [], 1)
        terms, weights = zip(*self._terms(place)[0], strict=True)
        are_inputs = (self._is_leaf(term) and nodes[term].op != "const" for term in terms)
        if terms[0] != place and (len(terms) >= _FEWEST_TERMS or all(are_inputs)):
            return Statement(place, SUM, list(terms), list(weights), len(terms))
        inputs: dict[int, int] = {}
        constants: list[float] = []
        size = 0

        def shape_at(at: int) -> Shape:
            nonlocal size
            node = nodes[at]
            if node.op == "const":
                constants.append(node.value)
                return None
            if at != place and self._is_leaf(at):
                return inputs.setdefault(at, len(inputs))
            size += 1
            return (node.op, *[shape_at(arg) for arg in node.args])

        shape = shape_at(place)
        return Statement(place, shape, list(inputs), constants, size)
