"""Symbolic work on expressions: substitution, derivatives, and the linear part of an equation."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce

from verifier.ir.expr import Call, Expr, Name, Number, call, walk
from verifier.ir.operations import STEPWISE

ZERO, ONE, NAN = Number(0.0), Number(1.0), Number(math.nan)
_DIFFERENCE_STEP = 4e-6  # near the cube root of the precision, where a central difference is best


def is_number(expr: Expr, value: float) -> bool:
    return isinstance(expr, Number) and expr.value == value


# These five drop zeros and ones, so they are for terms that we make, not for what a user wrote.
def negated(expr: Expr) -> Expr:
    if isinstance(expr, Number):
        return Number(-expr.value) if expr.value else ZERO
    return expr.args[0] if isinstance(expr, Call) and expr.op == "neg" else call("neg", expr)


def plus(left: Expr, right: Expr) -> Expr:
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(left.value + right.value)
    return right if is_number(left, 0) else left if is_number(right, 0) else call("add", left, right)


def minus(left: Expr, right: Expr) -> Expr:
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(left.value - right.value)
    return negated(right) if is_number(left, 0) else left if is_number(right, 0) else call("sub", left, right)


def times(left: Expr, right: Expr) -> Expr:
    for factor, other in ((left, right), (right, left)):
        if isinstance(factor, Number) and factor.value in (0, 1, -1):
            return ZERO if not factor.value else other if factor.value == 1 else negated(other)
    return call("mul", left, right)


def over(left: Expr, right: Expr) -> Expr:
    if is_number(right, 1) or is_number(right, -1):
        return times(left, right)
    return ZERO if is_number(left, 0) else call("div", left, right)


def choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    is_same = then is otherwise or (isinstance(then, Number) and is_number(otherwise, then.value))
    return then if is_same else call("select", condition, then, otherwise)


def substituted(exprs: Sequence[Expr], values: Mapping[str, Expr]) -> list[Expr]:
    """Shared nodes stay shared, and so does all that reads none of the names."""
    done: dict[int, Expr] = {}
    for node in walk(*exprs):
        result = values.get(node.name, node) if isinstance(node, Name) else node
        if isinstance(node, Call) and any(done[id(arg)] is not arg for arg in node.args):
            result = Call(node.op, tuple(done[id(arg)] for arg in node.args))
        done[id(node)] = result
    return [done[id(expr)] for expr in exprs]


def derivatives(exprs: Sequence[Expr], slopes: Mapping[str, Expr]) -> list[Expr]:
    """By the chain rule, from the derivative of each name that has one. Steps count as flat."""
    done: dict[int, Expr] = {}
    for node in walk(*exprs):
        result = slopes.get(node.name, ZERO) if isinstance(node, Name) else ZERO
        if isinstance(node, Call):
            result = _chained(node, [done[id(arg)] for arg in node.args])
        done[id(node)] = result
    return [done[id(expr)] for expr in exprs]


def _chained(node: Call, slopes: list[Expr]) -> Expr:
    if node.op in STEPWISE or all(is_number(slope, 0) for slope in slopes):
        return ZERO
    if node.op == "select":
        return choice(node.args[0], *slopes[1:])
    if node.op in ("min", "max"):
        picked = slopes[0]
        for arg, slope in zip(node.args[1:], slopes[1:], strict=True):
            picked = choice(call("eq", node, arg), slope, picked)
        return picked
    if node.op == "sub":
        return minus(*slopes)
    return reduce(plus, (times(partial_derivative(node, index), slope) for index, slope in enumerate(slopes)))


def partial_derivative(node: Call, index: int) -> Expr:
    """Of any operation, by one of its arguments. Steps count as flat."""
    if node.op in (*STEPWISE, "select", "min", "max"):
        return _chained(node, [ONE if at == index else ZERO for at in range(len(node.args))])
    first, last = node.args[0], node.args[-1]
    match node.op, index:
        case ("add", _) | ("sub" | "rem", 0):
            return ONE
        case ("neg" | "sub", _):
            return Number(-1.0)
        case ("mul", _):
            return reduce(times, [ONE, *node.args[:index], *node.args[index + 1 :]])
        case ("div", _):
            return negated(over(node, last)) if index else over(ONE, last)
        case ("rem", _):
            return negated(call("trunc", call("div", first, last)))
        case ("pow", 0):
            return times(last, first if is_number(last, 2) else call("pow", first, minus(last, ONE)))
        case ("pow", _):
            return times(node, call("log", first))
        case ("arctan2", _):
            return over(negated(first) if index else last, call("add", _square(first), _square(last)))
    return _SLOPES[node.op](first, node)


def _square(expr: Expr) -> Expr:
    return call("mul", expr, expr)


def _gamma_slope(x: Expr) -> Expr:
    """A central difference, good to about nine digits. Its step shrinks towards the poles."""
    to_pole = call(
        "select", call("gt", x, 0), call("min", x, 1), call("abs", call("sub", x, call("rint", x)))
    )
    step = call("mul", _DIFFERENCE_STEP, to_pole)
    above, below = call("add", x, step), call("sub", x, step)
    return call("div", call("sub", call("gamma", above), call("gamma", below)), call("sub", above, below))


_SLOPES: dict[str, Callable[[Expr, Expr], Expr]] = {  # from the argument and the value
    "abs": lambda x, _: call("select", call("lt", x, 0), -1, 1),
    "sqrt": lambda _, y: call("div", 0.5, y),
    "cbrt": lambda _, y: call("div", 1 / 3, _square(y)),
    "exp": lambda _, y: y,
    "expm1": lambda x, _: call("exp", x),
    "log1p": lambda x, _: call("div", 1, call("add", 1, x)),
    "erf": lambda x, _: call("mul", 2 / math.sqrt(math.pi), call("exp", call("neg", _square(x)))),
    "gamma": lambda x, _: _gamma_slope(x),
    "factorial": lambda x, _: _gamma_slope(call("add", x, 1)),
    "log": lambda x, _: call("div", 1, x),
    "log10": lambda x, _: call("div", 1 / math.log(10), x),
    "sin": lambda x, _: call("cos", x),
    "cos": lambda x, _: call("neg", call("sin", x)),
    "tan": lambda _, y: call("add", 1, _square(y)),
    "arcsin": lambda x, _: call("div", 1, call("sqrt", call("sub", 1, _square(x)))),
    "arccos": lambda x, _: call("div", -1, call("sqrt", call("sub", 1, _square(x)))),
    "arctan": lambda x, _: call("div", 1, call("add", 1, _square(x))),
    "sinh": lambda x, _: call("cosh", x),
    "cosh": lambda x, _: call("sinh", x),
    "tanh": lambda _, y: call("sub", 1, _square(y)),
    "arcsinh": lambda x, _: call("div", 1, call("sqrt", call("add", _square(x), 1))),
    "arccosh": lambda x, _: call("div", 1, call("sqrt", call("sub", _square(x), 1))),
    "arctanh": lambda x, _: call("div", 1, call("sub", 1, _square(x))),
}


def linear_form(expr: Expr, unknowns: Collection[str]) -> dict[str | None, Expr] | None:
    """Each unknown's coefficient, and the rest under None; or None if `expr` is not linear in them.

    Judged by form, not by derivatives: `floor(x)` and `x > 0` have no slope, and are not constant.
    """
    done: dict[int, dict[str | None, Expr]] = {}
    for node in walk(expr):
        form: dict[str | None, Expr] = {None: node}
        if isinstance(node, Name) and node.name in unknowns:
            form = {node.name: ONE}
        elif isinstance(node, Call):
            parts = [done[id(arg)] for arg in node.args]
            varying = [index for index, part in enumerate(parts) if part.keys() != {None}]
            if varying and not _is_linear(node.op, varying):
                return None
            if varying:
                keys = dict.fromkeys(key for part in parts for key in part)
                form = {key: _term(node, [part.get(key, ZERO) for part in parts], varying) for key in keys}
        done[id(node)] = form
    return done[id(expr)]


def _is_linear(op: str, varying: list[int]) -> bool:
    others = {"mul": len(varying) == 1, "div": varying == [0], "select": 0 not in varying}
    return op in ("add", "sub", "neg") or others.get(op, False)


def _term(node: Call, terms: list[Expr], varying: list[int]) -> Expr:
    match node.op:
        case "neg":
            return negated(terms[0])
        case "add" | "sub":
            return reduce(plus if node.op == "add" else minus, terms)
        case "select":
            return choice(node.args[0], *terms[1:])
    factors = [terms[index] if index in varying else arg for index, arg in enumerate(node.args)]
    return reduce(times if node.op == "mul" else over, factors)
