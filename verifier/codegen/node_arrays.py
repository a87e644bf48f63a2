"""Arrays whose elements are the places of nodes, with arithmetic and JAX's indexing on them.

They let a traced function be written out as scalar code. An index that varies becomes a chain of selects.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from verifier.ir.code import Builder, Node
from verifier.ir.operations import COMPARISONS, LOGIC, OPERATIONS, OPERATORS
from verifier_kernels.arrays import Ints

JaxEquation: TypeAlias = Any  # one step of a traced program; JAX's own type hides its shapes and dtypes

_MOST_VALUES = 4096  # combinations that are tried to find the values of an index
# These give the same bits everywhere, so on constants they are done at once. Indices need that.
_EXACT: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    **{op: getattr(operator, op) for op in (*COMPARISONS, "abs")},
    **{op: getattr(np, f"logical_{op}") for op in LOGIC},
    **{op: partial(OPERATIONS[op], np) for op in ("div", "rem", "trunc", "min", "max")},
}


class _IndexCase(NamedTuple):
    values: tuple[int, ...]  # one for each of some indices
    condition: int  # the node that says whether the indices have those values


class NodeArrays(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._possible: list[frozenset[float] | None] = []  # by place, the few values that a node can take

    def array_of(self, nodes: Node | list[Node]) -> Ints:
        places = self.add(nodes) if isinstance(nodes, Node) else [*map(self.add, nodes)]
        return np.array(places, np.int64)

    def constants(self, values: ArrayLike) -> Ints:
        bits, places = np.unique(np.asarray(values, np.float64).ravel().view(np.int64), return_inverse=True)
        nodes = np.array([self.constant(value) for value in bits.view(np.float64).tolist()], np.int64)
        return nodes[places].reshape(np.shape(values))

    def apply(self, op: str, *args: int) -> int:
        values = [self.value(arg) for arg in args]
        if op == "select" and (values[0] is not None or args[1] == args[2]):
            return args[1] if values[0] else args[2]
        if op in _EXACT and None not in values:
            return self.constant(float(_EXACT[op](*values)))
        if op == "mul" and 1 in values:
            return args[1 - values.index(1)]
        return self.add(Node(op, args))

    def each(self, op: str, *args: Ints | float) -> Ints:
        """Applies the operation element by element. A Python float among the arguments is a constant."""
        arrays = np.broadcast_arrays(*(self.constant(arg) if type(arg) is float else arg for arg in args))
        rows = zip(*(array.ravel().tolist() for array in arrays), strict=True)
        return np.array([self.apply(op, *row) for row in rows], np.int64).reshape(arrays[0].shape)

    def weighted_sum(self, left: Sequence[int], right: Sequence[int]) -> int:
        """Adds the products from first to last, without those that have the constant 0 as a factor."""
        zeros = self.constant(0.0), self.constant(-0.0)
        pairs = [(a, b) for a, b in zip(left, right, strict=True) if a not in zeros and b not in zeros]
        if not pairs:
            return zeros[0]
        return reduce(partial(self.apply, "add"), (self.apply("mul", *pair) for pair in pairs))

    def rearrange(self, move: Callable[..., Any], *arrays: Ints) -> list[Ints]:
        """Lets a JAX function move the places about, as floats. Any element that it fills in becomes NaN."""
        results = move(*(array.astype(np.float64) for array in arrays))
        if not isinstance(results, list | tuple):
            results = [results]
        nan = self.constant(math.nan)
        return [np.where(np.isnan(moved), nan, moved).astype(np.int64) for moved in map(np.asarray, results)]

    def gather(self, equation: JaxEquation, operand: Ints, indices: Ints) -> Ints:
        params = equation.params
        numbers = params["dimension_numbers"]
        mode = "fill" if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP else "clip"
        if mode == "fill" and (fill := params["fill_value"]) is not None and fill == fill:
            raise NotImplementedError("gather with a fill value")
        take = partial(lax.gather, dimension_numbers=numbers, slice_sizes=params["slice_sizes"], mode=mode)
        sizes = [operand.shape[axis] for axis in numbers.start_index_map]
        rows = indices.reshape(-1, indices.shape[-1]).tolist()
        cases = [self._index_cases(row, sizes, clamps=mode == "clip") for row in rows]
        result = np.full(equation.outvars[0].aval.shape, self.constant(math.nan))
        for turn in range(max(map(len, cases), default=0)):
            for own in cases:
                if turn == len(own):  # a row whose cases have run out gets one that never holds
                    own.append(_IndexCase(own[0].values, self.constant(0)))
            starts = np.array([own[turn].values for own in cases]).reshape(indices.shape)
            holds = np.array([own[turn].condition for own in cases]).reshape(indices.shape[:-1])
            [taken] = self.rearrange(partial(take, start_indices=starts), operand)
            result = self.each("select", np.expand_dims(holds, numbers.offset_dims), taken, result)
        return result

    def scatter(self, equation: JaxEquation, operand: Ints, indices: Ints, updates: Ints) -> Ints:
        """The updates take effect in the order of their entries."""
        values = [self.value(place) for place in indices.ravel().tolist()]
        if None in values:
            raise NotImplementedError("scatter at an index that depends on the state")
        numbers = equation.params["dimension_numbers"]
        window = iter(updates.shape[axis] for axis in numbers.update_window_dims)
        single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
        targets = lax.gather(
            np.arange(operand.size, dtype=np.float64).reshape(operand.shape),
            np.array(values, np.int64).reshape(indices.shape),
            lax.GatherDimensionNumbers(*numbers),
            tuple(1 if axis in single else next(window) for axis in range(operand.ndim)),
            mode="clip" if equation.params["mode"] == lax.GatherScatterMode.CLIP else "fill",
        )
        op = equation.primitive.name[len("scatter-") :]
        result = operand.ravel().tolist()
        for target, update in zip(np.ravel(targets).tolist(), updates.ravel().tolist(), strict=True):
            if target == target:
                result[int(target)] = self.apply(op, result[int(target)], update) if op else update
        return np.array(result, np.int64).reshape(operand.shape)

    def dynamic_slice(self, equation: JaxEquation, operand: Ints, *starts: Ints) -> Ints:
        return self._select_window(operand, equation.params["slice_sizes"], starts, operand.__getitem__)

    def dynamic_update_slice(self, equation: JaxEquation, operand: Ints, update: Ints, *starts: Ints) -> Ints:
        def updated(window: tuple[slice, ...]) -> Ints:
            result = operand.copy()
            result[window] = update
            return result

        return self._select_window(operand, update.shape, starts, updated)

    def _select_window(
        self, operand: Ints, shape: Sequence[int], starts: Sequence[Ints], result_for: Callable[..., Ints]
    ) -> Ints:
        """Selects among the results for each window of that shape to which `starts` may point."""
        result = self.constants(math.nan)
        for values, holds in self._index_cases([int(start) for start in starts], operand.shape, clamps=True):
            firsts = np.clip(values, 0, np.subtract(operand.shape, shape)).tolist()
            window = tuple(slice(first, first + size) for first, size in zip(firsts, shape, strict=True))
            result = self.each("select", np.array(holds), result_for(window), result)
        return result

    def _index_cases(self, indices: Sequence[int], sizes: Sequence[int], *, clamps: bool) -> list[_IndexCase]:
        """Lists every combination of values that the indices can take."""
        all_tests = []
        for index, size in zip(indices, sizes, strict=True):
            possible = self._possible_values(index)
            if possible is None and clamps:
                index = self.apply("min", self.apply("max", index, self.constant(0)), self.constant(size - 1))
            values = range(size) if possible is None else sorted(map(int, possible))
            all_tests.append([(value, self.apply("eq", index, self.constant(value))) for value in values])
        cases = []
        for tests in product(*all_tests):
            condition = reduce(partial(self.apply, "and"), (test for _, test in tests), self.constant(1))
            cases.append(_IndexCase(tuple(value for value, _ in tests), condition))
        return cases

    def _possible_values(self, place: int) -> frozenset[float] | None:
        """Returns the few values that an index can take, or None if they are not known."""
        for node in self.nodes[len(self._possible) : place + 1]:
            known = [each for arg in node.args if (each := self._possible[arg]) is not None]
            found = None
            if node.op == "const" and node.value.is_integer():
                found = frozenset([node.value])
            elif node.op == "select":
                condition, then, otherwise = (self._possible[arg] for arg in node.args)
                taken = [then if truth else otherwise for truth in condition or (0, 1)]
                if None not in taken:
                    found = frozenset().union(*filter(None, taken))
            elif node.op in _EXACT and len(known) == len(node.args):
                if math.prod(map(len, known)) <= _MOST_VALUES:
                    found = frozenset(float(_EXACT[node.op](*values)) for values in product(*known))
            elif node.op in COMPARISONS:
                found = frozenset([0.0, 1.0])
            self._possible.append(found)
        return self._possible[place]
