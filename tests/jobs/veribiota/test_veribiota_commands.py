"""`eval` and `verify results`, as VeriBiota's scripts call them."""

import math

import pytest
from samples import MODEL_HASH, bundle, invariant, positivity, results, write
from signing_samples import key_set, saved, signed, stamps

GOOD = [[9, 1, 0], [8, 1, 1]]


@pytest.fixture
def checks():
    return bundle(positivity(), invariant(baseline=10))


@pytest.mark.parametrize(
    ("row", "code", "tally"),
    [
        ([7, 1, 2], 0, "any_neg=false violated=false max_abs_drift=0.000000 max_rel_drift=0.000000"),
        ([7, 1, 7], 2, "any_neg=false violated=true max_abs_drift=5.000000 max_rel_drift=0.500000"),
        ([11, -1, 0], 2, "any_neg=true violated=true max_abs_drift=0.000000 max_rel_drift=0.000000"),
        ([7, math.nan, 2], 2, "any_neg=true violated=true max_abs_drift=inf max_rel_drift=inf"),
        ([3.33333] * 3, 6, "any_neg=false violated=true max_abs_drift=0.000010 max_rel_drift=0.000001"),
    ],
)
def test_eval_prints_one_tally(cli, checks, row, code, tally):
    done = cli("eval", "--checks", checks, "--results", results([*GOOD, row]))
    assert (done.code, done.out, "run.jsonl:3: " in done.err) == (code, f"tally: {tally}\n", bool(code))


def test_eval_as_json_has_the_four_keys(cli):
    checks = bundle(positivity(), invariant(baseline=10, strict=False))
    done = cli("eval", "--results", results([[9, 1, 1]], key="counts"), "--json", "--checks", checks)
    assert done.out == '{"any_neg":false,"violated":false,"max_abs_drift":1.0,"max_rel_drift":0.1}\n'
    assert (done.code, "warning: " in done.err) == (0, True)
    done = cli("eval", "--results", results([[math.inf, 1, 1]]), "--json", "--checks", checks)
    assert (done.code, done.report["violated"], done.report["max_abs_drift"]) == (2, True, "inf")


@pytest.mark.parametrize(
    "command", [("eval", "--checks", "bundle.json", "--results"), ("verify", "results", "bundle.json")]
)
@pytest.mark.parametrize(
    ("rows", "more", "code"),
    [
        ([], {}, 1),
        ([[9, 1, 0], [9, 1]], {}, 1),
        (GOOD, {"modelHash": "sha256:other"}, 1),
        (GOOD, {"checksDigest": "sha256:other"}, 3),
        (GOOD, {"checksSha256": "sha256:other"}, 3),
    ],
)
def test_what_was_not_checked_prints_nothing(cli, checks, command, rows, more, code):
    done = cli(*command, results(rows, **{"modelHash": MODEL_HASH} | more))
    assert (done.code, done.out, done.err.startswith("error: run.jsonl:")) == (code, "", True)


def test_verify_results_needs_the_model_hash_and_runs_the_checks(cli, checks):
    def verify(path):
        done = cli("verify", "results", checks, path)
        return done.code, done.out

    assert verify(results(GOOD, modelHash=MODEL_HASH)) == (0, "verify-results: validated 2 samples.\n")
    assert verify(results(GOOD, checksDigest=stamps(checks)["checksDigest"])) == (1, "")
    assert verify(results([[9, 1, 1]], **stamps(checks))) == (2, "")
    assert verify(write("run.csv", "t,S,I,R\n0,9,1,0\n")) == (1, "")


def test_both_take_a_signed_bundle(cli):
    key_set()
    for command in (("eval", "--checks", saved(signed()), "--results"), ("verify", "results", "signed.json")):
        flags = "--jwks", "jwks.json", "--sig-mode", "signed-enforced"
        assert cli(*command, results(GOOD, **stamps()), *flags).code == 0
        assert cli(*command, results(GOOD, modelHash=MODEL_HASH), *flags).code == 1
        assert cli(*command, results(GOOD, **stamps()), *flags, "--baseline", "initial").code == 1
        assert cli(*command, "run.jsonl", "--jwks", key_set({"kid": "other"}, name="other.json")).code == 2


def test_the_advice_for_a_bundle_without_a_baseline_can_be_followed(cli):
    command = "eval", "--checks", bundle(invariant()), "--results", results(GOOD)
    assert "--baseline initial" in cli(*command).err
    assert cli(*command, "--baseline", "initial").code == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["results", "bundle.json"],
        ["checks", "bundle.json", "run.jsonl", "--sig-mode", "unsigned"],
        ["cert", "bundle.json"],
    ],
)
def test_usage_errors(cli, checks, arguments):
    assert cli("verify", *arguments).code == 1


def test_an_invariant_that_applied_to_nothing_is_named(cli):
    checks = bundle(positivity(), invariant(baseline=10, array="counts"))
    for key, is_named in [("conc", True), ("counts", False)]:
        done = cli("eval", "--checks", checks, "--results", results(GOOD, key=key))
        assert ("lack their array: total" in done.err) == is_named


@pytest.mark.parametrize(
    ("line", "flag"),
    [('{"conc": [9, 1, 0]}', "--time-column"), ('{"t": 0, "conc": [3.33333, 3.33333, 3.33333]}', "--atol")],
)
def test_advice_for_a_flag_that_eval_lacks_points_to_batch(cli, checks, line, flag):
    done = cli("eval", "--checks", checks, "--results", write("run.jsonl", line + "\n"))
    assert f"for {flag}, use `verifier batch`" in done.err


def test_strict_at_the_top_of_a_bundle_is_not_dropped(cli):
    checks = bundle({"type": "lin_invariant", "weights": {"S": 1}}, strict=True)
    done = cli("eval", "--checks", checks, "--results", results(GOOD))
    assert (done.code, '"strict" has no effect' in done.err) == (1, True)


def test_keys_that_only_describe_may_have_any_spelling(cli):
    checks = bundle(invariant(baseline=10, proof_id="p"), note="by hand", generated_at="today")
    assert cli("eval", "--checks", checks, "--results", results(GOOD)).code == 0
