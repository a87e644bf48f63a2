"""A reactor's initial state, from its temperature, pressure and composition."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed, quoted
from verifier.ir.blocks import Array
from verifier.ir.start import parse_number
from verifier.models.mechanism.reactor import Reactor
from verifier.models.mechanism.thermo import GAS_CONSTANT

# A species' name may hold commas, as C4H8OOH1-3,2 does, so a pair ends at its number.
_PAIR = re.compile(r"\s*([^\s,]\S*?)\s*:\s*([^\s,;:]+)\s*(?:[,;]|(?<=\s)|$)\s*")


@dataclass(frozen=True, eq=False)
class MixtureStart:
    reactor: Reactor
    species: tuple[str, ...]
    # The file's state.
    temperature: float
    pressure: float
    mass_fractions: Array

    @cached_property
    def names(self) -> Collection[str]:
        return dict.fromkeys(["T", "P", *(f"{basis}_{name}" for basis in "XY" for name in self.species)])

    def parse(self, name: str, text: str) -> dict[str, float]:
        if name not in ("X", "Y"):
            return {name: parse_number(name, text)}
        fractions: dict[str, float] = {}
        position = 0
        while position < len(text) or not fractions:
            if not (pair := _PAIR.match(text, position)):
                raise VerifierError(
                    f"{name} is {quoted(text)}, not a composition", f"write it like {name}=CH4:1,O2:2"
                )
            setting, position = f"{name}_{self._spelt(pair[1])}", pair.end()
            if setting in fractions:
                raise VerifierError(f"{name} gives {pair[1]} twice", "give each species once")
            fractions[setting] = parse_number(setting, pair[2])
        return fractions

    def _spelt(self, name: str) -> str:
        """Like Cantera, this takes another case where only one species fits."""
        if name in self.species:
            return name
        alike = [known for known in self.species if known.lower() == name.lower()]
        if len(alike) != 1:
            raise VerifierError(
                f"the mechanism has no species {quoted(name)}", f"it has {listed(alike or self.species)}"
            )
        return alike[0]

    def resolve(self, given: Mapping[str, Array], times: Array) -> tuple[Array, Array]:
        T, P = (
            np.broadcast_to(np.asarray(given.get(name, default), np.float64), times.shape)
            for name, default in (("T", self.temperature), ("P", self.pressure))
        )
        with np.errstate(all="ignore"):
            masses = self._masses(given, len(times))
            states = np.vstack([masses / masses.sum(axis=0), T])
            density = P / (GAS_CONSTANT * T * ((1 / self.reactor.molar_masses) @ states[:-1]))
        sound = (masses >= 0).all(axis=0) & (T > 0) & (density > 0) & np.isfinite(density)
        held = P if self.reactor.constant_pressure else density
        return np.where(sound, states, np.nan), np.where(sound, held, np.nan)[None]

    def _masses(self, given: Mapping[str, Array], members: int) -> Array:
        """Not yet normalised."""
        bases = {name[0] for name in given if name not in ("T", "P")}
        if not bases:
            return np.repeat(self.mass_fractions[:, None], members, axis=1)
        if len(bases) > 1:
            raise VerifierError("both mole and mass fractions are set", "give X or Y, not both")
        (basis,) = bases
        fractions = np.empty((len(self.species), members))
        for row, name in zip(fractions, self.species, strict=True):
            row[:] = given.get(f"{basis}_{name}", 0.0)
        return fractions * self.reactor.molar_masses[:, None] if basis == "X" else fractions
