"""Reads `[gate.quantities]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from verifier.base.wording import listed
from verifier.jobs.gates.fields import Fields
from verifier.jobs.gates.spec import Quantity

DEFAULT_RTOL = 1e-8
TOLERANCE_KEYS = ("rtol", "atol", "bitwise")

_NEEDED = object()
# Each kind's options, with their defaults. Defaults are stored in a baseline, so it would notice a new one.
_KINDS: dict[str, dict[str, object]] = {
    "first": {},
    "last": {},
    "value": {"at": _NEEDED},
    "min": {},
    "max": {},
    "time_of_max": {},
    "crossing": {"level": _NEEDED, "direction": "either"},
    "steepest": {},
    "integral": {"rule": "trapezoid"},
    "error": {"norm": "mean"},
    "front_speed": {"during": None},
    "behind_front": {"front": _NEEDED, "level": _NEEDED, "cells": _NEEDED},
}
_READERS: dict[str, Callable[[Fields, str], Any]] = {
    "at": Fields.number,
    "level": Fields.number,
    "time": Fields.number,
    "front": Fields.text,
    "window": lambda fields, key: list(fields.interval(key) or ()),
    "during": lambda fields, key: list(fields.interval(key) or ()),
    "cells": lambda fields, key: fields.count(key, 0),
    "direction": lambda fields, key: fields.choice(key, ("either", "rising", "falling")),
    "rule": lambda fields, key: fields.choice(key, ("trapezoid", "cells")),
    "norm": lambda fields, key: fields.choice(key, ("mean", "rms", "max")),
}


def read_quantities(gate: Fields) -> tuple[Quantity, ...]:
    table = gate.table("quantities")
    if not table.given:
        raise gate.error(
            "the gate has no quantities", 'add [gate.quantities], with a line such as T_end = { last = "T" }'
        )
    return tuple(_quantity(name, table.table(name), gate) for name in table.given)


def _quantity(name: str, fields: Fields, gate: Fields) -> Quantity:
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1:
        cause = f"{fields.name()} has {' and '.join(kinds) or 'no kind among ' + listed(fields.given)}"
        raise fields.error(cause, f"give one of {listed(_KINDS, 20)}")
    [kind] = kinds
    defaults = _options(kind, fields, "axis" in gate)
    fields.allow((kind, *defaults, "expect", "exact", "above", "below", *TOLERANCE_KEYS))
    fields.require(*(key for key, default in defaults.items() if default is _NEEDED))
    options = {
        key: _READERS[key](fields, key) if key in fields else default for key, default in defaults.items()
    }
    variable = fields.text(kind) or ""
    exact = None
    if "exact" in fields or kind == "error":
        exact = variable if fields.given.get("exact", True) is True else fields.text("exact")
        if "exact" not in gate:
            raise fields.error(f"{fields.name()} needs an exact solution", "add [gate.exact]")
    bounded = "above" in fields or "below" in fields
    if bounded + ("expect" in fields) + (exact is not None and kind != "error") > 1:
        raise fields.error(
            f"{fields.name()} has two references", "give expect, exact or bounds, or two quantities"
        )
    if bounded and any(key in fields for key in TOLERANCE_KEYS):
        raise fields.error(f"{fields.name()} has bounds, which take no tolerance", "move the bound")
    return Quantity(
        *(name, kind, variable, {key: value for key, value in options.items() if value is not None}),
        *(fields.number("expect"), exact, fields.number("above"), fields.number("below")),
        *_tolerance(fields, gate),
    )


def _options(kind: str, fields: Fields, is_profile: bool) -> dict[str, object]:
    if not is_profile:
        if kind == "behind_front" or (kind == "front_speed" and "level" in fields):
            raise fields.error(f"{fields.name()} looks for a front in profiles", 'give the gate axis = "x"')
        return _KINDS[kind] | ({} if kind == "front_speed" else {"window": None})
    return _KINDS[kind] | {"window": None} | ({"level": _NEEDED} if kind == "front_speed" else {"time": None})


def _tolerance(own: Fields, gate: Fields) -> tuple[float, float, bool]:
    rtol = atol = None
    bitwise = False
    for fields in (gate, own):
        has_limit = "rtol" in fields or "atol" in fields
        if fields.flag("bitwise") and has_limit:
            raise fields.error("bitwise allows no tolerance", "drop it, or rtol and atol", "bitwise")
        bitwise = bool(fields.flag("bitwise")) if has_limit or "bitwise" in fields else bitwise
        rtol = fields.limit("rtol") if "rtol" in fields else rtol
        atol = fields.limit("atol") if "atol" in fields else atol
    return DEFAULT_RTOL if rtol is None and atol is None else rtol or 0.0, atol or 0.0, bitwise
