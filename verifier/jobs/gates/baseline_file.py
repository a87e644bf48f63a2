"""The stored baseline: `verifier.baseline.v1`."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from verifier.base import strict_json
from verifier.base.errors import VerifierError, unreadable
from verifier.base.provenance import provenance, source_digest
from verifier.base.wording import listed, quoted
from verifier.jobs.gates.fields import Fields
from verifier.jobs.gates.grids import GridAxis, is_even
from verifier.jobs.gates.reductions import Measured
from verifier.jobs.gates.runtimes import Found
from verifier.jobs.gates.sources import model_file
from verifier.jobs.gates.spec import Gate

SCHEMA = "verifier.baseline.v1"
_PARTS = ("values", "definitions", "grid", "hashes", "runtimes")


@dataclass(frozen=True)
class StoredBaseline:
    values: dict[str, Measured]
    definitions: dict[str, Any]
    grid: dict[str, GridAxis]
    hashes: dict[str, str]  # of the models and inputs
    scripts: dict[str, str]  # hashes of the files that the baseline's own command names
    results: str | None  # the hash of the file that the values were taken from
    runtimes: dict[str, Found]
    made_by: Mapping[str, Any]
    source: str | None = None  # the digest of the verifier that wrote the file, if that recorded one

    def document(self) -> dict[str, Any]:
        return {
            "values": {
                name: {"value": one.value, **({"rounding": one.doubt} if one.doubt else {})}
                for name, one in self.values.items()
            },
            "definitions": self.definitions,
            "runtimes": {
                name: {"version": one.version, **({"path": one.path} if one.path else {})}
                for name, one in self.runtimes.items()
            },
            "hashes": {
                "inputs": self.hashes,
                "scripts": self.scripts,
                **({"results": self.results} if self.results else {}),
            },
            "made_by": self.made_by,
            "grid": {name: _axis_document(axis) for name, axis in self.grid.items()},
        }

    def text(self) -> str:
        made = {
            key: value for key, value in provenance().items() if key in ("verifier", "platform", "created")
        }
        made["source"] = source_digest()
        return (
            json.dumps({"schema": SCHEMA, **self.document(), "provenance": made}, indent=1, allow_nan=False)
            + "\n"
        )


def definitions_of(gate: Gate) -> dict[str, Any]:
    """What gives the values their meaning. Tolerances and the command under test are not part of it."""
    parts = {
        "quantities": {one.name: one.definition for one in gate.quantities if one.reference == "baseline"},
        "axis": gate.axis,
        "time_column": gate.time_column,
        "species": list(gate.species),
        "problem": gate.side.problem and gate.side.problem.definition,
        "baseline": gate.baseline_side and gate.baseline_side.definition,
    }
    return {key: value for key, value in parts.items() if value}


def hashes_of(gate: Gate) -> dict[str, str]:
    problems = [side.problem for side in (gate.side, gate.baseline_side) if side and side.problem]
    paths = {problem.model: model_file(gate, problem) for problem in problems}
    paths |= {name: gate.path(name) for name in gate.inputs}
    return {name: file_hash(path) for name, path in paths.items()}


def script_hashes(gate: Gate) -> dict[str, str]:
    """Of the arguments of the baseline's own command that name files by a relative path."""
    side = gate.baseline_side
    if side is None:
        return {}
    return {
        word: file_hash(gate.path(word))
        for word in side.run
        if not os.path.isabs(word)
        and os.path.isfile(gate.path(word))
        and not gate.is_same_file(word, side.results)
    }


def changed_sources(gate: Gate, baseline: StoredBaseline) -> list[str]:
    """Its scripts, or the results that it was given, where they are here and no longer as they were."""
    then, now, side = dict(baseline.scripts), script_hashes(gate), gate.baseline_side
    if side and side.results and baseline.results and not side.run:
        path = gate.path(side.results)
        if os.path.isfile(path) and not gate.is_same_file(side.results, gate.side.results):
            then[side.results], now[side.results] = baseline.results, file_hash(path)
    return [name for name, digest in then.items() if now.get(name, digest) != digest]


