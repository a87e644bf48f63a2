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
_LOGICAL = {"and": "&", "or": "|", "xor": "^"}
_FORMS = {
    **{op: f"({{}} {sign} {{}})" for op, sign in ARITHMETIC.items()},
    **{op: f"(double)({{}} {sign} {{}})" for op, sign in COMPARISONS.items()},
    **{op: f"(double)(({{}} != 0) {sign} ({{}} != 0))" for op, sign in _LOGICAL.items()},
    "not": "(double)({} == 0)",
    "neg": "(-{})",
    "select": "({} != 0 ? {} : {})",
}
_FUNCTIONS = {"abs": "fabs", "rem": "fmod", "gamma": "tgamma", "min": "smaller", "max": "larger"}
_LANES_FORMS = {
    **_FORMS,
    **{op: f"truth({{}} {sign} {{}})" for op, sign in COMPARISONS.items()},
    **{op: f"truth(({{}} != 0) {sign} ({{}} != 0))" for op, sign in _LOGICAL.items()},
    "not": "truth({} == 0)",
    "select": "pick({} != 0, {}, {})",
    "abs": "absolute({})",
    "min": "smaller({}, {})",
    "max": "larger({}, {})",
    "copy": "{}",
    "rounded_mul": "rounded_product({}, {})",
}


def c_number(value: float) -> str:
    if math.isnan(value):
        return "(double)NAN"
    text = repr(abs(value)) if math.isfinite(value) else "HUGE_VAL"
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def _function(op: str) -> str:
    return _FUNCTIONS.get(op, op.replace("arc", "a"))


class CDialect:
    """On doubles."""

    _TYPE = "double"

    def number(self, value: float) -> str:
        return c_number(value)

    def operation(self, op: str, args: Sequence[str], all_constant: bool) -> str:
        if op in _FORMS:
            return _FORMS[op].format(*args)
        return f"{_function(op)}({', '.join(args)})"

    def assign(self, target: str, value: str, *, new: bool = False) -> str:
        return f"{self._TYPE} {target} = {value};" if new else f"{target} = {value};"

    def comment(self, text: str) -> str:
        return f"// {text}"

    def loop(self, limit: int, before: list[str], stop: str, moves: Sequence[tuple[str, str]]) -> list[str]:
        body = [*before, *self._end_of_round(stop, moves)]
        return [f"for (int turn = 0; turn < {limit}; turn++) {{", *(f"    {line}" for line in body), "}"]

    def _end_of_round(self, stop: str, moves: Sequence[tuple[str, str]]) -> list[str]:
        return [f"if ({stop} != 0) break;", *(self.assign(*move) for move in moves)]


class LanesDialect(CDialect):
    """On the fused kernel's `real`, which has a double for each lane: see verifier_kernels/fused/lanes.h."""

    _TYPE = "real"

    def __init__(self, *, in_loop: bool = False) -> None:
        self._forms = _LANES_FORMS | ({"exp": "lanes_exp_inline({})"} if in_loop else {})

    def number(self, value: float) -> str:
        return f"every({c_number(value)})"

    def operation(self, op: str, args: Sequence[str], all_constant: bool) -> str:
        if op in self._forms:
            return self._forms[op].format(*args)
        return f"lanes_{_function(op)}({', '.join(args)})"

    def _end_of_round(self, stop: str, moves: Sequence[tuple[str, str]]) -> list[str]:
        """A lane that has stopped keeps its values while the others go on."""
        kept = (self.assign(target, f"pick({stop} == 0, {value}, {target})") for target, value in moves)
        return [f"if (!any({stop} == 0)) break;", *kept]
