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
        """It is no file, so results are held to the model's hash and to no digest."""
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
    laws = list(model.laws) if model.laws is not None else _reaction_laws(model, probe, names, notes)
    sizes = dict(zip(names.values(), map(abs, probe.initial(list(names.values()))), strict=True))
    floor = _FLOOR * min(max(sizes.values(), default=0) or 1, 1) if floor is None else floor
    checks: list[dict[str, Any]] = [
        {"type": f"positivity_{array}", "species": list(names.values()), "tolerance": floor}
        for array in (("conc",) if on_amounts else ("conc", "counts"))
        if names
    ]
    for law in laws:
        size = sum(abs(weight) * sizes.get(name, 0) for name, weight in law.weights.items())
        cancels = min(law.weights.values()) < 0
        absolute = _ROUNDING * (size or max(sizes.values()) or 1) if cancels or not size else 0.0
        checks.append(
            {
                "type": "lin_invariant",
                "name": law.name,
                "weights": dict(law.weights),
                "baseline": "initial",
                "tolerance": {"mode": "relative", "value": DEFAULT_TOLERANCE.rtol, "absolute": absolute},
                "strict": True,
                **({"array": law.array} if law.array else {}),
            }
        )
    document = {
        "schema": SCHEMA,
        "modelHash": model.hash,
        "species": list(names.values()) or None,
        "checks": checks,
    }
    return Derived(document, tuple(notes))


class _Probe:
    """Values at the start, for the given settings and for a member whose varied ones are all different."""

    def __init__(self, model: Model, given: Mapping[str, float], varied: Collection[str]) -> None:
        self._model = model
        self._given = {
            name: np.array([value, 1.37 * value + 0.11 if name in varied else value])
            for name, value in given.items()
        }

    def _values(self, exprs: Sequence[Expr]) -> list[Any]:
        with np.errstate(all="ignore"):
            start = self._model.start.resolve(self._given, np.zeros(2))
            return [
                np.broadcast_to(pair, 2).tolist()
                for pair in Tape(self._model, exprs)(np, np.zeros(2), *start)
            ]

    def constants(self, exprs: Sequence[Expr]) -> list[float | None]:
        """None for what varies or is not finite."""
        if all(isinstance(expr, Number) for expr in exprs):  # the model may then lack initial values
            pairs = [(expr.value, expr.value) for expr in exprs if isinstance(expr, Number)]
        else:
            pairs = self._values(exprs)
        return [value if value == other and math.isfinite(value) else None for value, other in pairs]

    def initial(self, variables: Sequence[str]) -> list[float]:
        """0 for what is not known."""
        try:
            pairs = self._values([self._model.outputs[name] for name in variables])
        except VerifierError:
            return [0.0] * len(variables)
        return [value if math.isfinite(value) else 0.0 for value, _ in pairs]


def _reaction_laws(model: Model, probe: _Probe, names: Mapping[str, str], notes: list[str]) -> list[Law]:
    entries = [
        (number, name, expr)
        for number, reaction in enumerate(model.reactions)
        for name, expr in reaction.items()
    ]
    reactions: list[dict[str, Fraction]] = [{} for _ in model.reactions]
    unknown = set()
    for (number, name, _), change in zip(
        entries, probe.constants([expr for *_, expr in entries]), strict=True
    ):
        if change is None:
            unknown.add(name)
        else:
            reactions[number][name] = _as_meant(change)
    concentrations = [species for species in model.species if names[species.name] != species.amount]
    sized = [species for species in concentrations if species.size is not None]
    sizes = dict(
        zip(
            (one.name for one in sized),
            probe.constants([one.size or Number(1) for one in sized]),
            strict=True,
        )
    )
    unknown |= {species.name for species in concentrations if not sizes.get(species.name)}
    if left_out := [name for name in model.closed if name in unknown]:
        notes.append(
            f"no law covers {listed(left_out)}: a stoichiometry or a compartment's size is not constant"
        )
    laws = []
    for law in conservation_laws([name for name in model.closed if name not in unknown], reactions):
        scaled = len({sizes.get(name, 1.0) for name in law}) > 1
        weights = {
            name: weight * (sizes.get(name) or 1) if scaled else weight for name, weight in law.items()
        }
        named = {names[name]: weight for name, weight in weights.items()}
        laws.append(Law(formula(tuple(weights.items())), named, "conc" if scaled else None))
        if scaled:  # counts are amounts already
            laws.append(Law(formula(tuple(law.items())), law, "counts"))
            notes[len(left_out) > 0 :] = [
                "laws on concentrations hold only for the model's own compartment sizes"
            ]
    return laws


def _as_meant(number: float) -> Fraction:
    """1/10 for 0.1, and 1/3 for the double nearest to it, give or take the rounding of a sum or product."""
    simple = Fraction(number).limit_denominator(10**6)
    return simple if math.isclose(simple, number, rel_tol=2**-50) else Fraction(repr(number))
