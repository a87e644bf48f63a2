"""Makes one gate's baseline."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError, read_bytes
from verifier.base.tolerance import Tolerance
from verifier.jobs.gates.baseline_file import (
    StoredBaseline,
    changes,
    definitions_of,
    file_hash,
    hashes_of,
    read_baseline,
    script_hashes,
)
from verifier.jobs.gates.grids import GridAxis, axes_of, check_extent, check_grid, relative_rounding
from verifier.jobs.gates.judging import Judge
from verifier.jobs.gates.measuring import Measurer
from verifier.jobs.gates.outcomes import finding_of
from verifier.jobs.gates.reductions import Measured
from verifier.jobs.gates.results import Results
from verifier.jobs.gates.runtimes import off_pin
from verifier.jobs.gates.sources import Producer, Solving
from verifier.jobs.gates.spec import Gate, Quantity
from verifier.jobs.gates.user_code import guarded
from verifier.report.baselines import BaselineResult


def record(
    gate: Gate,
    solving: Solving,
    dry_run: bool,
    show: Callable[[BaselineResult], None],
    sentinels: Collection[str],
) -> BaselineResult:
    """`show` gets the changes before the file is touched."""
    path = gate.path(gate.baseline or "")
    try:
        old, problem = _existing(gate, path)
        with ExitStack() as unless_written:
            if old is not None and gate.audits_baseline_run:
                _keep_reference(gate, old, unless_written)
            with guarded(gate, sentinels):
                new, notes = _measured(gate, solving, old)
            if problem:
                notes.append(f"{problem}; a copy stays as {path}.replaced")
            changed = _changes(old, new)
            action = "replaced" if problem or (old and changed) else "unchanged" if old else "created"
            result = BaselineResult(gate.name, path, action, changed, tuple(notes))
            show(result)
            if not dry_run:
                if problem:
                    _write(f"{path}.replaced", read_bytes(path))
                if action != "unchanged":
                    _write(path, new.text().encode())
                unless_written.pop_all()
        return result
    except (Exception, SystemExit) as error:
        finding = replace(finding_of(error, gate.name), severity="error")
        return BaselineResult(gate.name, path, "refused", findings=(finding,))


def _keep_reference(gate: Gate, old: StoredBaseline, undo: ExitStack) -> None:
    """While the old baseline stands, the overlay needs the very run that it was made from."""
    assert gate.baseline_side is not None
    path = gate.path(gate.baseline_side.results or "")
    if gate.baseline_side.run and os.path.isfile(path) and file_hash(path) == old.results:
        undo.callback(_write, path, read_bytes(path))


def _changes(old: StoredBaseline | None, new: StoredBaseline) -> tuple[str, ...]:
    if old is not None:
        return tuple(changes(old.document(), new.document()))
    return (
        *(f"{name} = {one.value!r}" for name, one in new.values.items()),
        *(f"under {name} {one.version}" for name, one in new.runtimes.items()),
    )


def _existing(gate: Gate, path: str) -> tuple[StoredBaseline | None, str]:
    """The baseline to be replaced, or what is wrong with the file in its place."""
    try:
        return read_baseline(gate) if os.path.lexists(path) else None, ""
    except VerifierError as error:
        return None, error.cause if os.path.exists(path) else ""


def _measured(gate: Gate, solving: Solving, old: StoredBaseline | None) -> tuple[StoredBaseline, list[str]]:
    side = gate.baseline_side or gate.side
    producer = Producer(gate, side, solving, old.runtimes if old else {}, for_baseline=True)
    _refuse_other_runtimes(gate, producer)
    hashes, scripts = hashes_of(gate), script_hashes(gate)
    results = producer.results()
    _refuse_other_runtimes(gate, producer)  # a solve may have fallen back to another device
    if changed := list(changes(hashes, hashes_of(gate))):
        raise VerifierError(f"an input changed during the run: {changed[0]}", "list only files that it reads")
    check_extent(gate, results)
    if results.padded and gate.extent.t_end is None:
        raise VerifierError("the run ends in rows of inf, so its solver may have given up", "state t_end")
    grid = {
        name: GridAxis(points, relative_rounding(results, points))
        for name, points in axes_of(gate, results).items()
    }
    check_grid(gate, results, grid, "a baseline needs every profile on the same points")
    held = [quantity for quantity in gate.quantities if quantity.reference == "baseline"]
    made_by = side.definition | (solving.keywords(side.problem) if side.problem else {})
    baseline = StoredBaseline(
        values={quantity.name: _value(quantity, results) for quantity in held},
        definitions=definitions_of(gate),
        grid=grid,
        hashes=hashes,
        scripts=dict(sorted(scripts.items() & script_hashes(gate).items())),  # the others are its outputs
        results=file_hash(gate.path(side.results)) if side.results else None,
        runtimes=producer.runtimes,
        made_by=made_by,
    )
    return baseline, list(_notes(gate, baseline, results))


def _refuse_other_runtimes(gate: Gate, producer: Producer) -> None:
    if wrong := list(off_pin(gate, producer.runtimes, producer.side, True)):
        cause = f"this is {'; '.join(wrong)}"
        raise VerifierError(cause, "make the baseline under the pinned runtime, or change the pin")


def _value(quantity: Quantity, results: Results) -> Measured:
    try:
        return Measurer(quantity, results, doubting=True).measure()
    except VerifierError as error:
        error.cause = f"{quantity.name}: {error.cause}"
        raise


def _notes(gate: Gate, baseline: StoredBaseline, results: Results) -> Iterator[str]:
    judge = Judge(gate, results, baseline.values)
    for quantity in gate.quantities:
        if quantity.reference != "baseline":
            if (finding := judge.judge(quantity)[1]) is not None and finding.severity == "fail":
                yield f"the baseline's own run misses a known answer: {finding.message}"
            continue
        value, doubt = baseline.values[quantity.name]
        if not quantity.bitwise and doubt > Tolerance(quantity.rtol, quantity.atol).limit(value):
            yield f"{quantity.name} was saved with {results.rounding()}, which may be too few for its limit"
    if gate.runtimes and not (side := gate.baseline_side or gate.side).run and side.results:
        yield f"{side.results} was not made by this command, so its runtimes are taken to be the present ones"


def _write(path: str, data: bytes) -> None:
    with atomic_file(path) as stream:
        stream.write(data)
