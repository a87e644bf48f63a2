"""Makes a model's rates cheaper for the fused kernel, which need not keep the order of operations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from verifier.ir.code import Builder, Code, Node, prune
from verifier.ir.operations import OPERATORS, SIGNS, STEPWISE

ROUNDED_PRODUCT = "rounded_mul"  # a product that the compiler may not fuse with a sum

_HIGHEST_WHOLE_POWER = 16
_WITH_EDGES = ("rem", "arcsin", "arccos", "arccosh")  # they jump, or their domain ends


class Simplifier(Builder):
    """Drops factors of 1, multiplies out whole powers, and divides by a constant through its reciprocal."""

    def __init__(self) -> None:
        super().__init__()
        self._is_fixed: list[bool] = []

    def is_fixed(self, place: int) -> bool:
        """Whether the node is the same throughout a member's solve."""
        known = self._is_fixed
        for node in self.nodes[len(known) : place + 1]:
            is_varying_leaf = not node.args and node.op not in ("const", "p")
            known.append(not is_varying_leaf and all(known[arg] for arg in node.args))
        return known[place]

    def apply(self, op: str, *args: int) -> int:
        values = [self.value(arg) for arg in args]
        if op in OPERATORS and None not in values:
            return self.constant(OPERATORS[op](*values))
        if op == "mul" and 1 in values:
            return args[1 - values.index(1)]
        if op == "div" and values[1] == 1:
            return args[0]
        if op == "div" and self.is_fixed(args[1]) and not self.is_fixed(args[0]):
            return self.apply("mul", args[0], self._reciprocal(args[1]))
        if op == "pow" and (exponent := values[1]) is not None and abs(exponent) <= _HIGHEST_WHOLE_POWER:
            if exponent == 0.5:
                return self.apply("sqrt", args[0])
            if exponent.is_integer():
                return self._whole_power(args[0], int(exponent))
        if op == "mul" and values[1] is not None:
            args = args[::-1]  # a constant factor comes first, so that similar products have one shape
        return self.add(Node(op, args))

    def simplified(self, code: Code) -> list[int]:
        """Adds the code in its cheaper form, and returns the places of its results.

        What decides a switch stays as written. The host has located one in time to the last bit, and a state
        may rest exactly on a threshold: 49 * (1 / 49) is less than 1.
        """
        as_written = _inputs_of_switches(code) | _ratios_less_one(code)
        places: list[int] = []
        for place, node in enumerate(code.nodes):
            args = tuple([places[arg] for arg in node.args])
            if place in as_written or not args or node.op in ("iterate", "carried"):
                places.append(self.add(with_rounded_product(Node(node.op, args, *node[2:]))))
            else:
                places.append(self.apply(node.op, *args))
        return [places[result] for result in code.results]

    def _reciprocal(self, place: int) -> int:
        value = self.value(place)
        if value and math.isfinite(1 / value):
            return self.constant(1 / value)
        return self.add(Node("div", (self.constant(1), place)))

    def _whole_power(self, base: int, exponent: int) -> int:
        if exponent < 0:
            return self.apply("div", self.constant(1), self._whole_power(base, -exponent))
        if exponent < 2:
            return base if exponent else self.constant(1)
        half = self._whole_power(base, exponent // 2)
        square = self.apply("mul", half, half)
        return self.apply("mul", square, base) if exponent % 2 else square


def with_rounded_product(node: Node) -> Node:
    return node._replace(op=ROUNDED_PRODUCT) if node.op == "mul" else node


def _inputs_of_switches(code: Code) -> set[int]:
    """Finds the nodes that a comparison, a rounding, or the edge of a function's domain depends on."""
    reads_state: list[bool] = []
    for node in code.nodes:
        reads_state.append(node.op == "y" or any(reads_state[arg] for arg in node.args))
    inputs: set[int] = set()
    signed: set[int] = set()  # their sign decides whether a root exists, as in sqrt(2 * (1 - y / full))
    for place in reversed(range(len(code.nodes))):
        node = code.nodes[place]
        if place in signed and node.op == "sub":
            inputs.add(place)
        if place in inputs or node.op in STEPWISE or node.op in _WITH_EDGES:
            inputs.update(node.args)
        elif place in signed and node.op in ("mul", "div", "neg"):
            signed.update(node.args)
        elif node.op == "sqrt" or (node.op == "pow" and not _is_whole(code.nodes[node.args[1]])):
            signed.add(node.args[0])
    # Multiplying out is at least as exact as `pow`.
    return {place for place in inputs if code.nodes[place].op != "pow" or not reads_state[place]}


def _ratios_less_one(code: Code) -> set[int]:
    """Finds the quotients in y / K - 1 and 1 - y / K. A state at K stays there only if that is exactly 0."""
    ratios: set[int] = set()
    for node in code.nodes:
        if node.op in SIGNS:
            cancelling = Node("const", value=-SIGNS[node.op])
            if any(code.nodes[arg] == cancelling for arg in node.args):
                ratios.update(arg for arg in node.args if code.nodes[arg].op == "div")
    return ratios


def _is_whole(node: Node) -> bool:
    return node.op == "const" and node.value.is_integer()


def hoist_fixed_values(
    simplifier: Simplifier, routines: Sequence[Sequence[int]], parameters: int
) -> tuple[Code, list[Code]]:
    """Takes the values that stay fixed during a solve out of the routines, each given by its results.

    Returns the code of those values, and the routines, which read them as further entries of "p".
    """
    nodes = list(simplifier.nodes)
    needed = {result for results in routines for result in results}
    fixed: list[int] = []
    for place in reversed(range(len(nodes))):
        node = nodes[place]
        if place not in needed or not node.args:
            continue
        if simplifier.is_fixed(place):
            nodes[place] = Node("p", entry=parameters + len(fixed))
            fixed.append(place)
        else:
            needed.update(node.args)
    return simplifier.finish(fixed), [prune(nodes, results) for results in routines]
