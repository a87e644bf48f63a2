"""A gate's results in memory: one time series, or profiles along an axis at one or more times."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.spelling import match_names
from verifier.base.wording import listed, nearest, quoted
from verifier.checks.spec import Bundle, CheckSet, Finiteness, TimeOrder
from verifier.compare.runs import RunReader
from verifier.jobs.gates.outcomes import Unmeasurable
from verifier.jobs.gates.spec import Gate
from verifier.results.inputs import InputFile, expand
from verifier.results.names import time_candidates
from verifier.results.precision import Rounding, rounding_of
from verifier.results.snapshot_line import Expectation
from verifier.runtime.numpy_backend import NumpyBackend
from verifier_kernels.ops import Array


@dataclass(frozen=True, eq=False)
class Frame:
    """Values along the axis, which ascends."""

    axis: Array
    values: Array  # (names, points)
    lines: Array | None  # None for a solve
    time: float | None = None  # of a profile, where the file says

    def line(self, point: int) -> int | None:
        return None if self.lines is None else int(self.lines[point])


@dataclass(frozen=True, eq=False)
class Results:
    axis_name: str
    names: tuple[str, ...]
    frames: tuple[Frame, ...]
    rounding: Callable[[], Rounding | None] = lambda: None  # reads the file again, so it waits for a miss
    padded: bool = False  # by rows of `inf`, as a solver that gave up leaves them

    @property
    def points(self) -> int:
        return sum(len(frame.axis) for frame in self.frames)

    @property
    def profile_times(self) -> Array:
        return np.array([frame.time for frame in self.frames if frame.time is not None])

    def column(self, variable: str) -> int:
        """Its place, provided that all of it is finite."""
        if (name := match_names([variable], self.names).get(variable)) is None:
            remedy = f"they have {listed(nearest(variable, self.names))}"
            raise VerifierError(f"the results have no variable {quoted(variable)}", remedy)
        place = self.names.index(name)
        for frame in self.frames:
            if not (finite := np.isfinite(frame.values[place])).all():
                point = int(finite.argmin())
                cause = f"{name} is {frame.values[place, point]} at {self.axis_name}={frame.axis[point]:.10g}"
                raise Unmeasurable("non_finite", cause, line=frame.line(point))
        return place

    def not_finite(self) -> Iterator[str]:
        finite = np.all([np.isfinite(frame.values).all(axis=1) for frame in self.frames], axis=0)
        return (name for name, is_finite in zip(self.names, finite, strict=True) if not is_finite)

    def errors(self, values: Array) -> Array:
        """How far saving may have moved these values."""
        return (self.rounding() or Rounding()).series_error(values)


def read_results(gate: Gate, path: str) -> Results:
    source, species = _source(path), gate.species or None
    expected = Expectation(species, species, time_name=gate.axis or gate.time_column)
    checks = CheckSet((Finiteness(), TimeOrder()), Bundle(()), species, species)
    backend = NumpyBackend("")
    with backend.scope():
        read = RunReader(checks, expected, backend).read({0: source})
    [piece] = read.pieces
    if piece.error is not None:
        raise piece.error
    if not read.runs:
        raise VerifierError("the file holds no snapshots", "write it again", path=path)
    runs = read.runs
    axis, values, lines = (
        np.concatenate([getattr(run, key) for run in runs], -1) for key in ("times", "values", "lines")
    )
    whole = Frame(axis, values, lines)
    names, frames = runs[0].names, [whole]
    if gate.axis is not None and (places := time_candidates(names, gate.time_column)):
        frames = _profiles(whole, whole.values[places[0]])
    elif gate.axis is not None and gate.time_column is not None:
        raise VerifierError(
            f"there is no column {quoted(gate.time_column)}", "correct time_column", path=path
        )
    elif len(runs) > 1:
        remedy = "a gate reads one run" + "; give each profile its time, in a column t" * (
            gate.axis is not None
        )
        raise VerifierError(
            f"the file holds {len(runs):,} runs", remedy, path=path, line=int(runs[1].lines[0])
        )
    for frame in frames:
        _check_order(gate.axis or "t", frame.axis, frame, repeats=gate.axis is None)
    rounding = cache(lambda: rounding_of(source, expected))
    return Results(gate.axis or "t", names, tuple(frames), rounding, piece.padding > 0)


def _source(path: str) -> InputFile:
    if os.path.exists(path) and not os.path.isfile(path):
        raise VerifierError("this is not a plain file", "a gate reads one file of results", path=path)
    if not os.path.exists(path):
        raise VerifierError("there is no such file", "make it, or give the gate a run that does", path=path)
    return expand([os.path.join(os.curdir, path) if path == "-" else path], [])[0]


def _profiles(whole: Frame, times: Array) -> list[Frame]:
    _check_order("t", times, whole, repeats=True)
    edges = [0, *(np.flatnonzero(times[1:] != times[:-1]) + 1).tolist(), len(times)]
    assert whole.lines is not None
    return [
        replace(
            whole,
            axis=whole.axis[own],
            values=whole.values[:, own],
            lines=whole.lines[own],
            time=float(times[own][0]),
        )
        for own in map(slice, edges, edges[1:])
    ]


def _check_order(name: str, axis: Array, frame: Frame, repeats: bool) -> None:
    if not (finite := np.isfinite(axis)).all():
        point = int(finite.argmin())
        raise Unmeasurable("non_finite", f"{name} is {axis[point]}", line=frame.line(point))
    if (back := axis[1:] < axis[:-1] if repeats else axis[1:] <= axis[:-1]).any():
        point = int(back.argmax()) + 1
        cause = f"{name} does not ascend: {axis[point]:.10g} follows {axis[point - 1]:.10g}"
        raise Unmeasurable("time_order", cause, line=frame.line(point))
