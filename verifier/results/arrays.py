"""Blocks of rows from a binary file to chunks. A row's number, from 1, stands for its line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.results.filling import FilePiece, Filler, add_label, span_of
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Chunk, Form, Layout, MemberLabel
from verifier_kernels.ops import Array

BLOCK_CELLS = 1 << 19


class ArrayBlock(NamedTuple):
    layout: Layout
    times: Array
    columns: list[Array]  # of numbers or booleans, in the layout's order
    members: Array = None  # a label for each row
    holds_whole_members: bool = False  # only then can trailing rows of `inf` be known as padding


def fill(
    blocks: Iterable[ArrayBlock], piece: FilePiece, expected: Expectation, filler: Filler
) -> Iterator[Chunk]:
    for block in blocks:
        layout, count = block.layout, len(block.times)
        _refuse_rounding(block, piece, expected)
        lines = np.arange(piece.lines + 1, piece.lines + count + 1)
        if block.holds_whole_members and (padding := _padding(block)) is not None:
            piece.padding += int(padding.sum())
            lines, kept = lines[~padding], ~padding
            members = None if block.members is None else block.members[kept]
            block = ArrayBlock(layout, block.times[kept], [column[kept] for column in block.columns], members)
        done = 0
        while done < len(lines):
            yield from filler.make_room(layout)
            chunk = filler.chunk_for(layout)
            start = chunk.rows
            part = slice(done, done := min(len(lines), done + chunk.capacity - start))
            labels = [] if block.members is None else _labels(block.members[part], lines[part])
            rows = slice(start, start + part.stop - part.start)
            with np.errstate(all="ignore"):
                for target, column in zip(chunk.floats, block.columns, strict=True):
                    target[rows] = column[part]
                chunk.times[rows] = block.times[part]
            chunk.lines[rows], chunk.forms[rows], chunk.rows = lines[part], Form.FLOATS, rows.stop
            span = span_of(chunk, piece, start)
            for row, member in labels:
                add_label(span, start + row, member)
        piece.lines += count


def _padding(block: ArrayBlock) -> Array:
    """Flags the rows of `inf` that end a member which has other rows, or None if there are none."""
    padded = block.times == np.inf
    if not padded.any():
        return None
    for column in block.columns:
        padded &= column == np.inf
    starts = [0] if block.members is None else _changes(block.members).tolist()
    for start, stop in zip(starts, [*starts[1:], len(padded)], strict=True):
        real = (~padded[start:stop]).nonzero()[0]
        padded[start : start + real[-1] if len(real) else stop] = False
    return padded


def _changes(members: Array) -> Array:
    return np.append(0, (members[1:] != members[:-1]).nonzero()[0] + 1)


def _labels(members: Array, lines: Array) -> list[tuple[int, MemberLabel]]:
    rows = _changes(members)
    labels: list[tuple[int, MemberLabel]] = []
    for row, member in zip(rows.tolist(), members[rows].tolist(), strict=True):
        if isinstance(member, bytes):
            member = member.decode(errors="backslashreplace")
        elif type(member) is float and member.is_integer():
            member = int(member)
        if type(member) not in (int, float, str) or member != member:
            raise VerifierError(
                f"the member is {quoted(member)}", "give a number or a name", line=int(lines[row])
            )
        labels.append((row, member))
    return labels


def _refuse_rounding(block: ArrayBlock, piece: FilePiece, expected: Expectation) -> None:
    names = block.layout.names or expected.order
    for place, column in enumerate(block.columns):
        if column.dtype.kind in "iu" and (names is None or expected.is_summed(names[place])):
            for row in (abs(column.astype(np.float64)) >= 2**53).nonzero()[0].tolist():
                if float(count := int(column[row])) != count:
                    raise VerifierError(
                        f"the count {count} is more than float64 can hold",
                        'save such counts as JSONL, in a "counts" array',
                        line=piece.lines + row + 1,
                    )
