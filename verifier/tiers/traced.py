"""A program as a function that JAX can trace: `(t, y, p, zero) -> (out,)`, with states on the last axis.

XLA fuses multiply-add, multiplies by reciprocals and re-associates. It cannot do so across an OR of a value's
bits with `zero`, which it does not know to be 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from verifier.ir.blocks import Array
from verifier.ir.code import Code, split_at_iteration
from verifier.ir.evaluation import Evaluator, Leaves, iterated, leaf_value
from verifier.ir.operations import OPERATIONS
from verifier.tiers.program import Program, joined

Traceable = Callable[[Array, Array, Array, Array], tuple[Array]]

_MOST_UNROLLED = 1200  # operations; beyond that compiling takes many seconds
_ROWS_A_KERNEL = 8


def example_arguments(program: Program, states: int = 8) -> tuple[Array, ...]:
    sizes = len(program.model.states), len(program.model.parameters)
    return np.zeros(states), np.ones((sizes[0], states)), np.ones((sizes[1], 1)), np.zeros(states, np.int64)


def optimised(program: Program) -> Traceable:
    """The IR as solves trace it."""

    def observe(t: Array, y: Array, p: Array, zero: Array) -> tuple[Array]:
        return (_stacked(program.as_solves_do(jnp, t, y, jnp.broadcast_to(p, (len(p), len(t)))), t),)

    return observe


def is_large(program: Program) -> bool:
    return program.size > _MOST_UNROLLED


def in_written_order(program: Program, *, looped: bool | None = None) -> Traceable:
    looped = is_large(program) if looped is None else looped

    def observe(t: Array, y: Array, p: Array, zero: Array) -> tuple[Array]:
        def guard(value: Array) -> Array:
            value = jnp.broadcast_to(jnp.asarray(value, jnp.float64), t.shape)
            return lax.bitcast_convert_type(lax.bitcast_convert_type(value, jnp.int64) | zero, jnp.float64)

        def run(code: Code, leaves: Leaves) -> Array:
            if looped:
                return _run_as_loop(code, leaves, guard, t)
            return _in_groups(Evaluator(code)(jnp, leaves, after=lambda place, value: guard(value)))

        out = jnp.zeros((0, len(t)))
        for iterates, group in groupby(program.steps, lambda step: any(it.rounds for it in step.code.nodes)):
            for steps in [[step] for step in group] if iterates else [list(group)]:
                leaves = {"t": t, "y": y, "p": p, "out": out}
                code = joined(steps)
                if split := split_at_iteration(code):
                    given, one_round = list(run(split.before, leaves)), partial(run, split.rounds.code)
                    leaves["carried"] = iterated(jnp, split.rounds, given, one_round)
                    code = split.after
                out = jnp.concatenate([out, run(code, leaves)])
        return (out,)

    return observe


def _stacked(rows: Sequence[Array], t: Array) -> Array:
    return jnp.stack([jnp.broadcast_to(jnp.asarray(row, jnp.float64), t.shape) for row in rows])


def _in_groups(rows: Sequence[Array]) -> Array:
    """XLA compiles a kernel for each row of a long stack, and one for the whole of a short stack."""
    groups = (rows[first : first + _ROWS_A_KERNEL] for first in range(0, len(rows), _ROWS_A_KERNEL))
    kept_apart: Callable[[Array], Array] = lax.optimization_barrier
    return jnp.concatenate([kept_apart(jnp.stack(group)) for group in groups])


def _run_as_loop(code: Code, leaves: Leaves, guard: Callable[[Array], Array], t: Array) -> Array:
    """One operation a turn, on a row for each node: the time to compile does not grow with the code."""
    nodes = code.nodes
    constants = [place for place, node in enumerate(nodes) if node.op == "const"]
    read = [place for place, node in enumerate(nodes) if not node.args and node.op != "const"]
    computed = [place for place, node in enumerate(nodes) if node.args]
    row_of = np.argsort([*constants, *read, *computed])
    values = np.array([nodes[place].value for place in constants])
    rows = jnp.concatenate(
        [
            jnp.broadcast_to(values[:, None], (len(values), len(t))),
            *(jnp.broadcast_to(leaf_value(nodes[place], leaves), (1, len(t))) for place in read),
            jnp.zeros((len(computed), len(t))),
        ]
    )
    kinds = sorted({(nodes[place].op, len(nodes[place].args)) for place in computed})
    instructions = [
        (kinds.index((node.op, len(node.args))), row_of[place], *row_of[list((node.args * 3)[:3])])
        for place, node in enumerate(nodes)
        if node.args
    ]

    def apply(op: str, count: int, *args: Array) -> Array:
        return guard(OPERATIONS[op](jnp, *args[:count]))

    def turn(rows: Array, instruction: Array) -> tuple[Array, Any]:
        args = [lax.dynamic_index_in_dim(rows, instruction[at], keepdims=False) for at in (2, 3, 4)]
        value = lax.switch(instruction[0].astype(jnp.int32), [partial(apply, *kind) for kind in kinds], *args)
        return lax.dynamic_update_index_in_dim(rows, value, instruction[1], 0), None

    if instructions:
        rows, _ = lax.scan(turn, rows, np.array(instructions, np.uint32))
    return rows[row_of[list(code.results)]]
