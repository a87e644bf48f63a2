"""The one place where the bytes of a user's file become text.

The standard library chooses the encoding: the one that a byte-order mark names, else UTF-16 or UTF-32 if
the first character is padded with zeros, else UTF-8. Nothing is guessed from statistics, because that
garbles short names. Digests and signatures are always taken over the bytes, never over this text.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from itertools import chain
from json import detect_encoding
from typing import Literal

from verifier.base.errors import VerifierError

MARK_BYTES = 4  # the length of the longest byte-order mark


def decode(data: bytes, errors: Literal["strict", "replace"] = "strict", *, legacy: bool = False) -> str:
    """Return the text without its byte-order mark. Bytes that are not text raise an error with their line.

    Use "replace" to search a file or to look at its first bytes. `legacy` is for tables and SBML, which older
    programs save in Windows-1252 or Latin-1 with nothing to say so.
    """
    try:
        return data.decode(detect_encoding(data), errors)
    except UnicodeDecodeError as problem:
        if legacy and problem.encoding == "utf-8":
            return data.decode("cp1252", "replace")
        line = data.count(b"\n", 0, problem.start) + 1
        raise VerifierError("this is not UTF-8 text", "save the file as UTF-8", line=line) from None


def has_wide_mark(head: bytes) -> bool:
    """Whether a file begins with the byte-order mark of UTF-16 or UTF-32."""
    return detect_encoding(head) in ("utf-16", "utf-32")


def stream_as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Convert a stream that is marked as UTF-16 or UTF-32, and pass any other on untouched."""
    head = b""
    while len(head) < MARK_BYTES and (piece := next(pieces, None)) is not None:
        head += piece
    pieces = chain([head], pieces)
    if not has_wide_mark(head):
        yield from pieces
        return
    encoding = detect_encoding(head)
    try:
        yield from map(str.encode, codecs.iterdecode(pieces, encoding))
    except UnicodeDecodeError:
        raise VerifierError(f"the {encoding.upper()} text is damaged or cut off", "write it again") from None
