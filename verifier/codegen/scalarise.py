"""Writes a user's function as scalar operations: JAX traces it, and each primitive is written out in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verifier.codegen.node_arrays import JaxEquation, NodeArrays
from verifier.ir.blocks import Function
from verifier.ir.code import Code, Node
from verifier.ir.jax_start import host_device, jax_settings
from verifier.ir.operations import COMPARISONS, LOGIC
from verifier_kernels.arrays import Ints

_MOST_NODES = 2_000_000
# These primitives have the same names as our operations.
_SAME = (*COMPARISONS, "add", "sub", "mul", "neg", "abs", "min", "max", "rem", "pow", "floor", "ceil", "sqrt")
_SAME_FUNCTIONS = ("exp", "log", "log1p", "expm1", "cbrt", "erf", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_ELEMENTWISE = {
    **{name: name for name in (*_SAME, *_SAME_FUNCTIONS, *LOGIC)},
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{f"{name}_to": name for name in ("lt", "le", "eq")},
    "add_any": "add",
}
_REDUCTIONS = {"sum": ("add", 0.0), "prod": ("mul", 1.0), "max": ("max", -math.inf), "min": ("min", math.inf)}
_REDUCTIONS |= {"and": ("and", 1.0), "or": ("or", 0.0)}
_UNCHANGED = ("copy", "copy_p", "stop_gradient", "optimization_barrier", "device_put", "name")
_CALLS = ("jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint")
_CUSTOM_CALLS = ("custom_jvp_call", "custom_vjp_call")
_MOVES = ("rev", "pad", "split", "tile", "stack", "unstack")
_SCATTERS = [f"scatter{mark}{op}" for mark in "-_" for op in ("add", "sub", "mul", "min", "max")]
# Each of these is written out by the method that has its name.
_WITH_OWN_METHOD = ["div", "integer_pow", "sign", "round", "convert_element_type", "select_n", "dot_general"]
_WITH_OWN_METHOD += ["broadcast_in_dim", "slice", "gather", "dynamic_slice", "dynamic_update_slice"]
_WITH_OWN_METHOD += ["call_hi_primitive", "cond", "scan"]


def scalarise(function: Function, inputs: Sequence[Node | list[Node]]) -> tuple[Code, list[Any]]:
    """Returns the code, and for each row JAX's traceback of the operation that completed it, or None."""
    writer = _ScalarWriter()
    arrays = [writer.array_of(nodes) for nodes in inputs]
    made_by: list[Any] = [None] * len(writer.nodes)
    try:
        with jax_settings(host_device()), np.errstate(all="ignore"):
            examples = [np.zeros(array.shape) for array in arrays]
            traced = jax.make_jaxpr(partial(function.compute, jnp))(*examples)
            [rows] = writer.write_out(traced, arrays, made_by)
    except NotImplementedError as problem:
        cause = f"it uses {problem}, which cannot be written as scalar operations"
        remedy = "compare the tiers numpy and cpu-optimised, or your own"
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, TypeError, ValueError):
        cause = "JAX cannot trace it, so it cannot be written as scalar operations"
        remedy = "write it with jax.numpy, or compare the tier numpy with your own"
    else:
        results = np.broadcast_to(rows, len(function.rows)).tolist()
        made_by += [None] * (len(writer.nodes) - len(made_by))
        return writer.finish(results), [made_by[place] for place in results]
    origin = function.rows[0]
    raise origin.error(f"{origin.text}: {cause}", remedy)


