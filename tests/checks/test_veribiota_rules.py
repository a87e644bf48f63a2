"""The v1 formats, and each case that VeriBiota's own evaluator gets wrong."""

import hashlib
import json
import math
from pathlib import Path

import pytest
from samples import MODEL_HASH, bundle, found, invariant, jsonl, positivity, results, write

import verifier
from verifier import VerifierError


def test_violation_exits_2_with_its_place(backend):
    run = results([[999, 1, 0], [990, 9, 6], [990, 19, 1], [990, 9, 1]])
    report = verifier.batch(run, bundle(invariant(baseline=1000)), backend=backend)
    [file], [first] = report.files, report.files[0].findings
    assert (report.exit_code, report.backend, file.violated, file.any_neg) == (2, backend, True, False)
    assert (file.max_abs_drift, file.max_rel_drift) == (10, 0.01)
    assert (first.name, first.line, first.t, first.value, first.limit) == ("total", 2, 1, 5, 1e-9)
    assert (first.failures, first.worst.line, first.worst.value) == (2, 3, 10)
    assert first.detail == "S + I + R = 1005, expected 1000"
    assert report.checks[-1].share_of_limit == 10 / 1e-9


@pytest.mark.parametrize("row", [[1, 2], [1, 2, 3, 4]])
@pytest.mark.parametrize("line", [1, 2])
def test_row_of_wrong_length_is_an_error(row, line):
    report = verifier.batch(results([[1, 2, 3]] * (line - 1) + [row]), bundle(positivity()))
    assert (report.exit_code, found(report)) == (1, [("error", line)])


def test_weight_that_cannot_be_placed_is_named():
    check = invariant({"S": 1, "Zed": 1})
    report = verifier.batch(results([[0, 0, 0]]), bundle(check))
    assert report.exit_code == 1
    assert "nothing says which column" in report.files[0].findings[0].message
    with pytest.raises(VerifierError, match="Zed"):
        verifier.batch("run.jsonl", bundle(check, species=["S", "I", "R"]))
    with pytest.raises(VerifierError, match="Zed"):
        verifier.batch("run.jsonl", bundle(check), species="S,I,R")


def test_the_species_without_a_place_is_the_one_named():
    report = verifier.batch(results([[0, 0, 0]]), bundle({**invariant({"S": 1, "Zed": 1}), "name": "n"}))
    assert "Zed" in report.files[0].findings[0].message


def test_relative_tolerance_needs_a_baseline():
    checks = bundle(invariant(mode="relative"))
    with pytest.raises(VerifierError, match="baseline of 0"):
        verifier.batch(results([[1, 2, 3]]), checks)
    assert verifier.batch("run.jsonl", checks, baseline="initial")


@pytest.mark.parametrize(("counts", "kind"), [([7, -1, 0], "negative"), ([1, 2, 4], "drift")])
def test_bad_counts_beside_good_conc(counts, kind, backend):
    checks = bundle(positivity("conc"), positivity("counts"), invariant(baseline=6))
    assert found(verifier.batch(results([[1, 2, 3]], counts=counts), checks, backend=backend)) == [(kind, 1)]


@pytest.mark.parametrize(
    ("row", "passes"),
    [([1, -1e-15, 0], True), ([1, -1e-12, 0], True), ([1, -1.1e-12, 0], False), ([-5, 0, 0], True)],
)
def test_positivity_keeps_to_its_tolerance_and_species(row, passes, backend):
    checks = bundle(positivity(species="IR", tolerance=1e-12))
    assert bool(verifier.batch(results([row]), checks, backend=backend)) is passes


def test_a_checks_own_list_never_gives_the_order():
    report = verifier.batch(results([[-1, 0, 0]]), bundle(positivity(species="IRS")))
    assert report.files[0].findings[0].name == "S"


def test_other_names_without_an_order_cover_every_column():
    checks = bundle(positivity(species="AB"))
    assert found(verifier.batch(results([[1, 1, 1, -1]]), checks)) == [("negative", 1)]
    assert verifier.batch(results([[1]]), checks).exit_code == 1


@pytest.mark.parametrize(("key", "kind"), [("conc", "counts"), ("counts", "conc")])
def test_the_only_kind_of_positivity_check_applies_to_the_only_array(key, kind):
    assert verifier.batch(results([[1, -1, 0]], key=key), bundle(positivity(kind))).files[0].any_neg


