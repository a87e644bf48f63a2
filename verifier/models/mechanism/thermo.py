"""NASA polynomials as table formulas, with a row for each species.

They have the nine-coefficient form (McBride, Zehe and Gordon, NASA/TP-2002-211556). The seven-coefficient
form is that with its first two coefficients zero. Beyond a species' temperature range, its nearest polynomial
is extrapolated.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import cantera
import numpy as np

from verifier.ir.algebra import ONE, ZERO, negated, plus, times
from verifier.ir.expr import Expr, Name, Number, call
from verifier.ir.tables import looked_up
from verifier_kernels.arrays import Floats

GAS_CONSTANT = 8314.46261815324  # J/(kmol K), exact in the SI
T, HEAT_CAPACITY, ENTHALPY = map(Name, ("T", "cp/R", "h/RT"))
GIBBS = Name("g/RT")  # of the pure species at 1 kmol/m^3, so that a reaction's change in it is -ln Kc
PER_T, LOG_T = call("div", 1, T), call("log", T)

Ranges: TypeAlias = list[tuple[float, Sequence[float]]]  # each one's lowest temperature and coefficients


def _nasa7(packed: Floats) -> Ranges:
    # The middle temperature itself belongs to the lower range.
    return [(0.0, [0, 0, *packed[8:15]]), (math.nextafter(packed[0], math.inf), [0, 0, *packed[1:8]])]


def _nasa9(packed: Floats) -> Ranges:
    return [(zone[0], list(zone[2:])) for zone in packed[1:].reshape(-1, 11)]


POLYNOMIALS = {cantera.NasaPoly2: _nasa7, cantera.Nasa9PolyMultiTempRegion: _nasa9}


def thermo_formulas(gas: Any) -> dict[Name, Expr]:
    coefficients = _coefficients(gas)

    def series(*terms: Expr) -> Expr:
        return reduce(plus, map(times, coefficients, terms))

    per_T2, T2 = times(PER_T, PER_T), times(T, T)
    powers = T, T2, times(T2, T), times(T2, T2)
    enthalpy = series(
        negated(per_T2),
        times(LOG_T, PER_T),
        ONE,
        *(times(Number(1 / (n + 1)), power) for n, power in enumerate(powers, 1)),
        PER_T,
    )
    standard_gibbs = series(
        times(Number(-0.5), per_T2),
        times(plus(LOG_T, ONE), PER_T),
        call("sub", 1, LOG_T),
        *(times(Number(-1 / (n * (n + 1))), power) for n, power in enumerate(powers, 1)),
        PER_T,
    )
    log_volume = call("add", LOG_T, math.log(GAS_CONSTANT / gas.reference_pressure))  # of 1 kmol
    gibbs = plus(call("sub", standard_gibbs, coefficients[8]), log_volume)
    return {HEAT_CAPACITY: series(per_T2, PER_T, ONE, *powers), ENTHALPY: enthalpy, GIBBS: gibbs}


def _coefficients(gas: Any) -> list[Expr]:
    """Nine columns, which hold each species' coefficients for the range that the temperature lies in."""
    fits = [POLYNOMIALS[type(species.thermo)](species.thermo.coeffs) for species in gas.species()]
    most = max(map(len, fits))
    fits = [fit + [(math.inf, fit[-1][1])] * (most - len(fit)) for fit in fits]
    starts = np.array([[start for start, _ in fit] for fit in fits]).T[1:]
    options = np.array([[row for _, row in fit] for fit in fits], np.float64).transpose(1, 2, 0)
    absent = 0 if options[:, :2].any() else 2
    return [*[ZERO] * absent, *looked_up(T, starts, options[:, absent:].copy())]
