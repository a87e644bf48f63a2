"""`--jwks` and `--sig-mode` in each job that loads a bundle."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from samples import decay, found, invariant, jsonl, positivity, python, results, write
from signing_samples import OTHER_KEY, document, key_set, saved, signed, stamps

import verifier
from verifier.checks.bundle import load_bundle
from verifier.checks.options import assemble, normalise
from verifier.results import scanner
from verifier.results.inputs import InputFile
from verifier.results.reader import FilePiece, Reader
from verifier.results.snapshot_line import Expectation
from verifier.signing.trust import Trust

GOOD = [[9, 1, 0], [8, 1, 1]]
ENFORCED = ("--jwks", "jwks.json", "--sig-mode", "signed-enforced")


@pytest.fixture(autouse=True)
def signed_bundle(in_empty_folder):
    key_set()
    saved(signed())


def decay_checks(**more):
    model = decay()
    body = document(invariant({"A": 1, "B": 1}, baseline=1), species=["A", "B"])
    return model, body | {"modelHash": verifier.load_model(model).hash} | more


@pytest.mark.parametrize("job", ["batch", "overlay", "sweep"])
def test_each_command_verifies_its_bundle(cli, job):
    model, body = decay_checks()
    run = results([[1, 0], [0.5, 0.5]])
    arguments = {
        "batch": [run],
        "overlay": [run, "--reference", results([[1, 0], [0.5, 0.5]], "reference.jsonl")],
        "sweep": [model, "--vary", "k=1:2", "--count", 2, "--t-end", 1, "--points", 3, "--backend", "numpy"],
    }[job]

    def code(bundle, *flags):
        return cli(job, *arguments, *(["--checks", saved(bundle)] if bundle else []), *flags).code

    assert code(signed(body), "--jwks", "jwks.json") == 0
    assert code(signed(body, OTHER_KEY), "--jwks", "jwks.json") == 2
    assert code(signed(body) | {"generatedAt": "now"}, "--jwks", "jwks.json") == 3
    assert code(signed(body, alg="none"), "--jwks", "jwks.json") == 4
    assert code(body, "--jwks", "jwks.json") == 5
    assert code(body, "--sig-mode", "unsigned") == 0
    assert code(None, "--jwks", "jwks.json") == 1
    assert code(signed(body), "--sig-mode", "signed-soft") == 1
    assert code(signed(body), "--sig-mode", "soft", "--jwks", "jwks.json") == 1
    assert code(signed(body), "--sig-mode", "unsigned", "--jwks", "jwks.json") == 1
    assert code(signed(body), *ENFORCED) == (0 if job == "sweep" else 1)


def test_arrays_take_a_signed_bundle_but_carry_no_hashes():
    def check(path, **options):
        return verifier.check_arrays([0, 1], GOOD, checks=path, jwks="jwks.json", **options)

    assert check("signed.json")
    for path, options, code in [
        (saved(document(), "plain.json"), {}, 5),
        (None, {}, 1),
        ("signed.json", {"sig_mode": "signed-enforced"}, 1),
    ]:
        with pytest.raises(verifier.VerifierError) as raised:
            check(path, **options)
        assert raised.value.exit_code == code


def test_a_found_bundle_is_verified_for_each_folder():
    bundles = {"good": signed(), "forged": signed(key=OTHER_KEY), "plain": document(), "none": None}
    for folder, body in bundles.items():
        results(GOOD, f"{folder}/run.jsonl")
        if body:
            saved(body, f"{folder}/checks.json")
    report = verifier.batch(list(bundles), jwks="jwks.json")
    assert [file.exit_code for file in report.files] == [0, 2, 5, 1]
    assert report.provenance["bundles"][0]["kid"] == "lab"
    assert verifier.batch(["none", "plain"], jwks="jwks.json").exit_code == 5


@pytest.mark.parametrize("flags", [["--conserve", "S+I+R"], ["--model", "model.json"]])
def test_checks_from_elsewhere_do_not_stand_in_for_a_signed_bundle(cli, flags):
    decay()
    done = cli("batch", results(GOOD), "--jwks", "jwks.json", *flags)
    assert (done.code, "no bundle to verify" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--atol", "1"], 1),
        (["--rtol", "1e-9"], 1),
        (["--floor", "1e-3"], 1),
        (["--baseline", "initial"], 1),
        (["--atol", "1e-12"], 0),
        (["--rtol", "1e-11"], 0),
        (["--floor", "0"], 0),
        (["--bitwise", "--strict"], 0),
        (["--conserve", "S+I", "--atol", "S+I=5"], 0),
    ],
)
def test_flags_may_tighten_signed_limits_but_not_loosen_them(cli, flags, code):
    done = cli("batch", results(GOOD), "--checks", "signed.json", "--jwks", "jwks.json", *flags)
    assert (done.code, "would loosen" in done.err) == (code, bool(code))


def test_a_signed_bundle_without_a_baseline_takes_the_first_sum():
    saved(signed(document(invariant())))
    assert verifier.batch(results(GOOD), "signed.json", jwks="jwks.json", baseline="initial")


@pytest.mark.parametrize("line", [1, 2, 40])
@pytest.mark.parametrize("fault", ["no model", "no digest", "null", "two digests", "nested"])
def test_enforced_needs_both_hashes_on_every_line(line, fault):
    model, digest = stamps().values()
    both = {"modelHash": model, "checksDigest": digest, "checksSha256": digest, "params": {}}
    lines = [{"t": t, "conc": GOOD[0], **both} for t in range(50)]
    whole = write("whole.jsonl", jsonl(lines))
    lines[line - 1] = {"t": line - 1, "conc": GOOD[0]} | {
        "no model": {"checksDigest": digest},
        "no digest": {"modelHash": model},
        "null": {"modelHash": model, "checksDigest": None},
        "two digests": {"checksDigest": digest, "checksSha256": digest},
        "nested": {"params": stamps()},
    }[fault]
    files = [whole, write("run.jsonl", jsonl(lines))]
    report = verifier.batch(files, "signed.json", jwks="jwks.json", sig_mode="signed-enforced", threads=1)
    assert [found(report, 0), found(report, 1)] == [[], [("error", line)]]
    assert verifier.batch(files, "signed.json", jwks="jwks.json")


@pytest.mark.skipif(not scanner.AVAILABLE, reason="needs the compiled scanner")
def test_stamped_lines_keep_the_fast_path():
    expected = Expectation(None, None, *stamps().values(), needed_hashes=tuple(stamps()))
    reader = Reader(expected, lambda layout: 1000)
    [chunk] = reader.chunks([FilePiece(0, InputFile(results(GOOD * 50, **stamps()), 1))])
    assert (chunk.rows, reader.lines_read_strictly) == (100, 1)


def test_enforced_takes_either_spelling_of_the_digest(cli):
    model, digest = stamps().values()
    keys = ["checksDigest", "checksSha256"] * 3
    run = write(
        "run.jsonl", jsonl({"t": 0, "conc": GOOD[0], "modelHash": model, key: digest} for key in keys)
    )
    assert cli("batch", run, "--checks", "signed.json", *ENFORCED).code == 0


def test_formats_without_hashes_cannot_pass_enforced_but_may_be_the_reference(cli):
    table = write("run.csv", "t,S,I,R\n0,9,1,0\n1,8,1,1\n")
    np.savez("run.npz", t=[0.0, 1], S=[9.0, 8], I=[1.0, 1], R=[0.0, 1])
    for run in (table, "run.npz"):
        assert cli("batch", run, "--checks", "signed.json", "--jwks", "jwks.json").code == 0
        done = cli("batch", run, "--checks", "signed.json", *ENFORCED)
        assert (done.code, "only JSONL" in done.out) == (1, True)
    run = results(GOOD, **stamps())
    assert cli("overlay", run, "--reference", table, "--checks", "signed.json", *ENFORCED).code == 0


def test_enforced_refuses_another_model():
    model, body = decay_checks(modelHash="sha256:" + "0" * 64)
    options = {"checks": saved(signed(body)), "jwks": "jwks.json", "sig_mode": "signed-enforced"}
    with pytest.raises(verifier.VerifierError, match="signed for the model"):
        verifier.sweep(model, [0, 1], vary={"k": (1, 2)}, count=2, **options)
    with pytest.raises(verifier.VerifierError, match="signed for the model"):
        verifier.batch(results([[1, 0]]), model=model, **options)


def test_what_goes_to_workers_can_be_pickled():
    checks = assemble(load_bundle("signed.json", Trust.of("jwks.json", "signed-enforced")), normalise({}))
    expected = Expectation(is_summed=checks.is_summed, needed_hashes=checks.bundle.needed_hashes)
    copy, expected_copy, plain = pickle.loads(pickle.dumps((checks, expected, Expectation())))
    assert (copy, plain) == (checks, Expectation())
    assert (expected_copy.is_summed("S"), expected_copy.is_summed("X")) == (True, False)


def test_an_unsigned_run_loads_no_cryptography():
    arguments = ["batch", results(GOOD), "--checks", "signed.json"]
    run = python("-X", "importtime", "-m", "verifier", *arguments, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert (run.returncode, imported & {"jwt", "cryptography"}) == (0, set())
    assert "signature was not verified" in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_drift_is_reported_while_the_pipe_stays_open(form):
    saved(signed(document(positivity(), invariant(baseline="initial"))))
    rows = [*GOOD, [8, 1, 1.5]]
    lines = [json.dumps({"t": t, "conc": row, **stamps()}) for t, row in enumerate(rows)]
    flags = ENFORCED
    if form == "csv":
        lines, flags = ["t,S,I,R", *(",".join(map(str, [t, *row])) for t, row in enumerate(rows))], ()
    command = [
        sys.executable,
        "-m",
        "verifier",
        "batch",
        "-",
        "--fail-fast",
        "--checks",
        "signed.json",
        *flags,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for line in lines:
            print(line, file=process.stdin, flush=True)
        assert process.wait(120) == 2
        assert f":{len(lines)}: total drifted by 0.5" in process.stdout.read()


def test_signing_and_verifying_start_without_numpy():
    script = "import sys, verifier.jobs.signing.api; sys.exit('numpy' in sys.modules)"
    assert python("-c", script).returncode == 0
