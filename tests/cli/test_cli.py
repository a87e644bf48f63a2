import dataclasses
import gzip
import json
import math
import os
import pty
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from samples import bundle, invariant, jsonl, positivity, python, results, write

import verifier
from verifier.base.atomic import atomic_file
from verifier.report.json_report import plain


def test_json_report_has_the_documented_shape(cli):
    files = [results([[1, 2, 3], [1, 2, math.inf]], "b.jsonl"), results([[1, 2, 3]], "a.jsonl")]
    run = cli("batch", *files, "--checks", bundle(positivity(), invariant(baseline=6)), "--json")
    assert (run.code, run.report["schema"], run.report["verdict"]) == (2, "verifier.report.v1", "fail")
    assert run.report["summary"].items() >= {"files": 2, "members": 2, "snapshots": 3}.items()
    assert [file["path"] for file in run.report["files"]] == files
    drift = run.report["files"][0]["findings"][1]
    assert drift.items() >= {"kind": "drift", "name": "total", "line": 2, "t": 1, "value": "inf"}.items()


@pytest.mark.parametrize("options", [{}, {"conserve": "*"}, {"conserve": "*=5e-324", "atol": 9}])
def test_passing_files_have_every_field_in_json(options):
    report = verifier.batch(results([[1, 2.5]], 'a "b".jsonl'), **options)
    assert report.to_dict()["files"] == [{"verdict": "pass", **plain(report.files[0])}]
    assert {field.name for field in dataclasses.fields(verifier.FileReport)} < report.to_dict()["files"][
        0
    ].keys()


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["frobnicate"],
        ["batch"],
        ["batch", "run.jsonl", "--conserv", "S"],
        ["batch", "run.jsonl", "--rtol", "tiny"],
        ["batch", "run.jsonl", "--checks", "a.json", "--checks", "b.json"],
        ["batch", "-", "-"],
    ],
)
def test_usage_errors_exit_1(cli, arguments):
    results([[1]])
    run = cli(*arguments)
    assert (run.code, run.out, run.err.startswith("error: ")) == (1, "", True)


def test_a_run_that_cannot_start_still_gives_its_reports(cli):
    write("out.xml", "<an earlier pass/>")
    run = cli("batch", results([[1]]), "--checks", "none.json", "--json", "--junit", "out.xml")
    assert (run.code, run.report["verdict"], run.report["error"]["path"]) == (1, "error", "none.json")
    assert ElementTree.parse("out.xml").getroot().get("errors") == "1"


def test_like_failures_are_grouped(cli):
    for number in range(300):
        results([[1, 2, 3], [1, 2, 4 + number]], f"r/{number:03}.jsonl")
    run = cli("batch", "r", "--conserve", "S+I+R")
    assert "r/000.jsonl:2: S+I+R drifted by 1 at t=1 (limit 6e-09)" in run.out
    assert "297 more files fail this check" in run.out
    assert "worst: r/299.jsonl:2" in run.out
    assert len(run.out.splitlines()) < 25


def test_users_text_stays_text(cli):
    name = "<b>&\x1b[2J\udcff\u202e"
    files = [write(f"{name}.jsonl", jsonl([{"t": 0, name: -1, "member": name}])), "none", results([[1]])]
    run = cli("batch", *files, "--non-negative", "*", "--junit", "reports/out.xml")
    assert all(line.isprintable() for line in run.out.split("\n"))
    cases = ElementTree.parse("reports/out.xml").findall(".//testcase")
    assert [[child.tag for child in case] for case in cases] == [["failure"], ["error"], []]
    assert cases[0].get("name").startswith("<b>&\\x1b[2J")


def test_junit_never_overwrites_results(cli):
    files = [results([[-1]], "a.jsonl"), results([[1]], "b.jsonl")]
    assert cli("batch", "--junit", *files).code == 1
    assert json.loads(Path("a.jsonl").read_text())["conc"] == [-1]


def test_a_report_that_cannot_be_written_is_an_error(cli):
    assert cli("batch", results([[1]]), "--junit", "run.jsonl/out.xml").code == 1


def test_interrupted_write_leaves_the_earlier_file():
    write("out.xml", "earlier")
    with pytest.raises(verifier.VerifierError, match="No space"), atomic_file("out.xml") as stream:
        stream.write(b"half")
        raise OSError(28, "No space left on device")
    assert (os.listdir(), Path("out.xml").read_text()) == (["out.xml"], "earlier")


def test_defaults_file_is_used_said_and_overridden(cli):
    run = results([[1, 2, 3], [1, 2, 3.5]])
    write("verifier.toml", 'atol = 1\n[batch]\nconserve = ["A+B+C"]\nspecies = ["A", "B", "C"]')
    assert (cli("batch", run).code, cli("batch", run, "--atol=0.1").code) == (0, 2)
    assert "from verifier.toml" in cli("batch", run).out
    write("verifier.toml", "[batch]\nconserv = 'A'")
    assert "conserv" in cli("batch", run).err


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(pack):
    data = pack(Path(results([[1], [-1]])).read_bytes())
    run = python("-m", "verifier", "batch", "-", results([[1]]), "--json", input=data)
    assert (run.returncode, json.loads(run.stdout)["files"][0]["findings"][0]["line"]) == (2, 2)


def test_fail_fast_answers_while_the_pipe_is_open():
    command = [sys.executable, "-m", "verifier", "batch", "-", "--fail-fast"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(b'{"t":0,"conc":[1]}\n{"t":1,"conc":[-1]}\n')
        process.stdin.flush()
        assert process.wait(60) == 2


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [(["--help"], "numpy"), (["batch", "--help"], "numpy"), (["batch", "run.jsonl"], "jax")],
)
def test_light_commands_import_little(arguments, absent):
    results([[1]])
    run = python("-X", "importtime", "-m", "verifier", *arguments, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    heavy = imported & {absent, "jax", "rich", "jinja2", "markupsafe"}
    assert (run.returncode, "argparse" in imported, heavy) == (0, True, set())


def on_a_terminal(code, **environment):
    master, slave = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    subprocess.run([sys.executable, "-c", code], stdout=slave, stderr=slave, env=environment, timeout=60)
    os.close(slave)
    with open(master, "rb", buffering=0) as terminal:
        return terminal.read(1 << 16).decode()


def test_colour_only_on_a_terminal_and_without_no_color(cli):
    code = f"from verifier.cli.main import main; main(['batch', {results([[1]])!r}])"
    assert "\x1b[1;32mPASS" in on_a_terminal(code)
    assert "\x1b" not in on_a_terminal(code, NO_COLOR="1") + cli("batch", "run.jsonl").out


def test_progress_bar_on_a_terminal():
    files = [results([[1]], "a.jsonl"), "none", results([[1]], "b.jsonl")]
    code = "from verifier.report import progress; progress._PATIENCE = 0\n"
    assert "100%" in on_a_terminal(code + f"from verifier.cli.main import main; main(['batch', *{files}])")


def test_every_public_name_loads():
    assert all(getattr(verifier, name).__name__ == name for name in verifier.__all__)
