"""Whole lines, a block at a time, in one reused buffer."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from verifier.base.errors import VerifierError
from verifier.results import streams
from verifier.results.streams import ReadInto

LONGEST_LINE = 16 << 20  # bytes: some 600,000 values
SLACK = 64  # bytes that the scanner may read on either side of a block; SLACK in decimal.h
_BLOCK = 1 << 19  # stays in the second-level cache between the read and the scan


class Opening(NamedTuple):
    """A stream whose first `filled` bytes are in the buffer, after any decoding."""

    head: bytes
    filled: int
    read_into: ReadInto
    is_decoded: bool


class LineBuffer:
    """A block is `data[SLACK : SLACK + length]`. It ends in a newline, and is valid until the next one."""

    def __init__(self, room: int | None = None) -> None:
        self._allocate(room or _BLOCK)

    def _allocate(self, room: int) -> None:
        self.room = room
        self.data = bytearray(SLACK + room + 1 + SLACK)
        self._view = memoryview(self.data)[SLACK : SLACK + room]

    def line_end(self, start: int, stop: int) -> int:
        """The place of the first newline in [start, stop) of the block, or a negative number."""
        return self.data.find(b"\n", SLACK + start, SLACK + stop) - SLACK

    def text(self, start: int, stop: int) -> bytes:
        return bytes(self.data[SLACK + start : SLACK + stop])

    def whole_file(self, path: str) -> Iterator[int]:
        with streams.opened(path) as stream:
            yield from self.blocks(self.begin(stream))

    def begin(self, stream: io.FileIO) -> Opening:
        opening = self._open(streams.reader_of(stream), False)
        if streams.binary_kind(opening.head) or not streams.is_encoded(opening.head):
            return opening
        return self._open(streams.decoded(bytes(self._view[: opening.filled]), opening.read_into), True)

    def _open(self, read_into: ReadInto, is_decoded: bool) -> Opening:
        filled = 0
        while filled < streams.MARK_BYTES and (count := read_into(self._view[filled:])):
            filled += count
        return Opening(bytes(self._view[: min(filled, streams.HEAD_BYTES)]), filled, read_into, is_decoded)

    def blocks(self, opening: Opening) -> Iterator[int]:
        return self._blocks(opening.read_into, opening.filled)

    @contextmanager
    def seekable(self, stream: io.FileIO, opening: Opening) -> Iterator[IO[bytes]]:
        """The whole of a binary file. What comes from a pipe or through gzip is spooled."""
        if not opening.is_decoded and stream.seekable() and stream.tell() == opening.filled:
            stream.seek(0)
            with open(stream.fileno(), "rb", closefd=False) as file:
                yield file
            return
        import tempfile

        with tempfile.SpooledTemporaryFile(32 << 20) as spool:
            count = opening.filled
            while count:
                spool.write(self._view[:count])
                count = opening.read_into(self._view)
            spool.seek(0)
            yield spool

    def byte_range(self, path: str, start: int, stop: int | None) -> Iterator[int]:
        """The lines of a plain file that begin in [start, stop)."""
        with streams.opened(path) as stream:
            read_into = streams.reader_of(stream)
            if start:
                start = stream.seek(start - 1)
                while (count := read_into(self._view[:4096])) and self.line_end(0, count) < 0:
                    start += count
                    if stop is not None and start >= stop:
                        return
                start = stream.seek(start + max(self.line_end(0, count) + 1, 0))
            if stop is not None and start >= stop:
                return
            for end in self._blocks(read_into, 0):
                if stop is not None and start + end >= stop:
                    yield self.line_end(stop - start - 1, end) + 1
                    return
                yield end
                start += end
            if stop is not None:
                raise VerifierError("the file shrank while it was being read", "check it once it is complete")

    def _blocks(self, read_into: ReadInto, filled: int) -> Iterator[int]:
        searched = 0
        while True:
            if (end := self.data.rfind(b"\n", SLACK + searched, SLACK + filled) + 1 - SLACK) > 0:
                yield end
                self._view[: filled - end] = self._view[end:filled]
                filled -= end
            elif filled == len(self._view):
                self._grow()
            searched = filled
            if not (count := read_into(self._view[filled:])):
                break
            filled += count
        if filled:
            self.data[SLACK + filled] = ord("\n")
            yield filled + 1

    def _grow(self) -> None:
        old = self._view
        if len(old) > LONGEST_LINE:
            raise VerifierError(
                f"the line is longer than {LONGEST_LINE >> 20} MiB", "write one snapshot on each line"
            )
        self._allocate(min(4 * len(old), LONGEST_LINE + 1))
        self._view[: len(old)] = old
