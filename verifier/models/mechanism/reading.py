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
    """The file's first phase, as a `cantera.Solution`."""
    _require_lone_ideal_gas(source)
    try:
        with warnings.catch_warnings(action="ignore"):
            gas = cantera.Solution(source.fresh_path, transport_model=None)
    except RuntimeError as problem:
        raise _in_our_words(str(problem), source.document.path) from None
    _require_polynomials(gas, source)
    _require_known_rates(gas, source)
    return gas


def _require_lone_ideal_gas(source: MechanismFile) -> None:
    thermo = source.phase.field("thermo")
    if thermo.text != "ideal-gas":
        cause = f"the phase model {quoted(thermo.text)} is not supported"
        raise thermo.error(cause, "the first phase must be an ideal-gas")
    kinetics = source.phase.field("kinetics")
    if kinetics.text not in ("gas", "bulk", "none", ""):
        raise kinetics.error(f"the kinetics model {quoted(kinetics.text)} is not supported", "use gas")
    for phase in source.document.phases:
        if "adjacent-phases" in phase.fields() or phase.field("kinetics").text in ("surface", "edge"):
            cause = f"the interface {quoted(phase.field('name').text)} is not supported"
            raise phase.error(cause, "remove it to solve the gas alone")


def _require_polynomials(gas: Any, source: MechanismFile) -> None:
    for species in gas.species():
        if not isinstance(species.thermo, tuple(POLYNOMIALS)):
            model = species.input_data.get("thermo", {}).get("model")
            cause = f"the thermo model {quoted(model)} of {species.name} is not supported"
            raise source.species([species.name])[0].error(cause, "use NASA7 or NASA9")


def _require_known_rates(gas: Any, source: MechanismFile) -> None:
    if gas.kinetics_model == "none" or not gas.n_reactions:
        cause = f"the phase {quoted(gas.name)} has no reactions"
        raise source.phase.error(cause, "give it `kinetics: gas` and some reactions")
    for index, reaction in enumerate(gas.reactions()):
        if reaction.reaction_type not in RATE_LAWS:
            equations = gas.reaction_equations()
            cause = f"the rate type {reaction.reaction_type} of {equations[index]} is not supported"
            remedy = "use Arrhenius, three-body, Lindemann, Troe or PLOG rates"
            raise source.reactions(equations)[index].error(cause, remedy)


def _in_our_words(message: str, path: str) -> VerifierError:
    """Cantera's message without its banners and its excerpt of the file."""
    noise = re.compile(r"\*{5}|[|>]|\s*\^|\.\.\.|Error on line|\w+ thrown by ")
    words = " ".join(line.strip() for line in message.splitlines() if line and not noise.match(line))
    error = VerifierError(f"Cantera cannot load it: {words[:400].rstrip('. ')}", "correct the mechanism")
    place = re.search(r"Error on lines? (\d+)(?: and (?:line )?\d+)? of (.+?)(?: and line .*)?:\n", message)
    if place:
        error.line = int(place[1])
        if os.path.abspath(place[2]) != os.path.abspath(path):  # the fault is in an imported file
            path = os.path.abspath(place[2])
    return error.at(path)
