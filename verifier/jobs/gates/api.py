"""`verifier gate` and `verifier baseline`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from verifier.base.errors import VerifierError
from verifier.base.provenance import provenance
from verifier.base.tolerance import non_negative_number
from verifier.base.verdict import Verdict
from verifier.base.wording import listed, quoted
from verifier.checks.patterns import matching
from verifier.jobs.gates.gate_file import read_gates, selected
from verifier.jobs.gates.outcomes import finding_of
from verifier.jobs.gates.recording import record
from verifier.jobs.gates.running import GateRun
from verifier.jobs.gates.sources import Solving
from verifier.jobs.gates.spec import BrokenGate, Gate, Quantity
from verifier.jobs.gates.user_code import guarded
from verifier.report.baselines import BaselineResult, BaselinesReport
from verifier.report.gates import GateResult, GatesReport, gates_report
from verifier.runtime.backend import BackendName, choose_backend


def gate(
    file: str | os.PathLike[str],
    names: str | Iterable[str] = (),
    *,
    rtol: float | Mapping[str, float] | None = None,
    atol: float | Mapping[str, float] | None = None,
    bitwise: bool = False,
    strict: bool = False,
    backend: BackendName = "auto",
    solver_rtol: float | None = None,
    solver_atol: float | None = None,
) -> GatesReport:
    """Run the named gates of a gate file, or all of them. No baseline is ever written.

    `rtol` and `atol` replace the file's, for all quantities or by patterns of their names. `strict` makes
    warnings failures.
    """
    began, path = time.perf_counter(), os.fspath(file)
    if bitwise and (rtol is not None or atol is not None):
        raise VerifierError("--bitwise allows no tolerance", "drop it, or the tolerances")
    solving, every = _solving(backend, solver_rtol, solver_atol), read_gates(path)
    gates, notes = selected(every, names, path), []
    for key, given in (("rtol", rtol), ("atol", atol)):
        by_pattern = {} if given is None else given if isinstance(given, Mapping) else {"*": given}
        for pattern, value in sorted(by_pattern.items(), key=lambda pair: pair[0] != "*"):
            gates = _with_tolerance(gates, key, pattern, non_negative_number(value, f"--{key}"))
            notes.append(f"--{key} {value:g} replaces the gate file's for {pattern}")
    if bitwise:
        gates = [_changed(one, "*", lambda quantity: replace(quantity, bitwise=True)) for one in gates]
    sentinels = _sentinels(every)

    def result(one: Gate | BrokenGate) -> GateResult:
        if isinstance(one, BrokenGate):
            return GateResult(
                one.name, Verdict.ERROR, None, path, findings=(finding_of(one.error, one.name),)
            )
        with guarded(one, sentinels):
            return GateRun(one, solving, strict, bitwise).result()

    results = [result(one) for one in gates]
    facts = {**provenance(), "gate_file": path, "seconds": time.perf_counter() - began}
    return gates_report(results, sentinels, backend, notes, facts)


def baseline(
    file: str | os.PathLike[str],
    names: str | Iterable[str] = (),
    *,
    dry_run: bool = False,
    show: Callable[[str], object] | None = None,
    backend: BackendName = "auto",
    solver_rtol: float | None = None,
    solver_atol: float | None = None,
) -> BaselinesReport:
    """Make the baselines of the named gates, or of all that have one. True only if all were made.

    `show` gets each baseline's changes as text, before its file is replaced. `dry_run` replaces none.
    """
    path = os.fspath(file)
    solving, every = _solving(backend, solver_rtol, solver_atol), read_gates(path)
    gates, sentinels = selected(every, names, path), _sentinels(every)
    without = [one.name for one in gates if isinstance(one, Gate) and one.baseline is None]
    if len(without) == len(gates):
        raise VerifierError(
            f"no quantity of {listed(without)} needs a baseline", "run verifier gate", path=path
        )

    def announce(result: BaselineResult) -> None:
        if show is not None:
            show(result.changes_text(sentinels))

    results = [
        record(one, solving, dry_run, announce, sentinels)
        if isinstance(one, Gate)
        else BaselineResult(one.name, path, "refused", findings=(finding_of(one.error, one.name),))
        for one in gates
        if one.name not in without
    ]
    return BaselinesReport(tuple(results), dry_run, sentinels)


def _sentinels(gates: Iterable[Gate | BrokenGate]) -> tuple[str, ...]:
    return tuple(one.sentinel for one in gates if one.sentinel)


def _solving(backend: str, solver_rtol: float | None, solver_atol: float | None) -> Solving:
    if backend not in ("auto", "cpu"):
        choose_backend(backend)  # one that is not there is an error, whether or not a gate solves
    return Solving(backend, solver_rtol, solver_atol)


def _with_tolerance(
    gates: list[Gate | BrokenGate], key: str, pattern: str, value: float
) -> list[Gate | BrokenGate]:
    names = {quantity.name: None for one in gates if isinstance(one, Gate) for quantity in one.quantities}
    if names and not matching(pattern, names):
        raise VerifierError(f"--{key} {quoted(pattern)} matches no quantity", f"they are {listed(names)}")

    def loosened(quantity: Quantity) -> Quantity:
        rtol, atol = (0.0, 0.0) if quantity.bitwise else (quantity.rtol, quantity.atol)
        rtol, atol = (value, atol) if key == "rtol" else (rtol, value)
        return replace(quantity, rtol=rtol, atol=atol, bitwise=False)

    return [_changed(one, pattern, loosened) for one in gates]


def _changed(
    one: Gate | BrokenGate, pattern: str, change: Callable[[Quantity], Quantity]
) -> Gate | BrokenGate:
    if isinstance(one, BrokenGate):
        return one
    quantities = [change(own) if matching(pattern, [own.name]) else own for own in one.quantities]
    return replace(one, quantities=tuple(quantities))
