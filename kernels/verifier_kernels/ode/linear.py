"""Jacobians by autodiff, and solves with shift*I - J. Every factorisation here pivots."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import lu_factor, lu_solve

from verifier_kernels.ode import Linearize, Rates

# A step solves nine times, and XLA's batched triangular solves cost far more than a product with the inverse.
_MOST_STATES_WRITTEN_OUT, _MOST_STATES_INVERTED = 4, 32


def by_autodiff(rates: Rates) -> Linearize:
    """Differentiates the rates with JAX. The state may be (states,) or (states, lanes)."""

    def linearize(t: Array, y: Array, p: Array, shift: Array) -> Callable[[Array], Array]:
        size = len(y)
        identity = jnp.eye(size, dtype=y.dtype).reshape(size, size, *[1] * (y.ndim - 1))

        def column(direction: Array) -> Array:
            return jax.jvp(lambda y: rates(t, y, p), (y,), (jnp.broadcast_to(direction, y.shape),))[1]

        matrix = shift * identity - finite_slopes(jax.vmap(column, out_axes=1)(identity))
        if y.ndim == 1:
            factors = lu_factor(matrix)
            return lambda right: lu_solve(factors, right)
        if size <= _MOST_STATES_WRITTEN_OUT:
            inverse = _inverse(matrix, identity)
        elif size <= _MOST_STATES_INVERTED:
            inverse = jnp.moveaxis(jnp.linalg.inv(jnp.moveaxis(matrix, -1, 0)), 0, -1)
        else:
            factors = lu_factor(jnp.moveaxis(matrix, -1, 0))
            return lambda right: jax.vmap(lu_solve)(factors, right.T).T
        columns = [inverse[:, j] for j in range(size)]
        return lambda right: jnp.asarray(sum(column * right[j] for j, column in enumerate(columns)))

    return linearize


def finite_slopes(slopes: Array) -> Array:
    """sqrt(y) at 0 has no slope. The step is then of low order, and the error estimate shortens it."""
    return jnp.where(jnp.isfinite(slopes), slopes, 0.0)


def _inverse(matrix: Array, identity: Array) -> Array:
    """Gauss-Jordan across the lanes, each lane swapping its own rows."""
    size = len(matrix)
    numbers = jnp.arange(size)[:, None, None]
    rows = jnp.concatenate([matrix, jnp.broadcast_to(identity, matrix.shape)], axis=1)
    for k in range(size):
        pivot = rows[k]
        for i in range(k + 1, size):
            swap = abs(rows[i, k]) > abs(pivot[k])
            rows, pivot = jnp.where((numbers == i) & swap, pivot, rows), jnp.where(swap, rows[i], pivot)
        pivot = pivot / pivot[k]
        rows = jnp.where(numbers == k, pivot, rows - rows[:, k : k + 1] * pivot)
    return rows[:, size:]
