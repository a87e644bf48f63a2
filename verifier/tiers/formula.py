"""Text for equations that come without any: those that nobody wrote, and the rows of a Python function."""

from __future__ import annotations

import linecache
from itertools import islice
from typing import Any

from verifier.base.wording import exact
from verifier.ir.blocks import Origin
from verifier.ir.expr import Call, Expr, Name, Number, Row, walk
from verifier.ir.operations import ARITHMETIC

_LONGEST = 2000  # shared nodes can make the text grow exponentially
_SUM, _PRODUCT, _ATOM = range(3)


def formula(expr: Expr) -> str:
    done: dict[int, tuple[str, int]] = {}
    for node in walk(expr):
        match node:
            case Number(value):
                text, rank = exact(value), _ATOM
            case Name(name):
                text, rank = name, _ATOM
            case Row(name, index):
                text, rank = f"{name}[{index}]", _ATOM
            case Call(op, args):
                text, rank = _call(op, [done[id(arg)] for arg in args])
        done[id(node)] = text if len(text) <= _LONGEST else text[:_LONGEST] + "...", rank
    return done[id(expr)][0]


def in_python_source(function: Origin, traceback: Any) -> Origin:
    """The innermost expression of the function's file in JAX's traceback, or else the function."""
    for code, offset in zip(*traceback.raw_frames(), strict=True) if traceback else ():
        if code.co_filename == function.path:
            first, last, start, end = next(islice(code.co_positions(), offset // 2, None))
            linecache.checkcache(code.co_filename)
            if start is None or not (lines := linecache.getlines(code.co_filename)[first - 1 : last]):
                break
            spelt = [line.encode() for line in lines]  # columns count bytes
            spelt[-1] = spelt[-1][:end]
            before, spelt[0] = spelt[0][:start].decode(errors="replace"), spelt[0][start:]
            text = " ".join(b" ".join(spelt).decode(errors="replace").split())
            return Origin(text[:_LONGEST], function.path, first, len(before) + 1)
    return function


def _call(op: str, args: list[tuple[str, int]]) -> tuple[str, int]:
    if op not in ARITHMETIC:
        return f"{'-' if op == 'neg' else op}({', '.join(text for text, _ in args)})", _ATOM
    rank = _SUM if op in ("add", "sub") else _PRODUCT
    parts = (text if own >= rank + (at > 0) else f"({text})" for at, (text, own) in enumerate(args))
    return f" {ARITHMETIC[op]} ".join(parts), rank
