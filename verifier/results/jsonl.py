"""JSONL to chunks: the compiled scanner where it is sure, the strict reader everywhere else."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from verifier.base.errors import VerifierError
from verifier.results import scanner, snapshot_line
from verifier.results.blocks import LineBuffer
from verifier.results.filling import FilePiece, Filler, add_files, add_label, small_files, span_of
from verifier.results.snapshot_line import Expectation, ParsedSnapshot
from verifier.results.snapshots import Chunk, Form, Layout

__all__ = ["FilePiece", "JsonlReader"]


class JsonlReader:
    def __init__(self, expected: Expectation, filler: Filler, buffer: LineBuffer, compiled: bool) -> None:
        self._expected = expected
        self._filler = filler
        self._buffer = buffer
        self._compiled = compiled
        self._scanner: scanner.LineScanner | None = None
        self._line_length = 0.0  # bytes, lately
        self.lines_read_strictly = 0

    def scan_small_files(self, waiting: deque[FilePiece]) -> None:
        """Many files in one call, since every call that lets go of the GIL may wait to get it back."""
        fast = self._scanner
        if fast is None or fast.layout.names is not None or fast.layout.labelled:
            return
        if self._filler.has_room(fast.layout):
            chunk = self._filler.chunk_for(fast.layout)
            room = (chunk.capacity - chunk.rows) * self._line_length
            if paths := small_files(waiting, self._buffer.room, room):
                add_files(chunk, waiting, fast.scan_files(paths, self._buffer.data, chunk))

    def read_range(self, piece: FilePiece) -> Iterator[Chunk]:
        if piece.start:
            piece.layout = self._first_layout(piece.source.path)
        return self.read(piece, self._buffer.byte_range(piece.source.path, piece.start, piece.stop))

    def read(self, piece: FilePiece, blocks: Iterable[int]) -> Iterator[Chunk]:
        buffer, filler = self._buffer, self._filler
        for end in blocks:
            position = 0
            while position < end:
                position = self._scan(piece, position, end)
                if filler.chunk is not None and filler.chunk.rows == filler.chunk.capacity:
                    yield from filler.flush()
                elif position < end:
                    line_end = buffer.line_end(position, end)
                    yield from self._read_strictly(piece, buffer.text(position, line_end))
                    position = line_end + 1
            if piece.source.size is None:  # a pipe's next line may be long in coming
                yield from filler.flush()

    def _first_layout(self, path: str) -> Layout | None:
        with suppress(VerifierError):  # the range that holds the line reports it
            for end in self._buffer.whole_file(path):
                for raw in self._buffer.text(0, end - 1).split(b"\n"):
                    if (fields := snapshot_line.parse(raw)) is not None:
                        return snapshot_line.layout_of(fields, self._expected)
        return None

    def _scan(self, piece: FilePiece, position: int, end: int) -> int:
        fast = self._scanner
        if fast is None or not self._filler.has_room(fast.layout):
            return position
        # A first line that fits the last file's arrays has that file's layout. Flat keys give no such proof.
        if piece.layout != fast.layout and (piece.layout is not None or fast.layout.names is not None):
            return position
        chunk = self._filler.chunk_for(fast.layout)
        start = chunk.rows
        stop, line, labels = fast.scan(self._buffer.data, position, end, piece.lines + 1, chunk)
        piece.lines = line - 1
        if chunk.rows > start:
            span_of(chunk, piece, start).labels += labels
            self._line_length = (stop - position) / (chunk.rows - start)
        return stop

    def _read_strictly(self, piece: FilePiece, raw: bytes) -> Iterator[Chunk]:
        self.lines_read_strictly += 1
        if (fields := snapshot_line.parse(raw)) is not None:
            layout = piece.layout or snapshot_line.layout_of(fields, self._expected)
            snapshot = snapshot_line.read(fields, layout, self._expected)
            yield from self._filler.make_room(layout)
            chunk = self._filler.chunk_for(layout)
            _append(chunk, piece, snapshot)
            if self._expected.wants_params and isinstance(params := fields.get("params"), dict):
                chunk.spans[-1].params.append((chunk.rows - 1, params))
            if self._compiled:
                if self._scanner is None or self._scanner.layout != layout:
                    self._scanner = scanner.LineScanner(layout, self._expected)
                self._scanner.learn(fields)
            if chunk.rows == chunk.capacity:
                yield from self._filler.flush()
        piece.lines += 1


def _append(chunk: Chunk, piece: FilePiece, snapshot: ParsedSnapshot) -> None:
    row, form = chunk.rows, 0
    if snapshot.floats is not None:
        chunk.floats[:, row] = snapshot.floats
        form |= Form.FLOATS
    if snapshot.counts is not None:
        integers = isinstance(snapshot.counts[0], int)
        (chunk.counts if integers else chunk.counts.view("float64"))[:, row] = snapshot.counts
        form |= Form.INTEGER_COUNTS if integers else Form.FLOAT_COUNTS
    chunk.times[row], chunk.lines[row], chunk.forms[row] = snapshot.t, piece.lines + 1, form
    chunk.rows += 1
    span = span_of(chunk, piece, row)
    if snapshot.member is not None:
        add_label(span, row, snapshot.member)
