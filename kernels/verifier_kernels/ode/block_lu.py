"""Linear solves for many small matrices: an LU by blocks, whose work is a few batched matrix products.

It does not pivot. So each factorisation is tried on one right-hand side, and a lane whose backward error is
too large takes a pivoted LU instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import lu_factor, lu_solve

Matrices: TypeAlias = Annotated[Array, "lanes rows columns"]
Vectors: TypeAlias = Annotated[Array, "rows lanes"]

_WIDTH = 14  # of a block, at most
_LARGEST = 160  # beyond this size LAPACK is about as fast, and compiles sooner
_BACKWARD_ERROR = 1e-11  # componentwise (Oettli and Prager)


class _Elimination(NamedTuple):
    """One step of the elimination of [[D, B], [C, rest]]."""

    inverse: Matrices  # of D
    right: Matrices  # D^-1 B
    below: Matrices  # C


def factorise(matrices: Matrices) -> Callable[[Vectors], Vectors]:
    """Gives a function that solves each lane's matrix for a right-hand side."""
    lanes, size, _ = matrices.shape
    if size > _LARGEST:
        factors = lu_factor(matrices)
        return lambda right: _solve_pivoted(factors, right)

    blocks = _eliminate(matrices)
    unsafe = _is_unsafe(matrices, blocks)
    any_unsafe = unsafe.any()
    factors = jax.lax.cond(
        any_unsafe, lu_factor, lambda same: (same, jnp.zeros((lanes, size), jnp.int32)), matrices
    )

    def solve(right: Vectors) -> Vectors:
        return jax.lax.cond(
            any_unsafe,
            lambda fast: jnp.where(unsafe, _solve_pivoted(factors, right), fast),
            lambda fast: fast,
            _substitute(blocks, right),
        )

    return solve


def _solve_pivoted(factors: tuple[Array, Array], right: Vectors) -> Vectors:
    return jax.vmap(lu_solve)(factors, right.T).T


def _is_unsafe(matrices: Matrices, blocks: list[_Elimination]) -> Array:
    lanes, size, _ = matrices.shape
    probe = jnp.broadcast_to(2 + np.sin(np.arange(size))[:, None], (size, lanes))
    answer = _substitute(blocks, probe)
    residual = jnp.einsum("lij,jl->il", matrices, answer) - probe
    scale = jnp.einsum("lij,jl->il", abs(matrices), abs(answer)) + probe
    accurate = (abs(residual) < _BACKWARD_ERROR * scale).all(axis=0)
    # Pivoting cannot save a member that has already failed, and would slow the others at every step.
    return ~accurate & jnp.isfinite(jnp.einsum("lij,jl->il", matrices, probe)).all(axis=0)


def _eliminate(rest: Matrices) -> list[_Elimination]:
    blocks = []
    for left in range(-(-rest.shape[1] // _WIDTH), 0, -1):
        width = -(-rest.shape[1] // left)
        inverse = _invert(rest[:, :width, :width].transpose(1, 2, 0)).transpose(2, 0, 1)
        block = _Elimination(inverse, inverse @ rest[:, :width, width:], rest[:, width:, :width])
        blocks.append(block)
        rest = rest[:, width:, width:] - block.below @ block.right
    return blocks


def _invert(matrix: Annotated[Array, "rows columns lanes"]) -> Array:
    """Gauss-Jordan elimination, in place."""

    def eliminate(k: Array, matrix: Array) -> Array:
        is_pivot = (jnp.arange(len(matrix)) == k)[:, None]
        row = jnp.where(is_pivot, 1.0, matrix[k]) * (1 / matrix[k, k])
        others = jnp.where(is_pivot, 0.0, matrix) - matrix[:, k, None] * row
        return jnp.where(is_pivot[:, None], row, others)

    return jax.lax.fori_loop(0, len(matrix), eliminate, matrix)


def _substitute(blocks: list[_Elimination], right: Vectors) -> Vectors:
    rest, heads = right.T[:, :, None], []
    for block in blocks:
        width = block.inverse.shape[1]
        heads.append(block.inverse @ rest[:, :width])
        rest = rest[:, width:] - block.below @ heads[-1]
    answer = heads.pop()
    for block, head in zip(blocks[-2::-1], heads[::-1], strict=True):
        answer = jnp.concatenate([head - block.right @ answer, answer], axis=1)
    return answer[:, :, 0].T