class _ScalarWriter(NodeArrays):
    def write_out(self, closed: Any, inputs: Sequence[Ints], made_by: list[Any] | None = None) -> list[Ints]:
        """Adds a traced program and returns its results. `made_by` gets the traceback of each new node."""
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = [self.constants(np.asarray(value)) for value in getattr(closed, "consts", ())]
        # Newer versions of JAX count the constants among the inputs.
        known = dict(zip(map(id, jaxpr.constvars), constants, strict=False))
        known.update(zip(map(id, reversed(jaxpr.invars)), reversed([*constants, *inputs]), strict=False))

        def read(variable: Any) -> Ints:
            if hasattr(variable, "val"):
                return self.constants(np.asarray(variable.val))
            return known[id(variable)]

        for equation in jaxpr.eqns:
            name = equation.primitive.name
            if name in ("debug_callback", "debug_print"):
                continue
            for dtype in (variable.aval.dtype for variable in equation.outvars):
                if dtype != np.float64 and getattr(dtype, "kind", None) not in ("b", "i", "u"):
                    raise NotImplementedError(f"numbers of type {dtype}")
            if name not in _RULES:
                raise NotImplementedError(f"the JAX primitive {name}")
            results = _RULES[name](self, equation, *map(read, equation.invars))
            if not isinstance(results, list):
                results = [results]
            known.update(zip(map(id, equation.outvars), map(np.asarray, results), strict=True))
            if made_by is not None:
                made_by += [equation.source_info.traceback] * (len(self.nodes) - len(made_by))
            if len(self.nodes) > _MOST_NODES:
                raise NotImplementedError(f"more than {_MOST_NODES:,} operations")
        return [read(variable) for variable in jaxpr.outvars]

    def elementwise(self, equation: JaxEquation, *args: Ints) -> Ints:
        name = equation.primitive.name
        if name in LOGIC and _kind(equation.outvars[0]) != "b":
            raise NotImplementedError(f"the bitwise {name} of integers")
        return self.each(_ELEMENTWISE[name], *args)

    def div(self, equation: JaxEquation, left: Ints, right: Ints) -> Ints:
        quotient = self.each("div", left, right)
        return quotient if _kind(equation.outvars[0]) == "f" else self.each("trunc", quotient)

    def convert_element_type(self, equation: JaxEquation, value: Ints) -> Ints:
        old, new = _kind(equation.invars[0]), _kind(equation.outvars[0])
        if new == "b" and old != "b":
            return self.each("ne", value, 0.0)
        if old == "f" and new != "f":
            return self.each("add", self.each("trunc", value), 0.0)  # an integer has no -0
        return value

    def integer_pow(self, equation: JaxEquation, base: Ints) -> Ints:
        """Works by repeated squaring, as JAX does."""
        exponent = abs(equation.params["y"])
        result = self.constants(np.ones(base.shape))
        while exponent:
            if exponent & 1:
                result = self.each("mul", result, base)
            base = self.each("mul", base, base)
            exponent >>= 1
        return self.each("div", 1.0, result) if equation.params["y"] < 0 else result

    def sign(self, equation: JaxEquation, value: Ints) -> Ints:
        is_positive, is_negative = self.each("gt", value, 0.0), self.each("lt", value, 0.0)
        return self.each("select", is_positive, 1.0, self.each("select", is_negative, -1.0, value))

    def round(self, equation: JaxEquation, value: Ints) -> Ints:
        if equation.params["rounding_method"] != jax.lax.RoundingMethod.TO_NEAREST_EVEN:
            raise NotImplementedError("rounding away from zero")
        return self.each("rint", value)

    def select_n(self, equation: JaxEquation, which: Ints, *cases: Ints) -> Ints:
        if len(cases) == 2:
            return self.each("select", which, cases[1], cases[0])
        result = cases[0]
        for number, case in enumerate(cases[1:], 1):
            result = self.each("select", self.each("ge", which, float(number)), case, result)
        return result

    def broadcast_in_dim(self, equation: JaxEquation, value: Ints) -> Ints:
        shape, kept = equation.params["shape"], equation.params["broadcast_dimensions"]
        new_axes = tuple(axis for axis in range(len(shape)) if axis not in kept)
        return np.broadcast_to(np.expand_dims(value, new_axes), shape)

    def reshape(self, equation: JaxEquation, value: Ints) -> Ints:
        if equation.primitive.name == "reshape" and (order := equation.params.get("dimensions")) is not None:
            value = value.transpose(order)
        return value.reshape(equation.outvars[0].aval.shape)

    def slice(self, equation: JaxEquation, value: Ints) -> Ints:
        params = equation.params
        strides = params["strides"] or [1] * value.ndim
        return value[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]

    def reduction(self, equation: JaxEquation, value: Ints) -> Ints:
        op, neutral = _REDUCTIONS[equation.primitive.name.removeprefix("reduce_")]
        axes, shape = sorted(equation.params["axes"]), equation.outvars[0].aval.shape
        count = math.prod(value.shape[axis] for axis in axes)
        if not count:
            return self.constants(np.full(shape, neutral))
        terms: list[Ints] = list(np.moveaxis(value, axes, range(len(axes))).reshape(count, *shape))
        return reduce(partial(self.each, op), terms)

    def accumulate(self, equation: JaxEquation, value: Ints) -> Ints:
        op, _ = _REDUCTIONS[equation.primitive.name.removeprefix("cum")]
        axis = equation.params["axis"]
        terms = np.moveaxis(value, axis, 0).copy()
        for previous, current in pairwise(_in_order_of(equation, len(terms))):
            terms[current] = self.each(op, terms[previous], terms[current])
        return np.moveaxis(terms, 0, axis)

    def dot_general(self, equation: JaxEquation, *operands: Ints) -> Ints:
        tables = []
        for operand, summed, batch in zip(operands, *equation.params["dimension_numbers"], strict=True):
            free = [axis for axis in range(operand.ndim) if axis not in (*summed, *batch)]
            shape = [math.prod(operand.shape[axis] for axis in axes) for axes in (batch, free, summed)]
            tables.append(operand.transpose(*batch, *free, *summed).reshape(shape).tolist())
        sums = [self.weighted_sum(*rows) for pair in zip(*tables, strict=True) for rows in product(*pair)]
        return np.array(sums, np.int64).reshape(equation.outvars[0].aval.shape)

    def call(self, equation: JaxEquation, *args: Ints) -> list[Ints]:
        return self.write_out(equation.params.get("jaxpr", equation.params.get("call_jaxpr")), args)

    def call_hi_primitive(self, equation: JaxEquation, *args: Ints) -> list[Ints]:
        """Writes out a primitive that JAX defines in terms of others."""
        examples = [np.zeros(variable.aval.shape, variable.aval.dtype) for variable in equation.invars]
        traced = jax.make_jaxpr(partial(equation.primitive.to_lojax, **equation.params))(*examples)
        return self.write_out(traced, args)

    def cond(self, equation: JaxEquation, which: Ints, *args: Ints) -> list[Ints]:
        branches = [self.write_out(branch, args) for branch in equation.params["branches"]]
        return [self.select_n(equation, which, *cases) for cases in zip(*branches, strict=True)]

    def scan(self, equation: JaxEquation, *args: Ints) -> list[Ints]:
        params = equation.params
        if "ft_in" in params:  # from JAX 0.12
            fixed, carried, _ = (len(list(group)) for group in params["ft_in"].update(args).unpack())
        else:
            fixed, carried = params["num_consts"], params["num_carry"]
        carry = list(args[fixed : fixed + carried])
        stacked = [np.empty(variable.aval.shape, np.int64) for variable in equation.outvars[carried:]]
        for turn in _in_order_of(equation, params["length"]):
            slices = [array[turn] for array in args[fixed + carried :]]
            results = self.write_out(params["jaxpr"], [*args[:fixed], *carry, *slices])
            carry = results[:carried]
            for array, result in zip(stacked, results[carried:], strict=True):
                array[turn] = result
        return [*carry, *stacked]


