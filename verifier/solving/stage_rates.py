"""One member's rates at a few points at once, without a compiler."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from verifier.codegen.emission import Writer
from verifier.codegen.kernel_source import rate_code
from verifier.codegen.python_dialect import HELPERS, PythonDialect
from verifier.ir.model import Model
from verifier.ir.tape import Tape
from verifier_kernels.ops import Array

_FEWEST_EMITTED = 100  # calls of NumPy in an evaluation


class StageRates:
    """NumPy takes as long for one point as for hundreds. For a few, emitted Python is much faster."""

    def __init__(self, model: Model) -> None:
        self._tape = Tape(model, model.rate_exprs)
        is_long = isinstance(model.rates, tuple) and len(self._tape) >= _FEWEST_EMITTED
        self._emitted = _emitted(model) if is_long else None

    def at_many(self, t: float | Array, y: Array, parameters: Array) -> Array:
        """`y` is (states, points)."""
        return self._tape.rates(np, t, y, parameters[:, None])

    def at_few(self, times: Array, y: Array, parameters: Array) -> Array:
        if self._emitted is not None:
            p, points = parameters.tolist(), zip(times.tolist(), y.T.tolist(), strict=True)
            with suppress(ArithmeticError, TypeError):  # where NumPy gives NaN or infinity
                return np.array([self._emitted(t, states, p) for t, states in points], np.float64).T
        return self.at_many(times, y, parameters)


def _emitted(model: Model) -> Callable[[float, list[float], list[float]], list[float]]:
    targets = [f"rate{state}" for state in range(len(model.states))]
    lines = [*Writer(PythonDialect()).lines(rate_code(model), targets), f"return [{', '.join(targets)}]"]
    text = f"{HELPERS}\n\ndef rates(t, y, p):\n" + "".join(f"    {line}\n" for line in lines)
    names: dict[str, Any] = {}
    exec(compile(text, "rates.py", "exec", dont_inherit=True), names)
    return names["rates"]  # type: ignore[no-any-return]
