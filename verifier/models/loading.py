"""Recognises a model's format and loads it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Protocol, TypeAlias

from verifier.base import strict_json
from verifier.base.errors import VerifierError, read_bytes
from verifier.base.extras import missing_extra
from verifier.base.wording import quoted
from verifier.ir.model import Model


class Compiled(Protocol):
    """A `System` or a `Kernel` of the `modelica` package."""

    @property
    def name(self) -> str: ...

    @property
    def states(self) -> Any: ...


ModelSource: TypeAlias = Model | str | os.PathLike[str] | Callable[..., Any] | Compiled
Reactor: TypeAlias = Literal["constant-volume", "constant-pressure"]
Values: TypeAlias = Mapping[str, float] | Sequence[float]

_MECHANISM_ENDINGS = (".yaml", ".yml")
_MODELICA = re.compile(r"(.*\.mo)(?::([^/\\:]*))?", re.IGNORECASE | re.DOTALL)


def load_model(
    source: ModelSource,
    *,
    amounts: bool = False,
    reactor: Reactor | None = None,
    initial: Values | None = None,
    parameters: Values | None = None,
    breakpoints: Sequence[float] | None = None,
) -> Model:
    """Load SBML, a Cantera YAML mechanism, a `veribiota.model.v1` file, `file.py:name` or a function.

    Modelica is `file.mo`, `file.mo:Class`, or a system or kernel built with the `modelica` package.
    `amounts` is for SBML and `reactor` for mechanisms. A function `f(t, y, params)` takes its states from
    `initial`, `params` from `parameters`, and the times at which it jumps from `breakpoints`.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    is_mechanism = path.lower().endswith(_MECHANISM_ENDINGS)
    is_function = callable(source) or path.rpartition(":")[0].endswith(".py") or path.endswith(".py")
    if reactor is not None and not is_mechanism:
        raise VerifierError(
            "--reactor is for mechanisms, and this is not one", "leave it out", path=path or None
        )
    if not is_function and any(given is not None for given in (initial, parameters, breakpoints)):
        raise VerifierError(
            "initial, parameters and breakpoints are for functions", "use set= for other models"
        )
    if isinstance(source, Model):
        if amounts:
            raise VerifierError("this model is loaded already", "give amounts=True to load_model")
        return source
    named = _MODELICA.fullmatch(path)
    file = named[1] if named else path
    try:
        if named or is_modelica_object(source):
            model = _modelica(source, file, named[2] if named else None, amounts)
        elif is_function:
            from verifier.models.function import load_function

            model = load_function(source if callable(source) else path, initial, parameters, breakpoints)
        else:
            model = (
                _mechanism(path, reactor or "constant-volume") if is_mechanism else _document(path, amounts)
            )
    except VerifierError as error:
        raise error.at(file or None) from None
    is_here = os.path.exists(path) or os.path.exists(path.rpartition(":")[0])
    options = {"amounts": amounts, "reactor": reactor, "initial": initial, "parameters": parameters}
    recipe = os.path.abspath(path) if is_here else path or source, options | {"breakpoints": breakpoints}
    return replace(model, running=model.running._replace(recipe=recipe))


def is_modelica_object(source: object) -> bool:
    """Whether the `modelica` package made it. This does not import the package."""
    return type(source).__module__.startswith("modelica.")


def _modelica(source: object, path: str, name: str | None, amounts: bool) -> Model:
    if amounts:
        raise VerifierError("--amounts is for SBML, and this is Modelica", "leave it out")
    data = read_bytes(path) if path else b""
    if sys.version_info < (3, 12):
        raise VerifierError(
            "reading Modelica needs Python 3.12 or later",
            'with such a Python, run: pip install "SOURCE[modelica]", where SOURCE is the clone or the wheel',
        )
    with missing_extra("modelica", "modelica", "reading it"):
        from verifier.models.modelica import load_compiled, load_file

        return load_file(path, data, name) if path else load_compiled(source)


def _mechanism(path: str, reactor: str) -> Model:
    if reactor not in ("constant-volume", "constant-pressure"):
        raise VerifierError(
            f"there is no reactor {quoted(reactor)}", "choose constant-volume or constant-pressure"
        )
    with missing_extra("cantera", "cantera", "reading it"):
        from verifier.models.mechanism import find_mechanism, load_mechanism

        if not os.path.lexists(path) and not path.startswith(os.curdir):  # ./name means this folder alone
            path = find_mechanism(path) or path
        read_bytes(path)
        return load_mechanism(path, reactor=reactor)


def _document(path: str, amounts: bool) -> Model:
    data = read_bytes(path)
    mark = next((mark for mark in strict_json.WIDE_ENCODINGS if data.startswith(mark)), None)
    head = data[:4096].decode(strict_json.WIDE_ENCODINGS[mark] if mark else "utf-8-sig", "replace").lstrip()
    if head.startswith("<"):
        with missing_extra("libsbml", "sbml", "reading it"):
            _import_libsbml()
            from verifier.models.sbml import load_sbml

            return load_sbml(path, data, amounts=amounts)
    if head.startswith("{") or (head and path.lower().endswith(".json")):
        from verifier.models.veribiota import load_veribiota

        return load_veribiota(path, data)
    raise VerifierError(
        "this is not a model" if head else "the file is empty",
        "give SBML, a Cantera .yaml, a Modelica .mo, veribiota.model.v1 JSON, or file.py:function",
        line=1,
    )


def _import_libsbml() -> None:
    """Its import has bare `except` clauses, which in the main thread would swallow a Ctrl-C."""
    if "libsbml" not in sys.modules:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1, "verifier")
        imported = pool.submit(__import__, "libsbml")
        pool.shutdown(wait=False)
        imported.result()
