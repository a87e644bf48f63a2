"""Parses an invariant as `--conserve` gives it, such as `A + 2*B - Y_* = 10`."""

from __future__ import annotations

import math
import re
from typing import Literal

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.checks.spec import Invariant
from verifier_kernels.tolerance import Tolerance

DEFAULT_TOLERANCE = Tolerance(rtol=1e-9)

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TERM = re.compile(
    rf"""\s*(?P<sign>[-+]?)\s*
    (?:(?P<weight>{_NUMBER})(?:\s*\*\s*|\s+(?=[^-+=\s])))?
    (?:"(?P<quoted>[^"]+)"|(?P<name>(?:\([^()]*\)|\[[^][]*\]|[^-+="\s])+))\s*""",
    re.VERBOSE,
)
_VALUE = re.compile(rf"=\s*([-+]?{_NUMBER})\s*")
_WEIGHT_BEHIND = re.compile(rf"[^*]+\*{_NUMBER}")
_SYNTAX = """write it as 'A + 2*B' or 'A + 2*B = 10', with a name such as "H+" in double quotes"""


def parse_conserve(text: str) -> Invariant:
    terms: list[tuple[str, float]] = []
    position = 0
    while (term := _TERM.match(text, position)) and (term["sign"] or not terms):
        if term["name"] and (_WEIGHT_BEHIND.fullmatch(term["name"]) or re.fullmatch(_NUMBER, term["name"])):
            break
        weight = _number(term["weight"] or "1", text)
        terms.append((term["quoted"] or term["name"], -weight if term["sign"] == "-" else weight))
        position = term.end()
    value = _VALUE.fullmatch(text, position)
    if not terms or (position < len(text) and not value):
        raise VerifierError(f"cannot read --conserve {quoted(text)} from column {position + 1}", _SYNTAX)
    baseline: float | Literal["initial"] = _number(value[1], text) if value else "initial"
    return Invariant(text[:position].strip(), tuple(terms), DEFAULT_TOLERANCE, baseline, wildcards=True)


def _number(text: str, whole_text: str) -> float:
    if not math.isfinite(float(text)):
        raise VerifierError(f"--conserve {quoted(whole_text)} has a number beyond float64", "rescale it")
    return int(text) if text.lstrip("+-").isdigit() else float(text)
