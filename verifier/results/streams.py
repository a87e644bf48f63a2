"""A file's bytes as UTF-8, whether it is compressed, in another encoding, or a pipe."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from verifier.base.errors import VerifierError, unreadable
from verifier.base.text import has_wide_mark, stream_as_utf8
from verifier.results.inputs import STANDARD_INPUT

ReadInto: TypeAlias = Callable[
    [memoryview], int
]  # returns what is there without waiting for more; 0 at the end

MARK_BYTES, HEAD_BYTES = 4, 1 << 14
_GZIP = b"\x1f\x8b"
_STEP = 1 << 16
_BINARY_KINDS = {
    b"PK\x03\x04": "npz",
    b"PK\x05\x06": "npz",
    b"PAR1": "parquet",
    # MAT v4 has no mark, but a Modelica result begins with the type of a text matrix.
    **{kind.to_bytes(4, "little"): "modelica" for kind in (1, 51)},
    **{kind.to_bytes(4, "big"): "modelica" for kind in (1001, 1051)},
    b"\x89HDF": "HDF5",
    b"\x93NUM": "a single NumPy array",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zX": "compressed with xz",
}


@contextmanager
def opened(path: str) -> Iterator[io.FileIO]:
    """Unbuffered. Problems of the operating system inside the block become `VerifierError`."""
    try:
        is_stdin = path == STANDARD_INPUT
        if is_stdin and sys.stdin is None:
            raise OSError("standard input is closed")
        with io.FileIO(sys.stdin.fileno() if is_stdin else path, closefd=not is_stdin) as stream:
            yield stream
    except OSError as problem:
        raise unreadable(path, problem) from None


def reader_of(stream: io.FileIO) -> ReadInto:
    def read_into(view: memoryview) -> int:
        while (count := stream.readinto(view)) is None:  # a non-blocking pipe with nothing in it yet
            import select

            select.select([stream], [], [])
        return count

    return read_into


def binary_kind(head: bytes) -> str | None:
    if head.startswith((b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")):
        return "a MATLAB file of version 5 or later"
    if head.startswith(b"PAR1") and head[4:5] not in (b"", b"\x15"):  # a column may have that name
        return None
    return _BINARY_KINDS.get(head[:MARK_BYTES])


def is_encoded(head: bytes) -> bool:
    """Whether a file that begins so must be decoded from its start. `head` is HEAD_BYTES, if there are."""
    return head.startswith(_GZIP) or has_wide_mark(head) or _has_cr_lines(head)


def _has_cr_lines(head: bytes) -> bool:
    """Lines that end in a lone CR, as some Mac programs save them."""
    return b"\n" not in head and b"\r" in head.rstrip(b"\r")


def decoded(head: bytes, read_into: ReadInto) -> ReadInto:
    """The UTF-8 text of a stream of which `head` has been read."""
    pieces = _pieces(head, read_into)
    if head.startswith(_GZIP):
        pieces = stream_as_utf8(_gunzipped(pieces))
    elif has_wide_mark(head):
        pieces = stream_as_utf8(pieces)
    else:
        pieces = (piece.replace(b"\r", b"\n") for piece in pieces)
    pending = memoryview(b"")

    def read_decoded(view: memoryview) -> int:
        nonlocal pending
        pending = pending or memoryview(next(filter(None, pieces), b""))
        count = min(len(view), len(pending))
        view[:count], pending = pending[:count], pending[count:]
        return count

    return read_decoded


def _pieces(head: bytes, read_into: ReadInto) -> Iterator[bytes]:
    for start in range(0, len(head), _STEP):
        yield head[start : start + _STEP]
    view = memoryview(bytearray(_STEP))
    while count := read_into(view):
        yield bytes(view[:count])


def _gunzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    import zlib

    inflater = zlib.decompressobj(wbits=31)
    try:
        for data in pieces:
            while data:
                if inflater.eof:  # gzip members may be concatenated, or padded with zeros
                    if not (data := data.lstrip(b"\0")):
                        break
                    inflater = zlib.decompressobj(wbits=31)
                yield inflater.decompress(data, 4 * _STEP)
                data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as problem:
        raise VerifierError(f"the gzip data is damaged ({problem})", "copy or write it again") from None
    if not inflater.eof:
        raise VerifierError("the gzip data is cut off", "copy or write it again")
