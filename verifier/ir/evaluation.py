"""The one evaluator: it runs code on arrays, in NumPy or `jax.numpy` given as `xp`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from verifier.ir.blocks import Block
from verifier.ir.code import Code, Node, Rounds
from verifier.ir.expr import Expr, Name, Row, RowOperation
from verifier.ir.lowering import Lowering
from verifier.ir.operations import OPERATIONS, OPERATORS
from verifier.ir.tables import Shape
from verifier_kernels.arrays import Array, SameArray

Leaves: TypeAlias = Mapping[str, Any]  # "t" gives the time, and each other kind of leaf gives its entries
Variables: TypeAlias = Mapping[str, SameArray | float]  # by name
_Hook: TypeAlias = Callable[[int, SameArray], SameArray]
_Step: TypeAlias = tuple[int, Callable[..., Any], tuple[int, ...]]  # result's slot, function, argument slots

# On NumPy's scalars these are many times as fast as its functions, and they give the same bits.
_OPERATORS = OPERATORS | {"div": operator.truediv}
_MEMBERS = 0  # the slot that holds the members' shape


class Evaluator:
    """Prepares code once, so that each evaluation is a plain loop. A value is dropped after its last use."""

    def __init__(self, code: Code, operations: Sequence[RowOperation] = ()) -> None:
        self._code = code
        self._operations = operations
        self._slots, self._size = _slots_for(code)
        self._computed = [place for place, node in enumerate(code.nodes) if not _is_leaf(node)]
        leaves = [(slot, node) for slot, node in zip(self._slots, code.nodes, strict=True) if _is_leaf(node)]
        self._constants = [(slot, node.value) for slot, node in leaves if node.op == "const"]
        self._read = [(slot, node) for slot, node in leaves if node.op != "const"]
        self._results = [self._slots[result] for result in code.results]
        self._prepared: dict[str, tuple[list[Any], list[_Step]]] = {}  # by library

    def __len__(self) -> int:
        """How many calls an evaluation makes, apart from the rounds of iterations."""
        return len(self._computed) + len(self._read)

    def __call__(
        self, xp: ModuleType, leaves: Leaves, members: Shape = (), after: _Hook[SameArray] | None = None
    ) -> list[SameArray]:
        """Returns the results, a constant as a plain number. Only tables need `members`, a scalar's shape.

        `after` is called with each node's place and value, and returns the value to use in its stead.
        """
        if xp.__name__ not in self._prepared:
            self._prepared[xp.__name__] = self._prepare(xp)
        blank, steps = self._prepared[xp.__name__]
        values = blank.copy()
        values[_MEMBERS] = members
        for slot, node in self._read:
            value = leaf_value(node, leaves)
            if xp is np and type(value) in (float, int):
                value = np.float64(value)  # Python's own numbers would raise where NumPy's give inf
            values[slot] = value
        if after is None:
            for slot, function, arguments in steps:
                values[slot] = function(*[values[argument] for argument in arguments])
        else:
            for place, node in enumerate(self._code.nodes):
                if _is_leaf(node):
                    values[self._slots[place]] = after(place, values[self._slots[place]])
            for place, (slot, function, arguments) in zip(self._computed, steps, strict=True):
                values[slot] = after(place, function(*[values[argument] for argument in arguments]))
        return [values[slot] for slot in self._results]

    def _prepare(self, xp: ModuleType) -> tuple[list[Any], list[_Step]]:
        blank: list[Any] = [None] * self._size
        for slot, value in self._constants:
            blank[slot] = np.float64(value) if xp is np else value
        steps: list[_Step] = []
        for place in self._computed:
            node = self._code.nodes[place]
            arguments = tuple(self._slots[arg] for arg in node.args)
            if node.op == "across":
                arguments = (_MEMBERS, *arguments)
            steps.append((self._slots[place], self._function(xp, node), arguments))
        return blank, steps

    def _function(self, xp: ModuleType, node: Node) -> Callable[..., Any]:
        if (rounds := node.rounds) is not None:
            one_round = partial(Evaluator(rounds.code), xp)
            return lambda *args: run_iteration(xp, rounds, args, one_round)
        if node.op in ("row", "carried"):
            return operator.itemgetter(node.entry)
        if node.op == "across":
            return partial(self._operations[node.entry].on_arrays, xp)
        if xp is np and node.op in _OPERATORS:
            return _OPERATORS[node.op]
        return partial(OPERATIONS[node.op], xp)


def _is_leaf(node: Node) -> bool:
    return not node.args and node.op != "across"


def _slots_for(code: Code) -> tuple[list[int], int]:
    """Returns the slot for each node's value, and the number of slots. A leaf never takes a used slot."""
    last_use = {arg: place for place, node in enumerate(code.nodes) for arg in node.args}
    kept = set(code.results)
    slots: list[int] = []
    free: list[int] = []
    size = _MEMBERS + 1
    for place, node in enumerate(code.nodes):
        free += [slots[arg] for arg in set(node.args) if last_use[arg] == place and arg not in kept]
        if free and not _is_leaf(node):
            slots.append(free.pop())
        else:
            slots.append(size)
            size += 1
    return slots, size