def file_hash(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as problem:
        raise unreadable(path, problem) from None


def read_baseline(gate: Gate) -> StoredBaseline:
    path = gate.path(gate.baseline or "")
    try:
        with open(path, "rb") as stream:
            document = strict_json.loads(strict_json.decode(stream.read()))
        schema = document.get("schema") if isinstance(document, dict) else None
        if schema != SCHEMA:
            raise VerifierError(
                f"its format is {quoted(schema) if schema else 'unknown'}, and this release reads {SCHEMA}"
            )
        return _parsed(Fields(document, ("baseline",)))
    except FileNotFoundError:
        raise VerifierError("the baseline is missing", gate.regenerate, path=path) from None
    except OSError as problem:
        raise unreadable(path, problem) from None
    except VerifierError as error:
        cause = f"the baseline is unusable: {error.cause}"
        raise VerifierError(cause, gate.regenerate, path=path, line=error.line) from None


def check_current(gate: Gate, baseline: StoredBaseline) -> None:
    """That it is a baseline of this gate as it now stands."""
    changed = list(changes(baseline.definitions, definitions_of(gate)))
    cause = "the definitions have changed since the baseline was made"
    if not changed:
        changed = list(changes(baseline.hashes, hashes_of(gate)))
        cause = "the model or the inputs have changed since the baseline was made"
    if not changed and baseline.values.keys() != baseline.definitions.get("quantities", {}).keys():
        cause, changed = "the baseline is unusable", ["its values are not those of its quantities"]
    if changed:
        remedy = f"if that is meant, {gate.regenerate}"
        raise VerifierError(f"{cause}: {listed(changed, 4)}", remedy, path=gate.path(gate.baseline or ""))


def changes(old: Any, new: Any, keys: tuple[str, ...] = ()) -> Iterator[str]:
    """A line for each difference between two documents."""
    if isinstance(old, dict) and isinstance(new, dict) and keys[-2:-1] != ("quantities",):
        for key in dict.fromkeys([*old, *new]):
            yield from changes(old.get(key), new.get(key), (*keys, key))
    elif old != new or (isinstance(old, float) and isinstance(new, float) and repr(old) != repr(new)):
        line = f"{'.'.join(keys)}: {_shown(old)} -> {_shown(new)}"
        is_value = keys[0] == "values" and isinstance(old, float) and isinstance(new, float) and old
        yield line + (f" ({(new - old) / abs(old):+.3g} relative)" if is_value else "")


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.startswith("sha256:"):
        return value[:19]
    return "none" if value is None else quoted(value, 120)


def _axis_document(axis: GridAxis) -> dict[str, Any]:
    points = axis.points
    rounding = {"rounding": axis.rounding} if axis.rounding else {}
    if is_even(points):
        return {"start": float(points[0]), "end": float(points[-1]), "points": len(points), **rounding}
    return {"at": points.tolist(), **rounding}


def _parsed(fields: Fields) -> StoredBaseline:
    fields.allow(("schema", *_PARTS, "made_by", "provenance"))
    fields.require(*_PARTS)
    values, grid, hashes, runtimes = map(fields.table, ("values", "grid", "hashes", "runtimes"))
    hashes.require("inputs", "scripts")
    fields.table("definitions").table("quantities")
    made = fields.given.get("provenance")
    return StoredBaseline(
        {name: _value(values.table(name)) for name in values.given},
        dict(fields.table("definitions").given),
        {name: _axis(grid.table(name)) for name in grid.given},
        dict(hashes.table("inputs").given),
        dict(hashes.table("scripts").given),
        hashes.text("results"),
        {name: _runtime(runtimes.table(name)) for name in runtimes.given},
        fields.table("made_by").given,
        source=made.get("source") if isinstance(made, dict) else None,
    )


def _value(fields: Fields) -> Measured:
    fields.require("value")
    value = fields.number("value")
    assert value is not None
    return Measured(value, fields.limit("rounding") or 0.0)


def _runtime(fields: Fields) -> Found:
    fields.require("version")
    return Found(fields.text("version") or "", fields.text("path"))


def _axis(fields: Fields) -> GridAxis:
    if "at" in fields:
        points = np.array(fields.numbers("at"))
    else:
        fields.require("start", "end", "points")
        points = np.linspace(
            fields.number("start") or 0.0, fields.number("end") or 0.0, fields.count("points", 1) or 1
        )
    return GridAxis(points, fields.limit("rounding") or 0.0)
