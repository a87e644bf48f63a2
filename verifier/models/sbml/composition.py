"""Refuses the compositions that libsbml would crash on, or flatten to other equations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TypeAlias

import libsbml

from verifier.models.sbml.mathml import formulas_of, names_of
from verifier.models.sbml.sources import Element, Sources

_Key: TypeAlias = tuple[int, str]  # a file's number, and the id of a model or an external definition in it
# How often each kinetic law, known by its line and column, reads each of its local parameters.
LocalReads: TypeAlias = dict[tuple[int, int], Counter[str]]


def check_composition(documents: list[Element], sources: Sources) -> LocalReads:
    """Check the first document's model and all that it includes. The result is for `check_captures`."""
    models: dict[_Key, Element] = {}
    includes: dict[_Key, list[tuple[_Key, Element]]] = {}
    for number, document in enumerate(documents):
        definitions, externals = [], []
        if plugin := document.getPlugin("comp"):
            definitions = plugin.getListOfModelDefinitions()
            externals = plugin.getListOfExternalModelDefinitions()
        for model in (document.getModel(), *definitions):
            if model is not None:
                models[number, model.getId()] = model
                included = includes.setdefault((number, model.getId()), [])
                included += [((number, each.getModelRef()), each) for each in submodels(model)]
        for external in externals:
            target = int(Path(external.getSource()).stem)  # the copies are named by their numbers
            name = external.getModelRef()
            if not name and (main := documents[target].getModel()) is not None:
                name = main.getId()
            includes.setdefault((number, external.getId()), []).append(((target, name), external))

    used = {(0, documents[0].getModel().getId())}
    rescaled: set[_Key] = set()  # the models that run under a time conversion factor
    for key in _outer_first(includes, sources):
        if key not in used:
            continue
        for inner, element in includes[key]:
            used.add(inner)
            _check_included(documents[inner[0]], models.get(inner), element, sources)
            if key in rescaled or (_is_submodel(element) and element.isSetTimeConversionFactor()):
                rescaled.add(inner)
        if key in models:
            _check_removals(models[key], sources)
            if key in rescaled:
                _check_rescaled(models[key], sources)
    laws = (found for key, model in models.items() if key in used for found in _laws(model))
    return {(law.getLine(), law.getColumn()): reads for law, reads in laws}


def check_captures(flat: Element, before: LocalReads, sources: Sources) -> None:
    """Refuse a kinetic law into which libsbml wrote an outer name that a local parameter hides."""
    for law, reads in _laws(flat):
        for name in reads - before.get((law.getLine(), law.getColumn()), reads):
            hidden = f"the {name} that an outer model puts in this kinetic law"
            raise sources.error(law, f"the local parameter {name} hides {hidden}", "rename one")


def _laws(model: Element) -> Iterator[tuple[Element, Counter[str]]]:
    for law in (reaction.getKineticLaw() for reaction in model.getListOfReactions()):
        if law is not None and law.isSetMath() and law.getNumLocalParameters():
            names = names_of(law, libsbml.AST_NAME)
            yield law, Counter(name for name in names if name and law.getLocalParameter(name) is not None)


def _check_included(document: Element, model: Element | None, by: Element, sources: Sources) -> None:
    level, version = document.getLevel(), document.getVersion()
    if (level, version) != (by.getLevel(), by.getVersion()):
        cause = f"the external model {by.getId()} is Level {level} Version {version}"
        raise sources.error(by, cause, f"save it as Level 3 Version {by.getVersion()}, like this file")
    if model is not None and model.isSetConversionFactor():  # flattening drops it
        cause = f"the conversionFactor of the model {model.getId()} is not supported in a submodel"
        raise sources.error(model, cause, "put it on each of that model's species")


def _outer_first(includes: dict[_Key, list[tuple[_Key, Element]]], sources: Sources) -> list[_Key]:
    for included in includes.values():
        for (number, name), element in included:
            if (number, name) not in includes:
                cause = f"{sources.files[number].path} defines no model {name}"
                raise sources.error(element, cause, "correct the modelRef")
    graph = {key: dict(included) for key, included in includes.items()}
    try:
        return list(TopologicalSorter(graph).static_order())[::-1]
    except CycleError as problem:
        inner, outer = problem.args[1][:2]
        cause = f"the model {inner[1]} contains itself"
        raise sources.error(graph[outer][inner], cause, "break the loop") from None


def _check_rescaled(model: Element, sources: Sources) -> None:
    for _, element in formulas_of(model):
        if names_of(element, libsbml.AST_FUNCTION_RATE_OF):
            cause = "rateOf is not supported under a timeConversionFactor"
            raise sources.error(element, cause, "write the derivative out")
    for function in model.getListOfFunctionDefinitions():
        if names_of(function, libsbml.AST_NAME_TIME):
            cause = f"the function {function.getId()} reads the time under a timeConversionFactor"
            raise sources.error(function, cause, "pass the time as an argument")


def _check_removals(model: Element, sources: Sources) -> None:
    """Refuse pointers into a deleted or replaced submodel: libsbml frees it, and then follows them."""
    targets = [(each, each.getReferencedElement()) for each in _references(model)]
    targets = [(reference, target) for reference, target in targets if target is not None]
    for reference, removed in targets:
        if not _is_submodel(removed):
            continue
        owner = reference.getParentSBMLObject()
        if not _is_submodel(owner) and not _is_submodel(owner.getParentSBMLObject()):
            cause = f"only a submodel can stand for the submodel {removed.getId()}"
            raise sources.error(reference, cause, "name one of its elements in an <sBaseRef>")
        for other, target in targets:
            if other is not reference and removed in _lineage(target):
                cause = f"this points into the submodel {removed.getId()}, which is deleted or replaced"
                raise sources.error(other, cause, "remove one of the two")


def _references(model: Element) -> Iterator[Element]:
    if parts := submodels(model):
        for submodel in parts:
            yield from submodel.getListOfDeletions()
        for element in model.getListOfAllElements():
            if element.getElementName() in ("replacedElement", "replacedBy"):
                yield element


def _lineage(element: Element) -> Iterator[Element]:
    while element is not None and element.getElementName() != "sbml":
        yield element
        element = element.getParentSBMLObject()


def submodels(model: Element) -> list[Element]:
    parts = model.getPlugin("comp")
    return list(parts.getListOfSubmodels()) if parts else []


def _is_submodel(element: Element) -> bool:
    return bool(element.getElementName() == "submodel")
