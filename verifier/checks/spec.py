"""Checks as the user states them, before they meet a file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from verifier_kernels.tolerance import Tolerance
from verifier.checks.patterns import has_wildcard, matching

DEFAULT_ORDER = ("S", "I", "R")  # VeriBiota's column order where none is declared


@dataclass(frozen=True)
class Finiteness:
    name: str = "finite values"


@dataclass(frozen=True)
class TimeOrder:
    name: str = "time order"


@dataclass(frozen=True)
class Positivity:
    name: str
    species: tuple[str, ...] | None  # None: every column
    floor: float = 0.0
    arrays: tuple[str, ...] = ("conc", "counts", "flat")
    wildcards: bool = False  # whether `species` are patterns


@dataclass(frozen=True)
class Invariant:
    name: str
    terms: tuple[tuple[str, float], ...]  # (species, weight)
    tolerance: Tolerance
    baseline: float | Literal["initial"]  # an int stays exact
    strict: bool = True
    wildcards: bool = False
    baseline_assumed: bool = False  # the bundle gave none
    arrays: tuple[str, ...] = ("conc", "counts", "flat")

    @property
    def species(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.terms)


Check: TypeAlias = Finiteness | TimeOrder | Positivity | Invariant


@dataclass(frozen=True)
class Bundle:
    checks: tuple[Positivity | Invariant, ...]
    path: str | None = None
    species: tuple[str, ...] | None = None
    model_hash: str | None = None
    digest: str | None = None
    notes: tuple[str, ...] = ()
    signer: str | None = None  # the `kid` of its signature, if that was verified
    needed_hashes: tuple[str, ...] = ()  # the keys that every line of results must have

    @property
    def caveats(self) -> tuple[str, ...]:
        """The notes without the one that only names the signer, which comes first."""
        return self.notes if self.signer is None else self.notes[1:]


@dataclass(frozen=True)
class CheckSet:
    """Everything that a job checks. A check's number is its place in `checks`."""

    checks: tuple[Check, ...]
    bundle: Bundle
    species: tuple[str, ...] | None  # as declared
    order: tuple[str, ...] | None  # of the columns of arrays without names: as declared, or the default
    bitwise: bool = False
    notes: tuple[str, ...] = ()

    def is_summed(self, name: str) -> bool:
        names, patterns = self._summed
        return name in names or any(matching(pattern, [name]) for pattern in patterns)

    @cached_property
    def _summed(self) -> tuple[set[str], list[str]]:
        names = {term for check in self.checks if isinstance(check, Invariant) for term in check.species}
        return names, list(filter(has_wildcard, names))

    def is_strict(self, number: int) -> bool:
        """Whether that check fails a run, or only warns."""
        check = self.checks[number]
        return not isinstance(check, Invariant) or check.strict
