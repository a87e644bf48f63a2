"""Has Cantera parse a mechanism, and refuses what we do not evaluate."""

from __future__ import annotations

import os
import re
import warnings
from typing import Any

import cantera

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.models.mechanism.rate_constants import RATE_LAWS
from verifier.models.mechanism.source import MechanismFile
from verifier.models.mechanism.thermo import POLYNOMIALS


def read_gas(source: MechanismFile) -> Any:
    """A `cantera.Solution`."""
    _require_lone_ideal_gas(source)
    try:
        with warnings.catch_warnings(action="ignore"):
            gas = cantera.Solution(source.fresh_path, transport_model=None)
    except RuntimeError as problem:
        raise _in_our_words(problem, source.document.path) from None
    _require_polynomials(gas, source)
    _require_known_rates(gas, source)
    return gas


def _require_lone_ideal_gas(source: MechanismFile) -> None:
    thermo = source.phase.field("thermo")
    if thermo.text != "ideal-gas":
        raise thermo.refusal(
            f"the phase model {quoted(thermo.text)} is not supported", "the first phase must be an ideal-gas"
        )
    kinetics = source.phase.field("kinetics")
    if kinetics.text not in ("gas", "bulk", "none", ""):
        raise kinetics.refusal(f"the kinetics model {quoted(kinetics.text)} is not supported", "use gas")
    for phase in source.document.phases:
        if "adjacent-phases" in phase.fields() or phase.field("kinetics").text in ("surface", "edge"):
            raise phase.refusal(
                f"the interface {quoted(phase.field('name').text)} is not supported",
                "remove it to solve the gas alone",
            )


def _require_polynomials(gas: Any, source: MechanismFile) -> None:
    for species in gas.species():
        if not isinstance(species.thermo, tuple(POLYNOMIALS)):
            model = species.input_data.get("thermo", {}).get("model")
            (origin,) = source.species([species.name])
            raise VerifierError(
                f"the thermo model {quoted(model)} of {species.name} is not supported",
                "use NASA7 or NASA9",
                path=origin.path,
                line=origin.line,
            )


def _require_known_rates(gas: Any, source: MechanismFile) -> None:
    if gas.kinetics_model == "none" or not gas.n_reactions:
        raise source.phase.refusal(
            f"the phase {quoted(gas.name)} has no reactions", "give it `kinetics: gas` and some reactions"
        )
    for index, reaction in enumerate(gas.reactions()):
        if reaction.reaction_type not in RATE_LAWS:
            origin = source.reactions(gas.reaction_equations())[index]
            raise VerifierError(
                f"the rate type {reaction.reaction_type} of {origin.text} is not supported",
                "use Arrhenius, three-body, Lindemann, Troe or PLOG rates",
                path=origin.path,
                line=origin.line,
            )


def _in_our_words(problem: Exception, path: str) -> VerifierError:
    """Cantera's message without its banners and its excerpt of the file."""
    place = re.search(
        r"Error on lines? (\d+)(?: and (?:line )?\d+)? of (.+?)(?: and line .*)?:\n", str(problem)
    )
    noise = re.compile(r"\*{5}|[|>]|\s*\^|\.\.\.|Error on line|\w+ thrown by ")
    words = " ".join(line.strip() for line in str(problem).splitlines() if line and not noise.match(line))
    if place and os.path.abspath(place[2]) != os.path.abspath(path):
        path = os.path.abspath(place[2])
    cause = f"Cantera cannot load it: {words[:400].rstrip('. ')}"
    return VerifierError(cause, "correct the mechanism", path=path, line=int(place[1]) if place else None)
