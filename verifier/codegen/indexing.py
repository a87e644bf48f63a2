"""JAX's indexing primitives on arrays of nodes. An index that varies becomes a chain of selects."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from jax import lax

from verifier.codegen.symbols import NodeArrays
from verifier.ir.blocks import Array

Choice = tuple[tuple[int, ...], int]  # values for some indices, and the node that says whether they have them


def moved(symbols: NodeArrays, move: Callable[..., Any], *arrays: Array) -> list[Array]:
    """JAX itself moves the nodes' places about, as floats. What it fills in is NaN."""
    results = move(*(array.astype(np.float64) for array in arrays))
    results = map(np.asarray, results if isinstance(results, list | tuple) else [results])
    return [np.where(np.isnan(it), symbols.constant(math.nan), it).astype(np.int64) for it in results]


def gather(symbols: NodeArrays, equation: Any, operand: Array, indices: Array) -> Array:
    params = equation.params
    numbers, fills = params["dimension_numbers"], params["mode"] == lax.GatherScatterMode.FILL_OR_DROP
    if fills and (fill := params["fill_value"]) is not None and fill == fill:
        raise NotImplementedError("gather with a fill value")
    sizes = [operand.shape[axis] for axis in numbers.start_index_map]
    rows = indices.reshape(-1, indices.shape[-1]).tolist()
    choices = [_choices(symbols, row, sizes, clamps=not fills) for row in rows]
    result = np.full(equation.outvars[0].aval.shape, symbols.constant(math.nan))
    for turn in range(max(map(len, choices), default=0)):
        chosen = [own[turn] if turn < len(own) else (own[0][0], symbols.constant(0)) for own in choices]
        at = np.array([values for values, _ in chosen]).reshape(indices.shape)
        holds = np.array([node for _, node in chosen]).reshape(indices.shape[:-1])
        mode = "fill" if fills else "clip"
        [taken] = moved(
            symbols,
            lambda it, at=at, mode=mode: lax.gather(it, at, numbers, params["slice_sizes"], mode=mode),
            operand,
        )
        result = symbols.each("select", np.expand_dims(holds, numbers.offset_dims), taken, result)
    return result


def dynamic_slice(symbols: NodeArrays, equation: Any, operand: Array, *starts: Array) -> Array:
    shape = equation.params["slice_sizes"]
    return _by_start(symbols, operand, shape, starts, lambda window: operand[window])


def dynamic_update_slice(
    symbols: NodeArrays, equation: Any, operand: Array, update: Array, *starts: Array
) -> Array:
    def updated(window: tuple[slice, ...]) -> Array:
        result = operand.copy()
        result[window] = update
        return result

    return _by_start(symbols, operand, update.shape, starts, updated)


def scatter(symbols: NodeArrays, equation: Any, operand: Array, indices: Array, updates: Array) -> Array:
    """The updates take effect in the order of their entries."""
    values = [symbols.value(place) for place in indices.ravel().tolist()]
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
    op, result = equation.primitive.name[len("scatter") + 1 :], operand.ravel().tolist()
    for target, update in zip(np.ravel(targets).tolist(), updates.ravel().tolist(), strict=True):
        if target == target:
            result[int(target)] = symbols.one(op, result[int(target)], update) if op else update
    return np.array(result, np.int64).reshape(operand.shape)


def _by_start(
    symbols: NodeArrays,
    operand: Array,
    shape: Sequence[int],
    starts: Sequence[Array],
    result_for: Callable[[tuple[slice, ...]], Array],
) -> Array:
    result = symbols.constants(math.nan)
    for values, holds in _choices(symbols, [int(start) for start in starts], operand.shape, clamps=True):
        firsts = np.clip(values, 0, np.subtract(operand.shape, shape)).tolist()
        window = tuple(slice(first, first + size) for first, size in zip(firsts, shape, strict=True))
        result = symbols.each("select", holds, result_for(window), result)
    return result


def _choices(symbols: NodeArrays, indices: Sequence[int], sizes: Sequence[int], clamps: bool) -> list[Choice]:
    each = []
    for index, size in zip(indices, sizes, strict=True):
        possible = symbols.possible(index)
        if possible is None and clamps:
            index = symbols.one(
                "min", symbols.one("max", index, symbols.constant(0)), symbols.constant(size - 1)
            )
        values = range(size) if possible is None else sorted(map(int, possible))
        each.append([(value, symbols.one("eq", index, symbols.constant(value))) for value in values])
    return [
        (
            tuple(value for value, _ in chosen),
            reduce(
                lambda *pair: symbols.one("and", *pair), (node for _, node in chosen), symbols.constant(1)
            ),
        )
        for chosen in product(*each)
    ]
