"""What an ODE cannot express is refused, all of it in one message."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libsbml

from verifier.base.errors import VerifierError, place
from verifier.base.wording import printable
from verifier.models.sbml.mathml import formulas_of, uses
from verifier.models.sbml.sources import Element, Sources

_MOST_SHOWN = 20
_REMEDIES = {
    "event": "write an event on time as a piecewise formula",
    "delay": "replace a delay by a chain of states",
    "algebraic rule": "solve an algebraic rule for one variable and make it an assignment rule",
    "fast reaction": 'give a fast reaction its true rate and fast="false"',
    "constraint": "remove a constraint and state it as a check on the results",
    "package": "export the model as core SBML with kinetic laws",
}


class _Refusal(NamedTuple):
    path: str
    line: int | None
    kind: str
    name: str


def refuse_packages(model: Element | None, sources: Sources) -> None:
    """Comes before validation and flattening, which stumble on other packages."""
    packages = [
        _Refusal(file.path, line, "package", printable(name))
        for file in sources.files
        for name, line in file.packages.items()
    ]
    if packages:
        raise _error([*packages, *(() if model is None else _unsupported(model, sources))])


def refuse_unsupported(model: Element, sources: Sources) -> None:
    if refusals := list(_unsupported(model, sources)):
        raise _error(refusals)


def _unsupported(model: Element, sources: Sources) -> Iterator[_Refusal]:
    rules, reactions = list(model.getListOfRules()), list(model.getListOfReactions())
    # A rule or constraint without math says nothing.
    elements = {
        "event": model.getListOfEvents(),
        "algebraic rule": [rule for rule in rules if rule.isAlgebraic() and rule.isSetMath()],
        "fast reaction": [reaction for reaction in reactions if reaction.isSetFast() and reaction.getFast()],
        "constraint": [constraint for constraint in model.getListOfConstraints() if constraint.isSetMath()],
    }
    for kind, found in elements.items():
        for element in found:
            yield _Refusal(*sources.place(element.getLine()), kind, element.getIdAttribute())
    for name, element in formulas_of(model):
        if uses(element, libsbml.AST_FUNCTION_DELAY):
            yield _Refusal(*sources.place(element.getLine()), "delay", name and f"in {name}")


def _error(refusals: list[_Refusal]) -> VerifierError:
    refusals.sort(key=lambda refusal: (refusal.path, refusal.line or 0))
    first = refusals[0]
    shown = []
    for path, line, kind, name in refusals[:_MOST_SHOWN]:
        where = f"line {line}" if path == first.path and line else place(path, line)
        shown.append(f"{kind} {name}".strip() + (f" ({where})" if len(refusals) > 1 else ""))
    more = f" and {len(refusals) - _MOST_SHOWN:,} more" if len(refusals) > _MOST_SHOWN else ""
    return VerifierError(
        f"not supported: {', '.join(shown)}{more}",
        "; ".join(dict.fromkeys(_REMEDIES[refusal.kind] for refusal in refusals)),
        path=first.path,
        line=first.line,
    )
