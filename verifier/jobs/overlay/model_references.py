"""References solved from the model, for each run at its own times, with an estimate of their own error."""

from __future__ import annotations

import re
import threading
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.spelling import match_names
from verifier.base.wording import listed
from verifier.codegen.unrolling import scalar_code
from verifier.compare.comparison import padded_size
from verifier.compare.member_settings import MemberSettings
from verifier.compare.pairing import Ledger, Pair, PairMaker
from verifier.compare.rules import Limits, Rules
from verifier.compare.runs import Curves, Run, RunsByFile, Sources
from verifier.ir.code import Code
from verifier.ir.start import ScalarStart
from verifier.jobs.overlay.reference_error import Assessment, assess, confirm, kernel_settings, settle
from verifier.results.inputs import InputFile
from verifier.runtime.backend import Backend
from verifier.runtime.stamps import stamp
from verifier.solving.collocation import CollocationBackend
from verifier.solving.comparing import MemberCurves, RunsToCompare
from verifier.solving.ensemble import EnsembleSolver, SolvedBlock, SolverOptions
from verifier.solving.interface import times_of
from verifier.solving.model_identity import PortableModel, identity
from verifier_kernels.arrays import Flags, Floats, HostArray, Ints

_FIRST_RTOL = 1 / 25  # the first solve's rtol, as a share of the comparison's
_LOOSEST_RTOL, _TIGHTEST_RTOL = 4e-6, 1e-14
_TIGHTENING = 12  # the ratio of one solve's rtol to the next one's
_VALUES_A_SOLVE = 1 << 22
_OTHER_FORM = re.compile(r"\[(.*)\]|amount\((.*)\)|[XY]_(.*)")

PairWithSettings: TypeAlias = tuple[Pair, dict[str, float]]
_Times: TypeAlias = Annotated[Floats, "times runs"]


@dataclass(frozen=True)
class ReferenceModel:
    """What `--model`, `--members`, `--set` and `--t-start` say. Its methods are those of `ReferenceFiles`."""

    portable: PortableModel
    settings: MemberSettings
    t_start: float | None
    path = None
    bytes_a_run = 0

    def identity(self) -> object:
        return identity(self.portable.model), self.settings.identity(), self.t_start

    def stamps(self, runs: list[InputFile]) -> Iterator[str | None]:
        """Renaming a folder leaves a file's own stamp, but changes which row of the table it has."""
        for run in runs:
            own = stamp(run)
            yield own and f"{own} {self.settings.file_key(run.path)}"

    def closing_notes(self, used: Container[object]) -> list[str]:
        return self.settings.closing_notes(used)


@dataclass
class RunGroup:
    """What runs that are solved together share: how their columns match the model, and where they start."""

    variables: tuple[str, ...]
    in_run: list[int]
    missing: list[str]  # from the runs
    from_snapshot: dict[str, int]  # initial values that only the first snapshot gives, and their columns
    t_start: float | None
    length: int  # of the longest run, rounded up

    def start_time(self, first_time: float) -> float:
        if self.from_snapshot:
            return first_time
        if self.t_start is not None:
            return self.t_start
        return min(0.0, first_time)


