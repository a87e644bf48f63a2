"""The strict reading of a table's lines as cells, and of cells as numbers."""

from __future__ import annotations

import csv
import math
import re

from verifier.base.errors import VerifierError
from verifier.base.text import decode
from verifier.base.wording import quoted
from verifier.results.snapshots import MemberLabel

SPACES = " "  # as a delimiter: any run of spaces and tabs
BOOLEANS = {"true": 1.0, "false": 0.0}

_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eEdD][-+]?[0-9]+)?")
_NO_LETTER = re.compile(r"([-+]?[0-9]?\.[0-9]+)([-+][0-9]{3})")  # Fortran, when the exponent needs the room
_NAN = re.compile(r"|[-+]?nan(\(\w*\))?|null|none|na|#?n/a|<na>|missing|-?1\.#(ind|qnan)0*", re.I)
_INFINITY = re.compile(r"[-+]?(inf|infinity|∞|1\.#inf0*)", re.I)
_RUN_TOGETHER = re.compile(r"(?<=[0-9])(?=-[0-9]*\.[0-9])|(?<=[0-9])(?=\*)")
_WORD = re.compile(r'"(?:[^"]|"")*"(?![^ \t])|[^ \t]+')
_ENCLOSED = re.compile(r'"[^"]*"|\[[^][]*\]|\([^()]*\)')
_REMARK = re.compile(r"(?!#N/A|#[A-Z/0]+[!?]|#{3,}[ \t]*[,;\t]|#{3,} +[-0-9])(#|%|//)")


def decoded(raw: bytes) -> str:
    if b"\0" in raw:
        raise VerifierError("this is not text", "give a table, JSONL, NPZ, Parquet or a Modelica result")
    return decode(raw, "windows-1252").rstrip("\r")


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\xa0\x1a')


def remark_of(line: str) -> str | None:
    """A comment's text. A spreadsheet's `#N/A` or `####` begins a row, not a comment."""
    line = line.lstrip(" \t")
    return line.lstrip("#%/").lstrip(" ") if _REMARK.match(line) else None


def delimiter_of(line: str) -> str:
    bare = _ENCLOSED.sub("x", line).strip(" \t")
    return next((mark for mark in "\t;,|" if mark in bare), SPACES)


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        words: list[str] = _WORD.findall(line)
        return [w[1:-1].replace('""', '"') if len(w) > 1 and w[0] == w[-1] == '"' else w for w in words]
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    if line.count('"') % 2:
        raise VerifierError("a quote is not closed", "keep each row on one line")
    try:
        tidy = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line)
        cells = next(csv.reader([tidy], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as problem:
        raise VerifierError(f"the quotes are out of place ({problem})", "quote whole cells") from None
    return [cell.strip() for cell in cells]


def pulled_apart(cells: list[str]) -> list[str]:
    """Fortran's fields touch when a minus sign or an overflow fills them."""
    return [part for cell in cells for part in _RUN_TOGETHER.split(cell)]


def number(cell: str) -> float | None:
    """With either decimal mark. None for anything that is no number."""
    cell = cell.replace("\u2212", "-")
    if _NUMBER.fullmatch(cell):
        return float(cell.replace(",", ".").replace("D", "e").replace("d", "e"))
    if _NAN.fullmatch(cell):
        return math.nan
    if _INFINITY.fullmatch(cell):
        return -math.inf if cell[0] == "-" else math.inf
    parts = _NO_LETTER.fullmatch(cell)
    return float(f"{parts[1]}e{parts[2]}") if parts else None


def not_a_number(name: str, cell: str) -> VerifierError:
    if "**" in cell:
        return VerifierError(f"{name} overflowed its field: {quoted(cell)}", "write it with a wider format")
    return VerifierError(
        f"{name} is {quoted(cell)}, not a number",
        "write plain numbers, or name the variables with --species",
    )


def label(cell: str) -> MemberLabel:
    """`7` and `7.0` are one member, and `007` is a name."""
    if not cell:
        raise VerifierError("the member is empty", "give a number or a name on every row")
    if whole := re.fullmatch(r"(0|-?[1-9][0-9]{0,30})(\.0+)?", cell):
        return int(whole[1])
    if re.fullmatch(r"-?[0-9]\.[0-9]{6,}e[-+][0-9]{2}", cell):  # numpy.savetxt
        value = float(cell)
        return int(value) if value.is_integer() else value
    return float(cell) if re.fullmatch(r"-?[0-9]+\.[0-9]+", cell) and repr(float(cell)) == cell else cell
