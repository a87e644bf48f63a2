"""Our readers of CSV beside the libraries that could parse it, each on one thread: `python tables.py`."""

from __future__ import annotations

import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from pyarrow import csv
from timing import compare_calls

from verifier.results import scanner
from verifier.results.inputs import expand
from verifier.results.reader import FilePiece, Reader
from verifier.results.snapshot_line import Expectation


def ours(paths: list[Path], compiled: bool) -> None:
    with mock.patch.object(scanner, "AVAILABLE", compiled):
        pieces = [FilePiece(*item) for item in enumerate(expand(paths, []))]
        deque(Reader(Expectation(), lambda layout: 1 << 15).chunks(pieces), 0)
    assert not any(piece.error for piece in pieces)


def with_pyarrow(paths: list[Path]) -> None:
    for path in paths:
        csv.read_csv(path, csv.ReadOptions(use_threads=False))


def with_numpy(paths: list[Path]) -> None:
    for path in paths:
        np.loadtxt(path, delimiter=",", skiprows=1)


def main() -> None:
    readers = {
        "the compiled scanner": partial(ours, compiled=True),
        "pyarrow.csv": with_pyarrow,
        "numpy.loadtxt": with_numpy,
        "ours without a compiler": partial(ours, compiled=False),
    }
    for files, rows in ((2000, 200), (1, 400_000)):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.csv") for number in range(files)]
            for number, path in enumerate(paths):
                table = np.random.default_rng(number).random((rows, 4))
                np.savetxt(path, table, "%.17g", ",", header="time,A,B,C", comments="")
            seconds = compare_calls({name: partial(read, paths) for name, read in readers.items()}, 3)
        print(f"\n{files:,} files of {rows:,} rows")
        for name, time in seconds.items():
            print(f"  {name:<28} {time:7.3f} s  {time / seconds['pyarrow.csv']:5.2f} of pyarrow.csv")


if __name__ == "__main__":
    main()
