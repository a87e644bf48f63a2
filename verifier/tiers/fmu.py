"""An FMU of FMI 2 or 3, through FMPy. Model exchange is used where it is offered."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError, unreadable
from verifier.base.extras import install_remedy
from verifier.base.spelling import match_names
from verifier.base.wording import exact, listed
from verifier.ir.blocks import Array
from verifier.ir.model import Model
from verifier.runtime.foreign import ForeignCode
from verifier.tiers.observer import checked_names
from verifier.tiers.tier import States, Tier

_MOST_EVENT_ROUNDS = 100
_TYPES = ("Real", "Float64", "Float32", "Integer", "Int32", "Int64", "Boolean")


class Fmu(Tier):
    """It keeps its own parameter values, apart from those that the user sets."""

    def __init__(self, path: str, model: Model) -> None:
        try:
            import fmpy
        except ImportError as problem:
            raise VerifierError(f"an FMU cannot run: {problem}", install_remedy("fmu"), path=path) from None
        try:
            open(path, "rb").close()
        except (OSError, ValueError) as problem:
            raise unreadable(path, problem) from None
        self.label, self._model = path, model
        self._environment, self._held = ForeignCode(), ExitStack()
        self._instance: Any = None
        self._is_fresh = True
        try:
            with self._foreign("loading it"), chdir("."):  # FMPy changes the folder, and may not come back
                description = fmpy.read_model_description(path, validate=False)
                self._describe(description)
                folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="verifier-"))
                kind = "ModelExchange" if self._exchanges else "CoSimulation"
                self._instance = fmpy.instantiate_fmu(fmpy.extract(path, folder), description, kind)
        except BaseException:
            self.close()
            raise

    def _describe(self, description: Any) -> None:
        if description.fmiVersion[0] not in "23":
            raise VerifierError(f"it is of FMI {description.fmiVersion}", "export it for FMI 2 or 3")
        self._is_two, self._exchanges = (
            description.fmiVersion[0] == "2",
            description.modelExchange is not None,
        )
        self.detail = (
            f"FMI {description.fmiVersion}, {'model exchange' if self._exchanges else 'co-simulation'}"
        )
        variables = [
            each
            for each in description.modelVariables
            if each.type in _TYPES
            and each.causality != "independent"
            and not getattr(each, "dimensions", None)
        ]
        self.names = checked_names([each.name for each in variables], self.label)
        self._by_type = {
            kind: ([row for row, _ in own], [each.valueReference for _, each in own])
            for kind in _TYPES
            if (own := [(row, each) for row, each in enumerate(variables) if each.type == kind])
        }
        self._variables = dict(zip(self.names, variables, strict=True))
        states = self._model.states
        own_states = [unknown.variable.derivative.name for unknown in description.derivatives]
        # A co-simulation FMU need not declare its states.
        matched = match_names(states, own_states if self._exchanges else self.names)
        if odd := [
            *(name for name in states if name not in matched),
            *sorted({*own_states} - {*matched.values()}),
        ]:
            raise VerifierError(
                f"{listed(odd)}: a state of only one of the model and the FMU", "give both the same states"
            )
        self._states = list(matched.values())
        self._order = [self._states.index(name) for name in own_states]

    def evaluate(self, states: States) -> Array:
        given = {name: row for name, row in states.settings.items() if name in self._model.parameters}
        given |= {name: states.p[self._model.parameters.index(name)] for name in states.pinned}
        matched = match_names(given, self.names)
        # It works these out itself, and they are compared.
        matched = {
            name: own
            for name, own in matched.items()
            if self._variables[own].causality in ("parameter", "input")
        }
        settings = np.array([np.broadcast_to(given[name], len(states)) for name in matched]).reshape(
            -1, len(states)
        )
        out = np.empty((len(self.names), len(states)))
        for state, (t, y, values) in enumerate(
            zip(states.t.tolist(), states.y.T.tolist(), settings.T.tolist(), strict=True)
        ):
            with self._foreign(f"at t={exact(t)} it"):
                self._move_to(t, y, dict(zip(matched.values(), values, strict=True)))
                for kind, (rows, references) in self._by_type.items():
                    out[rows, state] = getattr(self._instance, f"get{kind}")(references)
        return out

    def close(self) -> None:
        if self._instance is not None:
            with suppress(VerifierError), self._foreign("freeing it"):
                self._instance.freeInstance()
        self._instance = None
        self._held.close()

    def _move_to(self, t: float, y: Sequence[float], settings: Mapping[str, float]) -> None:
        """From a fresh start, so that no state depends on the one before it."""
        fmu = self._instance
        if not self._is_fresh:
            fmu.reset()
        self._is_fresh = False
        starts = {} if self._exchanges else dict(zip(self._states, y, strict=True))
        for name, value in {**settings, **starts}.items():
            variable = self._variables[name]
            is_float = variable.type in _TYPES[:3]
            getattr(fmu, f"set{variable.type}")(
                [variable.valueReference], [value if is_float else int(value)]
            )
        if self._is_two:
            fmu.setupExperiment(startTime=t)
        fmu.enterInitializationMode(**{} if self._is_two else {"startTime": t})
        fmu.exitInitializationMode()
        if self._exchanges:
            self._settle()
            values = np.ctypeslib.as_ctypes(np.array([y[place] for place in self._order] or [0.0]))
            fmu.setTime(t)
            fmu.setContinuousStates(values, len(self._order))
            fmu.enterEventMode()  # its conditions change only at events
            self._settle()

    def _settle(self) -> None:
        fmu = self._instance
        for _ in range(_MOST_EVENT_ROUNDS):
            if not (fmu.newDiscreteStates() if self._is_two else fmu.updateDiscreteStates())[0]:
                fmu.enterContinuousTimeMode()
                return
        raise VerifierError("its event iteration does not end", "correct it")

    @contextmanager
    def _foreign(self, doing: str) -> Iterator[None]:
        try:
            with self._environment, redirect_stdout(sys.stderr):  # stdout may be a JSON report
                yield
        except VerifierError as error:
            raise error.at(self.label) from None
        except Exception as problem:  # FMPy raises plain ones
            raise VerifierError(
                f"{doing} failed: {str(problem).partition(chr(10))[0] or type(problem).__name__}",
                "check it with fmpy validate, and that it has binaries for this platform",
                path=self.label,
            ) from None
