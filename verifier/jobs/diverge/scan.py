"""Compares two tiers at many points, and keeps count of what was really checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.compare.rules import Rules
from verifier.jobs.diverge.pairing import Pairing
from verifier.jobs.diverge.recorded import TableTier
from verifier.results.precision import Rounding
from verifier.runtime.threads import ordered_map
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.tier import States
from verifier_kernels.arrays import Flags, Floats
from verifier_kernels.compare import Side, blanks, disagreements

_VALUES_A_CHUNK = 1 << 18  # both sides' values then stay in the cache


class FlaggedPoint(NamedTuple):
    """One point at which some variables did not agree, with what both tiers gave there."""

    state: States
    number: int  # how many points were compared before it
    left: Floats
    right: Floats
    flags: Flags  # for each compared variable

    @property
    def row(self) -> int:
        """The first variable that is flagged."""
        return int(self.flags.argmax())

    @property
    def t(self) -> float:
        return float(self.state.t[0])

    @property
    def values(self) -> tuple[float, float]:
        return float(self.left[self.row]), float(self.right[self.row])


@dataclass
class ScanResult:
    states: int = 0  # how many points were compared
    divergence: FlaggedPoint | None = None
    rounded_miss: FlaggedPoint | None = None  # the first miss that a file's rounding can explain
    non_finite: FlaggedPoint | None = None  # the first point at which a variable is finite on neither side
    non_finite_states: int = 0
    was_finite: Flags | np.bool_ = np.False_  # for each variable, whether it was finite at any point
    early_ends: list[str] = field(default_factory=list)  # why trajectories of --follow ended early

    def absorb(self, later: ScanResult) -> None:
        """Adds the result for the points that come next."""
        for name in ("divergence", "rounded_miss", "non_finite"):
            if getattr(self, name) is None and (point := getattr(later, name)) is not None:
                setattr(self, name, point._replace(number=point.number + self.states))
        self.states += later.states
        self.non_finite_states += later.non_finite_states
        self.was_finite = self.was_finite | later.was_finite


class _RoundingMargin:
    """How far a table's rounding can move it from the other tier, in its values and through its states."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing

    @cached_property
    def roundings(self) -> list[Rounding]:
        tables = (side.tier for side in self._pairing.sides if isinstance(side.tier, TableTier))
        return [found for table in tables if (found := table.rounding()) is not None]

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


class DivergenceScanner:
    def __init__(self, pairing: Pairing, rules: Rules) -> None:
        self.pairing, self.margin = pairing, _RoundingMargin(pairing)
        limits = rules.limits(pairing.names)
        self.rtol, self.atol, allowed = limits.rtol[:, 0], limits.atol[:, 0], limits.allow_non_finite[:, 0]
        if rules.bitwise:
            self.rtol = self.atol = np.zeros(len(pairing.names))
        if unused := rules.unmatched_patterns(pairing.names):
            remedy = f"they are {listed(pairing.names)}"
            raise VerifierError(f"{listed(unused)} matches no compared variable", remedy)
        # A parameter may well be infinite, as a limit that is switched off.
        self.may_be_non_finite = np.logical_or(allowed, [each.is_parameter for each in pairing.compared])
        # A chunk's rows are an odd number of cache lines long. Random states are drawn chunk by chunk, so
        # that length must depend on the model alone.
        self._chunk = 8 + (1 << max(8, (_VALUES_A_CHUNK // len(pairing.program.names)).bit_length() - 1))

    def scan(self, states: States, rows: int | None = None) -> ScanResult:
        """Compares up to the first point that differs. With `rows`, only so many of the variables count."""

        def first(flags: Annotated[Flags, "variables points"]) -> FlaggedPoint | None:
            if not flags.any():
                return None
            at = int(flags.any(axis=0).argmax())
            values = left[:, at].copy(), right[:, at].copy()
            return FlaggedPoint(states[at : at + 1], at, *values, flags[:, at].copy())

        with np.errstate(all="ignore"):
            left, right = self.pairing.values(states)
            differs = disagreements(left, right, self.rtol, self.atol)
            if rows is not None:
                differs[rows:] = False
            result = ScanResult(len(states), first(differs), was_finite=np.ones(len(left), np.bool_))
            if result.divergence and (margin := self.margin(states, left, right)) is not None:
                result.rounded_miss = result.divergence
                result.divergence = first(differs & disagreements(left, right, self.rtol, self.atol, margin))
        if result.divergence is not None:
            result.states = result.divergence.number + 1
        elif (non_finite := blanks(left, right)) is not None:
            result.was_finite = ~non_finite.all(axis=1)
            non_finite[self.may_be_non_finite] = False
            result.non_finite = first(non_finite)
            result.non_finite_states = int(non_finite.any(axis=0).sum())
        return result

    def scan_in_chunks(self, count: int, states_of: Callable[[slice], States], threads: int) -> ScanResult:
        """Compares at `count` points. The result does not depend on the number of threads."""
        if not all(side.tier.is_built_in for side in self.pairing.sides):
            threads = 1

        def scan_chunk(start: int) -> ScanResult:
            return self.scan(states_of(slice(start, min(start + self._chunk, count))))

        result = scan_chunk(0)  # the first runs alone, since it compiles
        if result.divergence is None:
            with closing(ordered_map(scan_chunk, range(self._chunk, count, self._chunk), threads)) as results:
                for later in results:
                    result.absorb(later)
                    if result.divergence is not None:
                        break
        return result
