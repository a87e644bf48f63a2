"""The strict checks as a JAX function, with no host callback, so it can be jitted, mapped and exported.

Where XLA cannot prove that a sum is correctly rounded, `batch` redoes it in NumPy. Here the possible error
is added to the drift instead, so nothing passes that `RuntimeChecks.evaluate` fails.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.live.tables import BundleTables, InvariantSum
from verifier_kernels.checks import INFINITY_BITS, MAGNITUDE_BITS
from verifier_kernels.jax_ops import DenseOps
from verifier_kernels.summation import SMALLEST_SAFE_BITS, SMALLEST_SAFE_VALUE, rounded_sums
from verifier_kernels.tolerance import limit_at

_TWO_ULPS = 2.0**-51  # two units in the last place, as a share of the number


def halt_condition(tables: BundleTables, y0: ArrayLike | None) -> Callable[..., jax.Array]:
    sums = [invariant for invariant in tables.sums if invariant.strict and "conc" in invariant.arrays]
    if y0 is None and any(invariant.stated_baseline is None for invariant in sums):
        raise VerifierError('a baseline is "initial"', "give the initial state: halt_condition(y0)")
    # Magnitudes order as their bits do, and XLA would compare a subnormal as zero.
    floors = tables.floors["conc", True]
    floor_bits = np.array([math.inf if floor is None else floor for floor in floors]).view(np.int64)

    def violated(t: jax.Array, y: jax.Array, args: object = None, **_: object) -> jax.Array:
        y = _checked_state(y, tables)
        bits = y.view(jnp.int64)
        magnitudes = bits & MAGNITUDE_BITS
        failed = ((magnitudes >= INFINITY_BITS) | ((bits < 0) & (magnitudes > floor_bits))).any()
        failed |= ~jnp.isfinite(t)
        baseline: jax.Array | float
        limit: jax.Array | float
        for invariant in sums:
            total, doubt = _sum(invariant, y)
            if invariant.stated_baseline is None:
                baseline, first_doubt = _sum(invariant, _checked_state(y0, tables))
                limit = _limit(invariant, baseline)
                doubt += first_doubt * (1 + invariant.tolerance.rtol)
            else:
                baseline, limit = invariant.baseline(invariant.stated_baseline)[:2]
                if 0 < abs(baseline) < SMALLEST_SAFE_VALUE:
                    doubt += SMALLEST_SAFE_VALUE
            drift = abs(total - baseline)
            failed |= ~(jnp.where(doubt > 0, (drift + doubt) * (1 + _TWO_ULPS), drift) <= limit)
        return failed

    return violated


def _checked_state(y: object, tables: BundleTables) -> jax.Array:
    if jnp.result_type(float) != jnp.float64:
        raise VerifierError("the checks need float64", 'call jax.config.update("jax_enable_x64", True) first')
    if isinstance(y, dict):
        raise VerifierError("the state is a dict", "stack its values in species order")
    y = jnp.asarray(y)
    if y.dtype != jnp.float64:
        raise VerifierError(f"the state has dtype {y.dtype}", "give float64")
    if y.ndim != 1 or len(y) < tables.least_width or (tables.order and len(y) > len(tables.order)):
        species = listed(tables.order) if tables.order else f"at least {tables.least_width}"
        raise VerifierError(f"the state has shape {y.shape}", f"give a value for each species ({species})")
    return jax.lax.stop_gradient(y)


def _sum(invariant: InvariantSum, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The correctly rounded sum, and a bound on its error. That is 0 except for near ties and tiny terms."""
    values = y[np.array(invariant.columns)]
    weights = np.array(invariant.weights)
    ops = _ops(values)
    terms = ops.rounded(weights * values)
    is_zero = (values.view(jnp.int64) & MAGNITUDE_BITS) == 0
    is_tiny = ~is_zero & (_is_small(values) | _is_small(terms))
    terms = jnp.where(is_tiny, 0.0, terms)
    [total], [in_doubt] = rounded_sums(ops, terms[:, None])
    dropped = 2 * SMALLEST_SAFE_VALUE * np.maximum(abs(weights), 1).sum()
    if abs(weights).min() < sys.float_info.min:  # XLA reads that weight as zero, whatever it multiplies
        dropped += abs(values).sum() * sys.float_info.min
    cancelled = abs(terms).sum() * (len(weights) ** 3 * 2.0**-150)  # bounds the rest in `rounded_sums`
    return total, jnp.where(in_doubt | is_tiny.any(), abs(total) * _TWO_ULPS + cancelled + dropped, 0.0)


def _limit(invariant: InvariantSum, baseline: jax.Array) -> jax.Array:
    tolerance = invariant.tolerance
    limit = limit_at(abs(baseline), tolerance.rtol, tolerance.atol, _ops(baseline).rounded)
    return jnp.minimum(limit, sys.float_info.max)


def _is_small(values: jax.Array) -> jax.Array:
    return (values.view(jnp.int64) & MAGNITUDE_BITS) < SMALLEST_SAFE_BITS


def _ops(values: jax.Array) -> DenseOps:
    """`DenseOps` needs a zero that XLA cannot foresee. This one is 1 only where the check fails anyway."""
    return DenseOps(jnp.isnan(values).any().astype(jnp.int64), length=1)
