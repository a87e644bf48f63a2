"""Text tables to chunks: a fast path where it is sure, the strict reader everywhere else."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from verifier.results import cells, scanner
from verifier.results.blocks import LineBuffer
from verifier.results.filling import FilePiece, Filler, add_files, add_label, small_files, span_of
from verifier.results.inputs import has_json_ending
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Chunk, Form, MemberLabel
from verifier.results.table_header import Line, Preamble
from verifier.results.table_library import LibraryScanner
from verifier.results.table_line import TableFormat, TableRow
from verifier.results.table_scanner import TableScanner

_LONGEST_PREFIX = 1 << 18  # bytes


@dataclass
class _Padding:
    """Rows of `inf`, held back until it shows whether their member goes on."""

    raw: bytes
    row: TableRow
    lines: list[int] = field(default_factory=list)


class TableReader:
    def __init__(self, expected: Expectation, filler: Filler, buffer: LineBuffer, is_fast: bool) -> None:
        self._expected = expected
        self._filler = filler
        self._buffer = buffer
        self._is_fast = is_fast
        self._scanner: TableScanner | LibraryScanner | None = None
        self._line_length = 0.0  # bytes, lately
        self._padding: _Padding | None = None
        self._members: set[MemberLabel | None] = set()  # those of this file that have a row
        self.lines_read_strictly = 0

    def scan_small_files(self, waiting: deque[FilePiece]) -> None:
        """Files that begin as the last one did, many in one call without the GIL."""
        fast = self._scanner
        if not (
            isinstance(fast, TableScanner) and fast.fits_other_files and self._filler.has_room(fast.layout)
        ):
            return
        chunk = self._filler.chunk_for(fast.layout)
        room = (chunk.capacity - chunk.rows) * self._line_length
        leading = small_files(waiting, self._buffer.room, room)
        if paths := list(takewhile(lambda path: not has_json_ending(path), leading)):
            add_files(chunk, waiting, fast.scan_files(paths, self._buffer.data, chunk))

    def read(self, piece: FilePiece, blocks: Iterable[int]) -> Iterator[Chunk]:
        buffer = self._buffer
        preamble = Preamble(self._expected.time_name)
        table: TableFormat | None = None
        self._scanner = self._padding = None
        self._members = set()
        is_first_block = not piece.lines
        for end in blocks:
            position = 0
            while table is None and position < end:
                line_end = buffer.line_end(position, end)
                text = cells.decoded(buffer.text(position, line_end))
                if not preamble.is_row(Line(piece.lines + 1, text)):
                    piece.lines, position = piece.lines + 1, line_end + 1
                    continue
                table = TableFormat(preamble.heading(text), text, self._expected)
                yield from self._filler.make_room(table.layout)
                self._filler.chunk_for(table.layout)  # refuses a layout that cannot be checked
                if self._is_fast and scanner.AVAILABLE:
                    is_known = is_first_block and position <= _LONGEST_PREFIX
                    self._scanner = TableScanner(table, buffer.text(0, position) if is_known else None)
                elif self._is_fast and LibraryScanner.takes(table):
                    self._scanner = LibraryScanner(table)
            is_first_block = False
            if table is not None:
                yield from self._read_rows(piece, table, position, end)
            if piece.source.size is None:  # a pipe's next line may be long in coming
                yield from self._filler.flush()
        if table is None:
            raise preamble.no_rows()
        self._drop_padding(piece)

    def _read_rows(self, piece: FilePiece, table: TableFormat, position: int, end: int) -> Iterator[Chunk]:
        buffer, filler = self._buffer, self._filler
        while position < end:
            if self._scanner is not None and self._padding is None:
                yield from filler.make_room(table.layout)
                position = self._scan(self._scanner, piece, position, end)
                if position == end or not filler.has_room(table.layout):
                    continue
            line_end = buffer.line_end(position, end)
            raw = buffer.text(position, line_end)
            if self._padding is not None and raw == self._padding.raw:
                self._padding.lines.append(piece.lines + 1)
            else:
                yield from self._read_strictly(piece, table, raw, position, end)
            piece.lines, position = piece.lines + 1, line_end + 1

    def _scan(self, fast: TableScanner | LibraryScanner, piece: FilePiece, position: int, end: int) -> int:
        chunk = self._filler.chunk_for(fast.layout)
        start = chunk.rows
        stop, line, labels = fast.scan(self._buffer.data, position, end, piece.lines + 1, chunk)
        piece.lines = line - 1
        if chunk.rows > start:
            span = span_of(chunk, piece, start)
            for row, text in labels:
                add_label(span, row, member := cells.label(text))
                self._members.add(member)
            self._line_length = (stop - position) / (chunk.rows - start)
        return stop

    def _read_strictly(
        self, piece: FilePiece, table: TableFormat, raw: bytes, start: int, end: int
    ) -> Iterator[Chunk]:
        self.lines_read_strictly += 1
        row = table.read(cells.decoded(raw), lambda: self._buffer.text(start, end).split(b"\n"))
        if row is None:
            return
        piece.decimal_mark = table.decimal_mark or "."
        if self._padding is not None and self._padding.row.member != row.member:
            self._drop_padding(piece)
        has_begun = piece.layout is not None and (row.member is None or row.member in self._members)
        if row.is_padding and has_begun:
            self._padding = self._padding or _Padding(raw, row)
            self._padding.lines.append(piece.lines + 1)
            return
        held, self._padding = self._padding, None
        if held is not None:
            for line in held.lines:
                yield from self._append(piece, table, held.row, line)
        yield from self._append(piece, table, row, piece.lines + 1)

    def _drop_padding(self, piece: FilePiece) -> None:
        if self._padding is not None:
            piece.padding += len(self._padding.lines)
            self._padding = None

    def _append(self, piece: FilePiece, table: TableFormat, row: TableRow, line: int) -> Iterator[Chunk]:
        yield from self._filler.make_room(table.layout)
        chunk = self._filler.chunk_for(table.layout)
        place = chunk.rows
        chunk.floats[:, place] = row.values
        chunk.times[place], chunk.lines[place], chunk.forms[place] = row.t, line, Form.FLOATS
        chunk.rows += 1
        span = span_of(chunk, piece, place)
        if row.member is not None:
            add_label(span, place, row.member)
            self._members.add(row.member)