def leaf_value(node: Node, leaves: Leaves) -> Any:
    """Returns the value of a leaf that is not a constant."""
    return leaves["t"] if node.op == "t" else leaves[node.op][node.entry]


class _RoundState(NamedTuple):
    rounds_done: Array | int
    is_unfinished: Array | bool
    carried: list[Any]


def run_iteration(
    xp: ModuleType, rounds: Rounds, args: Sequence[SameArray], one_round: Callable[[Leaves], Iterable[Array]]
) -> list[SameArray]:
    """Returns the last carried values. `one_round` runs `rounds.code`, and each member stops by itself."""
    if xp is not np:
        from jax import lax

        args = lax.stop_gradient(list(args))
    shape = xp.broadcast_shapes(*map(xp.shape, args))
    starts = [xp.broadcast_to(xp.asarray(value, "float64"), shape) for value in args[: rounds.carried]]

    def should_continue(state: _RoundState) -> Array | bool:
        return (state.rounds_done < rounds.limit) & state.is_unfinished

    def advance(state: _RoundState) -> _RoundState:
        stop, *following = one_round({"in": [*state.carried, *args[rounds.carried :]]})
        kept = [xp.where(stop != 0, *pair) for pair in zip(state.carried, following, strict=True)]
        return _RoundState(state.rounds_done + 1, xp.any(stop == 0), kept)

    state = _RoundState(rounds_done=0, is_unfinished=True, carried=starts)
    if xp is not np:
        return lax.while_loop(should_continue, advance, state).carried
    while should_continue(state):
        state = advance(state)
    return state.carried


class Calculation:
    """Evaluates expressions from named values. The expressions may also read the outputs of `blocks`."""

    def __init__(self, exprs: Sequence[Expr], blocks: Sequence[Block] = ()) -> None:
        self._inputs: dict[Name | Row, int] = {}
        lowering = Lowering(lambda leaf: Node("in", entry=self._inputs.setdefault(leaf, len(self._inputs))))
        self._evaluator = Evaluator(*lowering.code_for(exprs, blocks))

    def __call__(self, xp: ModuleType, values: Variables[SameArray], members: Shape = ()) -> list[SameArray]:
        inputs = [_value_of(variable, values) for variable in self._inputs]
        return self._evaluator(xp, {"in": inputs}, members)


def _value_of(variable: Name | Row, values: Mapping[str, Any]) -> Any:
    if isinstance(variable, Row):
        return values[variable.name][variable.index]
    return values[variable.name]


def evaluate(expr: Expr, values: Variables[SameArray], xp: ModuleType) -> SameArray:
    """Evaluates an expression that is needed only once."""
    return Calculation([expr])(xp, values)[0]


class BlockValues:
    """Evaluates all outputs of some blocks from named values."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._names = [name for block in blocks for name in block.outputs]
        self._calculation = Calculation([*map(Name, self._names)], blocks)

    def __call__(
        self, xp: ModuleType, values: Variables[SameArray], members: Shape = ()
    ) -> dict[str, SameArray]:
        return dict(zip(self._names, self._calculation(xp, values, members), strict=True))
