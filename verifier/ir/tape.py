"""Expressions of a model as a function of the time, the states and the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from verifier.ir.code import Node
from verifier.ir.evaluation import Evaluator, Leaves
from verifier.ir.expr import PARAMETERS, STATES, TIME, Expr, Name, Row
from verifier.ir.lowering import ArrayCode, Lowering
from verifier.ir.model import Model
from verifier_kernels.arrays import Array, SameArray


class Tape:
    """Evaluates expressions with NumPy or JAX. `y` has a row for each state, and `p` for each parameter."""

    def __init__(self, model: Model, exprs: Sequence[Expr]) -> None:
        self._evaluator = Evaluator(*array_code(model, exprs))
        self._is_table = tuple(exprs) == (model.rates,)

    def __len__(self) -> int:
        return len(self._evaluator)

    def __call__(self, xp: ModuleType, t: SameArray | float, y: SameArray, p: SameArray) -> list[SameArray]:
        """Returns the value of each expression. A constant comes back as a plain number."""
        return self._evaluator(xp, model_leaves(t, y, p), y.shape[1:])

    def rates(self, xp: ModuleType, t: SameArray | float, y: SameArray, p: SameArray) -> SameArray:
        """Returns the values as one array shaped like `y`. The tape must be that of the model's rates."""
        results = self(xp, t, y, p)
        if self._is_table:
            return results[0]
        if y.ndim == 1:
            rates: SameArray = xp.array(results, y.dtype)
        else:
            rates = xp.stack([xp.broadcast_to(xp.asarray(rate, y.dtype), y.shape[1:]) for rate in results])
        return rates


def array_code(model: Model, exprs: Sequence[Expr]) -> ArrayCode:
    """Lowers the expressions, with the blocks of the model that they need."""
    return model_lowering(model).code_for(exprs, model.blocks_for(exprs))


def model_lowering(model: Model) -> Lowering:
    """Starts code with the leaves "t", "y" and "p". Its table 0 holds all states, and 1 all parameters."""
    leaves: dict[Name | Row, Node] = {TIME: Node("t")}
    inputs = (STATES, "y", model.states), (PARAMETERS, "p", model.parameters)
    for number, (table, op, names) in enumerate(inputs):
        leaves[table] = Node("table", entry=number)
        for entry, name in enumerate(names):
            leaves[Name(name)] = leaves[Row(table.name, entry)] = Node(op, entry=entry)
    return Lowering(leaves.__getitem__)


def model_leaves(t: Array | float, y: Array, p: Array) -> Leaves:
    """Returns the values of the leaves that code from `model_lowering` reads."""
    return {"t": t, "y": y, "p": p, "table": (y, p)}
