"""The one table of operations: what each means, for NumPy or `jax.numpy` given as `xp`, and its kind.

Their derivatives are in `algebra`, and their bounds in `intervals`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from types import ModuleType
from typing import Any

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
SIGNS = {"add": 1.0, "sub": -1.0}  # the sign of the second argument
LOGICAL = {"and": "&", "or": "|", "xor": "^"}
LOGIC = (*LOGICAL, "not")
ROUNDINGS = ("floor", "ceil", "trunc", "rint")
FOLDED = ("add", "mul", "min", "max", *LOGICAL)  # in an expression, these take any number of arguments
STEPWISE = (*ROUNDINGS, *COMPARISONS, *LOGIC)  # these are flat between their jumps
# Python's own operators, for the arithmetic that cannot raise.
OPERATORS = {op: getattr(operator, op) for op in ("add", "sub", "mul", "neg")}
# The functions whose results IEEE 754 does not fix, and how many ULPs apart common libraries can be for each.
LIBRARY_FUNCTIONS = {
    **dict.fromkeys(("exp", "log", "log10", "pow", "cbrt", "sin", "cos", "tan", "tanh", "erf"), 16),
    **dict.fromkeys(("arcsin", "arccos", "arctan", "arctan2", "expm1"), 16),
    **dict.fromkeys(("sinh", "cosh", "arcsinh", "arccosh", "arctanh", "log1p"), 1024),
    "gamma": 4096,
}


def _named(name: str, xp: ModuleType, *args: Any) -> Any:
    return getattr(xp, name)(*args)


def _folded(name: str, xp: ModuleType, *args: Any) -> Any:
    """Combines any number of arguments from left to right."""
    return reduce(getattr(xp, name), args)


def _comparison(test: Callable[[Any, Any], Any], xp: ModuleType, left: Any, right: Any) -> Any:
    return xp.where(test(left, right), 1.0, 0.0)


def _logical(test: Callable[[Any, Any], Any], xp: ModuleType, *args: Any) -> Any:
    return xp.where(reduce(test, (arg != 0 for arg in args)), 1.0, 0.0)


def _extreme(beats: Callable[[Any, Any], Any], xp: ModuleType, *args: Any) -> Any:
    """Libraries differ on which of +0 and -0 is the larger. Here it is the later one, as in NumPy on x86."""
    return reduce(lambda a, b: xp.where(beats(a, b) | (a != a), a, b), args)


def _special(name: str, xp: ModuleType, value: Any) -> Any:
    library = "scipy.special" if xp.__name__ == "numpy" else "jax.scipy.special"
    return getattr(import_module(library), name)(value)


def _factorial(xp: ModuleType, value: Any) -> Any:
    """The result is rounded at whole numbers, where JAX's gamma is a few ULPs off."""
    result = _special("gamma", xp, xp.add(value, 1.0))
    return xp.where(value < 0, xp.nan, xp.where(value == xp.floor(value), xp.round(result), result))


_EXPONENTIAL = ("exp", "expm1", "log", "log1p", "log10")
_CIRCULAR = ("sin", "cos", "tan", "arcsin", "arccos", "arctan")
_HYPERBOLIC = ("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh")
_UNARY = ("abs", *ROUNDINGS, "sqrt", "cbrt", *_EXPONENTIAL, *_CIRCULAR, *_HYPERBOLIC)
# NumPy has other names for these. The remainder has the sign of the dividend.
_RENAMED = {"neg": "negative", "sub": "subtract", "div": "divide", "pow": "power", "rem": "fmod"}

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{op: partial(_named, op) for op in (*_UNARY, "arctan2")},
    **{op: partial(_named, name) for op, name in _RENAMED.items()},
    **{op: partial(_special, op) for op in ("gamma", "erf")},
    **{op: partial(_comparison, getattr(operator, op)) for op in COMPARISONS},
    **{op: partial(_logical, getattr(operator, f"__{op}__")) for op in LOGICAL},
    "add": partial(_folded, "add"),
    "mul": partial(_folded, "multiply"),
    "min": partial(_extreme, operator.lt),
    "max": partial(_extreme, operator.gt),
    "factorial": _factorial,
    "not": lambda xp, value: xp.where(value == 0, 1.0, 0.0),
    "select": lambda xp, condition, then, otherwise: xp.where(condition != 0, then, otherwise),
}
