"""Snapshots as readers hand them on: bounded chunks that may hold rows from many files."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

MemberLabel: TypeAlias = int | float | str

_ALIGNMENT = 64  # bytes


class Form(IntEnum):
    """Bits that say which values a row has."""

    FLOATS = 1  # `conc`, or flat keys
    INTEGER_COUNTS = 2
    FLOAT_COUNTS = 4  # `counts` with a fraction or a non-finite value; stored as the doubles' bits


@dataclass(frozen=True)
class Layout:
    """What every snapshot of a file has, as its first one shows."""

    width: int
    time_key: str = "t"
    names: tuple[str, ...] | None = None  # where the file names its variables; None for bare arrays
    labelled: bool = False  # snapshots say which member they belong to
    ignored: tuple[str, ...] = ()  # named values that are not read as variables
    time_place: int | None = None  # in a table without a header: the time's place among its columns


@dataclass(slots=True)
class Span:
    """Consecutive rows of a chunk that come from one file."""

    source: int  # the file's place in the job
    start: int
    stop: int
    labels: list[tuple[int, MemberLabel]] = field(default_factory=list)  # (row, member from there on)
    params: list[tuple[int, dict[str, Any]]] = field(default_factory=list)  # (row, its `params`), if wanted


class Chunk:
    """Values are (columns, rows), so kernels work along long runs however few the columns."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        self.layout = layout
        self.capacity = capacity
        self.rows = 0
        self.spans: list[Span] = []
        self.times = np.empty(capacity, np.float64)
        self.lines = np.empty(capacity, np.int64)
        self.forms = np.empty(capacity, np.uint8)
        self.floats = aligned_empty((layout.width, capacity), np.float64)
        self.counts = aligned_empty((layout.width, capacity), np.int64)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """As `np.empty`, but at an address from which JAX's CPU takes it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size].view(dtype).reshape(shape)
