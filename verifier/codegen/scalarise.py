"""A user's function as scalar operations: JAX traces it, and each primitive is written out in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verifier.base.errors import VerifierError
from verifier.codegen import indexing
from verifier.codegen.symbols import NodeArrays
from verifier.ir.blocks import Array, Function
from verifier.ir.code import Code, Node
from verifier.ir.jax_start import host_device, jax_settings
from verifier.ir.operations import COMPARISONS

_MOST_NODES = 2_000_000
_SAME = (*COMPARISONS, "add", "sub", "mul", "neg", "abs", "min", "max", "rem", "pow", "floor", "ceil", "sqrt")
_SAME_FUNCTIONS = ("exp", "log", "log1p", "expm1", "cbrt", "erf", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_ELEMENTWISE = {
    **{name: name for name in (*_SAME, *_SAME_FUNCTIONS)},
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    "add_any": "add",
    "lt_to": "lt",
    "le_to": "le",
    "eq_to": "eq",
}
_LOGICAL = ("and", "or", "xor", "not")
_REDUCTIONS = {"sum": ("add", 0.0), "prod": ("mul", 1.0), "max": ("max", -math.inf), "min": ("min", math.inf)}
_REDUCTIONS |= {"and": ("and", 1.0), "or": ("or", 0.0)}
_UNCHANGED = ("copy", "copy_p", "stop_gradient", "optimization_barrier", "device_put", "name")
_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "core_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "remat2",
    "checkpoint",
)
_MOVES = ("rev", "pad", "split", "tile", "stack", "unstack")

_Rule = Callable[..., Any]  # (symbols, equation, *arrays of nodes)


def scalarised(function: Function, inputs: Sequence[Node | list[Node]]) -> tuple[Code, list[Any]]:
    """With the traceback of the operation that completed each row, if one did."""
    symbols = NodeArrays()
    arrays = [
        np.array(symbols.add(each) if isinstance(each, Node) else [*map(symbols.add, each)], np.int64)
        for each in inputs
    ]
    made_by: list[Any] = [None] * len(symbols.nodes)
    try:
        with jax_settings(host_device()), np.errstate(all="ignore"):
            examples = [np.zeros(array.shape) for array in arrays]
            traced = jax.make_jaxpr(partial(function.compute, jnp))(*examples)
            [rows] = _follow(symbols, traced, arrays, made_by)
    except NotImplementedError as problem:
        cause = f"it uses {problem}, which cannot be written as scalar operations"
        remedy = "compare the tiers numpy and cpu-optimised, or your own"
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, TypeError, ValueError):
        cause = "JAX cannot trace it, so it cannot be written as scalar operations"
        remedy = "write it with jax.numpy, or compare the tier numpy with your own"
    else:
        results = np.broadcast_to(rows, len(function.rows)).tolist()
        return symbols.finish(results), [
            made_by[place] if place < len(made_by) else None for place in results
        ]
    origin = function.rows[0]
    raise VerifierError(f"{origin.text}: {cause}", remedy, path=origin.path, line=origin.line)


def _follow(
    symbols: NodeArrays, closed: Any, inputs: Sequence[Array], made_by: list[Any] | None = None
) -> list[Array]:
    jaxpr = getattr(closed, "jaxpr", closed)
    constants = [symbols.constants(np.asarray(value)) for value in getattr(closed, "consts", ())]
    # Newer versions of JAX count the constants among the inputs.
    known = dict(zip(map(id, jaxpr.constvars), constants, strict=False))
    known.update(zip(map(id, reversed(jaxpr.invars)), reversed([*constants, *inputs]), strict=False))

    def read(variable: Any) -> Array:
        return (
            symbols.constants(np.asarray(variable.val)) if hasattr(variable, "val") else known[id(variable)]
        )

    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name in ("debug_callback", "debug_print"):
            continue
        for dtype in (variable.aval.dtype for variable in equation.outvars):
            if dtype != np.float64 and getattr(dtype, "kind", None) not in ("b", "i", "u"):
                raise NotImplementedError(f"numbers of type {dtype}")
        if name not in _RULES:
            raise NotImplementedError(f"the JAX primitive {name}")
        results = _RULES[name](symbols, equation, *map(read, equation.invars))
        results = results if isinstance(results, list) else [results]
        known.update(zip(map(id, equation.outvars), map(np.asarray, results), strict=True))
        if made_by is not None:
            made_by += [equation.source_info.traceback] * (len(symbols.nodes) - len(made_by))
        if len(symbols.nodes) > _MOST_NODES:
            raise NotImplementedError(f"more than {_MOST_NODES:,} operations")
    return [read(variable) for variable in jaxpr.outvars]


def _kind(variable: Any) -> str:
    return str(variable.aval.dtype.kind)


def _elementwise(s: NodeArrays, equation: Any, *args: Array) -> Array:
    name = equation.primitive.name
    if name in _LOGICAL and _kind(equation.outvars[0]) != "b":
        raise NotImplementedError(f"the bitwise {name} of integers")
    return s.each(_ELEMENTWISE.get(name, name), *args)


def _divide(s: NodeArrays, equation: Any, left: Array, right: Array) -> Array:
    quotient = s.each("div", left, right)
    return quotient if _kind(equation.outvars[0]) == "f" else s.each("trunc", quotient)


def _convert(s: NodeArrays, equation: Any, value: Array) -> Array:
    old, new = _kind(equation.invars[0]), _kind(equation.outvars[0])
    if new == "b" and old != "b":
        return s.each("ne", value, 0.0)
    return s.each("add", s.each("trunc", value), 0.0) if old == "f" != new else value  # an integer has no -0


def _integer_power(s: NodeArrays, equation: Any, base: Array) -> Array:
    """By squaring, as JAX does it."""
    exponent, result = abs(equation.params["y"]), s.constants(np.ones(base.shape))
    while exponent:
        result = s.each("mul", result, base) if exponent & 1 else result
        base, exponent = s.each("mul", base, base), exponent >> 1
    return s.each("div", 1.0, result) if equation.params["y"] < 0 else result


def _sign(s: NodeArrays, equation: Any, value: Array) -> Array:
    return s.each(
        "select", s.each("gt", value, 0.0), 1.0, s.each("select", s.each("lt", value, 0.0), -1.0, value)
    )


def _round(s: NodeArrays, equation: Any, value: Array) -> Array:
    if equation.params["rounding_method"] != jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        raise NotImplementedError("rounding away from zero")
    return s.each("rint", value)


def _select(s: NodeArrays, equation: Any, which: Array, *cases: Array) -> Array:
    if len(cases) == 2:
        return s.each("select", which, cases[1], cases[0])
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = s.each("select", s.each("ge", which, float(number)), case, result)
    return result


def _broadcast(s: NodeArrays, equation: Any, value: Array) -> Array:
    shape, kept = equation.params["shape"], equation.params["broadcast_dimensions"]
    return np.broadcast_to(
        np.expand_dims(value, tuple(at for at in range(len(shape)) if at not in kept)), shape
    )


def _reshape(s: NodeArrays, equation: Any, value: Array) -> Array:
    order = equation.params.get("dimensions") if equation.primitive.name == "reshape" else None
    return (value if order is None else value.transpose(order)).reshape(equation.outvars[0].aval.shape)


def _slice(s: NodeArrays, equation: Any, value: Array) -> Array:
    params = equation.params
    strides = params["strides"] or [1] * value.ndim
    return value[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


def _iota(s: NodeArrays, equation: Any) -> Array:
    return s.constants(np.indices(equation.params["shape"])[equation.params["dimension"]])


def _reduce(s: NodeArrays, equation: Any, value: Array) -> Array:
    op, neutral = _REDUCTIONS[equation.primitive.name.removeprefix("reduce_")]
    axes, shape = sorted(equation.params["axes"]), equation.outvars[0].aval.shape
    count = math.prod(value.shape[axis] for axis in axes)
    terms = np.moveaxis(value, axes, range(len(axes))).reshape(count, *shape)
    return reduce(partial(s.each, op), terms) if count else s.constants(np.full(shape, neutral))


def _accumulate(s: NodeArrays, equation: Any, value: Array) -> Array:
    op, _ = _REDUCTIONS[equation.primitive.name.removeprefix("cum")]
    axis, direction = equation.params["axis"], -1 if equation.params["reverse"] else 1
    terms = np.moveaxis(value, axis, 0)[::direction].copy()
    for place in range(1, len(terms)):
        terms[place] = s.each(op, terms[place - 1], terms[place])
    return np.moveaxis(terms[::direction], 0, axis)


def _dot(s: NodeArrays, equation: Any, *operands: Array) -> Array:
    tables = []
    for operand, summed, batch in zip(operands, *equation.params["dimension_numbers"], strict=True):
        free = [axis for axis in range(operand.ndim) if axis not in (*summed, *batch)]
        shape = [math.prod(operand.shape[axis] for axis in axes) for axes in (batch, free, summed)]
        tables.append(operand.transpose(*batch, *free, *summed).reshape(shape).tolist())
    sums = [s.weighted_sum(a, b) for left, right in zip(*tables, strict=True) for a in left for b in right]
    return np.array(sums, np.int64).reshape(equation.outvars[0].aval.shape)


def _call(s: NodeArrays, equation: Any, *args: Array) -> list[Array]:
    return _follow(s, equation.params.get("jaxpr", equation.params.get("call_jaxpr")), args)


def _expand(s: NodeArrays, equation: Any, *args: Array) -> list[Array]:
    """A primitive that JAX defines by others."""
    examples = [np.zeros(variable.aval.shape, variable.aval.dtype) for variable in equation.invars]
    return _follow(
        s, jax.make_jaxpr(partial(equation.primitive.to_lojax, **equation.params))(*examples), args
    )


def _cond(s: NodeArrays, equation: Any, which: Array, *args: Array) -> list[Array]:
    branches = [_follow(s, branch, args) for branch in equation.params["branches"]]
    return [_select(s, equation, which, *cases) for cases in zip(*branches, strict=True)]


def _scan(s: NodeArrays, equation: Any, *args: Array) -> list[Array]:
    params = equation.params
    if "ft_in" in params:  # from JAX 0.12
        fixed, carried, _ = (len(list(group)) for group in params["ft_in"].update(args).unpack())
    else:
        fixed, carried = params["num_consts"], params["num_carry"]
    carry, direction = list(args[fixed : fixed + carried]), -1 if params["reverse"] else 1
    stacked = [np.empty(variable.aval.shape, np.int64) for variable in equation.outvars[carried:]]
    for turn in range(params["length"])[::direction]:
        results = _follow(
            s, params["jaxpr"], [*args[:fixed], *carry, *(it[turn] for it in args[fixed + carried :])]
        )
        carry = results[:carried]
        for array, result in zip(stacked, results[carried:], strict=True):
            array[turn] = result
    return [*carry, *stacked]


_RULES: dict[str, _Rule] = {
    **dict.fromkeys((*_ELEMENTWISE, *_LOGICAL), _elementwise),
    **dict.fromkeys(_UNCHANGED, lambda s, equation, *args: list(args)),
    **dict.fromkeys(_CALLS, _call),
    **dict.fromkeys(
        _MOVES, lambda s, e, *args: indexing.moved(s, partial(e.primitive.bind, **e.params), *args)
    ),
    **dict.fromkeys((f"reduce_{name}" for name in _REDUCTIONS), _reduce),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin"), _accumulate),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **{f"scatter{mark}{op}": indexing.scatter for mark in "-_" for op in ("add", "sub", "mul", "min", "max")},
    "scatter": indexing.scatter,
    "gather": indexing.gather,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "div": _divide,
    "convert_element_type": _convert,
    "integer_pow": _integer_power,
    "square": lambda s, equation, x: s.each("mul", x, x),
    "rsqrt": lambda s, equation, x: s.each("div", 1.0, s.each("sqrt", x)),
    "exp2": lambda s, equation, x: s.each("pow", 2.0, x),
    "logistic": lambda s, e, x: s.each("div", 1.0, s.each("add", 1.0, s.each("exp", s.each("neg", x)))),
    "is_finite": lambda s, equation, x: s.each("lt", s.each("abs", x), math.inf),
    "clamp": lambda s, equation, low, x, high: s.each("min", s.each("max", low, x), high),
    "sign": _sign,
    "round": _round,
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "transpose": lambda s, equation, x: x.transpose(equation.params["permutation"]),
    "concatenate": lambda s, equation, *parts: np.concatenate(parts, equation.params["dimension"]),
    "iota": _iota,
    "dot_general": _dot,
    "call_hi_primitive": _expand,
    "cond": _cond,
    "scan": _scan,
}
