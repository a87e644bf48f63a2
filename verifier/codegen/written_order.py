"""Runs code in JAX so that XLA must keep the written order. The states to try lie on the last axis.

XLA fuses multiply-add, multiplies by reciprocals and re-associates. It cannot do so across an OR of a value's
bits with `zero`, which it does not know to be 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from verifier.ir.code import Code, split_at_iteration
from verifier.ir.evaluation import Evaluator, Leaves, leaf_value, run_iteration
from verifier.ir.operations import OPERATIONS

_ROWS_A_KERNEL = 8


def guarded_results(code: Code, leaves: Leaves, zero: Array, *, looped: bool) -> Array:
    """Returns a row for each result. The code has one iteration at most, and `zero` an int64 for each state.

    Large code should be `looped`, which compiles sooner and runs more slowly.
    """

    def guard(value: Array) -> Array:
        value = jnp.broadcast_to(jnp.asarray(value, jnp.float64), zero.shape)
        return lax.bitcast_convert_type(lax.bitcast_convert_type(value, jnp.int64) | zero, jnp.float64)

    def run(code: Code, leaves: Leaves) -> Array:
        if looped:
            return _run_as_loop(code, leaves, guard, len(zero))
        return _in_groups(Evaluator(code)(jnp, leaves, after=lambda place, value: guard(value)))

    if (split := split_at_iteration(code)) is None:
        return run(code, leaves)
    starts = list(run(split.before, leaves))
    carried = run_iteration(jnp, split.rounds, starts, partial(run, split.rounds.code))
    return run(split.after, {**leaves, "carried": carried})


def _in_groups(rows: Sequence[Array]) -> Array:
    """XLA compiles a kernel for each row of a long stack, and one for the whole of a short stack."""
    groups = (rows[first : first + _ROWS_A_KERNEL] for first in range(0, len(rows), _ROWS_A_KERNEL))
    kept_apart: Callable[[Array], Array] = lax.optimization_barrier
    return jnp.concatenate([kept_apart(jnp.stack(group)) for group in groups])


def _run_as_loop(code: Code, leaves: Leaves, guard: Callable[[Array], Array], states: int) -> Array:
    """Runs one operation a turn, on a row for each node, so compiling takes no longer for more code."""
    nodes = code.nodes
    constants = [place for place, node in enumerate(nodes) if node.op == "const"]
    read = [place for place, node in enumerate(nodes) if not node.args and node.op != "const"]
    computed = [place for place, node in enumerate(nodes) if node.args]
    row_of = np.argsort([*constants, *read, *computed])
    values = np.array([nodes[place].value for place in constants])
    constant_rows = jnp.broadcast_to(values[:, None], (len(values), states))
    read_rows = [jnp.broadcast_to(leaf_value(nodes[place], leaves), (1, states)) for place in read]
    rows = jnp.concatenate([constant_rows, *read_rows, jnp.zeros((len(computed), states))])
    kinds = sorted({(nodes[place].op, len(nodes[place].args)) for place in computed})
    # An instruction holds its kind, the row of its result, and three rows of arguments, repeated if fewer.
    instructions = []
    for place in computed:
        op, args = nodes[place].op, nodes[place].args
        instructions.append((kinds.index((op, len(args))), row_of[place], *row_of[list((args * 3)[:3])]))

    def apply(op: str, count: int, *args: Array) -> Array:
        return guard(OPERATIONS[op](jnp, *args[:count]))

    def turn(rows: Array, instruction: Any) -> tuple[Array, None]:
        args = [lax.dynamic_index_in_dim(rows, instruction[at], keepdims=False) for at in (2, 3, 4)]
        value = lax.switch(instruction[0].astype(jnp.int32), [partial(apply, *kind) for kind in kinds], *args)
        return lax.dynamic_update_index_in_dim(rows, value, instruction[1], 0), None

    if instructions:
        rows, _ = lax.scan(turn, rows, np.array(instructions, np.uint32))
    return rows[row_of[list(code.results)]]
