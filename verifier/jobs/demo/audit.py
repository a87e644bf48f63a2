"""The demo's last step: one run has a rate 1% off. It keeps every invariant, so only an overlay finds it."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np

from verifier.base.atomic import atomic_file
from verifier.base.verdict import Verdict
from verifier.jobs.batch.api import batch
from verifier.jobs.overlay.api import overlay
from verifier.jobs.solve.api import solve_ensemble
from verifier.report.model import Report
from verifier.results.writing import Header, Trajectory, trajectory_file
from verifier.runtime.backend import BackendName

RUNS = 256
WRONG_RUN = 77
FOLDER = "audit"


@dataclass
class DemoAudit:
    folder: str
    model: str
    backend: BackendName

    def __post_init__(self) -> None:
        self._runs = os.path.join(self.folder, FOLDER, "runs")
        self._members = os.path.join(self.folder, FOLDER, "members.csv")
        self.page = os.path.join(self.folder, FOLDER, "report.html")

    def write(self) -> None:
        """The runs come from a looser solve than the reference's, as another simulator's would."""
        times = np.linspace(0, 160, 201)
        beta, gamma = np.array([[3e-4], [0.1]]) * np.random.default_rng(1).uniform(0.5, 2, (2, RUNS))
        used = {"beta": beta * np.where(np.arange(RUNS) == WRONG_RUN, 1.01, 1), "gamma": gamma}
        solved = solve_ensemble(self.model, times, used, backend=self.backend, solver_rtol=1e-6)
        header = Header(times, solved.variables, model_hash="", is_ensemble=False)
        rows = ["file,beta,gamma\n"]
        for run, values in enumerate(solved.values):
            with trajectory_file(self.path_of(run), header) as write:
                write(Trajectory(values))
            rows.append(f"runs/{os.path.basename(self.path_of(run))},{beta[run]},{gamma[run]}\n")
        with atomic_file(self._members) as stream:
            stream.write("".join(rows).encode())

    def path_of(self, run: int) -> str:
        return os.path.join(self._runs, f"run_{run:03d}.csv")

    @property
    def batch_arguments(self) -> list[str]:
        return ["batch", self._runs, "--model", self.model]

    @property
    def overlay_arguments(self) -> list[str]:
        flags = ["--members", self._members, "--backend", self.backend, "--html", self.page]
        return ["overlay", self._runs, "--model", self.model, *flags]

    def check_invariants(self) -> Report:
        return batch(self._runs, model=self.model)

    def audit(self) -> Report:
        report = overlay(self._runs, model=self.model, members=self._members, backend=self.backend)
        report.write_html(self.page)
        return report

    def mistakes(self, invariants: Report, audit: Report) -> list[str]:
        found = [(file.path, file.verdict) for file in audit.files if file.verdict is not Verdict.PASS]
        mistakes = []
        if not invariants:
            mistakes.append("the audit's runs did not all keep their invariants")
        if found != [(self.path_of(WRONG_RUN), Verdict.FAIL)] or audit.summary.files != RUNS:
            mistakes.append(f"the audit found {found}, not run {WRONG_RUN} alone")
        return mistakes
