"""The checks that follow from a model: its conservation laws, and that its species are not negative."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.checks.bundle import SCHEMA, formula, parse_bundle
from verifier.checks.conserve import DEFAULT_TOLERANCE
from verifier.checks.spec import Bundle
from verifier.ir.conservation import conservation_laws
from verifier.ir.expr import Expr, Number
from verifier.ir.model import Law, Model
from verifier.ir.tape import Tape

_FLOOR = 1e-12  # times the largest initial value, if that is below 1
_ROUNDING = 1e-12  # of the terms' size: lets a sum that starts at 0 carry rounding


@dataclass(frozen=True)
class Derived:
    document: dict[str, Any]
    notes: tuple[str, ...]

    def bundle(self) -> Bundle:
        """This bundle is not a file and has no digest. Results must match only the model's hash."""
        bundle = parse_bundle(json.dumps(self.document).encode())
        return replace(bundle, digest=None, notes=self.notes)


def derive_checks(
    model: Model,
    given: Mapping[str, float],
    varied: Collection[str] = (),
    *,
    on_amounts: bool = False,
    floor: float | None = None,
) -> Derived:
    """`given` includes a value for each `varied` setting. No law rests on a number that those can change.

    The checks are on the species' own names, or with `on_amounts` on the variables that hold their amounts.
    """
    probe = _Probe(model, given, varied)
    names = {species.name: species.amount if on_amounts else species.name for species in model.species}
    notes: list[str] = []
    laws = model.laws
    if laws is None:
        laws = _reaction_laws(model, probe, names, notes)
    variables = list(names.values())
    sizes = dict(zip(variables, map(abs, probe.initial(variables)), strict=True))
    if floor is None:
        floor = _FLOOR * min(max(sizes.values(), default=0) or 1, 1)
    checks: list[dict[str, Any]] = []
    if variables:
        types = ["positivity_conc"] if on_amounts else ["positivity_conc", "positivity_counts"]
        checks += [{"type": kind, "species": variables, "tolerance": floor} for kind in types]
    checks += [_invariant_entry(law, sizes) for law in laws]
    document = {"schema": SCHEMA, "modelHash": model.hash, "species": variables or None, "checks": checks}
    return Derived(document, tuple(notes))


def _invariant_entry(law: Law, sizes: Mapping[str, float]) -> dict[str, Any]:
    """A law as a bundle states it. `sizes` has the magnitude of each species' initial value."""
    size = sum(abs(weight) * sizes.get(name, 0) for name, weight in law.weights.items())
    absolute = 0.0
    if min(law.weights.values()) < 0 or not size:  # the sum may be 0, where a relative limit allows nothing
        absolute = _ROUNDING * (size or max(sizes.values()) or 1)
    entry = {
        "type": "lin_invariant",
        "name": law.name,
        "weights": dict(law.weights),
        "baseline": "initial",
        "tolerance": {"mode": "relative", "value": DEFAULT_TOLERANCE.rtol, "absolute": absolute},
        "strict": True,
    }
    if law.array:
        entry["array"] = law.array
    return entry


class _Probe:
    """Finds out what depends on the varied settings, by evaluating the start for two different members."""

    def __init__(self, model: Model, given: Mapping[str, float], varied: Collection[str]) -> None:
        self._model = model
        self._given = {
            name: np.array([value, 1.37 * value + 0.11 if name in varied else value])
            for name, value in given.items()
        }

    def _values(self, exprs: Sequence[Expr]) -> list[tuple[float, float]]:
        with np.errstate(all="ignore"):
            start = self._model.start.resolve(self._given, np.zeros(2))
            pairs = Tape(self._model, exprs)(np, np.zeros(2), *start)
            return [np.broadcast_to(pair, 2).tolist() for pair in pairs]

    def constants(self, exprs: Sequence[Expr]) -> list[float | None]:
        """Each expression's value, or None if it varies or is not finite."""
        if all(isinstance(expr, Number) for expr in exprs):  # the model may then lack initial values
            pairs = [(expr.value, expr.value) for expr in exprs if isinstance(expr, Number)]
        else:
            pairs = self._values(exprs)
        return [value if value == other and math.isfinite(value) else None for value, other in pairs]

    def initial(self, variables: Sequence[str]) -> list[float]:
        """Each variable's initial value, or 0 if it is not known."""
        try:
            pairs = self._values([self._model.outputs[name] for name in variables])
        except VerifierError:
            return [0.0] * len(variables)
        return [value if math.isfinite(value) else 0.0 for value, _ in pairs]


def _reaction_laws(model: Model, probe: _Probe, names: dict[str, str], notes: list[str]) -> tuple[Law, ...]:
    """The sums that no reaction changes. Adds to `notes` what the laws cannot cover."""
    reactions: list[dict[str, Fraction]] = [{} for _ in model.reactions]
    places = [(number, name) for number, reaction in enumerate(model.reactions) for name in reaction]
    changes = probe.constants([model.reactions[number][name] for number, name in places])
    unknown = set()
    for (number, name), change in zip(places, changes, strict=True):
        if change is None:
            unknown.add(name)
        else:
            reactions[number][name] = _simplest_fraction(change)
    concentrations = [species for species in model.species if names[species.name] != species.amount]
    compartments = {species.name: species.size for species in concentrations if species.size is not None}
    sizes = dict(zip(compartments, probe.constants(list(compartments.values())), strict=True))
    unknown |= {species.name for species in concentrations if not sizes.get(species.name)}
    if left_out := [name for name in model.closed if name in unknown]:
        notes.append(
            f"no law covers {listed(left_out)}: a stoichiometry or a compartment's size is not constant"
        )
    laws = []
    for law in conservation_laws([name for name in model.closed if name not in unknown], reactions):
        title = formula(tuple(law.items()))
        if len({sizes.get(name, 1.0) for name in law}) <= 1:
            laws.append(Law(title, {names[name]: weight for name, weight in law.items()}, None))
        else:  # the law spans compartments; counts are amounts already, so they take it as it is
            scaled = {name: weight * (sizes.get(name) or 1) for name, weight in law.items()}
            named = {names[name]: weight for name, weight in scaled.items()}
            laws += [Law(formula(tuple(scaled.items())), named, "conc"), Law(title, law, "counts")]
    if any(law.array for law in laws):
        notes.append("laws on concentrations hold only for the model's own compartment sizes")
    return tuple(laws)


def _simplest_fraction(number: float) -> Fraction:
    """1/10 for 0.1, and 1/3 for the double nearest to it, give or take the rounding of a sum or product."""
    simple = Fraction(number).limit_denominator(10**6)
    return simple if math.isclose(simple, number, rel_tol=2**-50) else Fraction(repr(number))
