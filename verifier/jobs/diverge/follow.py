"""Solves the model with each tier's own derivatives, and compares the tiers all along both trajectories."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import integrate

from verifier.ir.breakpoints import find_breakpoints
from verifier.ir.code import Node
from verifier.ir.model import Model
from verifier.jobs.diverge.causes import is_inherited
from verifier.jobs.diverge.pairing import TierSide
from verifier.jobs.diverge.scan import DivergenceScanner, ScanResult, Spot
from verifier.solving.interface import step_too_small, too_many_steps
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.other_version import OtherVersion
from verifier.tiers.tier import States
from verifier_kernels.ops import Array

Stretch = tuple[Array, Callable[[Array], Array]]  # times within one step, and the states at any such times

_FEWEST_STEPS = 250
_POINTS_A_STEP = 4
_STEPS_A_BATCH = 64
_WAYS = 65  # into which each round of narrowing splits the interval


class _Stalled(Exception):
    pass


@dataclass
class Follower:
    scanner: DivergenceScanner
    start: States
    t_end: float
    rtol: float
    atol: float | None
    most_steps: int

    def run(self, notes: list[str]) -> tuple[ScanResult, list[str]]:
        """With the reasons why trajectories ended early."""
        pairing = self.scanner.pairing
        rates = [Node("out", entry=row) for row in pairing.program.rate_rows]
        drivers = [side for side in pairing.sides if all(rate in side.rows for rate in rates)]
        for side in (side for side in pairing.sides if side not in drivers):
            notes.append(f"{side.tier.label} lacks some derivatives, so it has no trajectory of its own")
        whole, stalls, end = ScanResult(), [], self.t_end
        for side in drivers[: 2 if rates else 1] or [TierSide(Interpreter(pairing.program), pairing.program)]:
            own = ScanResult()
            try:
                self._along(self._stretches(side, np.array([side.rows[rate] for rate in rates]), end), own)
            except _Stalled as stall:
                stalls.append(f"the trajectory of {side.tier.label} ends early: {stall}")
            if own.divergence is not None and (whole.divergence is None or own.divergence.state.t[0] < end):
                whole.divergence, end = None, float(own.divergence.state.t[0])
            whole.absorb(own)
            if end == self.start.t[0]:
                break
        return whole, stalls

    def _at(self, times: Array, y: Array) -> States:
        return replace(self.start, t=times, y=y)

    def _along(self, stretches: Iterator[Stretch], outcome: ScanResult) -> None:
        """A difference that grows from nothing can pass the tolerance in a consequence before it does in its
        cause. So after one that is only inherited, the earlier blocks are watched a little longer.
        """
        agreed, rows, latest = float(self.start.t[0]), None, self.t_end
        for batch in _batches(stretches):
            times = np.concatenate([own for own, _ in batch])
            steps = [dense for own, dense in batch for _ in own]
            states = self._at(times, np.hstack([dense(own) for own, dense in batch]))
            while True:
                found = self.scanner.one(states, rows)
                if (spot := found.divergence) is None:
                    break
                before = float(times[spot.number - 1]) if spot.number else agreed
                spot = self._narrowed(steps[spot.number], before, spot, rows)._replace(number=spot.number)
                if spot.state.t[0] > latest:
                    return
                if rows is None:
                    found.divergence, latest = spot, spot.state.t[0] + self._longest_step
                    outcome.absorb(found)
                else:
                    outcome.divergence = spot._replace(number=outcome.states - 1)
                if not is_inherited(self.scanner.pairing, spot):
                    return
                rows = spot.row
            if rows is None:
                outcome.absorb(found)
            if (agreed := float(times[-1])) > latest:
                return

    @property
    def _longest_step(self) -> float:
        return float(self.t_end - self.start.t[0]) / _FEWEST_STEPS

    def _narrowed(self, dense: Callable[[Array], Array], agreed: float, spot: Spot, rows: int | None) -> Spot:
        """Down to neighbouring doubles, or to 2^-96 of the step."""
        for _ in range(16):
            times = np.unique(np.linspace(agreed, spot.state.t[0], _WAYS + 1))[1:-1]
            if not len(times):
                break
            earlier = self.scanner.one(self._at(times, dense(times)), rows).divergence
            spot, agreed = (
                earlier or spot,
                float([agreed, *times][len(times) if earlier is None else earlier.number]),
            )
        return spot

    def _stretches(self, side: TierSide, rows: Array, end: float) -> Iterator[Stretch]:
        t, y, steps = float(self.start.t[0]), self.start.y[:, 0], 0
        names = [f"d({name})/dt" for name in self.scanner.pairing.program.model.states]
        sizes = abs(y[y != 0])
        scale = self.scanner.pairing.program.model.atol_scale or 1e-4 * min(1.0, sizes.min(initial=1.0))
        atol = self.atol or self.rtol * scale
        for stop in [*(jump for jump in self._jumps() if t <= jump < end), end]:

            def held(times: Array, y: Array = y) -> Array:
                return np.repeat(y[:, None], len(times), axis=1)

            def rates(t: float, y: Array, stop: float = stop) -> Array:
                return side.values(self._at(np.full(y.shape[1], min(t, stop)), y), rows, names)

            def jacobian(t: float, y: Array, rates: Callable[..., Array] = rates) -> Array:
                shifts = (y + 2.0**-26 * np.maximum(abs(y), atol / self.rtol)) - y
                shifted = rates(t, np.column_stack([y, y[:, None] + np.diag(shifts)]))
                return np.nan_to_num((shifted[:, 1:] - shifted[:, :1]) / shifts, nan=0, posinf=0, neginf=0)

            yield np.array([t]), held
            if not len(y) or stop - t <= 2.0**-46 * abs(stop) + 1e-290:  # nothing changes
                yield np.unique(np.linspace(t, stop, _FEWEST_STEPS * _POINTS_A_STEP)), held
            else:
                if not (np.isfinite(y).all() and np.isfinite(rates(t, y[:, None])).all()):
                    raise _Stalled(step_too_small(t))
                solver = integrate.LSODA(
                    lambda t, y, rates=rates: rates(t, y[:, None])[:, 0],
                    *(t, y, stop),
                    rtol=max(self.rtol, 2.3e-14),
                    atol=atol,
                    max_step=self._longest_step,
                    jac=jacobian,
                )
                while solver.status == "running":
                    if (steps := steps + 1) > self.most_steps:
                        raise _Stalled(too_many_steps(t, self.most_steps))
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")  # a failure is reported
                        solver.step()
                    if solver.status == "failed" or not solver.t > t or not np.isfinite(solver.y).all():
                        raise _Stalled(step_too_small(t))
                    yield np.linspace(t, solver.t, _POINTS_A_STEP + 1)[1:], solver.dense_output()
                    t, y = solver.t, solver.y.copy()
            t = float(np.nextafter(stop, np.inf))

    def _jumps(self) -> list[float]:
        """Of either version: the last time before each switch, so that no pulse is stepped over."""
        pairing = self.scanner.pairing
        versions: list[tuple[Model, States]] = [(pairing.program.model, self.start)]
        if isinstance(other := pairing.sides[1].tier, OtherVersion):
            versions.append((other.program.model, other.translated(self.start)))
        found: set[float] = set()
        for model, start in versions:
            times, problems = find_breakpoints(model, start.p, start.t, np.array([self.t_end]), start.y)
            if problems:
                raise _Stalled(problems[0])
            found.update(times[:, 0].tolist(), model.jumps, np.nextafter(model.jumps, -np.inf).tolist())
        return sorted(found)


def _batches(stretches: Iterator[Stretch]) -> Iterator[list[Stretch]]:
    """What was solved before a stall is still compared."""
    batch: list[Stretch] = []
    try:
        for count, stretch in enumerate(stretches):
            batch.append(stretch)
            if count % _STEPS_A_BATCH == 0:
                yield batch
                batch = []
    except _Stalled:
        yield from [batch] * bool(batch)
        raise
    yield from [batch] * bool(batch)
