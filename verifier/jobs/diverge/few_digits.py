"""How far a table's rounding can move it from the other tier: in its own values, and through its states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from verifier.jobs.diverge.pairing import Pairing
from verifier.jobs.diverge.recorded import TableTier
from verifier.results.precision import Rounding
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.tier import States
from verifier_kernels.arrays import Floats
from verifier_kernels.compare import Side


class RoundingMargin:
    def __init__(self, pairing: Pairing, tables: Sequence[TableTier]) -> None:
        self._pairing, self._tables = pairing, tables

    @cached_property
    def roundings(self) -> list[Rounding]:
        return [found for table in self._tables if (found := table.rounding()) is not None]

    def __call__(self, states: States, left: Side, right: Side) -> Side | None:
        """The margin for each compared value, or None if no table is rounded."""
        if not self.roundings:
            return None
        margin = np.zeros(left.shape)
        interpreter = Interpreter(self._pairing.program, "numpy")
        exact = interpreter.evaluate(states)
        spread = np.zeros(exact.shape)
        for moves in self._moves(states):
            down, up = (abs(interpreter.evaluate(moved) - exact) for moved in moves)
            spread += np.nan_to_num(np.fmax(down, up), nan=0, posinf=0)
        for row, (_, entry, _) in enumerate(self._pairing.compared):
            if entry is not None and entry.op == "out":
                margin[row] = spread[entry.entry]
        return (margin + self._error(np.fmax(abs(left), abs(right)))) * (1 + 2.0**-10)

    def _error(self, values: Floats) -> Floats:
        return sum((rounding.error(values) for rounding in self.roundings), np.zeros(()))

    def _moves(self, states: States) -> Iterator[list[States]]:
        """For each number that was read from the file, the states with it moved down and up by its error."""
        yield [replace(states, t=states.t + sign * self._error(states.t)) for sign in (-1, 1)]
        for row in range(len(states.y)):
            yield [replace(states, y=y) for y in self._moved(states.y, row)]
        for row in map(self._pairing.program.model.parameters.index, states.pinned):
            yield [replace(states, p=p) for p in self._moved(states.p, row)]

    def _moved(self, array: Floats, row: int) -> tuple[Floats, Floats]:
        step = np.zeros(array.shape)
        step[row] = self._error(array[row])
        return array - step, array + step
