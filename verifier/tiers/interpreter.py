"""The tiers that evaluate the IR in NumPy."""

from __future__ import annotations

import numpy as np

from verifier.ir.blocks import Function
from verifier.ir.tape import model_leaves
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import PointValues, States, Tier


class Interpreter(Tier):
    """`interpreter` runs tables row by row. `numpy` runs them as solves do, where BLAS orders the sums."""

    def __init__(self, program: TierProgram, label: str = "interpreter") -> None:
        self.label, self.names, self._program = label, program.names, program
        tables = [step.block for step in program.steps if step.has_rows]
        self.is_built_in = is_traceable = not program.model.needs_numpy
        self.may_reorder = label == "numpy" and bool(tables)
        # A function that JAX cannot trace cannot be written out, so it is called as it is.
        self._writes_out = is_traceable and not self.may_reorder
        self.is_like_numpy = not (tables and self._writes_out)
        self.detail = f"NumPy {np.__version__}"
        if self.may_reorder and is_traceable and any(isinstance(table, Function) for table in tables):
            self.detail = "the function itself, compiled by JAX for the CPU, a state at a time"

    def evaluate(self, states: States) -> PointValues:
        with np.errstate(all="ignore"):
            if self._writes_out:
                rows = self._program.written_out(np, model_leaves(states.t, states.y, states.full_p))
            else:
                rows = self._program.evaluate_as_solves_do(np, states.t, states.y, states.full_p)
        out = np.empty((len(rows), len(states)))
        for place, row in enumerate(rows):  # a row may be one number for all points
            out[place] = row
        return out