def test_nan_sets_any_neg_and_negative_zero_does_not(backend):
    files = [results([[1, math.nan, 0]], "nan.jsonl"), results([[1, -0.0, 0]], "zero.jsonl")]
    report = verifier.batch(files, bundle(positivity()), backend=backend)
    assert [(file.any_neg, file.verdict) for file in report.files] == [(True, "fail"), (False, "pass")]


def test_only_strict_invariants_fail():
    run, checks = results([[1, 2, 3]]), bundle(invariant(baseline=5, strict=False))
    [file] = verifier.batch(run, checks).files
    assert (file.verdict, file.violated, file.findings[0].severity) == ("pass", False, "warning")
    assert verifier.batch(run, checks, strict=True).files[0].violated


def test_default_baseline_is_zero_and_suggests_initial():
    run, checks = results([[1, 2, 3], [2, 2, 2]]), bundle(invariant())
    [file] = verifier.batch(run, checks).files
    assert (file.max_abs_drift, file.max_rel_drift) == (6, 0)
    assert "--baseline initial" in file.findings[0].message
    assert verifier.batch(run, checks, baseline="initial")
    assert verifier.batch(run, bundle(invariant(baseline="initial")))


@pytest.mark.parametrize(("key", "code"), [("modelHash", 1), ("checksDigest", 3), ("checksSha256", 3)])
def test_wrong_hash_on_any_line(key, code):
    checks = bundle(positivity())
    digest = "sha256:" + hashlib.sha256(Path(checks).read_bytes()).hexdigest()
    right = MODEL_HASH if key == "modelHash" else digest
    lines = [{"t": t, "conc": [1, 2, 3], key: right} for t in range(50)]
    assert verifier.batch(write("run.jsonl", jsonl(lines)), checks)
    lines[40][key] = right[:-1] + "x"
    report = verifier.batch(write("run.jsonl", jsonl(lines)), checks)
    assert (report.exit_code, report.files[0].findings[0].line) == (code, 41)


def test_batch_exits_with_the_first_of_2_3_1_0():
    checks = bundle(positivity())
    files = [
        results([[1, 1, -1]], "fail.jsonl"),
        results([[1, 1, 1]], "digest.jsonl", checksDigest="sha256:0"),
        "missing.jsonl",
        results([[1, 1, 1]], "pass.jsonl"),
    ]
    assert [verifier.batch(files[start:][::-1], checks).exit_code for start in range(4)] == [2, 3, 1, 0]


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"type": "quadratic"}, "quadratic"),
        (positivity(species=""), "species"),
        (positivity(tolerance=-1), "0 or more"),
        (invariant(value=math.inf), "finite"),
        (invariant(value=math.nan), "finite"),
        (invariant(value=True), "finite"),
        (invariant(mode="percent"), "mode"),
        (invariant({"S": 0}), "could not fail"),
        (invariant({"S": "1"}), "weight of S"),
        (invariant(strict="false"), "true or false"),
        (invariant(baseline="first"), "initial"),
        ({"type": "lin_invariant", "weights": {"S": 1}, "stirct": True}, 'mean "strict"'),
    ],
)
def test_bad_check_is_refused_with_its_line(check, cause):
    text = f'{{"modelHash": "h", "checks": [\n{json.dumps(positivity())},\n{json.dumps(check)}]}}'
    with pytest.raises(VerifierError, match=cause) as caught:
        verifier.batch(results([[1, 2, 3]]), write("bundle.json", text))
    assert (caught.value.path, caught.value.line) == ("bundle.json", 3)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"checks": [{"type": "positivity_conc"}]}',
        '{"modelHash": "h", "checks": []}',
        '{"modelHash": "h", "checks": [{"type": "positivity_conc"}], "checks": []}',
        '{"modelHash": "h", "schema": "veribiota.checks.v2", "checks": [{"type": "positivity_conc"}]}',
        '{"modelHash": "h", "species": ["A", "A"], "checks": [{"type": "positivity_conc"}]}',
        "[" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_bad_bundle_is_refused(text):
    with pytest.raises(VerifierError, match=r"^bundle\.json"):
        verifier.batch(results([[1, 2, 3]]), write("bundle.json", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bundle_as_windows_saves_it(encoding):
    text = Path(bundle(positivity())).read_text().replace("\n", "\r\n")
    report = verifier.batch(results([[1, -2, 3]]), write("bundle.json", text.encode(encoding)))
    assert found(report) == [("negative", 1)]
