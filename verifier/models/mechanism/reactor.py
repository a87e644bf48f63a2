"""A closed adiabatic reactor, as table formulas. Its state is the mass fractions and then the temperature.

Its one parameter is what it holds constant: the pressure or the density.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from verifier.ir.algebra import minus
from verifier.ir.expr import PARAMETERS, STATES, Expr, Name, Number, Row, call
from verifier.ir.tables import Array, column, gathered, stacked, total
from verifier.models.mechanism.families import C, Family
from verifier.models.mechanism.thermo import GAS_CONSTANT, T, Thermo

D, PRODUCTION, HEAT_CAPACITY, ENTHALPY, RATES = map(Name, ("D", "production", "cp/R", "h/RT", "rates"))
_HELD = Row(PARAMETERS.name, 0)


@dataclass(frozen=True, eq=False)
class Reactor:
    molar_masses: Array
    thermo: Thermo
    families: Sequence[Family]
    constant_pressure: bool

    @property
    def flow_work(self) -> float:
        """(h - e)/RT, where e is the energy that the reactor conserves: enthalpy or internal energy."""
        return 0.0 if self.constant_pressure else 1.0

    @cached_property
    def _moles(self) -> Expr:
        """Of each species, in kmol in a kg of the mixture."""
        return call("mul", gathered(STATES, slice(len(self.molar_masses))), column(1 / self.molar_masses))

    @cached_property
    def _pressure_over_density(self) -> Expr:
        return call("mul", GAS_CONSTANT, T, total(self._moles))

    def density(self) -> Expr:
        return call("div", _HELD, self._pressure_over_density) if self.constant_pressure else _HELD

    def pressure(self) -> Expr:
        return _HELD if self.constant_pressure else call("mul", _HELD, self._pressure_over_density)

    def mole_fractions(self) -> Expr:
        return call("div", self._moles, total(self._moles))  # a reciprocal would leave a pure gas short of 1

    def concentrations(self) -> Expr:
        return call("mul", self._moles, D)

    def production(self) -> Expr:
        """Net molar production rates."""
        return call("add", *(family.production() for family in self.families))

    def balances(self) -> Expr:
        """d(state)/dt."""
        flow_work = Number(self.flow_work)
        release = total(call("mul", minus(ENTHALPY, flow_work), PRODUCTION))
        capacity = total(call("mul", minus(HEAT_CAPACITY, flow_work), C))
        species = call("mul", PRODUCTION, column(self.molar_masses), call("div", 1, D))
        heating = call("div", call("mul", call("neg", T), release), capacity)
        return stacked((species, len(self.molar_masses)), (heating, None))
