"""The rates' sparse Jacobian as straight-line code, by the chain rule from the states forwards.

A sum of many states that many rates read, such as a gas's total concentration, would fill the matrix. It
becomes an unknown of its own instead, a hub, whose row holds its slopes. Eliminating the hubs gives the true
Jacobian.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from verifier.codegen.simplifying import ROUNDED_PRODUCT, Simplifier
from verifier.ir.algebra import partial_derivative
from verifier.ir.code import Builder, Code, Node
from verifier.ir.expr import Call, Name
from verifier.ir.lowering import lowered
from verifier.ir.operations import STEPWISE

# A slope is a sum of nodes with constant weights, kept apart until something multiplies it.
_Slope: TypeAlias = dict[int, float]
# By variable: an unknown's number, _TIME, or below that a shared node, whose own gradient is put in last.
_Gradient: TypeAlias = dict[int, _Slope]

_TIME = -1
_FEWEST_TO_SHARE = 3  # slopes of a shared node, from which its readers do better with one slope by the node
_HUB_GAIN = 4  # how many times fewer entries a hub must give the matrix
# Their slope at 0 counts as 0. Otherwise sqrt(k * y) with k = 0 would make a NaN of all else in its entry.
_ROOTS = ("sqrt", "cbrt", "pow")


class Jacobian(NamedTuple):
    """A row for each state and then for each hub. Its entries are nodes."""

    rows: list[dict[int, int]]  # by column
    by_time: list[int] | None  # None if no rate has a slope by the time


def sparse_jacobian(builder: Simplifier, rates: Sequence[int]) -> Jacobian:
    return _Differentiation(builder, rates).jacobian()


class _Differentiation:
    def __init__(self, builder: Simplifier, rates: Sequence[int]) -> None:
        self._builder, self._rates = builder, rates
        self._nodes = builder.nodes.copy()
        self._one, self._zero = builder.constant(1), builder.constant(0)
        self._uses = Counter(rates)
        self._readers = [0] * len(self._nodes)  # a bit for each rate that depends on the node
        for row, rate in enumerate(rates):
            self._readers[rate] |= 1 << row
        for place in reversed(range(len(self._nodes))):
            if readers := self._readers[place]:
                for arg in self._nodes[place].args:
                    self._readers[arg] |= readers
                    self._uses[arg] += 1
        self._gradients: dict[int, _Gradient] = {}  # of the nodes that have one
        self._shared: dict[int, _Gradient] = {}  # by variable, in terms of the unknowns and the time
        self._hubs: list[_Gradient] = []

    def jacobian(self) -> Jacobian:
        for place, node in enumerate(self._nodes):
            if self._readers[place] and (gradient := self._gradient(node)):
                self._gradients[place] = (
                    gradient if self._uses[place] == 1 else self._for_sharing(place, gradient)
                )
        gradients = [*(self._expanded(self._gradients.get(rate, {})) for rate in self._rates), *self._hubs]
        rows = [{column: self._node(slope) for column, slope in sorted(it.items())} for it in gradients]
        by_time = [row.pop(_TIME, self._zero) for row in rows]
        return Jacobian(
            [{column: node for column, node in row.items() if node != self._zero} for row in rows],
            by_time if set(by_time) != {self._zero} else None,
        )

    def _gradient(self, node: Node) -> _Gradient:
        if node.op in ("y", "t"):
            return {node.entry if node.op == "y" else _TIME: {self._one: 1.0}}
        inner = [self._gradients.get(arg, {}) for arg in node.args]
        if node.op in STEPWISE or node.op in ("iterate", "carried") or not any(inner):
            return {}
        if node.op == "select":
            return self._chosen(node.args[0], inner[1], inner[2])
        if node.op in ("min", "max"):
            return self._chosen(self._builder.apply("lt" if node.op == "min" else "gt", *node.args), *inner)
        if node.op in ("add", "sub"):
            # Taking the left one over keeps a long sum from being copied once for each term.
            total = inner[0] if self._uses[node.args[0]] == 1 else self._added({}, inner[0], self._one)
            return self._added(total, inner[1], self._one, 1.0 if node.op == "add" else -1.0)
        total = {}
        for index, gradient in enumerate(inner):
            if gradient:
                self._added(total, gradient, *self._partial(node, index))
        return total

    def _partial(self, node: Node, index: int) -> tuple[int, float]:
        """By one argument, as a node and a constant factor."""
        builder = self._builder
        if node.op in ("mul", ROUNDED_PRODUCT):
            return node.args[1 - index], 1.0
        if node.op == "div":  # both slopes from one reciprocal
            reciprocal = builder.apply("div", self._one, node.args[1])
            return (builder.apply("mul", builder.add(node), reciprocal), -1.0) if index else (reciprocal, 1.0)
        rule = _slope_rule(node.op, len(node.args), index)
        places: list[int] = []
        for step in rule.nodes:
            if step.args:
                places.append(builder.apply(step.op, *(places[arg] for arg in step.args)))
            else:
                places.append(node.args[step.entry] if step.op == "in" else builder.add(step))
        slope = places[rule.results[0]]
        if node.op in _ROOTS and index == 0:
            is_finite = builder.apply("lt", builder.apply("abs", slope), builder.constant(math.inf))
            slope = builder.apply("select", is_finite, slope, self._zero)
        return slope, 1.0

    def _added(self, total: _Gradient, gradient: _Gradient, factor: int, weight: float = 1.0) -> _Gradient:
        """`total`, to which weight * factor * gradient has been added."""
        constant = self._builder.value(factor)
        for variable, slope in gradient.items():
            into = total.setdefault(variable, {})
            if constant is None:
                node, own = self._single(slope)
                product = self._builder.apply("mul", factor, node)
                into[product] = into.get(product, 0.0) + weight * own
            else:
                for node, own in slope.items():
                    into[node] = into.get(node, 0.0) + weight * constant * own
        return total

    def _chosen(self, condition: int, then: _Gradient, otherwise: _Gradient) -> _Gradient:
        """A choice and no weighted sum, since the branch that is not taken may be NaN."""
        return {
            variable: {
                self._builder.apply(
                    "select",
                    condition,
                    self._node(then.get(variable, {})),
                    self._node(otherwise.get(variable, {})),
                ): 1.0
            }
            for variable in then | otherwise
        }

    def _for_sharing(self, place: int, gradient: _Gradient) -> _Gradient:
        if len(gradient) < _FEWEST_TO_SHARE:
            return self._summed(gradient)
        gradient, readers = self._summed(self._expanded(gradient)), self._readers[place].bit_count()
        if len(gradient) * readers > _HUB_GAIN * (len(gradient) + readers):
            self._hubs.append(gradient)
            return {len(self._rates) + len(self._hubs) - 1: {self._one: 1.0}}
        variable = _TIME - 1 - place
        self._shared[variable] = gradient
        return {variable: {self._one: 1.0}}

    def _expanded(self, gradient: _Gradient) -> _Gradient:
        """In terms of the unknowns and the time."""
        total = {variable: dict(slope) for variable, slope in gradient.items() if variable >= _TIME}
        for variable, slope in gradient.items():
            if variable < _TIME:
                self._added(total, self._shared[variable], *self._single(slope))
        return total

    def _summed(self, gradient: _Gradient) -> _Gradient:
        return {variable: dict([self._single(slope)]) for variable, slope in gradient.items()}

    def _single(self, slope: _Slope) -> tuple[int, float]:
        """As one node and its weight."""
        return next(iter(slope.items())) if len(slope) == 1 else (self._node(slope), 1.0)

    def _node(self, slope: _Slope) -> int:
        builder, total = self._builder, None
        for node, weight in slope.items():
            if weight == 0:
                continue
            if total is None:
                total = builder.apply("neg", node) if weight == -1 else self._weighted(weight, node)
            else:
                total = builder.apply(
                    "add" if weight > 0 else "sub", total, self._weighted(abs(weight), node)
                )
        return self._zero if total is None else total

    def _weighted(self, weight: float, node: int) -> int:
        return node if weight == 1 else self._builder.apply("mul", self._builder.constant(weight), node)


@cache
def _slope_rule(op: str, count: int, index: int) -> Code:
    """An operation's slope by one argument, as code that reads the arguments as the leaves "in"."""
    slope = partial_derivative(Call(op, tuple(Name(str(entry)) for entry in range(count))), index)
    builder = Builder()
    return builder.finish(
        lowered(builder, [slope], lambda name: builder.add(Node("in", entry=int(name.name))))
    )
