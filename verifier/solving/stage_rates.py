"""Evaluates one member's rates at several points at once, without a compiler."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, TypeAlias

import numpy as np

from verifier.codegen.emission import Writer
from verifier.codegen.kernel_source import rate_code
from verifier.codegen.python_dialect import HELPERS, PythonDialect
from verifier.ir.model import Model
from verifier.ir.tape import Tape
from verifier_kernels.arrays import Floats

Points: TypeAlias = Annotated[Floats, "states points"]
PythonRates: TypeAlias = Callable[[float, list[float], list[float]], list[float]]

_FEWEST_EMITTED = 100  # rates that need this many calls of NumPy are also written out as Python


class StageRates:
    """NumPy takes as long for one point as for hundreds. For a few, emitted Python is much faster."""

    def __init__(self, model: Model) -> None:
        self._tape = Tape(model, model.rate_exprs)
        self._emitted = None
        if isinstance(model.rates, tuple) and len(self._tape) >= _FEWEST_EMITTED:
            self._emitted = _emitted(model)

    def at_many(self, t: float | Floats, y: Points, parameters: Floats) -> Points:
        return self._tape.rates(np, t, y, parameters[:, None])

    def at_few(self, times: Floats, y: Points, parameters: Floats) -> Points:
        if self._emitted is not None:
            p, points = parameters.tolist(), zip(times.tolist(), y.T.tolist(), strict=True)
            with suppress(ArithmeticError, TypeError):  # Python raises where NumPy gives NaN or infinity
                return np.array([self._emitted(t, states, p) for t, states in points], np.float64).T
        return self.at_many(times, y, parameters)


def _emitted(model: Model) -> PythonRates:
    targets = [f"rate{state}" for state in range(len(model.states))]
    lines = [*Writer(PythonDialect()).lines(rate_code(model), targets), f"return [{', '.join(targets)}]"]
    text = f"{HELPERS}\n\ndef rates(t, y, p):\n" + "".join(f"    {line}\n" for line in lines)
    names: dict[str, PythonRates] = {}
    exec(compile(text, "rates.py", "exec", dont_inherit=True), names)
    return names["rates"]
