"""Tables that people write by hand or in a spreadsheet: members, and output times."""

from __future__ import annotations

import csv
import io
import re

import numpy as np

from verifier.base.errors import VerifierError, read_bytes
from verifier.base.text import decode
from verifier.base.wording import quoted
from verifier_kernels.ops import Array

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_small_table(path: str) -> tuple[dict[str, list[str]], list[int]]:
    """Columns of text by their header, and each row's line."""
    rows, lines = _rows(path)
    header = rows[0]
    for place, name in enumerate(header):
        if name and name in header[:place]:
            raise VerifierError(f"two columns are named {name}", "keep one", path=path, line=lines[0])
        cells = [row[place] for row in rows[1:]]
        is_index = place == 0 and all(cell.isdigit() for cell in cells)  # as pandas and R write one
        if not name and any(cells) and not is_index:
            raise VerifierError(f"column {place + 1} has no name", "give it one", path=path, line=lines[0])
    if len(rows) == 1:
        raise VerifierError(
            "the table has a header and no rows", "add a row for each member", path=path, line=lines[0]
        )
    return {name: [row[place] for row in rows[1:]] for place, name in enumerate(header) if name}, lines[1:]


def read_times(path: str) -> Array:
    """A column or a row of numbers, or a table's `t` or `time` column."""
    rows, lines = _rows(path)
    named = [place for place, name in enumerate(rows[0]) if name == "t" or name.lower() == "time"]
    if named:
        cells, lines = [row[named[0]] for row in rows[1:]], lines[1:]
    elif len(rows) == 1 or len(rows[0]) == 1:
        cells = [cell for row in rows for cell in row]
        lines = lines * len(rows[0])
    else:
        raise VerifierError(
            "no column is named t or time", "name it, or give the times alone", path=path, line=lines[0]
        )
    times: list[float] = []
    for cell, line in zip(cells, lines, strict=True):
        try:
            times.append(float(cell))
        except ValueError:
            raise VerifierError(
                f"{quoted(cell)} is not a time", "write a number", path=path, line=line
            ) from None
        if not np.isfinite(times[-1]) or times[-1] < times[max(len(times) - 2, 0)]:
            raise VerifierError(
                f"the time {cell} is out of order", "give finite, ascending times", path=path, line=line
            )
    if not times:
        raise VerifierError("the file holds no times", "write one on each line", path=path, line=1)
    return np.array(times)


def _rows(path: str) -> tuple[list[list[str]], list[int]]:
    try:
        text = decode(read_bytes(path))
    except VerifierError as error:
        raise error.at(path) from None
    physical = io.StringIO(text, None).read().split("\n")
    kept = [(number, line) for number, line in enumerate(physical, 1) if line.strip(' \t,;"')]
    # Below the header, "#N/A" and "#2" are cells: only "# " starts a remark there.
    header = next(
        (number for number, line in kept if not line.lstrip().startswith(("#", "sep="))), len(physical) + 1
    )
    remarks = [(number, line) for number, line in kept if number < header or line.lstrip().startswith("# ")]
    kept = sorted(set(kept) - set(remarks)) if remarks else kept
    if not kept:
        raise VerifierError("the file is empty", "write a header and a row for each entry", path=path, line=1)
    above = [entry for entry in remarks if entry[0] < kept[0][0] and entry[1].lstrip().startswith("#")]
    if (
        above
        and re.fullmatch(r"[-+.\deE\s,;]+", kept[0][1])
        and len(_cells(above[-1][1].strip("# "), _delimiter(kept[0][1])))
        == len(_cells(kept[0][1], _delimiter(kept[0][1])))
        > 1
    ):
        kept.insert(0, (above[-1][0], above[-1][1].strip("# ")))  # numpy.savetxt's header
    delimiter = _delimiter(kept[0][1])
    rows: list[list[str]] = []
    for line, content in kept:
        cells = _cells(content, delimiter)
        width = len(rows[0]) if rows else len(cells)
        if len(cells) < width or any(cells[width:]):
            cause = f"the row has {len(cells)} cells, but the first has {width}"
            raise VerifierError(
                cause, "give every row the same columns, and no title above them", path=path, line=line
            )
        rows.append(cells[:width])
    lines = [line for line, _ in kept]
    return (rows if delimiter == "," else _with_decimal_points(rows, lines, path)), lines


def _delimiter(header: str) -> str:
    return next((mark for mark in "\t;,|" if mark in re.sub(r'"[^"]*"', "", header)), " ")


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line and delimiter != " ":
        return [cell.strip() for cell in line.split(delimiter)]
    reader = csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True)
    try:
        return [cell.strip() for cell in next(reader, [])]
    except csv.Error:
        return [line]


def _with_decimal_points(rows: list[list[str]], lines: list[int], path: str) -> list[list[str]]:
    """A comma is a decimal one only if some number shows that it is not grouping thousands."""
    numbered = [(cell, line) for row, line in zip(rows, lines, strict=True) for cell in row]
    commas = [entry for entry in numbered if _DECIMAL_COMMA.fullmatch(entry[0])]
    points = [entry for entry in numbered if re.fullmatch(r"[-+]?\d*\.\d+", entry[0])]
    if commas and (points or all(_GROUPED.fullmatch(cell) for cell, _ in commas)):
        cell, line = commas[0]
        raise VerifierError(
            f"the comma in {cell} is ambiguous", "use decimal points, and no grouping", path=path, line=line
        )
    return [
        [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in row] for row in rows
    ]
