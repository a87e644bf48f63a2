"""What both solvers share: their order, and dense output as a quartic in the fraction of the step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import diffrax
import jax.numpy as jnp
from jax import Array


def polynomial(powers: Sequence[Array], fraction: Array) -> Array:
    """Evaluates the polynomial with these coefficients, of which the constant one comes first."""
    return reduce(lambda total, coefficient: total * fraction + coefficient, powers[::-1])


class Quartic(diffrax.AbstractLocalInterpolation):
    t0: Any  # type: ignore[misc]
    t1: Any  # type: ignore[misc]
    powers: tuple[Array, ...]

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> Array:
        if t1 is not None:
            return self.evaluate(t1) - self.evaluate(t0)
        return polynomial(self.powers, (t0 - self.t0) / jnp.where(self.t1 == self.t0, 1, self.t1 - self.t0))


class FifthOrderMixin:
    term_structure: ClassVar[Any] = diffrax.ODETerm
    interpolation_cls: ClassVar[Any] = Quartic

    def order(self, terms: Any) -> int:
        return 5

    def func(self, terms: Any, t0: Any, y0: Array, args: Any) -> Array:
        return terms.vf(t0, y0, args)
