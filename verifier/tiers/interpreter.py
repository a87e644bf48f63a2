"""The tiers that evaluate the IR in NumPy."""

from __future__ import annotations

import numpy as np

from verifier.ir.blocks import Array, Function
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import States, Tier, stacked


class Interpreter(Tier):
    """`interpreter` writes tables out. `numpy` runs them as solves do, where BLAS orders the sums."""

    def __init__(self, program: TierProgram, label: str = "interpreter") -> None:
        self.label, self.names, self._program = label, program.names, program
        tables = [step.block for step in program.steps if step.has_rows]
        self.may_reorder = label == "numpy" and bool(tables)
        # A function that JAX cannot trace is its own written order.
        self._writes_out = not (self.may_reorder or program.model.needs_numpy)
        self.is_like_numpy = not (tables and self._writes_out)
        self.detail = f"NumPy {np.__version__}"
        is_jitted = not program.model.needs_numpy and any(isinstance(it, Function) for it in tables)
        if self.may_reorder and is_jitted:
            self.detail = "the function itself, compiled by JAX for the CPU, a state at a time"
        self.is_built_in = not program.model.needs_numpy

    def evaluate(self, states: States) -> Array:
        point = states.t, states.y, states.full_p
        with np.errstate(all="ignore"):
            if self._writes_out:
                return stacked(self._program.written_out(*point), len(states))
            return stacked(self._program.as_solves_do(np, *point), len(states))
