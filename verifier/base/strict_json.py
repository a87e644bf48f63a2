"""Reads JSON without coercing or dropping anything: duplicate keys are errors, and nesting is bounded.

Bare NaN and Infinity are read, because `json.dumps` writes them.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted

MOST_NESTING = 64
MOST_INTEGER_DIGITS = 600  # below the lowest limit that Python's own parser can be given

_STRING = re.compile(r'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_SEPARATOR = re.compile(r"[\s,]*")
_BRACKET = re.compile(r"[][{}]")
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
_ODD_INTEGER = re.compile(rf"-0(?![.\deE])|(?<!\d)\d{{{MOST_INTEGER_DIGITS}}}")
_CUT_TOKEN = re.compile(r"[-+.\w\\]*\s*")


def loads(text: str) -> Any:
    """Parse one document. An error's `line` counts within `text`, where it is known."""
    if text.count("[") + text.count("{") > MOST_NESTING:
        _refuse_deep_nesting(text)
    decoder = _INTEGER_CHECKING if _ODD_INTEGER.search(text) else _PLAIN
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as problem:
        raise _syntax_error(problem).at(None, problem.lineno) from None


def places_of_items(text: str, key: str) -> dict[int, tuple[int, int]]:
    """The line and column of each item in the list under `key`. It is empty unless one such list exists."""
    openings = list(re.finditer(rf'(?<!\\)"{key}"\s*:\s*\[\s*', text))
    places: dict[int, tuple[int, int]] = {}
    if len(openings) == 1:
        position = openings[0].end()
        line = 1 + text.count("\n", 0, position)
        while text[position] != "]":
            start = position
            places[len(places)] = line, start - text.rfind("\n", 0, start)
            _, position = _PLAIN.raw_decode(text, start)
            if gap := _SEPARATOR.match(text, position):
                position = gap.end()
            line += text.count("\n", start, position)
    return places


def _refuse_deep_nesting(text: str) -> None:
    steps = (_DEPTH_CHANGE[match[0]] for match in _BRACKET.finditer(_STRING.sub("", text)))
    if any(depth > MOST_NESTING for depth in accumulate(steps)):
        raise VerifierError(f"the JSON is nested more than {MOST_NESTING} deep", "flatten it")


def _syntax_error(problem: json.JSONDecodeError) -> VerifierError:
    rest = problem.doc[problem.pos :]
    where = f"at column {problem.colno}"
    if problem.msg == "Extra data":
        return VerifierError(
            f"more text follows the JSON value {where}: {quoted(rest, 30)}", "remove it or start a new line"
        )
    unfinished = problem.msg.startswith("Unterminated") or _CUT_TOKEN.fullmatch(rest)
    if unfinished and problem.doc.lstrip().startswith(("{", "[")):
        return VerifierError(
            f"the JSON is cut off {where}", "the writer may have stopped early: write the file again"
        )
    remedy = "correct it or write the file again"
    if rest.lstrip("+-").lower().startswith(("nan", "inf")):
        remedy = "non-finite numbers are spelt NaN, Infinity and -Infinity"
    return VerifierError(f"invalid JSON {where}, near {quoted(rest, 30)}", remedy)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise VerifierError(f"duplicate key {quoted(key)}", "keep one of them")
    return members


def _integer(text: str) -> int | float:
    if len(text) > MOST_INTEGER_DIGITS:
        raise VerifierError(f"an integer has more than {MOST_INTEGER_DIGITS} digits", "write it as a float")
    return -0.0 if text == "-0" else int(text)  # C's %g writes negative zero as -0


_PLAIN = json.JSONDecoder(object_pairs_hook=_unique_keys)
_INTEGER_CHECKING = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=_integer)
