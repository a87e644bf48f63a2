"""The binary formats. Each reader is imported only when a file needs it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

from verifier.base.errors import VerifierError
from verifier.results.arrays import fill
from verifier.results.filling import FilePiece, Filler
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Chunk


def read_binary(
    kind: str, file: IO[bytes], piece: FilePiece, expected: Expectation, filler: Filler
) -> Iterator[Chunk]:
    if kind == "npz":
        from verifier.results.npz import blocks
    elif kind == "parquet":
        from verifier.results.parquet import blocks
    elif kind == "modelica":
        from verifier.results.modelica import blocks
    else:
        raise VerifierError(
            f"this file is {kind}, which is not read",
            "save the results as CSV, JSONL, NPZ or Parquet, plain or gzipped",
        )
    return fill(blocks(file, expected), piece, expected, filler)
