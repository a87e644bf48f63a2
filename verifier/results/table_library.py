"""The fast path for tables where there is no compiled scanner: NumPy's parser, on rows that are plain.

It would accept more than the strict reader does, so a pattern picks the rows that it may see.
"""

from __future__ import annotations

import re

import numpy as np

from verifier.results.blocks import SLACK
from verifier.results.cells import SPACES
from verifier.results.snapshots import Chunk, Form
from verifier.results.table_line import ColumnRole, TableFormat

# Neither beyond the largest double, nor an integer that a double would round.
_NUMBER = r"[-+]?[0-9]{1,15}+%s(?:[eE](?:-[0-9]{1,3}|\+?[0-9]{1,2}))?+"
_WORD = r"[0-9A-Za-z_][0-9A-Za-z_.-]*+"


class LibraryScanner:
    def __init__(self, table: TableFormat) -> None:
        self.layout = table.layout
        self._table = table
        self._fields = list(table.fields)
        while self._fields[-1].role == ColumnRole.EMPTY:
            self._fields.pop()
        self._patterns: dict[str, re.Pattern[bytes]] = {}

    @staticmethod
    def takes(table: TableFormat) -> bool:
        return all(
            len(field.columns) <= 1 and field.role not in (ColumnRole.BOOLEAN, ColumnRole.TEXT)
            for field in table.fields
        )

    def scan(
        self, data: bytearray, position: int, end: int, line: int, chunk: Chunk
    ) -> tuple[int, int, list[tuple[int, str]]]:
        """As `TableScanner.scan`."""
        mark, delimiter = self._table.decimal_mark, self._table.delimiter
        mark = "" if mark == delimiter else mark  # then only quoted cells have one
        if mark not in self._patterns:
            self._patterns[mark] = self._pattern(mark)
        match, lines = self._patterns[mark].match, []
        for _ in range(chunk.capacity - chunk.rows):
            if not (row := match(data, SLACK + position, SLACK + end)):
                break
            lines.append(row[1].replace(b",", b".") if mark == "," else row[1])
            position = row.end() - SLACK
        if not lines:
            return position, line, []
        separator = None if delimiter == SPACES else delimiter
        places = [
            place
            for place, field in enumerate(self._fields)
            if field.role in (ColumnRole.NUMBER, ColumnRole.TIME)
        ]
        columns = np.loadtxt(lines, delimiter=separator, usecols=places, comments=None, ndmin=2).T
        rows = slice(chunk.rows, chunk.rows + len(lines))
        for place, column in zip(places, columns, strict=True):
            field = self._fields[place]
            (chunk.times if field.role == ColumnRole.TIME else chunk.floats[field.columns[0]])[rows] = column
        chunk.lines[rows], chunk.forms[rows] = np.arange(line, line + len(lines)), Form.FLOATS
        chunk.rows = rows.stop
        return position, line + len(lines), self._labels(lines, separator, rows.start)

    def _labels(self, lines: list[bytes], separator: str | None, first_row: int) -> list[tuple[int, str]]:
        roles = [field.role for field in self._fields]
        if ColumnRole.MEMBER not in roles:
            return []
        place, cut = roles.index(ColumnRole.MEMBER), separator.encode() if separator else None
        names = [line.split(cut, place + 1)[place].strip() for line in lines]
        return [
            (first_row + row, name.decode())
            for row, name in enumerate(names)
            if not row or name != names[row - 1]
        ]

    def _pattern(self, mark: str) -> re.Pattern[bytes]:
        delimiter = self._table.delimiter
        number = _NUMBER % (f"(?:{re.escape(mark)}[0-9]*+)?+" if mark else "")
        kinds = {ColumnRole.NUMBER: number, ColumnRole.TIME: number, ColumnRole.EMPTY: ""}
        between = " ++" if delimiter == SPACES else f" *+{re.escape(delimiter)} *+"
        row = between.join(kinds.get(field.role, _WORD) for field in self._fields)
        trailing = "" if delimiter == SPACES else f"{re.escape(delimiter)}?"
        return re.compile(f" *+({row}) *+{trailing}\r?\n".encode())
