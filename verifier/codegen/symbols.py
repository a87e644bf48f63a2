"""Arrays of nodes, and the operations on them that scalarising a function needs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from verifier.ir.blocks import Array
from verifier.ir.code import Builder
from verifier.ir.operations import COMPARISONS

_MOST_VALUES = 4096
# These give the same bits everywhere, so on constants they are done at once. Indices need that.
_EXACT: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg", "abs")},
    "div": np.divide,
    "rem": np.fmod,
    "trunc": np.trunc,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
}


class NodeArrays(Builder):
    """An array here holds the places of nodes."""

    def __init__(self) -> None:
        super().__init__()
        self._possible: list[frozenset[float] | None] = []

    def constants(self, values: Array) -> Array:
        bits, places = np.unique(np.asarray(values, np.float64).ravel().view(np.int64), return_inverse=True)
        nodes = np.array([self.constant(value) for value in bits.view(np.float64).tolist()], np.int64)
        return nodes[places].reshape(np.shape(values))

    def value(self, place: int) -> float | None:
        node = self.nodes[place]
        return node.value if node.op == "const" else None

    def one(self, op: str, *args: int) -> int:
        values = [self.value(arg) for arg in args]
        if op == "select" and (values[0] is not None or args[1] == args[2]):
            return args[1] if values[0] else args[2]
        if op in _EXACT and None not in values:
            return self.constant(float(_EXACT[op](*values)))
        if op == "mul" and 1 in values:
            return args[1 - values.index(1)]
        return self.apply(op, *args)

    def each(self, op: str, *args: Array | float) -> Array:
        """A Python float among the arguments is a constant."""
        arrays = np.broadcast_arrays(*(self.constant(arg) if type(arg) is float else arg for arg in args))
        rows = zip(*(array.ravel().tolist() for array in arrays), strict=True)
        return np.array([self.one(op, *row) for row in rows], np.int64).reshape(arrays[0].shape)

    def weighted_sum(self, left: Sequence[int], right: Sequence[int]) -> int:
        """From first to last, without the terms whose weight is the constant 0."""
        zeros = self.constant(0.0), self.constant(-0.0)
        total = None
        for pair in zip(left, right, strict=True):
            if pair[0] not in zeros and pair[1] not in zeros:
                term = self.one("mul", *pair)
                total = term if total is None else self.one("add", total, term)
        return zeros[0] if total is None else total

    def possible(self, place: int) -> frozenset[float] | None:
        """The few values that an index can take, where that is known."""
        for node in self.nodes[len(self._possible) : place + 1]:
            known = [each for arg in node.args if (each := self._possible[arg]) is not None]
            found = None
            if node.op == "const":
                found = frozenset([node.value]) if node.value.is_integer() else None
            elif node.op == "select":
                condition, *arms = (self._possible[arg] for arg in node.args)
                taken = [arms[not truth] for truth in condition or (0, 1)]
                found = None if None in taken else frozenset().union(*filter(None, taken))
            elif node.op in _EXACT and len(known) == len(node.args):
                if math.prod(map(len, known)) <= _MOST_VALUES:
                    found = frozenset(float(_EXACT[node.op](*values)) for values in product(*known))
            elif node.op in COMPARISONS:
                found = frozenset([0.0, 1.0])
            self._possible.append(found)
        return self._possible[place]
