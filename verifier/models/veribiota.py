"""`veribiota.model.v1`: reactions with mass-action, Michaelis-Menten and Hill rates."""

from __future__ import annotations

import hashlib
import json
import sys
from typing import Any

from verifier.base import strict_json
from verifier.base.digests import sha256_tag
from verifier.base.errors import VerifierError
from verifier.base.wording import listed, quoted
from verifier.ir.blocks import Assignment, Origin
from verifier.ir.expr import GIVEN, Expr, Name, Number, call
from verifier.ir.model import Model, Species
from verifier.ir.start import ScalarStart

SCHEMA = "veribiota.model.v1"

_MODEL_KEYS = {"id", "name", "description", "units", "species", "parameters", "initial", "reactions"}
_REACTION_KEYS = {"name", "id", "description", "in", "out", "rate"}
_CONSTANTS = {"mass_action": ("k",), "mm": ("Vmax", "Km"), "hill": ("Vmax", "K", "n")}
_MOST_REPEATED_FACTORS = 4


def load_veribiota(path: str, data: bytes) -> Model:
    text = strict_json.decode(data)
    document = strict_json.loads(text)
    schema = document.get("schema", SCHEMA) if isinstance(document, dict) else None
    if schema != SCHEMA or not isinstance(body := document.get("model"), dict):
        raise VerifierError(
            f"this is not a {SCHEMA} model (schema {quoted(schema)})", 'give one with a "model"'
        )
    _only(body, _MODEL_KEYS, "the model")
    if misplaced := sorted(document.keys() & {"species", "parameters", "initial", "reactions"}):
        raise VerifierError(f"{listed(misplaced)} would be ignored there", 'move it into "model"')
    species = body.get("species")
    if not isinstance(species, list) or not species or not all(isinstance(name, str) for name in species):
        raise VerifierError(f'"species" is {quoted(species)}', "give a list of one or more names")
    parameters, initial = _numbers(body, "parameters"), _numbers(body, "initial", species)
    names = [*species, *parameters]
    if clashes := sorted({name for name in names if names.count(name) > 1 or not name or name[0] == "<"}):
        raise VerifierError(f"the name {quoted(clashes[0])} is used twice or is unusable", "rename it")
    if not isinstance(reactions := body.get("reactions"), list):
        raise VerifierError(f'"reactions" is {quoted(reactions)}', "give a list")

    blocks: list[Assignment] = []
    changes: list[dict[str, float]] = []
    taken = set(names)
    places = strict_json.places_of_items(text, "reactions")
    for index, reaction in enumerate(reactions):
        line, column = places.get(index, (None, None))
        try:
            rate, formula, change = _reaction(reaction, species, parameters)
        except VerifierError as error:
            raise VerifierError(f"reactions[{index}]: {error.cause}", error.remedy, line=line) from None
        origin = Origin(f"{reaction.get('name', f'reaction {index}')} = {formula}", path, line, column)
        name = reaction.get("name")
        is_usable = isinstance(name, str) and name[:1] not in ("", "<") and name not in taken
        blocks.append(Assignment(name if is_usable else f"<rate {index}>", rate, origin))
        taken.add(blocks[-1].output)
        changes.append(change)

    digest = sha256_tag(data)
    stated = document.get("hash")
    given = Origin("a given value", path)
    return Model(
        name=str(body.get("id", "model")),
        path=path,
        hash=stated if isinstance(stated, str) and stated and not stated.endswith("pending") else digest,
        fingerprint=hashlib.sha256(json.dumps([species, list(parameters), reactions]).encode()).hexdigest(),
        states=tuple(species),
        parameters=tuple(parameters),
        start=ScalarStart(
            species,
            tuple(parameters),
            [Assignment(name, Number(value), given) for name, value in (parameters | initial).items()],
            {name: Assignment(name, GIVEN, given) for name in names},
        ),
        blocks=tuple(blocks),
        rates=tuple(_net_rate(name, blocks, changes) for name in species),
        outputs={name: Name(name) for name in names},
        default_outputs=tuple(species),
        species=tuple(Species(name, name) for name in species),
        reactions=tuple({name: Number(amount) for name, amount in change.items()} for change in changes),
        closed=tuple(species),
    )


