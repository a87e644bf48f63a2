"""References solved from the model, for each member at its own times, with an estimate of their own error."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.codegen.scalar import scalar_code
from verifier.compare.member_settings import MemberSettings
from verifier.compare.pairing import Ledger, Pair, time_slack
from verifier.compare.rules import Limits, Rules
from verifier.compare.run import Run
from verifier.ir.code import Code
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.jobs.overlay.reference_error import Assessment, assess, dispute, kernel_settings, settle
from verifier.jobs.overlay.run_table import RunTable
from verifier.results.inputs import InputFile
from verifier.results.names import match_names
from verifier.results.snapshots import MemberLabel
from verifier.runtime.backend import Backend
from verifier.solving.collocation import CollocationBackend
from verifier.solving.comparing import RunsToCompare
from verifier.solving.ensemble import EnsembleSolver, SolverOptions
from verifier_kernels.ops import Array

_FIRST_RTOL, _LOOSEST_RTOL, _TIGHTEST_RTOL = 1 / 25, 4e-6, 1e-14  # the first is a share of the comparison's
_TIGHTENING = 12
_CELLS_A_GROUP = 1 << 22
_OTHER_FORM = re.compile(r"\[(.*)\]|amount\((.*)\)|[XY]_(.*)")

_Role: TypeAlias = Literal["reference", "collocation", "scipy"]
_SECOND_METHODS: tuple[_Role, ...] = ("collocation", "scipy")  # the quicker first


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
        self._solvers: dict[tuple[tuple[str, ...], float, int, _Role], EnsembleSolver] = {}
        self._codes: dict[tuple[str, ...], Code] = {}
        self._collocation = CollocationBackend()
        self._locks = threading.Lock(), threading.Lock()  # so that no solve waits for a second method

    def stop(self) -> None:
        """Ends a second method that another thread is in."""
        self._collocation.stop()

    def pairing(
        self, files: Mapping[int, Mapping[MemberLabel, Run]], sources: Mapping[int, InputFile], ledger: Ledger
    ) -> Callable[[Sequence[Run]], Iterator[Pair]]:
        return partial(self._pairs, ledger, next(iter(files.get(0, ())), None))

    def _pairs(self, ledger: Ledger, first_member: object, runs: Sequence[Run]) -> Iterator[Pair]:
        needs_second = any((run.index, run.member) == (0, first_member) for run in runs[:1])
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
                    some = group[first : first + size]
                    needs_second &= not self._solve(some, plan, length, ledger, needs_second)
            except VerifierError as error:
                for pair, _ in group:
                    pair.add("no_reference", "error", "reference", error.message)
            yield from (pair for pair, _ in group)

    def _plan(self, names: tuple[str, ...], given: tuple[str, ...], notes: dict[str, None]) -> _Plan:
        model = self._model
        if self._wanted is None:
            found = {theirs: own for own, theirs in match_names(names, model.variables).items()}
            species = dict.fromkeys(one.name for one in model.species)
            required = species | dict.fromkeys(name for name in model.default_outputs if name in model.states)
            present = {_plain_name(name, species) for name in found}
            missing = [name for name in required if _plain_name(name, species) not in present]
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
        needs_second: bool,
    ) -> bool:
        """Whether a second method was tried. It takes a run of the first file that has a reference."""
        ready = [(pair, given) for pair, given in group if self._admit(pair, plan)]
        if not ready:
            return False
        # Only JAX compiles for each length. But where the rates read the time, it bounds the step.
        is_padded = self._backend.engine != "fused" or self._model.reads_time
        runs = RunTable.of(
            ready, plan.columns, plan.from_snapshot, self._start, length if is_padded else None
        )
        limits = self._rules.limits(plan.variables)
        rtol, atol = self._options.get("solver_rtol"), self._options.get("solver_atol") or 0.0
        if rtol is None:
            rtol = min(max(float(limits.rtol.min()) * _FIRST_RTOL, 1e-12), _LOOSEST_RTOL)
        atol_by_rtol = atol / rtol if rtol else 0.0  # or tightening would leave the atol's error unseen

        def solver(rtol: float, role: _Role = "reference") -> EnsembleSolver:
            return self._solver(plan.variables, rtol, atol_by_rtol * rtol, length, role)

        def second(role: _Role, place: int, rtol: float) -> Array:
            block = runs.solved(solver(rtol, role), np.array([place]))
            return block.values[0].T if len(block.solved) else None

        self._tighten(runs, plan.variables, limits, solver, rtol, atol_by_rtol, ledger)
        for place, pair in enumerate(runs.pairs if needs_second else ()):
            if pair.run.index == 0 and pair.variables:
                methods = [partial(second, role, place) for role in _SECOND_METHODS]
                ledger.disputes += dispute(pair, limits, rtol / _TIGHTENING, methods, ledger.notes)
                return True
        return False

    def _tighten(
        self,
        runs: RunTable,
        variables: tuple[str, ...],
        limits: Limits,
        solver_at: Callable[[float], EnsembleSolver],
        rtol: float,
        atol_by_rtol: float,
        ledger: Ledger,
    ) -> None:
        """Solves at ever smaller tolerances, until each pair has its reference or a finding."""
        waiting, earlier, rows = np.arange(len(runs.pairs)), None, runs.values.shape[2]
        while len(waiting):
            solver, given_atol = solver_at(rtol), atol_by_rtol * rtol
            values, counts = _some(runs.values, waiting), runs.counts[waiting]
            comparison = None
            if solver.can_watch:
                code, settings = self._code(variables), kernel_settings(given_atol)
                comparison = RunsToCompare(code, settings, np.hstack(limits), counts, values, earlier)
            block = runs.solved(solver, waiting, comparison)
            ledger.solves.append(block.statistics)
            for place, reason in block.failures.items():
                pair, message = runs.pairs[waiting[place]], f"the reference could not be solved: {reason}"
                if not pair.variables:  # else an earlier solve was good enough, and only a near miss is open
                    pair.add("solve_failed", "inconclusive", "solve", message)
            waiting, rtol = waiting[block.solved], rtol / _TIGHTENING
            if block.compared is None:
                solved = np.asarray(block.values)[:, :rows].transpose(0, 2, 1).copy()
            else:
                solved = block.compared.reference[..., :rows]
            if earlier is not None:
                if block.compared is None:
                    values, counts, earlier = (_some(it, block.solved) for it in (values, counts, earlier))
                    found = assess(limits, values, counts, solved, earlier, given_atol)
                else:
                    found = Assessment.by_kernel(block.compared)
                pairs = [runs.pairs[place] for place in waiting.tolist()]
                again = settle(pairs, variables, limits, found, is_last=rtol < _TIGHTEST_RTOL)
                waiting, solved = waiting[again], solved[again]
            earlier, rtol = solved, max(rtol, _TIGHTEST_RTOL)

    def _code(self, variables: tuple[str, ...]) -> Code:
        with self._locks[False]:
            if variables not in self._codes:
                outputs = self._model.outputs
                self._codes[variables] = scalar_code(self._model, [outputs[name] for name in variables])
            return self._codes[variables]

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
        self, variables: tuple[str, ...], rtol: float, atol: float, length: int, role: _Role
    ) -> EnsembleSolver:
        options: Any = {**self._options, "backend": self._backend, "solver_rtol": rtol}
        if atol:
            options["solver_atol"] = atol
        if role == "collocation":
            options["backend"] = self._collocation
        elif role == "scipy":  # LSODA, or Radau where LSODA made the reference
            by_lsoda = self._backend.engine == "scipy" and options.get("method", "auto") == "auto"
            options |= {"backend": "numpy", "engine": "auto", "method": "stiff" if by_lsoda else "auto"}
        with self._locks[role != "reference"]:
            if (key := (variables, rtol, length, role)) not in self._solvers:
                self._solvers[key] = EnsembleSolver(
                    self._model, variables, self._members, length, rtol, options
                )
            return self._solvers[key]


def _some(array: Array, places: Array) -> Array:
    """With no copy if the places, which ascend, are all."""
    return array if len(places) == len(array) else array[places]


def _plain_name(name: str, species: Container[str]) -> str:
    """`S` for `[S]`, `amount(S)`, `X_S` and `Y_S`: any one of them shows the species."""
    if name in species or not (match := _OTHER_FORM.fullmatch(name)):  # a species may be called X_protein
        return name
    inner = match[match.lastindex or 0]
    return next((own for own in (inner, f"Y_{inner}") if own in species), name)  # as a mechanism names them
