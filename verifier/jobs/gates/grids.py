"""Whether a run covers what its gate states, on the grid that its baseline had."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from verifier.jobs.gates.outcomes import Unmeasurable
from verifier.jobs.gates.results import Results
from verifier.jobs.gates.spec import Gate
from verifier_kernels.ops import Array

# Two programs that compute one grid differ in its last bits, the more so if they add up steps.
_ARITHMETIC = 1e-10
_MOST_OF_A_STEP = 0.25
_GAP = 4.5  # times both steps beside it. Mesh refinement changes steps by 2 or 4


class GridAxis(NamedTuple):
    points: Array
    rounding: float = 0.0  # relative: how far saving may have moved them


def is_even(points: Array) -> bool:
    even = np.linspace(points[0], points[-1], len(points))
    return bool((abs(points - even) <= _ARITHMETIC / 100 * abs(even)).all())


def axes_of(gate: Gate, results: Results) -> dict[str, Array]:
    """By the names that a baseline gives them. Of several profiles, the last one's."""
    if gate.axis is None:
        return {"time": results.frames[0].axis}
    times = results.profile_times
    return {"position": results.frames[-1].axis} | ({"time": times} if len(times) else {})


def differences(results: Results, points: Array, wanted: GridAxis) -> Array:
    """Flags the points that are not the wanted ones. Only a miss has the file's digits looked at."""
    apart, size = abs(points - wanted.points), abs(wanted.points)
    slack, most = _ARITHMETIC * size, np.full(len(points), np.inf)
    if len(steps := np.diff(wanted.points)) and (steps > 0).any():
        # Each point's nearer neighbour, which is also the scale of a point near 0.
        steps = np.pad(np.where(steps > 0, steps, steps[steps > 0].min()), 1, mode="edge")
        step = np.minimum(steps[:-1], steps[1:])
        slack, most = slack + _ARITHMETIC * step, _MOST_OF_A_STEP * step
    if (apart > np.minimum(slack, most)).any():
        slack = slack + wanted.rounding * size + results.errors(points)
    return apart > np.minimum(slack, most)


def index_of(results: Results, points: Array, wanted: float) -> int | None:
    """The last point that is the wanted one, but for rounding."""
    place = len(points) - 1 - int(abs(points - wanted)[::-1].argmin())
    moved = np.where(points == points[place], wanted, points)
    return None if differences(results, points, GridAxis(moved))[place] else place


def check_extent(gate: Gate, results: Results) -> None:
    extent, times = gate.extent, axes_of(gate, results).get("time")
    if times is not None:
        for wanted, end, word in ((extent.t_start, 0, "starts"), (extent.t_end, -1, "ends")):
            place = None if wanted is None else index_of(results, times, wanted)
            if wanted is not None and (place is None or times[place] != times[end]):
                cause = f"the run {word} at t={times[end]:.10g}, and the gate says {wanted:.10g}"
                raise Unmeasurable("coverage", cause)
    for frame in results.frames:
        points = frame.axis
        which = "the run" if frame.time is None else f"the profile at t={frame.time:.10g}"
        if extent.points not in (None, len(points)):
            raise Unmeasurable(
                "coverage", f"{which} has {len(points):,} points, and the gate says {extent.points:,}"
            )
        if extent.span is not None and not _spans(points, *extent.span):
            covered = f"{which} covers {gate.axis}={points[0]:.10g} to {points[-1]:.10g}"
            raise Unmeasurable(
                "coverage", f"{covered}, and the gate's span is {extent.span[0]:g} to {extent.span[1]:g}"
            )
        if extent.span is not None and extent.points is None and (gap := _gap(points)) is not None:
            cause = f"{which} has nothing between {gate.axis}={points[gap]:.10g} and {points[gap + 1]:.10g}"
            raise Unmeasurable("coverage", cause, "if the mesh is meant so, state points", "inconclusive")
    if gate.axis is None and times is not None and extent.points is not None:
        even = np.linspace(times[0], times[-1], len(times))
        if differences(results, times, GridAxis(even, _end_rounding(results, times))).any():
            raise Unmeasurable("coverage", "the run's times are not evenly spaced, as points says")
    if results.padded and extent.t_end is None and gate.baseline is None:
        cause = "the run ends in rows of inf, so its solver may have given up"
        raise Unmeasurable("coverage", cause, "state t_end in the gate", "inconclusive")


def check_grid(gate: Gate, results: Results, grid: dict[str, GridAxis], remedy: str) -> None:
    own = axes_of(gate, results)
    if own.keys() != grid.keys():
        raise Unmeasurable("grid", "only one of the run and the baseline has times", remedy, "error")
    if "time" in grid:
        _check_axis("t", results, own["time"], grid["time"], remedy)
    for frame in results.frames if gate.axis is not None else ():
        _check_axis(gate.axis or "", results, frame.axis, grid["position"], remedy)


def _check_axis(name: str, results: Results, points: Array, wanted: GridAxis, remedy: str) -> None:
    shared = min(len(points), len(wanted.points))
    off = differences(results, points[:shared], wanted._replace(points=wanted.points[:shared]))
    if len(points) == len(wanted.points) and not off.any():
        return
    if len(points) < len(wanted.points) and not off.any():
        cause = f"the run is cut short: it ends at {name}={points[-1]:.10g}, after {shared:,} points"
        raise Unmeasurable("coverage", f"{cause}, and the baseline at {wanted.points[-1]:.10g}")
    counts = f"it has {len(points):,} points, and the baseline {len(wanted.points):,}"
    cause = f"the run is on another grid: {counts}"
    if off.any():
        place = int(off.argmax())
        here, there = float(points[place]), float(wanted.points[place])
        cause += f"; point {place + 1:,} is at {name}={here!r}, not {there!r}"
    raise Unmeasurable("grid", cause, remedy, "error")


def relative_rounding(results: Results, points: Array) -> float:
    sizes = abs(points)
    return float((results.errors(points)[sizes > 0] / sizes[sizes > 0]).max(initial=0))


def _end_rounding(results: Results, points: Array) -> float:
    return 0.0 if is_even(points) else relative_rounding(results, points[[0, -1]])


def _gap(points: Array) -> int | None:
    """The point before a hole, such as one process's missing part leaves."""
    steps = np.pad(np.diff(points), 1)
    holes = np.flatnonzero(steps[1:-1] > _GAP * np.maximum(steps[:-2], steps[2:]))
    return int(holes[0]) if len(points) > 2 and len(holes) else None


def _spans(points: Array, low: float, high: float) -> bool:
    """The outer points may be the ends, or the centres of the cells there."""
    if len(points) < 2:
        return False
    reach = 0.75 * (points[1] - points[0]), 0.75 * (points[-1] - points[-2])
    return bool(abs(points[0] - low) <= reach[0] and abs(points[-1] - high) <= reach[1])
