"""Follows the recipe for a new check in docs/architecture.md: every command must run it, or refuse it."""

import json

import numpy as np
import pytest
from samples import SIR

import verifier
from verifier.checks import bundle
from verifier.checks.spec import Positivity, ValueCheck
from verifier_kernels.checks import extremes


def highest(ops, values, limit, columns):
    chosen = values if columns is None else values[columns]
    scores = ops.xp.maximum(ops.bounds(chosen)[1].astype(ops.xp.float64), 0.0)
    return extremes(ops, scores.view(ops.xp.int64), limit)


class Ceiling(ValueCheck):
    kind = "too_high"
    kernel = staticmethod(highest)

    def at_fault(self, values):
        return values.argmax(axis=0)

    def message(self, sample):
        return f"{sample.name} rose to {sample.beside_limit()}"


@pytest.fixture
def ceiling(monkeypatch, tmp_path):
    def read(entry):
        return Ceiling("ceiling", tuple(entry["species"]), entry["most"])

    def write(most):
        check = {"type": "ceiling", "species": ["I", "R"], "most": most}
        path = tmp_path / "ceiling.json"
        path.write_text(json.dumps({"modelHash": "sha256:0", "checks": [check]}))
        return path

    monkeypatch.setitem(bundle.CHECK_TYPES, "ceiling", (read, ("type", "species", "most")))
    return write


def test_files_and_arrays_are_checked(ceiling, backend, tmp_path):
    (run := tmp_path / "run.csv").write_text("t,S,I,R\n0,99,1,0\n1,90,4,6\n")
    assert verifier.batch(run, ceiling(6), backend=backend)
    [finding] = verifier.batch(run, ceiling(5), backend=backend).files[0].findings
    assert (finding.kind, finding.line, finding.message) == ("too_high", 3, "R rose to 6 at t=1 (limit 5)")
    report = verifier.check_arrays([0, 1], [[99.0, 1, 0], [90, 7, 3]], checks=ceiling(5), backend=backend)
    assert [finding.name for finding in report.files[0].findings] == ["I"]


@pytest.mark.parametrize("most, verdict", [(1000, "pass"), (100, "fail")])
def test_the_fused_kernel_does_not_skip_it(ceiling, most, verdict):
    model = verifier.load_model(SIR)
    options = {"vary": {"beta": (3e-4, 6e-4)}, "count": 4, "backend": "cpu", "engine": "fused"}
    assert verifier.sweep(model, np.linspace(0, 160, 9), checks=ceiling(most), **options).verdict == verdict


def test_the_slips_that_would_pass_everything_are_refused(ceiling, backend, monkeypatch):
    with pytest.raises(verifier.VerifierError, match="the limit of ceiling"):
        Ceiling("ceiling", None, float("nan"))
    with pytest.raises(TypeError, match="subclass ValueCheck"):
        type("Lookalike", (Positivity,), {})

    def float_scores(ops, values, limit, columns):
        return extremes(ops, ops.bounds(values)[1], limit)

    monkeypatch.setattr(Ceiling, "kernel", staticmethod(float_scores))
    with pytest.raises(TypeError, match="int64 view"):
        verifier.check_arrays([0], [[1.0, 999, 3]], checks=ceiling(5), backend=backend)


def test_live_checks_refuse_it(ceiling):
    with pytest.raises(verifier.VerifierError, match="cannot be checked live"):
        verifier.RuntimeChecks().load_checks(ceiling(5).read_text(), verifier.SigMode.UNSIGNED)
