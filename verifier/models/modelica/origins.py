"""Ties errors, and the equations that we generate, to places in a Modelica file."""

from __future__ import annotations

from contextlib import AbstractContextManager

from verifier.base.errors import VerifierError, errors_in, place
from verifier.ir.blocks import Origin


def made_origin(text: str, maker: str, source: Origin) -> Origin:
    """The origin of an equation that the user did not write. It has no line of its own."""
    where = f" at {place(source.path, source.line)}" if source.path and source.line else ""
    return Origin(f"{text}, made by {maker}{where}", source.path)


def discrete_error(name: str) -> VerifierError:
    return VerifierError(f"the discrete variable {name} is not supported", "make it a state or a parameter")


def errors_at(origin: Origin) -> AbstractContextManager[None]:
    return errors_in(origin.path, origin.line)
