"""Dense output: both solvers give each step as a quartic in the fraction of the step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import diffrax
import jax.numpy as jnp
from jax import Array


def polynomial(powers: Sequence[Array], fraction: Array) -> Array:
    """Lowest power first."""
    return reduce(lambda total, coefficient: total * fraction + coefficient, powers[::-1])


class Quartic(diffrax.AbstractLocalInterpolation):
    t0: Any  # type: ignore[misc]
    t1: Any  # type: ignore[misc]
    powers: tuple[Array, ...]

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> Array:
        if t1 is not None:
            return self.evaluate(t1) - self.evaluate(t0)
        return polynomial(self.powers, (t0 - self.t0) / jnp.where(self.t1 == self.t0, 1, self.t1 - self.t0))
