"""Makes the rates' sparse Jacobian as straight-line code, by the chain rule from the states forwards.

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
from verifier.ir.code import Node
from verifier.ir.expr import Call, Expr, Name
from verifier.ir.lowering import lower
from verifier.ir.operations import SIGNS, STEPWISE

# A slope is a sum of nodes with constant weights, kept apart until something multiplies it.
_Slope: TypeAlias = dict[int, float]
# A key is an unknown's number, or _TIME. A lower one is a shared node, whose own gradient is put in last.
_Gradient: TypeAlias = dict[int, _Slope]

_TIME = -1
_FEWEST_TO_SHARE = 3  # if a shared node has this many slopes, its readers do better with one slope by it
_HUB_GAIN = 4  # how many times fewer entries a hub must give the matrix
# The slope of these at 0 counts as 0. Otherwise sqrt(k * y) with k = 0 would make its whole entry NaN.
_ROOTS = ("sqrt", "cbrt", "pow")


class Jacobian(NamedTuple):
    """It has a row for each state and then for each hub. Its entries are the places of nodes."""

    rows: list[dict[int, int]]  # by column
    by_time: list[int] | None  # None if no rate has a slope by the time


def sparse_jacobian(builder: Simplifier, rates: Sequence[int]) -> Jacobian:
    return _Differentiation(builder, rates).jacobian()


class _Differentiation:
    def __init__(self, builder: Simplifier, rates: Sequence[int]) -> None:
        self._builder = builder
        self._rates = rates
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
                if self._uses[place] > 1:
                    gradient = self._for_sharing(place, gradient)
                self._gradients[place] = gradient
        gradients = [*(self._expand(self._gradients.get(rate, {})) for rate in self._rates), *self._hubs]
        rows = [{column: self._node(slope) for column, slope in sorted(row.items())} for row in gradients]
        by_time = [row.pop(_TIME, self._zero) for row in rows]
        rows = [{column: node for column, node in row.items() if node != self._zero} for row in rows]
        if set(by_time) == {self._zero}:
            return Jacobian(rows, by_time=None)
        return Jacobian(rows, by_time)

    def _gradient(self, node: Node) -> _Gradient:
        if node.op == "y":
            return {node.entry: {self._one: 1.0}}
        if node.op == "t":
            return {_TIME: {self._one: 1.0}}
        inner = [self._gradients.get(arg, {}) for arg in node.args]
        if node.op in STEPWISE or node.op in ("iterate", "carried") or not any(inner):
            return {}
        if node.op == "select":
            return self._select(node.args[0], inner[1], inner[2])
        if node.op in ("min", "max"):
            test = "lt" if node.op == "min" else "gt"
            return self._select(self._builder.apply(test, *node.args), *inner)
        if node.op in SIGNS:
            total = inner[0]  # it is copied only if shared, or a long sum would be copied once for each term
            if self._uses[node.args[0]] > 1:
                total = self._add_to({}, total, self._one)
            return self._add_to(total, inner[1], self._one, SIGNS[node.op])
        total = {}
        for index, gradient in enumerate(inner):
            if gradient:
                self._add_to(total, gradient, *self._partial(node, index))
        return total

    def _partial(self, node: Node, index: int) -> tuple[int, float]:
        """Returns the node's derivative by one argument, as a node and a constant factor."""
        builder = self._builder
        if node.op in ("mul", ROUNDED_PRODUCT):
            return node.args[1 - index], 1.0
        if node.op == "div":  # both slopes from one reciprocal
            reciprocal = builder.apply("div", self._one, node.args[1])
            if index == 0:
                return reciprocal, 1.0
            return builder.apply("mul", builder.add(node), reciprocal), -1.0
        rule = _slope_rule(node.op, len(node.args), index)
        [slope] = lower(builder, [rule], lambda argument: node.args[int(argument.name)])
        if node.op in _ROOTS and index == 0:
            is_finite = builder.apply("lt", builder.apply("abs", slope), builder.constant(math.inf))
            slope = builder.apply("select", is_finite, slope, self._zero)
        return slope, 1.0

    def _add_to(self, total: _Gradient, gradient: _Gradient, factor: int, weight: float = 1.0) -> _Gradient:
        """Adds weight * factor * gradient to `total` in place, and returns it."""
        constant = self._builder.value(factor)
        for variable, slope in gradient.items():
            into = total.setdefault(variable, {})
            if constant is None:
                node, own = self._as_one_term(slope)
                product = self._builder.apply("mul", factor, node)
                into[product] = into.get(product, 0.0) + weight * own
            else:
                for node, own in slope.items():
                    into[node] = into.get(node, 0.0) + weight * constant * own
        return total

    def _select(self, condition: int, then: _Gradient, otherwise: _Gradient) -> _Gradient:
        """Selects each slope. A weighted sum would not do, since the branch not taken may be NaN."""
        gradient = {}
        for variable in then | otherwise:
            branches = [self._node(branch.get(variable, {})) for branch in (then, otherwise)]
            gradient[variable] = {self._builder.apply("select", condition, *branches): 1.0}
        return gradient

    def _for_sharing(self, place: int, gradient: _Gradient) -> _Gradient:
        if len(gradient) < _FEWEST_TO_SHARE:
            return self._sum_slopes(gradient)
        gradient = self._sum_slopes(self._expand(gradient))
        readers = self._readers[place].bit_count()
        if len(gradient) * readers > _HUB_GAIN * (len(gradient) + readers):
            self._hubs.append(gradient)
            return {len(self._rates) + len(self._hubs) - 1: {self._one: 1.0}}
        variable = _TIME - 1 - place
        self._shared[variable] = gradient
        return {variable: {self._one: 1.0}}

    def _expand(self, gradient: _Gradient) -> _Gradient:
        """Puts in the gradients of shared nodes, so that only the unknowns and the time remain."""
        total = {variable: dict(slope) for variable, slope in gradient.items() if variable >= _TIME}
        for variable, slope in gradient.items():
            if variable < _TIME:
                self._add_to(total, self._shared[variable], *self._as_one_term(slope))
        return total

    def _sum_slopes(self, gradient: _Gradient) -> _Gradient:
        return {variable: dict([self._as_one_term(slope)]) for variable, slope in gradient.items()}

    def _as_one_term(self, slope: _Slope) -> tuple[int, float]:
        if len(slope) == 1:
            return next(iter(slope.items()))
        return self._node(slope), 1.0

    def _node(self, slope: _Slope) -> int:
        total = None
        for node, weight in slope.items():
            if weight == 0:
                continue
            if total is None:
                total = self._weighted(weight, node)
            else:
                op = "add" if weight > 0 else "sub"
                total = self._builder.apply(op, total, self._weighted(abs(weight), node))
        return self._zero if total is None else total

    def _weighted(self, weight: float, node: int) -> int:
        if weight == 1:
            return node
        if weight == -1:
            return self._builder.apply("neg", node)
        return self._builder.apply("mul", self._builder.constant(weight), node)


@cache
def _slope_rule(op: str, count: int, index: int) -> Expr:
    """Returns an operation's derivative by one argument. The arguments are named "0", "1" and so on."""
    return partial_derivative(Call(op, tuple(Name(str(entry)) for entry in range(count))), index)
