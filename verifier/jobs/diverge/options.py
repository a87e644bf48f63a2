"""The options of `verifier diverge`, in groups. Each field has the name of its flag or keyword."""

from __future__ import annotations

import math
import numbers
import os
from dataclasses import dataclass

from verifier.base.errors import VerifierError
from verifier.base.tolerance import non_negative_number
from verifier.base.wording import quoted
from verifier.ir.model import Model
from verifier.runtime.threads import positive_count
from verifier.tiers.choice import TierSource
from verifier_kernels.arrays import Floats


@dataclass(frozen=True)
class TierOptions:
    """Which tiers are compared, and what opening them takes."""

    left: TierSource
    right: TierSource
    against: Model | None
    t_start: float
    w: Floats | None = None
    time_column: str | None = None


@dataclass(frozen=True)
class StateOptions:
    """At which states they are compared."""

    at: str | os.PathLike[str] | None
    states: int | None
    threads: int
    seed: int
    follow: bool
    t_start: float
    t_end: float | None

    def __post_init__(self) -> None:
        if sum([self.at is not None, self.states is not None, self.follow]) > 1:
            raise VerifierError(
                "the states are defined more than once", "give one of --at, --states and --follow"
            )
        if not isinstance(self.seed, numbers.Integral) or self.seed < 0:
            raise VerifierError(f"--seed is {quoted(self.seed)}", "give a whole number, 0 or more")
        if self.follow and self.t_end is None:
            raise VerifierError("--follow has no end", "give --t-end")
        if self.t_end is not None and not (self.follow or self.states):
            raise VerifierError("--t-end is for --follow and --states", "add one of them, or leave it out")
        is_backwards = self.t_end is not None and self.t_end <= self.t_start
        if is_backwards or not math.isfinite(self.last_time - self.t_start):
            raise VerifierError("the times are unusable", "give a finite --t-end after the start")

    @property
    def last_time(self) -> float:
        return float(self.t_start + 1 if self.t_end is None else self.t_end)


@dataclass(frozen=True)
class FollowOptions:
    """How `--follow` solves. A field is None where its flag was not given."""

    solver_rtol: float | None
    solver_atol: float | None
    max_steps: int | None

    def __post_init__(self) -> None:
        rtol, atol = self.solver_rtol, self.solver_atol
        if (rtol is not None and not 1e-14 <= non_negative_number(rtol, "--solver-rtol") <= 0.1) or (
            atol is not None and non_negative_number(atol, "--solver-atol") == 0
        ):
            raise VerifierError(
                "the solver's tolerance is out of range",
                "give an rtol from 1e-14 to 0.1, and an atol above 0",
            )
        positive_count(self.max_steps, "--max-steps", 10**9)
