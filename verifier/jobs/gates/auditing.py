"""A gate's overlay audit of the full series."""

from __future__ import annotations

import os
import tempfile

from verifier.base.errors import VerifierError
from verifier.jobs.gates.baseline_file import StoredBaseline, file_hash
from verifier.jobs.gates.sources import Producer, model_of
from verifier.jobs.gates.spec import Audit, Gate
from verifier.jobs.overlay.api import overlay
from verifier.report.model import Report


def audit(
    gate: Gate, wanted: Audit, producer: Producer, baseline: StoredBaseline | None, bitwise: bool
) -> Report:
    keywords = {
        "time_column": gate.axis or gate.time_column,
        "species": gate.species or None,
        **wanted.keywords,
    }
    if bitwise:
        keywords |= {"bitwise": True, "rtol": None, "atol": None, "time_tolerance": 0.0}
    if "checks" in wanted.keywords:
        keywords["checks"] = gate.path(wanted.keywords["checks"])
    if (problem := wanted.problem) is not None:
        keywords |= producer.solving.keywords(problem) | {"backend": producer.solving.backend}
        keywords |= {
            "model": model_of(gate, problem),
            "set": problem.settings,
            "t_start": gate.extent.t_start,
        }
    else:
        keywords["reference"] = path = gate.path(wanted.reference or "")
        if (
            baseline
            and gate.audits_baseline_run
            and not (os.path.isfile(path) and file_hash(path) == baseline.results)
        ):
            cause = "the overlay's reference is missing, or is not the run that the baseline was made from"
            raise VerifierError(cause, gate.regenerate, path=path)
    with tempfile.TemporaryDirectory() as folder:
        results = gate.path(producer.side.results or "")
        if producer.solution is not None:
            producer.solution.save(results := os.path.join(folder, "solved.csv"))
        try:
            return overlay(results, **keywords)
        except KeyboardInterrupt:
            raise KeyboardInterrupt from None  # without the audit's partial report, which is not the gates'
