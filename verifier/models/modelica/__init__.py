"""Modelica, through the `modelica` package. Nothing outside this folder imports it.

The package parses a file. Its flattening and alias elimination change some models without a word
(tests/models/modelica/test_modelica_language.py has the cases), so those steps are done here.
"""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any

from verifier.base.errors import VerifierError
from verifier.ir.model import Model
from verifier.models.modelica.flattening import flatten
from verifier.models.modelica.library import Library
from verifier.models.modelica.lowering import lower
from verifier.models.modelica.matching import sorted_blocks
from verifier.models.modelica.states import choose_states

if TYPE_CHECKING:
    from verifier.models.modelica.observer import PackageObserver

__all__ = ["load_compiled", "load_file", "package_observer"]


def load_file(path: str, data: bytes, wanted: str | None) -> Model:
    """`data` is the content of `path`, and `wanted` names a class in it."""
    try:
        library = Library(path, data)
        flat = flatten(library, library.chosen(wanted))
    except RecursionError:
        raise VerifierError(
            "a class, parameter or function is defined in terms of itself, or an expression is too long",
            "break the circle, or split the expression",
        ) from None
    states, matched = choose_states(flat)
    digests = [hashlib.sha256(content).hexdigest() for content in library.contents]
    fingerprint = hashlib.sha256(f"modelica {flat.name} {digests}".encode()).hexdigest()
    blocks = list(sorted_blocks(matched, flat.guesses))
    # The models of one file must not pass for each other in a results file or a bundle.
    digest = digests[0] if library.has_one_model and len(digests) == 1 else fingerprint
    return lower(flat, states, matched, blocks, path=path, digest=digest, fingerprint=fingerprint)


def load_compiled(source: Any) -> Model:
    """From a `System` or a `Kernel`."""
    from verifier.models.modelica import compiled

    return compiled.load_compiled(source)


def package_observer(source: Any, model: Model) -> PackageObserver:
    """A `Kernel`, or the one that the package builds from a `System`, as an observer of `model`."""
    from verifier.models.modelica import compiled

    return compiled.package_observer(source, model)