@dataclass(frozen=True)
class RunTable:
    """Runs that are solved together, laid out as the solvers take them."""

    pairs: list[Pair]
    counts: Ints  # how many rows of each run are compared
    values: MemberCurves  # padded with 0
    times: _Times  # padded with each run's last time
    starts: Floats
    settings: dict[str, Floats]

    @classmethod
    def of(cls, runs: Sequence[PairWithSettings], group: RunGroup, is_padded: bool) -> RunTable:
        """Also gives each pair its values. `is_padded` pads the times to the group's rounded length."""
        pairs = [pair for pair, _ in runs]
        counts = np.array([pair.rows.stop - pair.rows.start for pair in pairs])
        are_all = group.in_run == list(range(len(pairs[0].run.names)))
        chosen = slice(None) if are_all else np.array(group.in_run)
        for pair in pairs:
            pair.values = pair.run.values[chosen, pair.rows]
        own_times = [pair.run.times[pair.rows] for pair in pairs]
        is_row = np.arange(group.length if is_padded else counts.max()) < counts[:, None]
        if is_row.all():
            times = np.array(own_times).T
            values = np.array([pair.values for pair in pairs])
        else:
            times = np.empty(is_row.shape).T
            values = np.zeros((len(pairs), len(group.in_run), counts.max()))
            for place, (pair, own) in enumerate(zip(pairs, own_times, strict=True)):
                times[: len(own), place], times[len(own) :, place] = own, own[-1]
                values[place, :, : len(own)] = pair.values
        settings = {name: np.array([own[name] for _, own in runs]) for name in runs[0][1]}
        for name, column in group.from_snapshot.items():
            settings[name] = np.array([pair.run.values[column, 0] for pair in pairs])
        starts = np.array([group.start_time(pair.run.times.item(0)) for pair in pairs])
        times = _beside_events(times, is_row.T, starts)
        if (times == times[:, :1]).all():  # the solvers then keep one column
            times = np.broadcast_to(times[:, :1], times.shape)
        return cls(pairs, counts, values, times=times, starts=starts, settings=settings)

    def solve(self, solver: EnsembleSolver, runs: Ints, comparison: RunsToCompare | None) -> SolvedBlock:
        settings = {name: array[runs] for name, array in self.settings.items()}
        return solver.block(settings, self.starts[runs], times_of(self.times, runs), comparison=comparison)


class _SolverKey(NamedTuple):
    variables: tuple[str, ...]
    length: int
    solver_rtol: float
    atol_over_rtol: float  # both are tightened, or the error that the atol allows would go unseen
    role: Literal["reference", "collocation", "scipy"] = "reference"

    @property
    def solver_atol(self) -> float:
        return self.atol_over_rtol * self.solver_rtol