def _only(entry: dict[str, Any], known: set[str], what: str) -> None:
    if unknown := sorted(entry.keys() - known):
        raise VerifierError(
            f"{what} has {listed(unknown)}, which would be ignored", f"its keys are {listed(sorted(known))}"
        )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def _numbers(entry: dict[str, Any], key: str, allowed: list[str] | None = None) -> dict[str, float]:
    values = {} if entry.get(key) is None else entry[key]
    if not isinstance(values, dict):
        raise VerifierError(f'"{key}" is {quoted(values)}', "give an object of names and numbers")
    for name, value in values.items():
        if allowed is not None and name not in allowed:
            raise VerifierError(f'"{key}" names {name}, which is not a species', 'add it to "species"')
        if not _is_number(value):
            raise VerifierError(f'{name} in "{key}" is {quoted(value)}', "give a finite number")
    return {name: float(value) for name, value in values.items()}


def _reaction(
    entry: Any, species: list[str], parameters: dict[str, float]
) -> tuple[Expr, str, dict[str, float]]:
    rate = entry.get("rate") if isinstance(entry, dict) else None
    if not isinstance(rate, dict) or not isinstance(kind := rate.get("kind"), str) or kind not in _CONSTANTS:
        raise VerifierError(f"the rate is {quoted(rate)}", f'give it a "kind": {listed(_CONSTANTS)}')
    _only(entry, _REACTION_KEYS, "it")
    inputs, products = _numbers(entry, "in", species), _numbers(entry, "out", species)
    if any(amount < 0 for amount in (*inputs.values(), *products.values())):
        raise VerifierError(
            "a coefficient is negative", 'put what is used in "in", and what is made in "out"'
        )
    _only(rate, {"kind", "params", "k"} if kind == "mass_action" else {"kind", "params"}, "the rate")
    given = {} if rate.get("params") is None else rate["params"]
    if not isinstance(given, dict):
        raise VerifierError(f'"params" is {quoted(given)}', f"give an object with {listed(_CONSTANTS[kind])}")
    if "k" in rate and "k" in given:
        raise VerifierError("k is given twice", "keep one")
    given = given | ({"k": rate["k"]} if "k" in rate else {})
    _only(given, {*_CONSTANTS[kind], *["substrate"] * (kind != "mass_action")}, '"params"')
    constants = [_constant(key, given.get(key), parameters) for key in _CONSTANTS[kind]]
    shown = [str(given[key]) for key in _CONSTANTS[kind]]
    change = {name: products.get(name, 0.0) - inputs.get(name, 0.0) for name in inputs | products}
    if kind == "mass_action":
        factors = [factor for name, order in inputs.items() for factor in _power(name, order)]
        shown += [name if order == 1 else f"{name}^{order:g}" for name, order in inputs.items()]
        return call("mul", *constants, *factors), " * ".join(shown), change
    substrate = given.get("substrate", next(iter(inputs)) if len(inputs) == 1 else None)
    if substrate not in species:
        raise VerifierError(
            f"the substrate is {quoted(substrate)}", 'name a species as "substrate" in "params"'
        )
    if kind == "mm":
        law = call(
            "div", call("mul", constants[0], Name(substrate)), call("add", constants[1], Name(substrate))
        )
        return law, f"{shown[0]} * {substrate} / ({shown[1]} + {substrate})", change
    # A negative n represses; written so, no power of 0 is negative.
    ratio = call("pow", call("div", _clamped(substrate), constants[1]), call("abs", constants[2]))
    share = call("div", call("select", call("lt", constants[2], 0), 1, ratio), call("add", 1, ratio))
    formula = "{0} * {S}^{2} / ({1}^{2} + {S}^{2})".format(*shown, S=substrate)
    return call("mul", constants[0], share), formula, change


def _constant(key: str, value: Any, parameters: dict[str, float]) -> Expr:
    if isinstance(value, str) and value in parameters:
        return Name(value)
    if not _is_number(value):
        raise VerifierError(
            f"{key} is {quoted(value)}", f"give a number or a parameter: {listed(parameters)}"
        )
    return Number(float(value))


def _power(name: str, order: float) -> list[Expr]:
    if order.is_integer():
        return (
            [Name(name)] * int(order) if order <= _MOST_REPEATED_FACTORS else [call("pow", Name(name), order)]
        )
    return [call("pow", _clamped(name), order)]


def _clamped(name: str) -> Expr:
    """A solver may step a hair below 0, where a fractional power is NaN."""
    return call("max", Name(name), 0)


def _net_rate(name: str, blocks: list[Assignment], changes: list[dict[str, float]]) -> Expr:
    terms = [
        call("mul", change[name], Name(block.output))
        for block, change in zip(blocks, changes, strict=True)
        if change.get(name)
    ]
    return call("add", *terms) if terms else Number(0.0)
