"""A program as a function that JAX can trace: `(t, y, p, zero) -> (out,)`, with points on the last axis."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import TypeAlias

import jax
import jax.numpy as jnp

from verifier.codegen.written_order import guarded_results
from verifier.tiers.program import Step, TierProgram, joined_code

TierFunction: TypeAlias = Callable[..., tuple[jax.Array]]

_MOST_UNROLLED = 1200  # operations; beyond that compiling takes many seconds


def optimised_function(program: TierProgram) -> TierFunction:
    """The program as solves trace it, which leaves XLA free to fuse and reorder operations."""

    def observe(t: jax.Array, y: jax.Array, p: jax.Array, zero: jax.Array) -> tuple[jax.Array]:
        rows = program.evaluate_as_solves_do(jnp, t, y, jnp.broadcast_to(p, (len(p), len(t))))
        return (jnp.stack([jnp.broadcast_to(jnp.asarray(row, jnp.float64), t.shape) for row in rows]),)

    return observe


def is_large(program: TierProgram) -> bool:
    return program.size > _MOST_UNROLLED


def written_order_function(program: TierProgram, *, looped: bool) -> TierFunction:
    """The program with each value ORed with `zero`, which keeps XLA from changing the operations."""

    def observe(t: jax.Array, y: jax.Array, p: jax.Array, zero: jax.Array) -> tuple[jax.Array]:
        out = jnp.zeros((0, len(t)))
        for _, steps in groupby(program.steps, _group_key):
            leaves = {"t": t, "y": y, "p": p, "out": out}
            out = jnp.concatenate([out, guarded_results(joined_code(steps), leaves, zero, looped=looped)])
        return (out,)

    return observe


def _group_key(step: Step) -> int | None:
    """Guarded code may hold one iteration at most, so each step that iterates is a group by itself."""
    return step.number if any(node.rounds for node in step.code.nodes) else None
