"""Parquet through pyarrow, a batch of rows at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import IO, Any

from verifier.base.errors import VerifierError
from verifier.base.extras import missing_extra
from verifier.base.spelling import match_names
from verifier.base.wording import counted, quoted
from verifier.results import cells
from verifier.results.arrays import BLOCK_CELLS, ArrayBlock
from verifier.results.columns import choose_columns, unnamed_layout
from verifier.results.names import time_column
from verifier.results.snapshot_line import Expectation
from verifier_kernels.ops import Array

_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0|")


def blocks(file: IO[bytes], expected: Expectation) -> Iterator[ArrayBlock]:
    with missing_extra("pyarrow", "parquet", "reading Parquet"):
        import pyarrow
        import pyarrow.parquet
    try:
        table = pyarrow.parquet.ParquetFile(
            file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )
        rows = max(64, min(1 << 16, BLOCK_CELLS // max(1, len(table.schema_arrow))))
        columns: _Columns | None = None
        done = 0
        for batch in table.iter_batches(rows, use_threads=False):
            if batch.num_rows:
                columns = columns or _Columns(batch, expected)
                yield columns.block(batch, done)
                done += batch.num_rows
        if done != table.metadata.num_rows:
            raise OSError(f"it has {done} of {table.metadata.num_rows} rows")
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as problem:
        cause = str(problem).strip().partition("\n")[0]
        raise VerifierError(f"the Parquet file is damaged ({cause})", "copy or write it again") from None


class _Columns:
    def __init__(self, batch: Any, expected: Expectation) -> None:
        self._names: list[str] = batch.schema.names
        self._time = time_column(self._names, expected.time_name)
        time_key, time_type = self._names[self._time], batch.column(self._time).type
        if not _is_numeric(time_type):
            raise VerifierError(f"{time_key} is {time_type}", "save the time as a number")
        self._member = self._names.index("member") if "member" in self._names else None
        self._widths: dict[int, int] = {}  # of the columns that hold lists
        self._texts: list[int] = []
        declared = match_names(expected.species or (), self._names).values()
        variables: list[str] = []
        others: list[str] = []
        self._places: list[tuple[int, int]] = []  # (column, place in its list)
        for place, (name, column) in enumerate(zip(self._names, batch.columns, strict=True)):
            if place in (self._time, self._member):
                continue
            if _INDEX.fullmatch(name):
                others.append(name or "the unnamed column")
            elif _is_numeric(column.type):
                variables.append(name)
                self._places.append((place, 0))
            elif _is_list(column.type) and _is_numeric(column.type.value_type):
                width = self._widths[place] = len(column[0].as_py() or ())
                variables += [f"{name}[{index}]" for index in range(width)]
                self._places += [(place, index) for index in range(width)]
            elif name in declared or (expected.species is None and column.type.num_fields):
                raise VerifierError(f"{name} is {column.type}", "save numbers, or choose with --species")
            else:
                others.append(name)
                self._texts += [place] * (expected.species is None)
        labelled = self._member is not None
        if list(self._widths.values()) == [len(variables)]:
            self._layout = unnamed_layout(
                len(variables), time_key, expected, labelled=labelled, ignored=sorted(others)
            )
        else:
            self._layout, chosen = choose_columns(time_key, variables, others, labelled, expected)
            self._places = [self._places[place] for place in chosen]

    def block(self, batch: Any, done: int) -> ArrayBlock:
        for place in self._texts:
            self._refuse_numbers(batch.column(place), self._names[place], done)
        read = {place for place, _ in self._places} | {p for p, width in self._widths.items() if not width}
        matrices = {place: self._matrix(batch.column(place), place, done) for place in sorted(read)}
        return ArrayBlock(
            self._layout,
            _numbers(batch.column(self._time)),
            [matrices[place][:, index] for place, index in self._places],
            None if self._member is None else _plain(batch.column(self._member)).to_numpy(False),
        )

    def _matrix(self, column: Any, place: int, done: int) -> Array:
        if (width := self._widths.get(place)) is None:
            return _numbers(column)[:, None]
        lengths = column.value_lengths().fill_null(0).to_numpy()
        if (lengths != width).any():
            row = int((lengths != width).argmax())
            raise VerifierError(
                f"{self._names[place]} has {counted(int(lengths[row]), 'value')}, but {width} at first",
                "write the whole list on every row",
                line=done + row + 1,
            )
        return _numbers(column.flatten()).reshape(len(column), width)

    def _refuse_numbers(self, column: Any, name: str, done: int) -> None:
        """Text is not checked, so numbers must not hide in it."""
        column = _plain(column)
        for text in column.unique().to_pylist() if "string" in str(column.type) else ():
            if text and (value := cells.number(text.strip())) is not None and not math.isnan(value):
                raise VerifierError(
                    f"{name} is the string {quoted(text)}, not a number",
                    "save it as a number, or name the variables with --species",
                    line=done + column.to_pylist().index(text) + 1,
                )


def _is_numeric(kind: Any) -> bool:
    from pyarrow import types

    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(kind.value_type if types.is_dictionary(kind) else kind) for test in tests)


def _is_list(kind: Any) -> bool:
    from pyarrow import types

    return any(test(kind) for test in (types.is_list, types.is_large_list, types.is_fixed_size_list))


def _plain(column: Any) -> Any:
    return column.dictionary_decode() if hasattr(column, "dictionary_decode") else column


def _numbers(column: Any) -> Array:
    """A null becomes NaN."""
    from pyarrow import types

    column = _plain(column)
    if types.is_decimal(column.type):  # through text, which rounds correctly
        column = column.cast("string")
    if not (types.is_floating(column.type) or (types.is_integer(column.type) and not column.null_count)):
        column = column.cast("float64", safe=False)
    return column.to_numpy(zero_copy_only=False)
