"""A drift that a file's own rounding explains is inconclusive, and no other is."""

import numpy as np
import pytest
from samples import DATA, found, jsonl, results, write

import verifier
from verifier.jobs.batch import few_digits
from verifier.results.inputs import expand
from verifier.results.precision import rounding_of
from verifier.results.snapshot_line import Expectation

THIRDS = "t,a,b,c\n0,100,0,0\n1,33.3333,33.3333,33.3333\n"
VALUES = np.random.default_rng(0).random(200) * 10.0 ** np.tile([-3, 0, 1, 2], 50)


def rounding(path):
    return rounding_of(*expand([path], []), Expectation())


@pytest.mark.parametrize(
    ("spell", "words"),
    [
        (repr, "None"),
        ("{:.6g}".format, "6 significant digits"),
        ("{:.11e}".format, "12 significant digits"),
        ("{:.10f}".format, "10 decimals"),
        ("{:f}".format, "6 decimals"),
        (lambda value: f"{value:.8g}".replace(".", ","), "8 significant digits"),
        (lambda value: str(np.float32(value)), "float32 precision"),
        (lambda value: f"{float(np.float32(value)):.18e}", "float32 precision"),
        (lambda value: f"{float(np.float32(value)):.9g}", "float32 precision"),
    ],
)
def test_the_rounding_is_named_and_bounded(spell, words):
    texts = [spell(value) for value in VALUES.tolist()]
    seen = rounding(write("run.csv", "# seed 12345678901234567\nt;x\n" + "".join(f"0;{t}\n" for t in texts)))
    assert str(seen) == words
    saved = np.array([float(text.replace(",", ".")) for text in texts])
    assert (abs(saved - VALUES) <= (seen.error(saved) if seen else 0)).all()


def test_what_counts_as_exact():
    assert rounding(write("a.csv", "t,x\n0.5,1234567\n1,990.0\n")) is None
    assert rounding(write("b.csv", "t,x\n0,1.23457e+06\n")).digits == 6
    assert rounding(write("c.csv", "t,x\n0,1.100000000000000000e+00\n")) is None
    lines = [{"t": 0, "x": 1.5, "modelHash": "1" * 20, "params": {"k": 1 / 3}}]
    assert rounding(write("d.jsonl", jsonl(lines))).digits == 6
    for dtype, words in [(np.float32, "float32 precision"), (np.float64, "None")]:
        np.savez("e.npz", t=np.arange(200), x=VALUES.astype(dtype))
        assert str(rounding("e.npz")) == words


def test_the_advised_tolerance_passes(cli):
    path = DATA / "saved-by-tools/roadrunner_output_file.csv"
    run = cli("batch", path, "--conserve", "S+I+R")
    assert (run.code, "6 significant digits" in run.out, "--atol 0.0021" in run.out) == (6, True, True)
    assert verifier.batch(path, conserve="S+I+R", atol=0.0021)


@pytest.mark.parametrize("fail_fast", [False, True])
def test_every_failing_row_must_be_explained(fail_fast):
    runs = [write("a.csv", THIRDS), write("b.csv", THIRDS + "2,33.3333,33.3333,33.3433\n"), "a.csv"]
    report = verifier.batch(runs, conserve="a+b+c", fail_fast=fail_fast, chunk_rows=1)
    assert [file.exit_code for file in report.files] == [6, 2, 6]
    assert found(report, 2) == [("not_checked", None) if fail_fast else ("too_few_digits", 3)]
    assert not report.files[0].violated


def test_other_failures_and_errors_still_count():
    assert verifier.batch(write("a.csv", THIRDS + "2,101,-1,0\n"), conserve="*", floor=0).exit_code == 2
    assert verifier.batch(write("b.csv", THIRDS + "2,1\n"), conserve="*").exit_code == 1
    assert (
        verifier.batch(results([[10**9, 0], [10**9, 1]], key="counts"), conserve="*", atol=0).exit_code == 2
    )
    both = [{"t": t, "conc": [0.5, 0.5 + t * 1e-6], "counts": [10**9, t]} for t in (0, 1)]
    assert verifier.batch(write("c.jsonl", jsonl(both)), conserve="*", atol=0).exit_code == 2


def test_counts_are_exact_beside_rounded_columns():
    run = write("a.csv", "t,a,b,rate\n0,1234567,0,0.5\n1,1234567,1,0.25\n")
    assert found(verifier.batch(run, conserve="a+b")) == [("drift", 3)]


def test_a_file_that_passes_is_read_once(monkeypatch):
    monkeypatch.setattr(few_digits, "rounding_of", pytest.fail)
    assert verifier.batch(write("a.csv", THIRDS), conserve="*", atol=1e-3)
