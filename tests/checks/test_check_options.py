import pytest
from samples import bundle, found, invariant, jsonl, positivity, results, write

import verifier
from verifier import VerifierError
from verifier.checks.conserve import parse_conserve


@pytest.mark.parametrize(
    ("text", "terms", "baseline"),
    [
        ("A+2*B", [("A", 1), ("B", 2)], "initial"),
        (" -A - 1e-3 * B = -2.5", [("A", -1), ("B", -1e-3)], -2.5),
        ("Y_*=1", [("Y_*", 1)], 1),
        ("2 H2 + 2*Y_CH2(S)", [("H2", 2), ("Y_CH2(S)", 2)], "initial"),
        ('"H+" - "OH-" + [Cl-] = 0', [("H+", 1), ("OH-", -1), ("[Cl-]", 1)], 0),
        ("n=9007199254740993", [("n", 1)], 2**53 + 1),
    ],
)
def test_conserve_syntax(text, terms, baseline):
    parsed = parse_conserve(text)
    assert (list(parsed.terms), parsed.baseline) == (terms, baseline)


@pytest.mark.parametrize("text", ["", "A+", "A B", "A=", "A=B", "A=1=2", "B*2", "A+1", "A=nan", "A=1e999"])
def test_conserve_refuses_what_it_might_misread(text):
    with pytest.raises(VerifierError, match="--conserve"):
        parse_conserve(text)


def test_conserve_holds_patterns_to_a_relative_1e_9():
    lines = [{"t": 0, "T": -5, "Y_a": 0.25, "Y_b": 0.75}, {"t": 1, "T": 9, "Y_b": 0.5 + 9e-10, "Y_a": 0.5}]
    run = write("run.jsonl", jsonl(lines))
    assert verifier.batch(run, conserve="Y_*=1", non_negative="Y_*")
    # Four numbers of 10 digits may be off by 2e-10 together.
    assert found(verifier.batch(run, conserve="Y_*", rtol=8e-10)) == [("too_few_digits", 2)]
    assert found(verifier.batch(run, conserve="Y_*", rtol=6e-10)) == [("drift", 2)]
    assert found(verifier.batch(run, non_negative="*")) == [("negative", 1)]


def test_a_given_tolerance_replaces_the_default_one():
    run = results([[1000, 0, 0], [1000, 1e-7, 0]])
    assert verifier.batch(run, conserve="S+I+R")
    assert not verifier.batch(run, conserve="S+I+R", atol=1e-9)
    assert verifier.batch(run, bundle(invariant(baseline=1000)), atol={"tot*": 1e-6})
    with pytest.raises(VerifierError, match="matches no invariant"):
        verifier.batch(run, conserve="S+I+R", atol={"total": 1e-9})


def test_bitwise_reports_ulps():
    report = verifier.batch(results([[1.0], [1 + 2**-51]]), conserve="*", bitwise=True)
    assert "2 ULPs" in report.files[0].findings[0].detail


@pytest.mark.parametrize("options", [{"conserve": "a+Z*"}, {"non_negative": "Z*"}, {"conserve": "a-a"}])
def test_a_check_that_covers_nothing_is_an_error(options):
    report = verifier.batch(write("run.jsonl", '{"t": 0, "a": 1}'), **options)
    assert (report.exit_code, found(report)) == (1, [("error", 1)])


def test_a_pattern_cannot_skip_a_key_that_is_not_a_number():
    assert verifier.batch(write("run.jsonl", '{"t":0,"Y_a":1,"Y_b":"x"}'), conserve="Y_*=1").exit_code == 1


def test_floor_passes_small_negatives_and_still_reports_the_minimum():
    run = results([[1, 0], [1, -3e-22]])
    assert found(verifier.batch(run)) == [("negative", 2)]
    report = verifier.batch(run, floor=1e-15)
    assert (report.verdict, report.files[0].minimum) == ("pass", -3e-22)
    assert "-3e-22" in str(report)


def test_sum_that_starts_at_zero_is_not_waved_through():
    report = verifier.batch(results([[1, 1], [1, 2]]), species="A,B", conserve="A-B")
    assert report.exit_code == 2
    assert "--atol" in report.files[0].findings[0].message


@pytest.mark.parametrize(
    "options",
    [{"floor": -1}, {"floor": float("inf")}, {"rtol": float("nan")}, {"threads": 0}, {"backend": "tpu"}],
)
def test_unusable_options_raise(options):
    with pytest.raises(VerifierError):
        verifier.batch(results([[1]]), **options)


def test_misspelt_keyword_is_not_ignored():
    with pytest.raises(TypeError, match="conserv"):
        verifier.batch(results([[1]]), conserv="*")


def test_two_different_orders_are_refused():
    with pytest.raises(VerifierError, match="--species"):
        verifier.batch(results([[1, 2, 3]]), bundle(positivity(), species=["S", "I", "R"]), species="I,R,S")


def test_each_folder_gets_its_own_checks_json():
    bundle(invariant(baseline=6), name="a/checks.json")
    bundle(invariant(baseline=7), name="b/checks.json")
    bundle(invariant(baseline=8), name="checks.json")
    files = [
        results([[1, 2, 3]], name) for name in ("a/x.jsonl", "b/out/x.jsonl", "c/d/x.jsonl", "a/y.jsonl")
    ]
    report = verifier.batch(files)
    assert [file.max_abs_drift for file in report.files] == [0, 1, 2, 0]
    assert "using the checks in b/checks.json" in report.notes


def test_report_says_what_was_not_checked():
    notes = " ".join(verifier.batch(write("run.jsonl", '{"t": 0, "v": -1, "solver": "rk4"}')).notes)
    assert "no invariant was checked" in notes
    assert "no sign was checked" in notes
    assert "solver" in notes


def test_a_folders_checks_reach_its_deep_files_and_a_broken_one_stops_no_other():
    bundle(invariant(baseline=6), name="p/checks.json")
    results([[1, 2, 4]], "p/results/a/b/deep.jsonl")
    results([[1, 2, 3]], "p/results/broken/x.jsonl")
    write("p/results/broken/checks.json", "{")
    assert [file.verdict for file in verifier.batch("p/results").files] == ["fail", "error"]
