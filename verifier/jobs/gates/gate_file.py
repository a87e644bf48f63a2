"""Reads a gate file. A key that would be ignored is an error, since it may be a check that is misspelt."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from verifier.base import strict_json
from verifier.base.errors import VerifierError, read_bytes
from verifier.base.wording import listed, nearest, quoted
from verifier.jobs.gates.fields import Fields
from verifier.jobs.gates.gate_fields import read_gate
from verifier.jobs.gates.spec import BrokenGate, Gate

_HEADER = re.compile(r"\s*\[\[\s*gate\s*\]\]")
_WORD = re.compile(r"\w[\w .:+=/-]*(?<! )")


def read_gates(path: str) -> list[Gate | BrokenGate]:
    try:
        text = strict_json.decode(read_bytes(path))
        gates = _gates(path, text)
        _refuse_clashes(gates)
    except (tomllib.TOMLDecodeError, RecursionError) as problem:
        raise VerifierError(f"invalid TOML: {problem}", "correct it", path=path) from None
    except VerifierError as error:
        raise error.at(path) from None
    return gates


def selected(
    gates: list[Gate | BrokenGate], names: str | Iterable[str], path: str
) -> list[Gate | BrokenGate]:
    """All, where none is named."""
    known = {gate.name: gate for gate in gates}
    wanted = dict.fromkeys([names] if isinstance(names, str) else names)
    for name in wanted:
        if name not in known:
            remedy = f"the file has {listed(nearest(name, known))}"
            if any(gate.sentinel == name for gate in gates):  # which is not to be echoed
                raise VerifierError("a gate is chosen by its name, not its sentinel", remedy, path=path)
            raise VerifierError(f"there is no gate {quoted(name)}", remedy, path=path)
    return [known[name] for name in wanted or known]


def _gates(path: str, text: str) -> list[Gate | BrokenGate]:
    document, lines = tomllib.loads(text), text.split("\n")
    for key in document.keys() - {"gate"}:
        line = _finder(lines, 0, len(lines))((key,))
        raise VerifierError(
            f"unknown table or key {quoted(key)}", "put every key under a [[gate]]", line=line
        )
    tables = document.get("gate")
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise VerifierError("the file has no [[gate]]", "begin each gate with that line, in double brackets")
    starts = [number for number, line in enumerate(lines) if _HEADER.match(line)]
    if len(starts) != len(tables):  # some are written in another way, so search it all
        starts = [0] * len(tables)
    stops = [stop or len(lines) for stop in (*starts[1:], 0)]
    return [
        _gate(path, Fields(table, (), _finder(lines, start, stop)), place)
        for place, (table, start, stop) in enumerate(zip(tables, starts, stops, strict=True), 1)
    ]


def _gate(path: str, fields: Fields, place: int) -> Gate | BrokenGate:
    def fits(value: Any) -> bool:
        return isinstance(value, str) and _WORD.fullmatch(value) is not None

    name, sentinel = f"#{place}", ""
    remedy = "begin with a letter or digit, and use only those, spaces and _ . : + = / -"
    try:
        fields.require("name")
        name = fields.get("name", fits, remedy)
        sentinel = fields.get("sentinel", fits, remedy) or re.sub(r"\W", "_", name).upper() + "_PASS"
        return read_gate(path, name, sentinel, fields)
    except VerifierError as error:
        return BrokenGate(name, sentinel, error.at(path))


def _finder(lines: list[str], start: int, stop: int) -> Callable[[tuple[str, ...]], int]:
    """tomllib keeps no positions, so each key of a path is looked for below the one before."""

    def line_of(keys: tuple[str, ...]) -> int:
        place = start
        for key in keys:
            pattern = re.compile(rf"""^[^#]*?(?<![\w-]){re.escape(key)}["']?\s*[=.\]]""")
            place = next((row for row in range(place, stop) if pattern.match(lines[row])), place)
        return place + 1

    return line_of


def _refuse_clashes(gates: list[Gate | BrokenGate]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for gate in gates:
        file = os.path.realpath(gate.path(gate.baseline)) if isinstance(gate, Gate) and gate.baseline else ""
        for key in (("name", gate.name), ("sentinel", gate.sentinel), ("baseline file", file)):
            if key[1] and key in owners:
                cause = f"the gates {quoted(owners[key])} and {quoted(gate.name)} have the same {key[0]}"
                raise VerifierError(cause, "give each its own")
            owners[key] = gate.name
