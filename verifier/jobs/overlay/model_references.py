"""References solved from the model, for each member at its own times, with an estimate of their own error."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from verifier.errors import VerifierError
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.jobs.ensemble import Block, EnsembleSolver, SolverOptions
from verifier.jobs.overlay.member_settings import MemberSettings
from verifier.jobs.overlay.pairing import Ledger, Pair, time_slack
from verifier.jobs.overlay.reference_error import dispute, settle
from verifier.jobs.overlay.rules import Rules
from verifier.jobs.overlay.run import Run
from verifier.results.inputs import Source
from verifier.results.names import match_names
from verifier.runtime.backend import Backend
from verifier.snapshots import MemberLabel
from verifier.wording import listed
from verifier_kernels.ops import Array

_FIRST_RTOL, _LOOSEST_RTOL, _TIGHTEST_RTOL = 1 / 25, 4e-6, 1e-14  # the first is a share of the comparison's
_TIGHTENING = 12
_CELLS_A_GROUP = 1 << 22
_OTHER_FORM = re.compile(r"\[(.*)\]|amount\((.*)\)|[XY]_(.*)")


@dataclass
class _Plan:
    """For runs with the same columns and the same names set."""

    variables: tuple[str, ...]
    columns: list[int]
    missing: list[str]
    from_snapshot: dict[str, int]  # initial values that nothing else gives, and their columns


class ModelReferences:
    def __init__(
        self,
        model: Model,
        settings: MemberSettings,
        start: float | None,
        rules: Rules,
        options: SolverOptions,
        members: int,
        backend: Backend,
    ) -> None:
        if rules.bitwise or rules.time_tolerance:
            raise VerifierError(
                "--bitwise and --time-tolerance need --reference",
                "a solve has its own error, and the run's times",
            )
        if start is not None and not np.isfinite(start):
            raise VerifierError(f"--t-start is {start}", "give a finite time")
        self._model, self._settings, self._start, self._rules = model, settings, start, rules
        self._options, self._members, self._backend = options, members, backend
        self._wanted = None if rules.variables is None else rules.chosen(model.outputs, "the model")
        self._solvers: dict[tuple[tuple[str, ...], float, int, bool], EnsembleSolver] = {}
        self._locks = threading.Lock(), threading.Lock()  # so that no solve waits while SciPy is imported

    def pairing(
        self, files: Mapping[int, Mapping[MemberLabel, Run]], sources: Mapping[int, Source], ledger: Ledger
    ) -> Callable[[Sequence[Run]], Iterator[Pair]]:
        return partial(self._pairs, ledger, next(iter(files.get(0, ())), None))

    def _pairs(self, ledger: Ledger, first_member: object, runs: Sequence[Run]) -> Iterator[Pair]:
        sample = next((run for run in runs[:1] if (run.index, run.member) == (0, first_member)), None)
        groups: dict[tuple[tuple[str, ...], tuple[str, ...], int], list[tuple[Pair, dict[str, float]]]] = {}
        for run in runs:
            try:
                given = self._settings.of(run, self._model, ledger)
            except VerifierError as error:
                yield Pair(run).add("no_reference", "error", "reference", error.message, 0)
                continue
            length = 4 ** max(3, ((len(run.times) - 1).bit_length() + 1) // 2)  # few shapes for ragged runs
            groups.setdefault((run.names, tuple(sorted(given)), length), []).append((Pair(run), given))
        for (names, given_names, length), group in groups.items():
            size = max(1, _CELLS_A_GROUP // (length * max(len(names), len(self._model.states))))
            try:
                plan = self._plan(names, given_names, ledger.notes)
                for first in range(0, len(group), size):
                    self._solve(group[first : first + size], plan, length, ledger, sample)
            except VerifierError as error:
                for pair, _ in group:
                    pair.add("no_reference", "error", "reference", error.message)
            yield from (pair for pair, _ in group)

    def _plan(self, names: tuple[str, ...], given: tuple[str, ...], notes: dict[str, None]) -> _Plan:
        model = self._model
        if self._wanted is None:
            found = {theirs: own for own, theirs in match_names(names, model.variables).items()}
            required = [one.name for one in model.species] + [
                name for name in model.default_outputs if name in model.states
            ]
            present = set(map(_plain_name, found))
            missing = [name for name in dict.fromkeys(required) if _plain_name(name) not in present]
            if extra := [name for name in names if name not in found.values()]:
                notes[f"not in the model, so not compared: {listed(extra)}"] = None
        else:
            found = match_names(self._wanted, names)
            missing = [name for name in self._wanted if name not in found]
        if renamed := [f"{own} as {theirs}" for theirs, own in found.items() if own != theirs]:
            notes[f"columns matched by name: {listed(renamed)}"] = None
        from_snapshot = {}
        if isinstance(model.start, ScalarStart):
            unset = model.start.unset(given) & set(model.states)
            for own, theirs in match_names(names, model.settings).items():
                if (state := model.start.settable[theirs].output) in unset:
                    unset.remove(state)
                    from_snapshot[theirs] = names.index(own)
        if from_snapshot:
            notes[f"the initial values of {listed(from_snapshot)} come from each run's first snapshot"] = None
        return _Plan(tuple(found), [names.index(own) for own in found.values()], missing, from_snapshot)

    def _solve(
        self,
        group: list[tuple[Pair, dict[str, float]]],
        plan: _Plan,
        length: int,
        ledger: Ledger,
        sample: Run | None,
    ) -> None:
        """`sample` is the job's first run, if it is at hand: a second method solves that one too."""
        ready = [(pair, given) for pair, given in group if self._admit(pair, plan)]
        if not ready:
            return
        pairs = [pair for pair, _ in ready]
        counts = np.array([pair.rows.stop - pair.rows.start for pair in pairs])
        longest = int(counts.max())
        times, values = np.empty((len(pairs), length)), np.zeros((len(pairs), len(plan.variables), longest))
        for place, (pair, count) in enumerate(zip(pairs, counts.tolist(), strict=True)):
            times[place, :count] = pair.run.times[pair.rows]
            values[place, :, :count] = pair.values = pair.run.values[plan.columns, pair.rows]
        real = np.arange(length) < counts[:, None]
        times = np.where(real, times, times[np.arange(len(pairs)), counts - 1, None]).T
        given = {name: np.array([own[name] for _, own in ready]) for name in ready[0][1]}
        given |= {
            name: np.array([pair.run.values[column, 0] for pair in pairs])
            for name, column in plan.from_snapshot.items()
        }
        firsts = np.array([pair.run.times[0] for pair in pairs])
        starts = (
            firsts
            if plan.from_snapshot
            else np.minimum(firsts, 0)
            if self._start is None
            else np.full(len(pairs), self._start)
        )
        times = _beside_events(times, real.T, starts)
        limits = self._rules.limits(plan.variables)
        rtol, atol = self._options.get("solver_rtol"), self._options.get("solver_atol") or 0.0
        if rtol is None:
            rtol = min(max(float(limits.rtol.min()) * _FIRST_RTOL, 1e-12), _LOOSEST_RTOL)
        atol_by_rtol = atol / rtol if rtol else 0.0  # or tightening would leave the atol's error unseen
        first_rtol = rtol

        def solve(places: Array, rtol: float, is_second: bool = False) -> Block:
            solver = self._solver(plan.variables, rtol, atol_by_rtol * rtol, length, is_second)
            return solver.block(
                {name: array[places] for name, array in given.items()}, starts[places], times[:, places]
            )

        def second(rtol: float) -> Array:
            block = solve(np.arange(1), rtol, True)
            return block.values[0].T if len(block.solved) else None

        waiting, earlier = np.arange(len(pairs)), None
        while len(waiting):
            block = solve(waiting, rtol)
            ledger.solves.append(block.statistics)
            for place, reason in block.failures.items():
                pair = pairs[waiting[place]]
                if not pair.variables:  # else an earlier solve was good enough, and only a near miss is open
                    pair.add(
                        "solve_failed",
                        "inconclusive",
                        "solve",
                        f"the reference could not be solved: {reason}",
                    )
            waiting, solved = (
                waiting[block.solved],
                np.asarray(block.values)[:, :longest].transpose(0, 2, 1).copy(),
            )
            rtol /= _TIGHTENING
            if earlier is not None:
                is_last = rtol < _TIGHTEST_RTOL
                again = settle(
                    [pairs[place] for place in waiting.tolist()],
                    plan.variables,
                    limits,
                    values[waiting],
                    real[waiting, :longest],
                    solved,
                    earlier[block.solved],
                    atol_by_rtol * rtol * _TIGHTENING,
                    is_last,
                )
                waiting, solved = waiting[again], solved[again]
            earlier, rtol = solved, max(rtol, _TIGHTEST_RTOL)
        if pairs[0].run is sample and pairs[0].variables:
            ledger.disputes += dispute(pairs[0], limits, first_rtol / _TIGHTENING, second, ledger.notes)

    def _admit(self, pair: Pair, plan: _Plan) -> bool:
        times, (low, high) = pair.run.times, self._rules.window
        if plan.missing:
            pair.add(
                "missing_variable",
                "fail",
                plan.missing[0],
                f"{listed(plan.missing)} is missing; the run has {listed(pair.run.names)}",
            )
        pair.rows = slice(0, len(times))
        if low > -np.inf or high < np.inf:
            pair.rows = self._rules.inside(times)
            pair.require_span(
                low if low > -np.inf else times[0],
                high if high < np.inf else times[-1],
                time_slack(times, 0),
                "the window does",
            )
        if plan.from_snapshot and self._start not in (None, times[0]):
            message = (
                f"its first snapshot gives {listed(plan.from_snapshot)}, but is not at --t-start; give --set"
            )
            pair.add("no_reference", "error", "reference", message, 0)
            return False
        start = times[0] if plan.from_snapshot else min(times[0], 0) if self._start is None else self._start
        if pair.rows.start >= pair.rows.stop or times[pair.rows.stop - 1] == start:
            pair.add(
                "coverage",
                "inconclusive",
                "time",
                "the run has no time after its start that could be compared",
            )
            return False
        return bool(plan.variables)

    def _solver(
        self, variables: tuple[str, ...], rtol: float, atol: float, length: int, is_second: bool
    ) -> EnsembleSolver:
        options: Any = {**self._options, "backend": self._backend, "solver_rtol": rtol}
        if atol:
            options["solver_atol"] = atol
        if is_second:  # LSODA, or Radau where LSODA made the reference
            by_lsoda = self._backend.engine == "scipy" and options.get("method", "auto") == "auto"
            options |= {"backend": "numpy", "engine": "auto", "method": "stiff" if by_lsoda else "auto"}
        with self._locks[is_second]:
            if (key := (variables, rtol, length, is_second)) not in self._solvers:
                self._solvers[key] = EnsembleSolver(
                    self._model, variables, self._members, length, rtol, options
                )
            return self._solvers[key]


def _beside_events(times: Array, real: Array, starts: Array) -> Array:
    """Of several rows at one time, the first is from before an event and the last from after it."""
    repeats = np.pad((times[1:] == times[:-1]) & real[1:], ((1, 1), (0, 0)))
    if not repeats.any():
        return times
    side = repeats[:-1].astype(int) - repeats[1:]
    side[times == times[-1]] = 0  # the last row is only written twice
    beside = np.nextafter(times, np.where(side > 0, np.inf, -np.inf))
    return np.where((side != 0) & (times > starts), beside, times)


def _plain_name(name: str) -> str:
    """`S` for `[S]`, `amount(S)`, `X_S` and `Y_S`: any one of them shows the species."""
    return next(filter(None, match.groups()), name) if (match := _OTHER_FORM.fullmatch(name)) else name
