"""How Python, and so Numba, spells the operations and statements of emitted code."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from verifier.codegen.emission import indented, operator_forms

# Emitted code needs these definitions before it.
HELPERS = """\
import math

import numpy as np

real = np.float64  # unlike float, it gives inf or NaN and does not raise


def select(condition, then, otherwise):
    return real(then) if condition != 0.0 else real(otherwise)


def smaller(left, right):
    return real(left) if left < right or left != left else real(right)


def larger(left, right):
    return real(left) if left > right or left != left else real(right)


def gamma(x):
    if abs(x) < 1e-300:
        return 1.0 / real(x)
    if x < 0.0 and x == np.floor(x):
        return real(np.nan)
    return real(np.inf) if x > 171.6243769563027 else real(math.gamma(x))
"""
_NUMBER = re.compile(r"\(?-?(np\.inf|np\.nan|[-+.e\d]+)\)?")
_FORMS = operator_forms("real", zero="0.0") | {"erf": "real(math.erf({}))", "pow": "({} ** {})"}
_FUNCTIONS = {"select": "select", "gamma": "gamma", "min": "smaller", "max": "larger", "rem": "np.fmod"}


class PythonDialect:
    comment_mark = "#"

    def number(self, value: float) -> str:
        text = repr(abs(value)) if math.isfinite(value) else f"np.{abs(value)}"
        return f"(-{text})" if math.copysign(1, value) < 0 else text

    def operation(self, op: str, args: Sequence[str], all_constant: bool) -> str:
        if all_constant:
            args = [f"real({arg})" for arg in args]
        if op in _FORMS:
            return _FORMS[op].format(*args)
        function = _FUNCTIONS.get(op, f"np.{op}")
        return f"{function}({', '.join(args)})"

    def assign(self, target: str, value: str, *, new: bool = False) -> str:
        if new and _NUMBER.fullmatch(value):
            value = f"real({value})"
        return f"{target} = {value}"

    def loop(self, limit: int, before: list[str], stop: str, moves: Sequence[tuple[str, str]]) -> list[str]:
        body = [*before, f"if {stop} != 0.0:", "    break", *(self.assign(*move) for move in moves)]
        return [f"for _ in range({limit}):", *indented(body)]
