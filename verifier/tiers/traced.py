"""A program as a function that JAX can trace: `(t, y, p, zero) -> (out,)`, with states on the last axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby

import jax.numpy as jnp
import numpy as np

from verifier.codegen.written_order import guarded_results
from verifier.ir.blocks import Array
from verifier.tiers.program import TierProgram, joined

Traceable = Callable[[Array, Array, Array, Array], tuple[Array]]

_MOST_UNROLLED = 1200  # operations; beyond that compiling takes many seconds


def example_arguments(program: TierProgram, states: int = 8) -> tuple[Array, ...]:
    sizes = len(program.model.states), len(program.model.parameters)
    return np.zeros(states), np.ones((sizes[0], states)), np.ones((sizes[1], 1)), np.zeros(states, np.int64)


def optimised(program: TierProgram) -> Traceable:
    """The IR as solves trace it."""

    def observe(t: Array, y: Array, p: Array, zero: Array) -> tuple[Array]:
        return (_stacked(program.as_solves_do(jnp, t, y, jnp.broadcast_to(p, (len(p), len(t)))), t),)

    return observe


def is_large(program: TierProgram) -> bool:
    return program.size > _MOST_UNROLLED


def in_written_order(program: TierProgram, *, looped: bool | None = None) -> Traceable:
    looped = is_large(program) if looped is None else looped

    def observe(t: Array, y: Array, p: Array, zero: Array) -> tuple[Array]:
        out = jnp.zeros((0, len(t)))
        for iterates, group in groupby(program.steps, lambda step: any(it.rounds for it in step.code.nodes)):
            for steps in [[step] for step in group] if iterates else [list(group)]:
                leaves = {"t": t, "y": y, "p": p, "out": out}
                out = jnp.concatenate([out, guarded_results(joined(steps), leaves, zero, looped=looped)])
        return (out,)

    return observe


def _stacked(rows: Sequence[Array], t: Array) -> Array:
    return jnp.stack([jnp.broadcast_to(jnp.asarray(row, jnp.float64), t.shape) for row in rows])