class ModelPairer:
    def __init__(
        self, source: ReferenceModel, rules: Rules, options: SolverOptions, members: int, backend: Backend
    ) -> None:
        if rules.bitwise or rules.time_tolerance:
            remedy = "a solve has its own error, and the run's times"
            raise VerifierError("--bitwise and --time-tolerance need --reference", remedy)
        if source.t_start is not None and not np.isfinite(source.t_start):
            raise VerifierError(f"--t-start is {source.t_start}", "give a finite time")
        self._source, self._model, self._rules = source, source.portable.model, rules
        self._options, self._members, self._backend = options, members, backend
        self._wanted = rules.choose_variables(self._model.outputs, "the model")
        self._solvers: dict[_SolverKey, EnsembleSolver] = {}
        self._codes: dict[tuple[str, ...], Code] = {}
        self.collocation = CollocationBackend()
        # Each role has its lock, so that no solve of a reference waits while a second method is set up.
        self._locks = {role: threading.Lock() for role in ("reference", "collocation", "scipy")}

    def prepare(self, files: RunsByFile, sources: Sources, ledger: Ledger) -> PairMaker:
        """Returns a function that pairs any of these files' runs."""
        return partial(self._pairs, ledger, next(iter(files.get(0, ())), None))

    def _pairs(self, ledger: Ledger, first_member: object, runs: Sequence[Run]) -> Iterator[Pair]:
        """Solves runs together if they have the same columns, the same settings' names and a like length."""
        confirms = (runs[0].index, runs[0].member) == (0, first_member)  # only the job's first group does
        groups: dict[tuple[tuple[str, ...], tuple[str, ...], int], list[PairWithSettings]] = {}
        for run in runs:
            try:
                settings = self._source.settings.of(run, self._model, ledger)
            except VerifierError as error:
                yield Pair(run).add_no_reference(error.message, row=0)
                continue
            key = run.names, tuple(sorted(settings)), padded_size(len(run.times), least=64)
            groups.setdefault(key, []).append((Pair(run), settings))
        for (names, set_names, length), alike in groups.items():
            size = max(1, _VALUES_A_SOLVE // (length * max(len(names), len(self._model.states))))
            try:
                group = self._match(names, set_names, length, ledger)
                for first in range(0, len(alike), size):
                    ready = [one for one in alike[first : first + size] if self._admit(one[0], group)]
                    if ready and self._solve(ready, group, ledger, confirms):
                        confirms = False
            except VerifierError as error:
                for pair, _ in alike:
                    pair.add_no_reference(error.message)
            yield from (pair for pair, _ in alike)

    def _match(self, names: tuple[str, ...], given: tuple[str, ...], length: int, ledger: Ledger) -> RunGroup:
        model = self._model
        if self._rules.variables is None:
            found = {theirs: own for own, theirs in match_names(names, model.variables).items()}
            species = dict.fromkeys(one.name for one in model.species)
            required = species | dict.fromkeys(name for name in model.default_outputs if name in model.states)
            present = {_plain_name(name, species) for name in found}
            missing = [name for name in required if _plain_name(name, species) not in present]
            if extra := [name for name in names if name not in found.values()]:
                ledger.note(f"not in the model, so not compared: {listed(extra)}")
        else:
            found = match_names(self._wanted, names)
            missing = [name for name in self._wanted if name not in found]
        if renamed := [f"{own} as {theirs}" for theirs, own in found.items() if own != theirs]:
            ledger.note(f"columns matched by name: {listed(renamed)}")
        from_snapshot = {}
        if isinstance(model.start, ScalarStart):
            unset = model.start.unset(given) & set(model.states)
            for own, theirs in match_names(names, model.settings).items():
                if (state := model.start.settable[theirs].output) in unset:
                    unset.remove(state)
                    from_snapshot[theirs] = names.index(own)
        if from_snapshot:
            ledger.note(f"the initial values of {listed(from_snapshot)} come from each run's first snapshot")
        in_run = [names.index(own) for own in found.values()]
        return RunGroup(tuple(found), in_run, missing, from_snapshot, self._source.t_start, length=length)

    def _admit(self, pair: Pair, group: RunGroup) -> bool:
        """Chooses the pair's rows, and says whether there is anything to solve for."""
        times = pair.run.times
        if group.missing:
            message = f"{listed(group.missing)} is missing; the run has {listed(pair.run.names)}"
            pair.add("missing_variable", "fail", group.missing[0], message)
        pair.rows = slice(0, len(times))
        low, high = self._rules.window
        if low > -np.inf or high < np.inf:
            pair.rows = self._rules.inside(times)
            first = low if low > -np.inf else times[0]
            last = high if high < np.inf else times[-1]
            pair.require_span(first, last, self._rules.time_slack(times), "the window does")
        if group.from_snapshot and group.t_start not in (None, times[0]):
            cause = f"its first snapshot gives {listed(group.from_snapshot)}, but is not at --t-start"
            pair.add_no_reference(f"{cause}; give --set", row=0)
            return False
        if pair.rows.start >= pair.rows.stop or times[pair.rows.stop - 1] == group.start_time(times[0]):
            pair.add_uncovered("inconclusive", "the run has no time after its start that could be compared")
            return False
        return bool(group.variables)

    def _solve(self, ready: list[PairWithSettings], group: RunGroup, ledger: Ledger, confirms: bool) -> bool:
        """Solves the references. With `confirms`, other methods check one; returns whether they did."""
        # Only JAX compiles for each length. But where the rates read the time, the length bounds the step.
        is_padded = self._backend.engine != "fused" or self._model.reads_time
        runs = RunTable.of(ready, group, is_padded)
        limits = self._rules.limits(group.variables)
        if (rtol := self._options.get("solver_rtol")) is None:
            rtol = min(max(float(limits.rtol.min()) * _FIRST_RTOL, 1e-12), _LOOSEST_RTOL)
        atol = self._options.get("solver_atol") or 0.0
        key = _SolverKey(group.variables, group.length, rtol, atol / rtol if rtol else 0.0)
        self._tighten(runs, limits, key, ledger)
        for place, pair in enumerate(runs.pairs):
            if confirms and pair.run.index == 0 and pair.variables:
                quicker_first = key._replace(role="collocation"), key._replace(role="scipy")
                methods = [partial(self._solve_one, runs, place, other) for other in quicker_first]
                confirm(pair, limits, rtol / _TIGHTENING, methods, ledger)
                return True
        return False

    def _solve_one(self, runs: RunTable, place: int, key: _SolverKey, solver_rtol: float) -> Curves | None:
        solver = self._solver(key._replace(solver_rtol=solver_rtol))
        block = runs.solve(solver, np.array([place]), comparison=None)
        return block.values[0].T if len(block.solved) else None

    def _tighten(self, runs: RunTable, limits: Limits, key: _SolverKey, ledger: Ledger) -> None:
        """Solves at ever smaller tolerances, until each pair has its reference or a finding."""
        waiting = np.arange(len(runs.pairs))
        rows = runs.values.shape[2]
        earlier = None
        while len(waiting):
            solver = self._solver(key)
            values, counts = _take(runs.values, waiting), runs.counts[waiting]
            comparison = None
            if solver.can_watch:
                code, settings = self._code(key.variables), kernel_settings(key.solver_atol)
                comparison = RunsToCompare(code, settings, np.hstack(limits), counts, values, earlier=earlier)
            block = runs.solve(solver, waiting, comparison)
            ledger.solves.append(block.statistics)
            for place, reason in block.failures.items():
                pair = runs.pairs[waiting[place]]
                if not pair.variables:  # else an earlier solve was good enough, and only a near miss is open
                    message = f"the reference could not be solved: {reason}"
                    pair.add("solve_failed", "inconclusive", "solve", message)
            waiting = waiting[block.solved]
            next_rtol = key.solver_rtol / _TIGHTENING
            if block.compared is None:
                solved = np.asarray(block.values)[:, :rows].transpose(0, 2, 1).copy()
            else:
                solved = block.compared.reference[..., :rows]
            if earlier is not None:
                if block.compared is None:
                    values, counts, earlier = (_take(it, block.solved) for it in (values, counts, earlier))
                    found = assess(limits, values, counts, solved, earlier, solver_atol=key.solver_atol)
                else:
                    found = Assessment.by_kernel(block.compared)
                pairs = [runs.pairs[place] for place in waiting.tolist()]
                again = settle(pairs, key.variables, limits, found, is_last=next_rtol < _TIGHTEST_RTOL)
                waiting, solved = waiting[again], solved[again]
            earlier = solved
            key = key._replace(solver_rtol=max(next_rtol, _TIGHTEST_RTOL))

    def _code(self, variables: tuple[str, ...]) -> Code:
        with self._locks["reference"]:
            if variables not in self._codes:
                outputs = [self._model.outputs[name] for name in variables]
                self._codes[variables] = scalar_code(self._model, outputs)
            return self._codes[variables]

    def _solver(self, key: _SolverKey) -> EnsembleSolver:
        options: Any = {**self._options, "backend": self._backend, "solver_rtol": key.solver_rtol}
        if key.solver_atol:
            options["solver_atol"] = key.solver_atol
        if key.role == "collocation":
            options["backend"] = self.collocation
        elif key.role == "scipy":  # LSODA, or Radau where LSODA made the reference
            by_lsoda = self._backend.engine == "scipy" and options.get("method", "auto") == "auto"
            options |= {"backend": "numpy", "engine": "auto", "method": "stiff" if by_lsoda else "auto"}
        with self._locks[key.role]:
            if key not in self._solvers:
                self._solvers[key] = EnsembleSolver(
                    self._model, key.variables, self._members, key.length, key.solver_rtol, options
                )
            return self._solvers[key]


def _beside_events(times: _Times, is_row: Flags, starts: Floats) -> _Times:
    """Of several rows at one time, the first is solved just before that event and the last just after it."""
    repeats = (times[1:] == times[:-1]) & is_row[1:]
    if not repeats.any():
        return times
    repeats = np.pad(repeats, ((1, 1), (0, 0)))
    side = repeats[:-1].astype(int) - repeats[1:]
    side[times == times[-1]] = 0  # a repeated last time is no event: the row was only written twice
    beside = np.nextafter(times, np.where(side > 0, np.inf, -np.inf))
    return np.where((side != 0) & (times > starts), beside, times)


def _take(array: HostArray, places: Ints) -> HostArray:
    """`array[places]`, without a copy where the places, which ascend, are all that it has."""
    return array if len(places) == len(array) else array[places]


def _plain_name(name: str, species: Container[str]) -> str:
    """Gives `S` for `[S]`, `amount(S)`, `X_S` and `Y_S`, since any one of them shows the species."""
    if name in species or not (match := _OTHER_FORM.fullmatch(name)):  # a species may be called X_protein
        return name
    inner = match[match.lastindex or 0]
    return next((own for own in (inner, f"Y_{inner}") if own in species), name)  # a mechanism's is Y_S
