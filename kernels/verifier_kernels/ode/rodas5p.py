"""Rodas5P: an 8-stage, L-stable Rosenbrock method of order 5(4), with dense output of order 4.

A stiff variable can be right at both ends of a long step and wrong in between. So the interpolant's defect at
the midpoint, filtered by the step's own matrix, counts as error too.
"""

from __future__ import annotations

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from verifier_kernels.ode import Linearize
from verifier_kernels.ode.linear import by_autodiff, finite_slopes
from verifier_kernels.ode.quartic import FifthOrderMixin
from verifier_kernels.ode.tableaus import RODAS5P

_WEIGHTS = np.stack([RODAS5P.state_weights, RODAS5P.couplings], axis=1)
_TIMING = np.stack([RODAS5P.nodes, RODAS5P.time_weights], axis=1)
_RESULTS = np.vstack([RODAS5P.solution_weights, RODAS5P.powers])


class Rodas5P(FifthOrderMixin, diffrax.AbstractAdaptiveSolver[None]):
    """The state must be one array. `linearize` defaults to autodiff, and `autonomous` skips df/dt."""

    linearize: Linearize | None = None
    autonomous: bool = False

    def init(self, terms: Any, t0: Any, t1: Any, y0: Array, args: Any) -> None:
        return None

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Array, args: Any, solver_state: None, made_jump: Any
    ) -> Any:
        def rates(t: Any, y: Array, args: Any) -> Array:  # negated where diffrax integrates backwards
            return terms.vf_prod(t, y, args, terms.contr(0.0, 1.0))

        h = t1 - t0
        per_h = 1 / h
        solve = (self.linearize or by_autodiff(rates))(t0, y0, args, per_h * (1 / RODAS5P.gamma))
        if not self.autonomous:
            by_time = h * finite_slopes(jax.jvp(lambda t: rates(t, y0, args), (t0,), (jnp.ones_like(t0),))[1])

        # A loop, or XLA would recompute earlier stages inside later ones and compile the rates nine times.
        def stage(index: Array, stages: Array) -> Array:
            node, time_weight = jnp.asarray(_TIMING, y0.dtype)[index]
            change, coupling = jnp.tensordot(jnp.asarray(_WEIGHTS, y0.dtype)[index], stages, 1)
            right = rates(jnp.minimum(t0 + node * h, t1), y0 + change, args) + per_h * coupling
            if not self.autonomous:
                right += time_weight * by_time
            return jax.lax.dynamic_update_index_in_dim(stages, solve(right), index, 0)

        stages = jax.lax.fori_loop(0, 9, stage, jnp.zeros((9, *y0.shape), y0.dtype))
        change, *powers = jnp.tensordot(jnp.asarray(_RESULTS, y0.dtype), stages, 1)
        error = jnp.maximum(abs(stages[7]), abs(stages[8]))
        return y0 + change, error, {"powers": (y0, *powers)}, None, diffrax.RESULTS.successful
