"""Compares two tiers at many states, and keeps count of what was really checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.compare.rules import Rules
from verifier.jobs.diverge.pairing import Pairing
from verifier.runtime.threads import ordered_map
from verifier.tiers.tier import States
from verifier_kernels.agreement import blanks, disagreements
from verifier_kernels.ops import Array

Margin = Callable[[States, Array, Array], Any]  # how far a file's rounding may part the sides, or None

_VALUES_A_CHUNK = 1 << 18  # both sides' values then stay in the cache


class Spot(NamedTuple):
    """One state, with what both tiers gave there."""

    state: States
    number: int
    left: Array
    right: Array
    flags: Array  # for each compared variable

    @property
    def row(self) -> int:
        return int(self.flags.argmax())


@dataclass
class ScanResult:
    states: int = 0
    divergence: Spot | None = None
    blurred: Spot | None = None  # the first miss that a file's rounding can explain
    blank: Spot | None = None  # the first state at which a variable is a number on neither side
    blank_states: int = 0
    numbers: Array = False  # for each variable, whether it ever was a number

    def absorb(self, later: ScanResult) -> None:
        for name in ("divergence", "blurred", "blank"):
            if getattr(self, name) is None and (spot := getattr(later, name)) is not None:
                setattr(self, name, spot._replace(number=spot.number + self.states))
        self.states += later.states
        self.blank_states += later.blank_states
        self.numbers = self.numbers | later.numbers


class DivergenceScanner:
    def __init__(self, pairing: Pairing, rules: Rules, margin: Margin | None = None) -> None:
        self.pairing, self._margin = pairing, margin
        rtol, atol, allowed = rules.limits(pairing.names)
        if unused := rules.unused(pairing.names):
            raise VerifierError(
                f"{listed(unused)} matches no compared variable", f"they are {listed(pairing.names)}"
            )
        self.rtol, self.atol = (
            np.zeros(len(rtol)) if rules.bitwise else column[:, 0] for column in (rtol, atol)
        )
        # A parameter may well be infinite, as a limit that is switched off.
        are_parameters = [each.entry is not None and each.entry.op == "p" for each in pairing.compared]
        self.may_be_blank = allowed[:, 0] | are_parameters
        # An odd number of cache lines a row. It depends on the model alone, as the random states must.
        self.chunk = 8 + (1 << max(8, (_VALUES_A_CHUNK // len(pairing.program.names)).bit_length() - 1))

    def one(self, states: States, rows: int | None = None) -> ScanResult:
        """Up to the first state that differs. With `rows`, only so many variables count."""
        with np.errstate(all="ignore"):
            left, right = self.pairing.values(states)
            differs = disagreements(left, right, self.rtol, self.atol)

            def first(flags: Array) -> Spot | None:
                if not flags.any():
                    return None
                at = int(flags.any(axis=0).argmax())
                return Spot(
                    states[at : at + 1], at, left[:, at].copy(), right[:, at].copy(), flags[:, at].copy()
                )

            differs[len(differs) if rows is None else rows :] = False
            outcome = ScanResult(len(states), first(differs), numbers=np.ones(len(left), np.bool_))
            margin = self._margin(states, left, right) if outcome.divergence and self._margin else None
            if margin is not None:
                beyond = disagreements(left, right, self.rtol, self.atol, margin)
                outcome.blurred, outcome.divergence = outcome.divergence, first(differs & beyond)
        if outcome.divergence is not None:
            outcome.states = outcome.divergence.number + 1
        elif (blank := blanks(left, right)) is not None:
            outcome.numbers = ~blank.all(axis=1)
            blank[self.may_be_blank] = False
            outcome.blank, outcome.blank_states = first(blank), int(blank.any(axis=0).sum())
        return outcome

    def many(self, count: int, some: Callable[[slice], States], threads: int) -> ScanResult:
        """The answer does not depend on the threads."""
        chunks: Sequence[int] = range(0, count, self.chunk)
        threads = threads if all(side.tier.is_built_in for side in self.pairing.sides) else 1

        def work(start: int) -> ScanResult:
            return self.one(some(slice(start, min(start + self.chunk, count))))

        outcome = work(0)  # alone, since it compiles
        if outcome.divergence is None:
            with closing(ordered_map(work, chunks[1:], threads)) as outcomes:
                for later in outcomes:
                    outcome.absorb(later)
                    if outcome.divergence is not None:
                        break
        return outcome
