"""`verifier demo`: a real ensemble with planted faults."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple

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
from verifier.solving.population import sampled
from verifier_kernels.ops import Array

RUNS, SWEPT = 1000, 8192
_RATES = {"beta": 3e-4, "gamma": 0.1}
_RANGES = {"beta": (1.5e-4, 6e-4), "gamma": (-0.0002, 0.2)}  # the planted fault: a range that dips below 0
_TIMES = np.linspace(0, 160, 201)
_MODEL = "sir.model.json"
_MARKER = ".verifier-demo"


class Fault(NamedTuple):
    run: int
    line: int
    kind: str
    story: str
    plant: Callable[[Array, Array, int], None]  # (times, states, row), in place


def _leak(times: Array, states: Array, row: int) -> None:
    states[row:, 2] += 3.2e-6


def _overshoot(times: Array, states: Array, row: int) -> None:
    states[row] += np.array([0, -1, 1]) * (states[row, 1] + 1e-4)


def _blow_up(times: Array, states: Array, row: int) -> None:
    states[row, 0] = math.nan


def _swap_steps(times: Array, states: Array, row: int) -> None:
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

    def path_of(self, run: int) -> str:
        return os.path.join(self._results, f"run_{run:04d}.jsonl")

    @property
    def _results(self) -> str:
        path = str(self.folder / "results")
        return os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path

    @property
    def root(self) -> str:
        """The folder, spelt so that a command line takes it for one."""
        return os.path.dirname(self._results)

    @property
    def _checks(self) -> str:
        return os.path.join(self.root, "checks.json")

    @property
    def batch_arguments(self) -> list[str]:
        return ["batch", self._results, "--checks", self._checks, "--backend", self.backend]

    def check(self) -> Report:
        return batch(self._results, self._checks, backend=self.backend)

    @property
    def model(self) -> Path:
        return self.folder / _MODEL

    @property
    def sweep_arguments(self) -> list[str]:
        ranges = [f"--vary={name}={low}:{high}" for name, (low, high) in _RANGES.items()]
        sizes = [f"--count={SWEPT}", f"--t-end={_TIMES[-1]:g}", f"--points={len(_TIMES)}"]
        return [
            "sweep",
            os.path.join(self.root, _MODEL),
            *ranges,
            *sizes,
            "--backend",
            self.backend,
        ]

    def sweep(self) -> Report:
        return sweep(self.model, _TIMES, vary=_RANGES, count=SWEPT, backend=self.backend)

    def sweep_mistakes(self, report: Report) -> list[str]:
        """Exactly the members that recover at a negative rate must fail."""
        gamma = sampled(load_model(self.model), _RANGES, SWEPT, 0, "sobol", None).given(range(SWEPT))["gamma"]
        planted = [(member, Verdict.FAIL) for member in np.flatnonzero(gamma < 0).tolist()]
        found = [(member.member, member.verdict) for member in report.members]
        return [] if planted and found == planted else [f"the sweep found {found}, not {planted}"]

    def mistakes(self, report: Report) -> list[str]:
        """Where the report differs from what was planted."""
        planted = {(self.path_of(fault.run), fault.line, fault.kind) for fault in FAULTS}
        found = {
            (file.path, finding.line or 0, finding.kind)
            for file in report.files
            for finding in file.findings
            if finding.line != file.findings[0].line or finding is file.findings[0]  # a NaN fails all at once
        }
        mistakes = [f"missed {kind} at {path}:{line}" for path, line, kind in sorted(planted - found)]
        mistakes += [f"did not plant {kind} at {path}:{line}" for path, line, kind in sorted(found - planted)]
        summary = report.summary
        if report.verdict is not Verdict.FAIL or (summary.failed, summary.snapshots) != (
            len(FAULTS),
            RUNS * len(_TIMES),
        ):
            mistakes.append(f"unexpected totals: {summary}")
        return mistakes


def make_ensemble(folder: str | os.PathLike[str]) -> DemoEnsemble:
    ensemble = DemoEnsemble(Path(folder), _best_jitted_backend())
    checks = resources.files("verifier_configs").joinpath("sir.checks.json").read_bytes()
    bundle = parse_bundle(checks)
    stamps = {"modelHash": bundle.model_hash, "checksDigest": bundle.digest}
    try:
        _claim(ensemble.folder)
        (ensemble.folder / "checks.json").write_bytes(checks)
        ensemble.model.write_bytes(resources.files("verifier_configs").joinpath(_MODEL).read_bytes())
        faults = {fault.run: fault for fault in FAULTS}
        for run, states in enumerate(_solve(ensemble.model, ensemble.backend)):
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
    """Overwrites only what an earlier demo wrote."""
    if not (folder / _MARKER).exists() and any(
        (folder / name).exists() for name in ("results", "checks.json", _MODEL, demo_audit.FOLDER)
    ):
        raise VerifierError(
            "this folder has results or checks that the demo did not write",
            "name a new folder",
            path=str(folder),
        )
    (folder / "results").mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


def _solve(model: Path, backend: BackendName) -> Array:
    shares = np.random.default_rng(0).uniform(0.5, 2, (len(_RATES), RUNS))
    members = {name: rate * share for (name, rate), share in zip(_RATES.items(), shares, strict=True)}
    return solve_ensemble(model, _TIMES, members, backend=backend).values