def _kind(variable: Any) -> str:
    return str(variable.aval.dtype.kind)


def _in_order_of(equation: JaxEquation, count: int) -> range:
    return range(count)[::-1] if equation.params["reverse"] else range(count)


# Each rule takes the writer `w`, the equation `e`, and an array of nodes for each argument.
_RULES: dict[str, Callable[..., Ints | list[Ints]]] = {
    **dict.fromkeys(_ELEMENTWISE, _ScalarWriter.elementwise),
    **dict.fromkeys(_UNCHANGED, lambda w, e, *args: list(args)),
    **dict.fromkeys((*_CALLS, *_CUSTOM_CALLS), _ScalarWriter.call),
    **dict.fromkeys(_MOVES, lambda w, e, *args: w.rearrange(partial(e.primitive.bind, **e.params), *args)),
    **dict.fromkeys((f"reduce_{name}" for name in _REDUCTIONS), _ScalarWriter.reduction),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin"), _ScalarWriter.accumulate),
    **dict.fromkeys(("reshape", "squeeze"), _ScalarWriter.reshape),
    **dict.fromkeys(("scatter", *_SCATTERS), _ScalarWriter.scatter),
    **{name: getattr(_ScalarWriter, name) for name in _WITH_OWN_METHOD},
    "square": lambda w, e, x: w.each("mul", x, x),
    "rsqrt": lambda w, e, x: w.each("div", 1.0, w.each("sqrt", x)),
    "exp2": lambda w, e, x: w.each("pow", 2.0, x),
    "logistic": lambda w, e, x: w.each("div", 1.0, w.each("add", 1.0, w.each("exp", w.each("neg", x)))),
    "is_finite": lambda w, e, x: w.each("lt", w.each("abs", x), math.inf),
    "clamp": lambda w, e, low, x, high: w.each("min", w.each("max", low, x), high),
    "transpose": lambda w, e, x: x.transpose(e.params["permutation"]),
    "concatenate": lambda w, e, *parts: np.concatenate(parts, e.params["dimension"]),
    "iota": lambda w, e: w.constants(np.indices(e.params["shape"])[e.params["dimension"]]),
}
