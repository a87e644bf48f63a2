"""The compiled fast path for tables. It knows only the columns that the strict reader has settled."""

from __future__ import annotations

import os
from array import array

from verifier.results import scanner
from verifier.results.snapshots import Chunk
from verifier.results.table_line import ColumnRole, TableFormat

if scanner.AVAILABLE:
    from verifier.results import _scanner


class TableScanner:
    """`prefix` is the file's text above its first row, where that is known."""

    def __init__(self, table: TableFormat, prefix: bytes | None) -> None:
        self.layout = table.layout
        self._table = table
        self._prefix = prefix
        values = [
            (field.role, column, index > 0)
            for field in table.fields
            for index, column in enumerate(field.columns or (-1,))
        ]
        self._values = array("i", [part for value in values for part in value]).tobytes()
        self._needed = 1 + max(place for place, value in enumerate(values) if value[0] != ColumnRole.EMPTY)
        # Otherwise another file's first row could give the same header other roles.
        self._is_plain = len(values) == len(table.fields) and not (
            table.layout.labelled
            or table.delimiter == ";"  # each file must show that its points do not group thousands
            or any(field.role in (ColumnRole.TEXT, ColumnRole.BOOLEAN) for field in table.fields)
            or (table.layout.names is None and (prefix or self._needed < len(values)))
        )

    @property
    def fits_other_files(self) -> bool:
        return self._is_plain and self._prefix is not None and self._table.decimal_mark != ","

    def scan(
        self, data: bytearray, position: int, end: int, line: int, chunk: Chunk
    ) -> tuple[int, int, list[tuple[int, str]]]:
        """Add rows to `chunk`. Returns the position and number of the next line, and changes of member."""
        description = self._description(self._table.decimal_mark or "\0")
        position, chunk.rows, line, labels = _scanner.scan(
            scanner.setting(data, chunk), position, end, line, description
        )
        return position, line, labels

    def scan_files(self, paths: list[str], data: bytearray, chunk: Chunk) -> list[tuple[int, int]]:
        """Rows and lines of each leading file that has the prefix, fits, and has no line in doubt."""
        encoded = tuple(map(os.fsencode, paths))
        return _scanner.scan_files(scanner.setting(data, chunk), encoded, self._description("."))

    def _description(self, mark: str) -> tuple[object, ...]:
        return self._values, self._prefix or b"", self._needed, self._table.delimiter.encode(), mark.encode()
