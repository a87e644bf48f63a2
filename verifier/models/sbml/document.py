"""From the files to one flat libsbml document."""

from __future__ import annotations

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import libsbml

from verifier.base.errors import VerifierError
from verifier.base.wording import counted, printable
from verifier.models.sbml.composition import check_captures, check_composition, local_reads
from verifier.models.sbml.refusals import refuse_packages
from verifier.models.sbml.sources import Element, Sources

# Faults that published models often have, and that cannot change an equation.
_HARMLESS_PACKAGES = {"fbc", "groups", "layout", "render"}
_HARMLESS = {
    *range(10401, 10405),  # annotations
    *range(10801, 10806),  # notes
    libsbml.InvalidMetaidSyntax,
    libsbml.InvalidSBOTermSyntax,
    libsbml.InvalidUnitIdSyntax,
    libsbml.InvalidUnitKind,
    libsbml.CelsiusNoLongerValid,
    libsbml.EmptyListElement,
    libsbml.EmptyListInReaction,
    libsbml.EmptyListInKineticLaw,
    libsbml.EmptyListOfUnits,
}


def read_document(sources: Sources) -> Element:
    if not sources.files[0].links:
        return _flat_document(sources, None)
    # libsbml opens external models itself. It gets copies, so that it reads just what was checked and hashed.
    with TemporaryDirectory(prefix="verifier-sbml-") as folder:
        return _flat_document(sources, Path(folder))


def _flat_document(sources: Sources, folder: Path | None) -> Element:
    documents = []
    for number, (file, targets) in enumerate(zip(sources.files, sources.targets, strict=True)):
        text = file.text([f"{target}.xml" for target in targets], sources.lines_before[number])
        if folder is None:
            documents.append(libsbml.readSBMLFromString(text))
        else:
            (copy := folder / f"{number}.xml").write_text(text, encoding="utf-8")
            documents.append(libsbml.readSBMLFromFile(str(copy)))
    document = documents[0]
    refuse_packages(document.getModel(), sources)
    for each in documents:
        _raise_logged(each, sources, "this is not valid SBML")
    if document.getModel() is None:
        raise VerifierError("this file holds no model", "give an SBML file with a <model>", path=sources.path)
    composed = document.getModel().getPlugin("comp")
    if composed is not None and composed.getNumSubmodels():
        reads = local_reads(check_composition(documents, sources))
        _flatten(document, sources)
        check_captures(document.getModel(), reads, sources)
    return document


def _flatten(document: Element, sources: Sources) -> None:
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    options.addOption("performValidation", False)  # it would refuse a model for its units or annotations
    options.addOption("abortIfUnflattenable", "requiredOnly")
    document.getErrorLog().clearLog()
    status = document.convert(options)
    _raise_logged(document, sources, "the submodels cannot be put together")
    if status != libsbml.LIBSBML_OPERATION_SUCCESS:
        cause = f"the submodels cannot be put together: {libsbml.OperationReturnValue_toString(status)}"
        raise VerifierError(cause, "check the file with an SBML validator", path=sources.path)


def _raise_logged(document: Element, sources: Sources, heading: str) -> None:
    errors = [
        error
        for error in map(document.getError, range(document.getNumErrors()))
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR
        and error.getErrorId() not in _HARMLESS
        and error.getPackage() not in _HARMLESS_PACKAGES
    ]
    if not errors:
        return
    first = min(errors, key=lambda error: error.getErrorId() == libsbml.CompModelFlatteningFailed)
    # A message is the rule, a reference to the specification, then what was found, if anything.
    found = re.split(r"\nReference:.*\n", first.getMessage())[-1].strip() or first.getShortMessage()
    others = f" (and {counted(len(errors) - 1, 'more error')})" if len(errors) > 1 else ""
    cause = f"{heading}: {printable(' '.join(found.split()))[:400].rstrip('.')}{others}"
    raise sources.error(first, cause, "mend it, or export the model again")
