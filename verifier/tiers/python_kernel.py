"""The tiers `python` and `numba`: the model is emitted as Python, which CPython runs or Numba compiles."""

from __future__ import annotations

import platform
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.extras import install_remedy
from verifier.codegen.emission import parts
from verifier.codegen.python_dialect import HELPERS, PythonDialect
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import EmittedCode, PointValues, States, Tier

_HEAD = f'''"""Emitted by verifier. layout.json names the entries of y, p and out."""

{HELPERS}'''
_TAIL = """

def observe(t, y, p, w, out):
    s = np.empty({scratch})
{calls}


def observe_many(t, y, p, out):
    w = np.empty(0)
    for state in range(len(t)):
        observe(t[state], y[state], p[state if len(p) > 1 else 0], w, out[state])
"""


@lru_cache(maxsize=8)
def python_source(program: TierProgram) -> str:
    bodies, scratch = parts(program.sections, PythonDialect())
    functions = (
        f"\n\ndef part{number}(t, y, p, s, out):\n" + "".join(f"    {line}\n" for line in body)
        for number, body in enumerate(bodies)
    )
    calls = "\n".join(f"    part{number}(real(t), y, p, s, out)" for number in range(len(bodies)))
    return _HEAD + "".join(functions) + _TAIL.format(scratch=scratch, calls=calls)


class PythonKernel(Tier):
    is_built_in = True

    def __init__(self, program: TierProgram, label: str) -> None:
        self.label, self.names = label, program.names
        self.detail = f"Python {platform.python_version()}"
        if label == "numba":
            self.detail = f"Numba {_import_numba().__version__}"
        self.source = EmittedCode("kernel.py", python_source(program))
        self._observe_many = _load(self.source.text, with_numba=label == "numba")["observe_many"]

    def evaluate(self, states: States) -> PointValues:
        out = np.empty((len(states), len(self.names)))
        with np.errstate(all="ignore"):  # the copies let Numba see one type of array, and so compile once
            self._observe_many(states.t.copy(), states.y.T.copy(), states.p.T.copy(), out)
        return out.T


@lru_cache(maxsize=8)
def _load(text: str, *, with_numba: bool) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "kernel"}
    exec(compile(text, "kernel.py", "exec", dont_inherit=True), names)
    if with_numba:
        jit = _import_numba().njit(error_model="numpy", nogil=True, fastmath=False)
        names.update({name: jit(value) for name, value in names.items() if isinstance(value, FunctionType)})
    return names


def _import_numba() -> Any:
    try:
        import numba
    except ImportError as problem:
        raise VerifierError(f"the tier numba cannot run: {problem}", install_remedy("numba")) from None
    if numba.config.DISABLE_JIT:
        raise VerifierError("the tier numba would run as plain Python", "unset NUMBA_DISABLE_JIT")
    return numba
