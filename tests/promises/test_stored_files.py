"""Files that the release wrote open whole today, and give the verdicts that they gave then."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest
from command_line import run
from interface import json_keys, leaves_and_branches
from record import DOCTOR, RELEASED, REPORTS, RESUMED

import verifier

# Wording, and what depends on the machine or on the last bits of a solve.
FREE_TO_CHANGE = {"backend_reason", "detail", "message", "notes", "provenance", "runs", "seconds", "solver"}


@pytest.fixture(autouse=True)
def among_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))


def read(path):
    return json.loads(Path(path).read_text())


def replace_in(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def kinds(report):
    return {finding.kind for finding in report.gates[0].findings}


@pytest.mark.parametrize("name", ["files", "profile"])
def test_a_baseline_of_files_gives_every_value_to_the_bit(name):
    report = verifier.gate("study.toml", name, strict=True)

    assert report, str(report)
    held = {one.name: one.expected for one in report.gates[0].quantities if one.name != "stated"}
    assert held == {key: entry["value"] for key, entry in read(f"{name}.baseline.json")["values"].items()}
    assert {one.ulps or one.deviation for one in report.gates[0].quantities} == {0}
    assert Path(f"{name}.baseline.json").read_bytes() == (RELEASED / f"{name}.baseline.json").read_bytes()


@pytest.mark.parametrize(
    ("name", "path", "old", "new", "verdict"),
    [
        pytest.param("files", "given/good.csv", "25.348", "25.349", "fail", id="values"),
        pytest.param("files", "study.toml", "at = 7.5", "at = 8.5", "error", id="definitions"),
        pytest.param("files", "given/checks.json", "1e-12", "1e-11", "error", id="hashes of inputs"),
        pytest.param("files", "given/good.csv", "\n5.0,", "\n6.0,", "error", id="even grid"),
        pytest.param("profile", "given/profile.csv", ",0.625,", ",0.75,", "error", id="uneven grid"),
        pytest.param("rounded", "study.toml", "rtol = 1e-4", "rtol = 1e-8", "inconclusive", id="rounding"),
    ],
)
def test_each_part_of_a_baseline_still_decides(name, path, old, new, verdict):
    assert verifier.gate("study.toml", name, backend="numpy", strict=True)
    replace_in(path, old, new)
    assert verifier.gate("study.toml", name, backend="numpy").verdict == verdict


def test_a_baseline_still_knows_the_script_that_made_it():
    replace_in("given/native.py", "another", "some other")
    report = verifier.gate("study.toml", "rounded", backend="numpy")
    assert report and kinds(report) == {"stale_baseline"}


@pytest.mark.parametrize("name", ["scipy", pytest.param("diffrax", marks=pytest.mark.slow)])
def test_a_solved_baseline_is_solved_again_where_it_was_made(name):
    baseline = read(f"{name}.baseline.json")
    libraries = baseline["runtimes"].keys() - {"device"}
    is_same_runtime = all(version(one) == baseline["runtimes"][one]["version"] for one in libraries)

    report = verifier.gate("study.toml", name)

    assert report.verdict == ("pass" if is_same_runtime else "inconclusive"), str(report)
    assert kinds(report) == (set() if is_same_runtime else {"runtime_skew"})
    assert report.gates[0].quantities[0].value == pytest.approx(baseline["values"]["end"]["value"], rel=1e-8)


def test_a_baseline_still_knows_its_runtimes():
    replace_in("scipy.baseline.json", read("scipy.baseline.json")["runtimes"]["scipy"]["version"], "0.19.1")
    report = verifier.gate("study.toml", "scipy")
    assert report.verdict == "inconclusive" and kinds(report) == {"runtime_skew"}


def test_a_bitwise_miss_is_a_failure_only_if_the_same_version_solved_the_baseline():
    def verdict_when_moved_by(share):
        baseline = read("scipy.baseline.json")
        baseline["values"]["end"]["value"] *= 1 + share
        for library in baseline["runtimes"].keys() - {"device"}:
            baseline["runtimes"][library]["version"] = version(library)
        Path("scipy.baseline.json").write_text(json.dumps(baseline))
        return verifier.gate("study.toml", "scipy", bitwise=True).verdict

    assert verdict_when_moved_by(1e-12) == "inconclusive"
    assert verifier.baseline("study.toml", "scipy", backend="numpy")
    assert verdict_when_moved_by(0) == "pass"
    assert verdict_when_moved_by(1e-12) == "fail"


def test_pytest_runs_a_stored_gate():
    arguments = ["-p", "verifier.pytest_plugin", "--gate-strict", "-m", "gate", "-k", "profile", "study.toml"]
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0 and "1 passed" in ended.stdout, ended.stdout + ended.stderr


def test_a_signed_bundle_verifies_whole_and_only_unchanged():
    verified = verifier.verify_checks("signed.json", "jwks.json")
    assert verified.items() >= read("given/checks.json").items()

    replace_in("signed.json", '"baseline": 1000', '"baseline": 1001')
    assert run("verify checks signed.json --jwks jwks.json").code == 3


def test_a_stored_key_gives_the_same_signature():
    verifier.sign("given/checks.json", "throwaway.pem", "throwaway", "again.json")
    assert read("again.json")["signature"]["jws"] == read("signed.json")["signature"]["jws"]


def test_a_key_set_takes_a_new_key_and_keeps_the_old():
    old = read("jwks.json")["keys"]
    new = verifier.keygen("new", "new.pem", "jwks.json")
    assert read("jwks.json")["keys"] == [*old, new]
    assert verifier.verify_checks("signed.json", "jwks.json")


def test_live_checks_load_a_signed_bundle():
    checks = verifier.RuntimeChecks()
    checks.preload_jwks(Path("jwks.json").read_bytes())
    checks.load_checks(Path("signed.json").read_bytes(), verifier.SigMode.SIGNED_ENFORCED)
    assert checks.evaluate(verifier.Snapshot(t=0, conc=[999.0, 1.0, 0.0]))
    assert checks.evaluate(verifier.Snapshot(t=1, conc=[998.0, 1.0, 0.0])).violated


def test_a_derived_bundle_still_belongs_to_its_model():
    assert verifier.derive("given/sir.model.json")["modelHash"] == read("derived.json")["modelHash"]
    report = verifier.batch(["given/good.csv", "given/leaking.csv"], "derived.json")
    assert [file.verdict for file in report.files] == ["pass", "fail"]


def facts(report):
    """Each number, name and verdict, by its path."""
    return {
        path: value
        for path, value in leaves_and_branches(report)
        if not isinstance(value, dict | list)
        and FREE_TO_CHANGE.isdisjoint(step.partition("[")[0] for step in path.split("."))
    }


def assert_says_the_same(stored, printed):
    then, now = facts(stored), facts(json.loads(printed))
    if stored.get("solver"):  # where a solved sum drifts most is a matter of rounding
        then = {path: value for path, value in then.items() if not path.startswith("checks[3].worst")}
    for path, value in then.items():
        if stored.get("solver") and isinstance(value, float):
            value = pytest.approx(value, rel=1e-5, abs=1e-5)
        elif isinstance(value, float):
            value = pytest.approx(value, rel=1e-12, abs=0)
        assert now.get(path, "absent") == value, path


@pytest.mark.parametrize("name", REPORTS)
def test_a_stored_report_says_what_the_same_command_says_today(name):
    stored, ended = read(f"reports/{name}.json"), run(REPORTS[name])
    assert ended.code == stored["exit_code"]
    assert_says_the_same(stored, ended.out)


def test_the_doctor_reports_on_all_that_a_stored_report_names():
    def verdicts(report):
        return {
            (device["name"], canary["name"], canary["verdict"])
            for device in report["devices"]
            for canary in device["canaries"]
        }

    stored, today = read("reports/doctor.json"), json.loads(run(DOCTOR).out)
    assert (today["schema"], today["verdict"]) == (stored["schema"], stored["verdict"])
    assert json_keys(today).keys() >= json_keys(stored).keys()
    assert verdicts(today) >= verdicts(stored)
    assert {extra["name"] for extra in today["extras"]} >= {extra["name"] for extra in stored["extras"]}


def test_an_observer_written_to_a_stored_layout_still_fits():
    today = json.loads(run("diverge given/sir.model.json --layout").out)
    assert today.items() >= read("source/layout.json").items()


@pytest.mark.skipif(not shutil.which("cc"), reason="cc is not installed")
def test_saved_source_is_still_known_as_ours_and_may_be_replaced():
    ended = run("diverge given/sir.model.json --tiers interpreter,c --save-source source")
    assert ended.code == 0, ended.err


def records():
    with closing(sqlite3.connect("resume.sqlite")) as state:
        return set(state.execute("SELECT * FROM records"))


@pytest.mark.parametrize("name", RESUMED)
def test_a_resume_state_is_not_trusted_loses_nothing_and_takes_new_work(name):
    """Another version's records are void, so the work is done again. They stay, for that version."""
    command, stored = f"{REPORTS[name]} --resume --state resume.sqlite", read(f"reports/{name}.json")
    old_records = records()
    time.sleep(0.05)  # no work is kept for a file that was written a moment ago

    first, second = run(command), run(command)

    assert json.loads(first.out)["provenance"]["resumed"] == 0
    assert json.loads(second.out)["provenance"]["resumed"] > 0
    assert_says_the_same(stored, first.out)
    assert_says_the_same(stored, second.out)
    assert records() > old_records
