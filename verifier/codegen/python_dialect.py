"""How Python, and so Numba, spells the operations and statements of emitted code."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from verifier.ir.operations import ARITHMETIC, COMPARISONS

# What emitted code needs before it.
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
_FORMS = {
    **{op: f"({{}} {sign} {{}})" for op, sign in ARITHMETIC.items()},
    **{op: f"real({{}} {sign} {{}})" for op, sign in COMPARISONS.items()},
    **{
        op: f"real(({{}} != 0.0) {sign} ({{}} != 0.0))"
        for op, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
    },
    "not": "real({} == 0.0)",
    "neg": "(-{})",
    "select": "select({}, {}, {})",
    "gamma": "gamma({})",
    "min": "smaller({}, {})",
    "max": "larger({}, {})",
    "erf": "real(math.erf({}))",
    "pow": "({} ** {})",
    "rem": "np.fmod({}, {})",
}


class PythonDialect:
    def number(self, value: float) -> str:
        text = repr(abs(value)) if math.isfinite(value) else f"np.{abs(value)}"
        return f"(-{text})" if math.copysign(1, value) < 0 else text

    def operation(self, op: str, args: Sequence[str], all_constant: bool) -> str:
        args = [f"real({arg})" for arg in args] if all_constant else args
        return _FORMS[op].format(*args) if op in _FORMS else f"np.{op}({', '.join(args)})"

    def assign(self, target: str, value: str, *, new: bool = False) -> str:
        return f"{target} = real({value})" if _NUMBER.fullmatch(value) and new else f"{target} = {value}"

    def comment(self, text: str) -> str:
        return f"# {text}"

    def loop(self, limit: int, before: list[str], stop: str, moves: Sequence[tuple[str, str]]) -> list[str]:
        body = [*before, f"if {stop} != 0.0:", "    break", *(self.assign(*move) for move in moves)]
        return [f"for _ in range({limit}):", *(f"    {line}" for line in body)]
