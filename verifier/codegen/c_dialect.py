"""How C spells the operations and statements of emitted code."""

from __future__ import annotations

import math
from collections.abc import Sequence

from verifier.ir.operations import ARITHMETIC, COMPARISONS

# What emitted code needs beside <math.h>.
HELPERS = """\
static inline double smaller(double a, double b) { return a < b || a != a ? a : b; }
static inline double larger(double a, double b) { return a > b || a != a ? a : b; }
"""
_FORMS = {
    **{op: f"({{}} {sign} {{}})" for op, sign in ARITHMETIC.items()},
    **{op: f"(double)({{}} {sign} {{}})" for op, sign in COMPARISONS.items()},
    **{
        op: f"(double)(({{}} != 0) {sign} ({{}} != 0))"
        for op, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
    },
    "not": "(double)({} == 0)",
    "neg": "(-{})",
    "select": "({} != 0 ? {} : {})",
}
_FUNCTIONS = {"abs": "fabs", "rem": "fmod", "gamma": "tgamma", "min": "smaller", "max": "larger"}


class CDialect:
    def number(self, value: float) -> str:
        text = repr(abs(value)) if math.isfinite(value) else "HUGE_VAL" if value == value else "(double)NAN"
        return f"(-{text})" if math.copysign(1, value) < 0 else text

    def operation(self, op: str, args: Sequence[str], all_constant: bool) -> str:
        if op in _FORMS:
            return _FORMS[op].format(*args)
        return f"{_FUNCTIONS.get(op, op.replace('arc', 'a'))}({', '.join(args)})"

    def assign(self, target: str, value: str, *, new: bool = False) -> str:
        return f"{'double ' * new}{target} = {value};"

    def comment(self, text: str) -> str:
        return f"// {text}"

    def loop(self, limit: int, before: list[str], stop: str, after: list[str]) -> list[str]:
        body = [*before, f"if ({stop} != 0) break;", *after]
        return [f"for (int turn = 0; turn < {limit}; turn++) {{", *(f"    {line}" for line in body), "}"]
