"""Writes the fused kernel's constant tables as C."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Literal, NamedTuple

from verifier.codegen.c_dialect import c_number

_NUMBERS_A_LINE = 16
_BYTES_A_LINE = 256
_FEWEST_PACKED = 2000  # numbers


class CTable(NamedTuple):
    kind: Literal["position", "int", "double"]
    name: str
    numbers: Sequence[float]


def c_tables(tables: Sequence[CTable], *, may_pack: bool) -> str:
    """With the type `position`, the narrowest that holds every index.

    A packed table is a string of its bytes, which a compiler reads ten times as fast as numbers.
    """
    largest = max(max(table.numbers, default=0) for table in tables if table.kind == "position")
    position, position_code = ("unsigned short", "H") if largest < 1 << 16 else ("unsigned", "I")
    type_codes = {"position": position_code, "int": "i", "double": "d"}
    texts = [f"typedef {position} position;  // in an index table\n"]
    for table in tables:
        if may_pack and len(table.numbers) >= _FEWEST_PACKED:
            texts.append(_packed(table, array(type_codes[table.kind], table.numbers).tobytes()))
        else:
            texts.append(_spelled_out(table))
    return "\n".join(texts)


def _spelled_out(table: CTable) -> str:
    """C has no empty arrays, so an empty table gets a 0."""
    texts = list(map(c_number if table.kind == "double" else str, table.numbers)) or ["0"]
    lines = (", ".join(texts[at : at + _NUMBERS_A_LINE]) for at in range(0, len(texts), _NUMBERS_A_LINE))
    return f"TABLE {table.kind} {table.name}[] = {{\n    " + ",\n    ".join(lines) + "\n};\n"


def _packed(table: CTable, data: bytes) -> str:
    pieces = (data[at : at + _BYTES_A_LINE] for at in range(0, len(data), _BYTES_A_LINE))
    lines = "".join('    "\\x' + piece.hex(" ").replace(" ", "\\x") + '"\n' for piece in pieces)
    fields = f"char bytes[{len(data) + 1}]; {table.kind} numbers[{len(table.numbers)}];"
    return (
        f"TABLE union {{ {fields} }} PACKED_{table.name} = {{\n{lines}}};\n"
        f"#define {table.name} PACKED_{table.name}.numbers\n"
    )
