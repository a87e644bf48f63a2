"""`verifier demo`: solves an ensemble, plants faults in its results, and checks that they are found."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.verdict import Verdict
from verifier.checks.bundle import parse_bundle
from verifier.jobs.batch.api import batch
from verifier.jobs.demo import audit as demo_audit
from verifier.jobs.solve.api import solve_ensemble
from verifier.jobs.sweep.api import sweep
from verifier.models.loading import load_model
from verifier.report.model import Report
from verifier.runtime.backend import BackendName, choose_backend
from verifier.solving.population import from_ranges
from verifier_kernels.arrays import Floats

RUNS = 1000
SWEPT = 8192  # members
_RATES = {"beta": 3e-4, "gamma": 0.1}
_RANGES = {"beta": (1.5e-4, 6e-4), "gamma": (-0.0002, 0.2)}  # the planted fault: a range that dips below 0
_TIMES = np.linspace(0, 160, 201)
_MODEL = "sir.model.json"
_CHECKS = "checks.json"
_MARKER = ".verifier-demo"

RunStates = Annotated[Floats, "times species"]


class Fault(NamedTuple):
    run: int
    line: int
    kind: str
    story: str
    plant: Callable[[Floats, RunStates, int], None]  # changes the times or the states, at a row


def _leak(times: Floats, states: RunStates, row: int) -> None:
    states[row:, 2] += 3.2e-6


def _overshoot(times: Floats, states: RunStates, row: int) -> None:
    states[row] += np.array([0, -1, 1]) * (states[row, 1] + 1e-4)


def _blow_up(times: Floats, states: RunStates, row: int) -> None:
    states[row, 0] = math.nan


def _swap_steps(times: Floats, states: RunStates, row: int) -> None:
    for array in (times, states):
        array[[row - 1, row]] = array[[row, row - 1]]


FAULTS = (
    Fault(137, 58, "drift", "3.2e-6 people appear from nowhere", _leak),
    Fault(412, 190, "negative", "a step overshoots below zero, keeping the total", _overshoot),
    Fault(666, 101, "non_finite", "a NaN", _blow_up),
    Fault(901, 31, "time_order", "two snapshots are written in the wrong order", _swap_steps),
)


@dataclass
class DemoEnsemble:
    folder: Path
    backend: BackendName

    @property
    def root(self) -> str:
        """The folder, spelt so that a command line does not take it for a flag or a list of files."""
        path = os.path.dirname(self.folder / "results")
        return os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path

    @property
    def model(self) -> Path:
        return self.folder / _MODEL

    def _path(self, *names: str) -> str:
        return os.path.join(self.root, *names)

    def path_of(self, run: int) -> str:
        return self._path("results", f"run_{run:04d}.jsonl")

    @property
    def batch_arguments(self) -> list[str]:
        return ["batch", self._path("results"), "--checks", self._path(_CHECKS), "--backend", self.backend]

    def check(self) -> Report:
        return batch(self._path("results"), self._path(_CHECKS), backend=self.backend)

    @property
    def sweep_arguments(self) -> list[str]:
        ranges = [f"--vary={name}={low}:{high}" for name, (low, high) in _RANGES.items()]
        sizes = [f"--count={SWEPT}", f"--t-end={_TIMES[-1]:g}", f"--points={len(_TIMES)}"]
        return ["sweep", self._path(_MODEL), *ranges, *sizes, "--backend", self.backend]

    def sweep(self) -> Report:
        return sweep(self.model, _TIMES, vary=_RANGES, count=SWEPT, backend=self.backend)

    def sweep_mistakes(self, report: Report) -> list[str]:
        """Exactly the members that recover at a negative rate must fail."""
        population = from_ranges(load_model(self.model), _RANGES, SWEPT, seed=0, sampling="sobol", given=None)
        gamma = population.given(range(SWEPT))["gamma"]
        planted = [(member, Verdict.FAIL) for member in np.flatnonzero(gamma < 0).tolist()]
        found = [(member.member, member.verdict) for member in report.members]
        if planted and found == planted:
            return []
        return [f"the sweep found {found}, not {planted}"]

    def mistakes(self, report: Report) -> list[str]:
        """List the ways in which the report differs from what was planted."""
        planted = {(self.path_of(fault.run), fault.line, fault.kind) for fault in FAULTS}
        found = {
            (file.path, finding.line or 0, finding.kind)
            for file in report.files
            for finding in file.findings
            if finding.line != file.findings[0].line or finding is file.findings[0]  # a NaN fails all at once
        }
        mistakes = [f"missed {kind} at {path}:{line}" for path, line, kind in sorted(planted - found)]
        mistakes += [f"did not plant {kind} at {path}:{line}" for path, line, kind in sorted(found - planted)]
        totals = report.verdict, report.summary.failed, report.summary.snapshots
        if totals != (Verdict.FAIL, len(FAULTS), RUNS * len(_TIMES)):
            mistakes.append(f"unexpected totals: {report.summary}")
        return mistakes


def make_ensemble(folder: str | os.PathLike[str]) -> DemoEnsemble:
    ensemble = DemoEnsemble(Path(folder), _best_jitted_backend())
    shipped = resources.files("verifier_configs")
    checks = (shipped / "sir.checks.json").read_bytes()
    bundle = parse_bundle(checks)
    stamps = {"modelHash": bundle.model_hash, "checksDigest": bundle.digest}
    shares = np.random.default_rng(0).uniform(0.5, 2, (len(_RATES), RUNS))
    members = {name: rate * share for (name, rate), share in zip(_RATES.items(), shares, strict=True)}
    try:
        _claim(ensemble.folder)
        (ensemble.folder / _CHECKS).write_bytes(checks)
        ensemble.model.write_bytes((shipped / _MODEL).read_bytes())
        faults = {fault.run: fault for fault in FAULTS}
        solution = solve_ensemble(ensemble.model, _TIMES, members, backend=ensemble.backend)
        for run, states in enumerate(solution.values):
            times = _TIMES.copy()
            if fault := faults.get(run):
                fault.plant(times, states, fault.line - 1)
            rows = zip(times.tolist(), states.tolist(), strict=True)
            lines = (json.dumps({"t": t, "conc": conc, **stamps}) + "\n" for t, conc in rows)
            Path(ensemble.path_of(run)).write_text("".join(lines))
    except OSError as problem:
        cause = f"cannot write the demo: {problem.strerror}"
        raise VerifierError(cause, "name another folder", path=os.fspath(folder)) from None
    return ensemble


def _best_jitted_backend() -> BackendName:
    try:
        choose_backend("gpu")
    except VerifierError:
        return "cpu"
    return "gpu"


def _claim(folder: Path) -> None:
    """Mark the folder as the demo's. The demo overwrites only what an earlier demo wrote."""
    is_used = any((folder / name).exists() for name in ("results", _CHECKS, _MODEL, demo_audit.FOLDER))
    if is_used and not (folder / _MARKER).exists():
        cause = "this folder has results or checks that the demo did not write"
        raise VerifierError(cause, "name a new folder", path=str(folder))
    (folder / "results").mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
