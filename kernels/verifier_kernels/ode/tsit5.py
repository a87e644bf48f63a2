"""Tsitouras's explicit 5(4) pair with its free 4th-order interpolant. Not for stiff problems.

diffrax's own solver loops over the stages, which keeps XLA from fusing them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import diffrax
import jax.numpy as jnp
from jax import Array

from verifier_kernels.arrays import Floats
from verifier_kernels.ode.quartic import FifthOrderMixin
from verifier_kernels.ode.tableaus import TSIT5


class UnrolledTsit5(FifthOrderMixin, diffrax.AbstractAdaptiveSolver[Any]):
    """The solver's state has three parts. The first is the rate at the step's end. The others are the changes
    of the rate and of y over the last two stages, whose ratio estimates the Jacobian's largest eigenvalue."""

    def init(self, terms: Any, t0: Any, t1: Any, y0: Array, args: Any) -> Any:
        rate = terms.vf(t0, y0, args)
        return rate, rate, rate

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Array, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        h = terms.contr(t0, t1)
        stages = [solver_state[0] if made_jump is False else terms.vf(t0, y0, args)]
        states = []
        for node, row in zip(TSIT5.nodes[1:].tolist(), TSIT5.state_weights[1:], strict=True):
            states.append(y0 + h * _weighted(row, stages))
            t = t1 if node == 1 else jnp.minimum(t0 + node * (t1 - t0), t1)
            stages.append(terms.vf(t, states[-1], args))
        error, *powers = (h * _weighted(row, stages) for row in (TSIT5.error_weights, *TSIT5.powers))
        state = stages[-1], stages[-1] - stages[-2], states[-1] - states[-2]
        return states[-1], error, {"powers": (y0, *powers)}, state, diffrax.RESULTS.successful


def _weighted(weights: Floats, stages: Sequence[Array]) -> Array:
    pairs = zip(weights.tolist(), stages, strict=False)
    return jnp.asarray(sum(weight * stage for weight, stage in pairs if weight))
