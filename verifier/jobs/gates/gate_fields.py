"""Reads one `[[gate]]`, and refuses those that could pass without checking anything."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

from verifier.base.wording import listed, quoted
from verifier.jobs.gates.fields import Fields, is_number
from verifier.jobs.gates.quantity_fields import TOLERANCE_KEYS, read_quantities
from verifier.jobs.gates.spec import SOLVER_RUNTIMES, Audit, Extent, Gate, ModelProblem, ResultSource, Runtime

DEFAULT_TIMEOUT = 600.0

_MODEL_KEYS = ("model", "set", "reactor", "amounts", "method", "solver_rtol", "solver_atol", "max_steps")
_FILE_KEYS = ("results", "run", "timeout")
_GATE_KEYS = (
    *("name", "sentinel", "quantities", "baseline", "runtime", "exact", "overlay", "inputs"),
    *("t_start", "t_end", "points", "axis", "span", "time_column", "species", *TOLERANCE_KEYS),
)
_OVERLAY_KEYS = ("variables", "window", "time_tolerance", "allow_non_finite", "checks", *TOLERANCE_KEYS)


def read_gate(path: str, name: str, sentinel: str, fields: Fields) -> Gate:
    fields.allow((*_GATE_KEYS, *_FILE_KEYS, *_MODEL_KEYS))
    side, quantities, baseline = _side(fields, None), read_quantities(fields), fields.table("baseline")
    baseline.allow(("file", "inputs", "runtime", *_FILE_KEYS, *_MODEL_KEYS))
    has_baseline = "baseline" in fields or any(one.reference == "baseline" for one in quantities)
    has_own_side = any(key in baseline for key in (*_FILE_KEYS, *_MODEL_KEYS))
    gate = Gate(
        file=path,
        name=name,
        sentinel=sentinel,
        side=side,
        quantities=quantities,
        extent=Extent(
            fields.number("t_start"),
            fields.number("t_end"),
            fields.count("points", 2),
            fields.interval("span"),
        ),
        axis=fields.text("axis"),
        time_column=fields.text("time_column"),
        species=fields.texts("species"),
        baseline=baseline.text("file")
        or (f"{name.replace('/', '-')}.baseline.json" if has_baseline else None),
        baseline_side=_side(baseline, side) if has_own_side else None,
        inputs=(*fields.texts("inputs"), *baseline.texts("inputs")),
        runtimes=(*_runtimes(fields.table("runtime"), False), *_runtimes(baseline.table("runtime"), True)),
        audit=_audit(fields.table("overlay")) if "overlay" in fields else None,
        exact=_exact(fields.table("exact")) if "exact" in fields else {},
    )
    if gate.audit is not None and gate.audit.reference is None and gate.audit.problem is None:
        if gate.baseline_side is None or gate.baseline_side.results is None:
            remedy = "give it reference or model, or give [gate.baseline] results of its own"
            raise fields.error("the overlay has no reference", remedy, "overlay")
        gate = replace(gate, audit=replace(gate.audit, reference=gate.baseline_side.results))
    _check_extent(gate, fields)
    _check_uses(gate, fields)
    _check_files(gate, fields)
    return gate


def _side(fields: Fields, tested: ResultSource | None) -> ResultSource:
    problem = _problem(fields)
    if problem is not None and (extra := [key for key in _FILE_KEYS if key in fields]):
        raise fields.error(f"{fields.name()} has a model and {listed(extra)}", "give one source of results")
    results, run = fields.text("results"), fields.command("run")
    if results is None and run and tested is not None:
        results = tested.results
    if problem is None and results is None:
        raise fields.error(f"{fields.name()} has no results", "name a results file, or a model to solve")
    timeout = fields.get(
        "timeout", lambda value: is_number(value) and 0 < value < 1e9, "give seconds, above 0"
    )
    return ResultSource(results, run, problem, timeout or (tested.timeout if tested else DEFAULT_TIMEOUT))


def _problem(fields: Fields) -> ModelProblem | None:
    if (model := fields.text("model")) is None:
        if extra := [key for key in _MODEL_KEYS if key in fields]:
            raise fields.error(f"{fields.name(extra[0])} is for a model", "add model, or drop it", extra[0])
        return None
    settings = fields.table("set")
    for key in settings.given:
        settings.get(key, lambda value: is_number(value) or isinstance(value, str), "give a number or text")
    solver = {
        "method": fields.choice("method", ("auto", "explicit", "stiff")),
        "solver_rtol": fields.limit("solver_rtol"),
        "solver_atol": fields.limit("solver_atol"),
        "max_steps": fields.count("max_steps", 1),
    }
    reactor = fields.choice("reactor", ("constant-volume", "constant-pressure"))
    return ModelProblem(model, settings.given, reactor, bool(fields.flag("amounts")), _given(solver))


def _runtimes(table: Fields, baseline_only: bool) -> list[Runtime]:
    runtimes = []
    for name in table.given:
        fields = table.table(name)
        fields.allow(("command", "pin"))
        fields.require("pin" if name in SOLVER_RUNTIMES and "command" not in fields else "command")
        runtimes.append(Runtime(name, fields.command("command"), fields.text("pin"), baseline_only))
    return runtimes


def _audit(fields: Fields) -> Audit:
    fields.allow(("reference", *_OVERLAY_KEYS, *_MODEL_KEYS))
    if "reference" in fields and "model" in fields:
        raise fields.error("the overlay has a reference and a model", "give one of them")
    keywords = {
        "variables": fields.texts("variables") if "variables" in fields else None,
        "window": fields.interval("window"),
        "time_tolerance": fields.limit("time_tolerance"),
        "allow_non_finite": fields.texts("allow_non_finite"),
        "checks": fields.text("checks"),
        "bitwise": fields.flag("bitwise"),
        "rtol": _by_pattern(fields, "rtol"),
        "atol": _by_pattern(fields, "atol"),
    }
    return Audit(fields.text("reference"), _problem(fields), _given(keywords))


def _by_pattern(fields: Fields, key: str) -> object:
    if not isinstance(fields.given.get(key), dict):
        return fields.limit(key)
    return {pattern: fields.table(key).limit(pattern) for pattern in fields.given[key]}


def _exact(fields: Fields) -> dict[str, Any]:
    kinds = ("riemann", "chapman_jouguet", "function")
    fields.allow(kinds)
    if len(fields.given) != 1:
        raise fields.error("there must be exactly one exact solution", f"give one of {listed(kinds)}")
    [kind] = fields.given
    if kind == "function":
        return {
            kind: fields.get(
                kind, lambda value: re.fullmatch(r".+\.py:\w+", str(value)), "write file.py:name"
            )
        }
    own = fields.table(kind)
    states, number = (("left", "right"), "x0") if kind == "riemann" else (("fresh",), "heat_release")
    own.allow((*states, number, "gamma"))
    own.require(*states, number)
    numbers = _given({number: own.number(number), "gamma": own.number("gamma")})
    return {kind: {key: own.numbers(key, 3) for key in states} | numbers}


def _check_extent(gate: Gate, fields: Fields) -> None:
    extent, solves = gate.extent, gate.side.problem or (gate.baseline_side and gate.baseline_side.problem)
    if gate.axis is None and (extent.span or "riemann" in gate.exact):
        raise fields.error("span and riemann are for profiles", 'give the gate axis = "x"')
    if gate.axis is not None and solves:
        raise fields.error("a model is solved in time, so it has no axis", "drop axis", "axis")
    needed = ["t_end", "points"] if solves else ["t_end"] if gate.exact.keys() - {"chapman_jouguet"} else []
    needed += ["span"] if gate.axis is not None and gate.baseline is None else []
    if missing := [key for key in needed if key not in fields]:
        raise fields.error(f"the gate lacks {listed(missing)}", "state what the run must cover")
    start = extent.t_start if extent.t_start is not None or not solves else 0.0
    if start is not None and extent.t_end is not None and not start < extent.t_end:
        raise fields.error("t_end is not after the start", "move one of them", "t_end")


def _check_uses(gate: Gate, fields: Fields) -> None:
    if gate.exact and all(quantity.exact is None for quantity in gate.quantities):
        raise fields.error("no quantity uses the exact solution", "give one exact = true", "exact")
    if gate.inputs and gate.baseline is None:
        raise fields.error(
            "inputs are recorded in a baseline, and there is none", "add [gate.baseline]", "inputs"
        )
    recorded = gate.baseline_side or gate.side
    for runtime in gate.runtimes:
        if sum(other.name == runtime.name for other in gate.runtimes) > 1:
            raise fields.error(f"the runtime {runtime.name} is given twice", "keep one", "runtime")
        if not (runtime.command or recorded.problem or (gate.side.problem and not runtime.baseline_only)):
            cause = f"{runtime.name} is pinned, but no model is solved here"
            raise fields.error(cause, "give a command that prints its version", "runtime", runtime.name)
        if runtime.command and runtime.name in SOLVER_RUNTIMES and (recorded.problem or gate.side.problem):
            cause = f"{runtime.name} names what the model is solved with"
            raise fields.error(cause, "drop the command, or choose another name", "runtime", runtime.name)
        if runtime.pin is None and gate.baseline is None:
            cause = f"the runtime {runtime.name} has neither a pin nor a baseline to match"
            raise fields.error(cause, "give it a pin", "runtime", runtime.name)


def _check_files(gate: Gate, fields: Fields) -> None:
    same, other, results = gate.is_same_file, gate.baseline_side, gate.side.results
    if other is not None and other.run and not gate.side.run and same(other.results, results):
        cause = "the baseline's command writes the results under test, so they would be held to themselves"
        raise fields.error(cause, "give [gate.baseline] results of its own", "baseline")
    if gate.audit is not None and same(gate.audit.reference, results):
        raise fields.error(
            "the overlay's reference is the results under test", "name another file", "overlay"
        )
    sides = [side for side in (gate.side, other) if side is not None]
    kept = [
        os.path.basename(gate.file),
        *gate.inputs,
        *(side.problem.model for side in sides if side.problem),
    ]
    clashes = [
        gate.baseline for path in (*kept, *(side.results for side in sides)) if same(gate.baseline, path)
    ]
    clashes += [side.results for side in sides for path in kept if side.run and same(side.results, path)]
    if clashes:
        raise fields.error(
            f"{quoted(clashes[0])} would be overwritten, and has another use", "name another file"
        )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
