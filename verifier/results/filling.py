"""What every format's reader shares: the piece being read, and the chunk being filled."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from verifier.base.errors import VerifierError
from verifier.results.inputs import InputFile
from verifier.results.snapshots import Chunk, Layout, MemberLabel, Span


@dataclass(slots=True)
class FilePiece:
    """A file, or the lines that begin in a range of its bytes. Reading fills in `lines` and the rest."""

    index: int
    source: InputFile
    start: int = 0
    stop: int | None = None
    lines: int = 0  # counted from the piece's start, as are the error's line and the chunks' lines
    layout: Layout | None = None
    error: VerifierError | None = None  # reading stops there; what came before is still checked
    padding: int = 0  # rows of nothing but `inf` after a member's end, which are no snapshots
    decimal_mark: str | None = "."  # None in a binary file

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.stop is None


class Filler:
    """`capacity` gives a layout's rows a chunk, or raises if it cannot be checked."""

    def __init__(self, capacity: Callable[[Layout], int]) -> None:
        self._capacity = capacity
        self.chunk: Chunk | None = None

    def chunk_for(self, layout: Layout) -> Chunk:
        """Call `make_room` first."""
        if self.chunk is None:
            self.chunk = Chunk(layout, self._capacity(layout))
        return self.chunk

    def has_room(self, layout: Layout) -> bool:
        chunk = self.chunk
        return chunk is None or (
            chunk.rows < chunk.capacity and (chunk.layout is layout or chunk.layout == layout)
        )

    def make_room(self, layout: Layout) -> Iterator[Chunk]:
        if not self.has_room(layout):
            yield from self.flush()

    def flush(self) -> Iterator[Chunk]:
        chunk, self.chunk = self.chunk, None
        if chunk is not None and chunk.rows:
            yield chunk


def span_of(chunk: Chunk, piece: FilePiece, start: int) -> Span:
    """The piece's span in the chunk, extended over the rows added since `start`."""
    if not chunk.spans or chunk.spans[-1].source != piece.index:
        chunk.spans.append(Span(piece.index, start, start))
    span = chunk.spans[-1]
    span.stop = chunk.rows
    piece.layout = chunk.layout
    return span


def add_label(span: Span, row: int, member: MemberLabel) -> None:
    if not span.labels or span.labels[-1][1] != member:
        span.labels.append((row, member))


def small_files(waiting: deque[FilePiece], largest: int, room: float) -> list[str]:
    """The leading whole files of under `largest` bytes, up to `room` bytes in all."""
    paths = []
    for piece in waiting:
        size = piece.source.size
        if (
            piece.source.error
            or not size
            or not piece.is_whole
            or size >= largest
            or (room := room - size) < 0
        ):
            break
        paths.append(piece.source.path)
    return paths


def add_files(chunk: Chunk, waiting: deque[FilePiece], scanned: Iterable[tuple[int, int]]) -> None:
    """Takes the pieces that the scanner has read whole, given the rows and lines of each."""
    for rows, lines in scanned:
        piece = waiting.popleft()
        piece.lines, piece.layout = lines, chunk.layout
        chunk.spans.append(Span(piece.index, chunk.rows, chunk.rows + rows))
        chunk.rows += rows
