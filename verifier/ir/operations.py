"""The one table of operations: what each means, for NumPy or `jax.numpy` given as `xp`, and its kind.

Their derivatives are in `algebra`, and their bounds in `intervals`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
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
# The functions whose results IEEE 754 does not fix, and how many ULPs apart common libraries can be for each.
LIBRARY_FUNCTIONS = {
    **dict.fromkeys(("exp", "log", "log10", "pow", "cbrt", "sin", "cos", "tan", "tanh", "erf"), 16),
    **dict.fromkeys(("arcsin", "arccos", "arctan", "arctan2", "expm1"), 16),
    **dict.fromkeys(("sinh", "cosh", "arcsinh", "arccosh", "arctanh", "log1p"), 1024),
    "gamma": 4096,
}


def _named(name: str) -> Callable[..., Any]:
    return lambda xp, *args: getattr(xp, name)(*args)


def _folded(name: str) -> Callable[..., Any]:
    """The operation takes any number of arguments, and combines them from left to right."""
    return lambda xp, *args: reduce(getattr(xp, name), args)


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda xp, left, right: xp.where(test(left, right), 1.0, 0.0)


def _logical(test: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda xp, *args: xp.where(reduce(test, (arg != 0 for arg in args)), 1.0, 0.0)


def _extreme(beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Libraries differ on which of +0 and -0 is the larger. Here it is the later one, as in NumPy on x86."""
    return lambda xp, *args: reduce(lambda a, b: xp.where(beats(a, b) | (a != a), a, b), args)


def _special(name: str) -> Callable[..., Any]:
    def apply(xp: ModuleType, value: Any) -> Any:
        library = "scipy.special" if xp.__name__ == "numpy" else "jax.scipy.special"
        return getattr(import_module(library), name)(value)

    return apply


def _factorial(xp: ModuleType, value: Any) -> Any:
    """The result is rounded at whole numbers, where JAX's gamma is a few ULPs off."""
    result = _special("gamma")(xp, xp.add(value, 1.0))
    return xp.where(value < 0, xp.nan, xp.where(value == xp.floor(value), xp.round(result), result))


_EXPONENTIAL = ("exp", "expm1", "log", "log1p", "log10")
_CIRCULAR = ("sin", "cos", "tan", "arcsin", "arccos", "arctan")
_HYPERBOLIC = ("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh")
_UNARY = ("abs", *ROUNDINGS, "sqrt", "cbrt", *_EXPONENTIAL, *_CIRCULAR, *_HYPERBOLIC)

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _named(name) for name in _UNARY},
    "neg": _named("negative"),
    "sub": _named("subtract"),
    "div": _named("divide"),
    "pow": _named("power"),
    "arctan2": _named("arctan2"),
    "rem": _named("fmod"),  # with the sign of the dividend
    "add": _folded("add"),
    "mul": _folded("multiply"),
    "min": _extreme(operator.lt),
    "max": _extreme(operator.gt),
    "gamma": _special("gamma"),
    "erf": _special("erf"),
    "factorial": _factorial,
    **{name: _comparison(getattr(operator, name)) for name in COMPARISONS},
    "and": _logical(operator.and_),
    "or": _logical(operator.or_),
    "xor": _logical(operator.xor),
    "not": lambda xp, value: xp.where(value == 0, 1.0, 0.0),
    "select": lambda xp, condition, then, otherwise: xp.where(condition != 0, then, otherwise),
}
