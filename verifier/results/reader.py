"""Result files of every format to chunks. Content chooses the format, and the ending where it cannot."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from verifier.base.errors import VerifierError
from verifier.results import scanner, streams
from verifier.results.blocks import SLACK, LineBuffer
from verifier.results.filling import FilePiece, Filler
from verifier.results.inputs import has_json_ending
from verifier.results.jsonl import JsonlReader
from verifier.results.snapshot_line import Expectation, stamping_remedy
from verifier.results.snapshots import Chunk, Layout

if TYPE_CHECKING:
    from verifier.results.tables import TableReader

__all__ = ["FilePiece", "Reader", "is_plain_jsonl"]

_BLANK = re.compile(rb"(?:\xef\xbb\xbf|[ \t\r\n])*+")
_JSON = re.compile(rb'\{|\[\s*[][{"]')


class Reader:
    """For one thread. `capacity` gives a layout's rows a chunk, or raises if it cannot be checked."""

    def __init__(
        self,
        expected: Expectation,
        capacity: Callable[[Layout], int],
        *,
        compiled: bool = True,
        block_bytes: int | None = None,
    ) -> None:
        self._expected = expected
        self._is_fast = compiled
        self._buffer = LineBuffer(block_bytes)
        self._filler = Filler(capacity)
        self._jsonl = JsonlReader(expected, self._filler, self._buffer, compiled and scanner.AVAILABLE)
        self._tables: TableReader | None = None
        self._latest: JsonlReader | TableReader = self._jsonl  # the next file is likely to be of its kind

    @property
    def lines_read_strictly(self) -> int:
        return self._jsonl.lines_read_strictly + (self._tables.lines_read_strictly if self._tables else 0)

    def chunks(self, pieces: Iterable[FilePiece]) -> Iterator[Chunk]:
        filler = self._filler
        filler.chunk = None
        waiting = deque(pieces)
        while waiting:
            self._latest.scan_small_files(waiting)
            if filler.chunk is not None and filler.chunk.rows == filler.chunk.capacity:
                yield from filler.flush()
            if not waiting:
                break
            piece = waiting.popleft()
            try:
                if piece.source.error is not None:
                    raise piece.source.error
                yield from self._read(piece) if piece.is_whole else self._jsonl.read_range(piece)
            except VerifierError as error:
                # Without its traceback, an error does not keep the frames' chunks alive.
                piece.error = error.with_traceback(None)
                piece.error.__context__ = None
                if error.path is None:
                    error.at(piece.source.path, piece.lines + 1)
        yield from filler.flush()

    def _read(self, piece: FilePiece) -> Iterator[Chunk]:
        buffer = self._buffer
        with streams.opened(piece.source.path) as stream:
            opening = buffer.begin(stream)
            if kind := streams.binary_kind(opening.head):
                from verifier.results.binary import read_binary

                self._refuse_unstamped()
                piece.decimal_mark = None
                with buffer.seekable(stream, opening) as file:
                    yield from read_binary(kind, file, piece, self._expected, self._filler)
                return
            blocks = buffer.blocks(opening)
            for end in blocks:
                if (is_json := _is_json(piece.source.path, buffer.data, SLACK, SLACK + end)) is None:
                    piece.lines += buffer.data.count(b"\n", SLACK, SLACK + end)
                    continue
                self._latest = self._jsonl if is_json else self._table_reader()
                yield from self._latest.read(piece, chain([end], blocks))

    def _refuse_unstamped(self) -> None:
        if self._expected.needed_hashes:
            raise VerifierError(
                "only JSONL can name the model and the checks that results were made under",
                stamping_remedy(self._expected),
            )

    def _table_reader(self) -> TableReader:
        self._refuse_unstamped()
        if self._tables is None:
            from verifier.results.tables import TableReader

            self._tables = TableReader(self._expected, self._filler, self._buffer, self._is_fast)
        return self._tables


def is_plain_jsonl(path: str) -> bool:
    """Whether the file may be read in byte ranges."""
    try:
        with streams.opened(path) as stream:
            head = stream.read(streams.HEAD_BYTES)
    except VerifierError:  # reading it whole will report that
        return False
    if streams.binary_kind(head) or streams.is_encoded(head):
        return False
    return bool(_is_json(path, head, 0, len(head)))


def _is_json(path: str, text: bytes | bytearray, start: int, stop: int) -> bool | None:
    """None where the text is blank."""
    blank = _BLANK.match(text, start, stop)
    if blank is None or blank.end() == stop:
        return None
    return _JSON.match(text, blank.end(), stop) is not None or has_json_ending(path)
