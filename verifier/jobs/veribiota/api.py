"""`verifier eval` and `verify results`: a batch, summed up in VeriBiota's four figures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from verifier.base.errors import VerifierError
from verifier.base.verdict import ExitCode
from verifier.checks.bundle import load_bundle
from verifier.jobs.batch.api import batch
from verifier.report.model import Report
from verifier.signing.trust import Trust


def checked_results(
    checks: str,
    results: str,
    trust: Trust,
    *,
    needs_model_hash: bool = False,
    species: Iterable[str] | None = None,
    baseline: Literal["initial"] | None = None,
) -> Report:
    """Raises if results cannot be read or belong to another bundle, since their tally would look clean."""
    bundle = load_bundle(checks, trust)
    if needs_model_hash:
        bundle = replace(bundle, needed_hashes=bundle.needed_hashes or ("modelHash",))
    report = batch(results, bundle, species=species, baseline=baseline)
    if report.exit_code in (ExitCode.ERROR, ExitCode.WRONG_DIGEST):
        file = next(file for file in report.files if file.exit_code == report.exit_code)
        error = VerifierError(file.findings[-1].message, path=file.path, line=file.findings[-1].line)
        error.exit_code = report.exit_code
        raise error
    return report


def tally(report: Report) -> dict[str, bool | float]:
    """As in VeriBiota, a negative value is a violation. So is whatever else keeps the run from passing."""
    return {
        "any_neg": any(file.any_neg for file in report.files),
        "violated": not report,
        "max_abs_drift": max(file.max_abs_drift for file in report.files),
        "max_rel_drift": max(file.max_rel_drift for file in report.files),
    }
