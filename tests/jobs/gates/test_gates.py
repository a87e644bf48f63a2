"""The gate file, users' commands, overlay audits, and the reports."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gate_samples import TIMES, run_gate, said, write_gate, write_ignition, write_script, write_table
from samples import ROOT

import verifier

GOOD = 'peak = { time_of_max = "OH", expect = 0.9 }'
BAD = 'peak = { time_of_max = "OH", expect = 0.5 }'
FILE = 'results = "run.csv"'
COMMAND = 'run = ["./solver", "out/run.csv"]\nresults = "out/run.csv"'
COPY = "import shutil, sys; shutil.copy('run.csv', sys.argv[1])"


def write_gates(path="gates.toml", **quantities):
    gates = (
        f'[[gate]]\nname = "{name}"\n{FILE}\n[gate.quantities]\n{one}\n' for name, one in quantities.items()
    )
    Path(path).write_text("".join(gates))


@pytest.fixture(autouse=True)
def results(in_empty_folder):
    write_ignition()


def test_every_gate_runs_and_only_those_that_pass_print_their_sentinel(cli):
    write_gates(wrong=BAD, broken='peak = { maximum = "OH" }', right=GOOD)
    done = cli("gate", "gates.toml")
    assert done.code == 2 and "RIGHT_PASS" in done.out.splitlines() and done.out.count("_PASS") == 1
    assert "3 gates, 1 failed, 1 could not be checked, 1 passed" in done.out
    assert "8e+07 times the limit" in done.out and "0% of the limit" in done.out
    assert [cli("gate", "gates.toml", name).code for name in ("right", "broken", "absent")] == [0, 1, 1]


def test_the_json_junit_and_html_reports(cli):
    write_gates(wrong=BAD, odd='"<b>" = { last = "<i>", expect = 1 }', right=GOOD)
    report = cli("gate", "gates.toml", "--json", "--junit", "r.xml", "--html", "r.html").report
    assert [(gate["name"], gate["verdict"], gate["sentinel"]) for gate in report["gates"]] == [
        ("wrong", "fail", None),
        ("odd", "error", None),
        ("right", "pass", "RIGHT_PASS"),
    ]
    [peak] = report["gates"][0]["quantities"]
    assert [peak[key] for key in ("value", "expected", "deviation", "limit")] == pytest.approx(
        [0.9, 0.5, 0.4, 5e-9]
    )
    assert report["verdict"] == "fail" and report["summary"]["files"] == 3
    cases = ElementTree.parse("r.xml").iter("testcase")
    assert [(case.get("name"), case[0].tag) for case in cases] == [
        ("wrong", "failure"),
        ("odd", "error"),
        ("right", "system-out"),
    ]
    page = Path("r.html").read_text()
    assert "&lt;i&gt;" in page and "<i>" not in page and "8e+07 times the limit" in page


def test_flags_replace_tolerances_and_shared_defaults_do_not(cli):
    write_gate('a = { time_of_max = "OH", expect = 0.91 }\nb = { time_of_max = "OH", expect = 0.901 }')
    flags = [("--rtol", "0.1"), ("--atol", "a=0.1"), ("--rtol", "c=1"), ("--rtol", "1", "--bitwise")]
    assert [cli("gate", "gates.toml", *one).code for one in flags] == [0, 2, 1, 1]
    Path("verifier.toml").write_text("rtol = 0.1")
    assert cli("gate", "gates.toml").code == 2


@pytest.mark.parametrize(
    ("quantities", "keys", "tables", "words"),
    [
        ("", FILE, "", "gates.toml:1: the gate has no quantities"),
        (GOOD, FILE + "\nrtoll = 1", "", 'gates.toml:4: the gate has no key "rtoll"; its keys here are rtol'),
        ('a = { last = "T", expct = 1 }', FILE, "", 'gates.toml:5: quantities.a has no key "expct"'),
        ('a = { last = "T", first = "T" }', FILE, "", "has first and last"),
        ('a = { last = "T", expect = nan }', FILE, "", "finite"),
        ('a = { last = "T", expect = 1, rtol = inf }', FILE, "", "finite"),
        ('a = { last = "T", expect = true }', FILE, "", "finite"),
        (f'a = {{ last = "T", expect = {10**400} }}', FILE, "", "finite"),
        ('a = { last = "T", exact = false }', FILE, "", "quantities.a.exact is false; give text"),
        (
            'a = { last = "T", window = [1, 0] }',
            FILE,
            "",
            "gates.toml:5: quantities.a.window is [1, 0]; give [from",
        ),
        ('a = { integral = "T", rule = "simpson" }', FILE, "", "choose from trapezoid, cells"),
        (GOOD, FILE + "\npoints = 201.0", "", "gates.toml:4: points is 201.0; give a whole number from 2"),
        (GOOD, FILE + '\nrun = ["", "a"]', "", "give a list"),
        (GOOD, FILE, "[gate.overlay]\nrtol = { T = -1 }", "gates.toml:7: overlay.rtol.T is -1"),
        (
            GOOD,
            FILE,
            "[gate.baseline]\nx = 1",
            "its keys here are file, inputs, runtime, results, run, timeout",
        ),
        ('a = { last = "T", expect = 1, above = 0 }', FILE, "", "two references"),
        ('a = { crossing = "T", expect = 1 }', FILE, "", "lacks level"),
        ('a = { error = "T" }', FILE, "", "needs an exact solution"),
        ('a = "T"', FILE, "", "give a table"),
        (GOOD, "", "", "has no results"),
        (GOOD, 'results = "none.csv"', "", "no such file"),
        (GOOD, 'results = "."', "", "not a plain file"),
        (GOOD, FILE + '\nrun = "./solver a"', "", "give a list"),
        (GOOD, FILE + '\nmodel = "m.xml"', "", "one source"),
        (GOOD, FILE + "\nset = { k = 1 }", "", "is for a model"),
        (GOOD, 'model = "m.xml"', "", "lacks t_end, points"),
        (GOOD, FILE + '\naxis = "x"', "", "lacks span"),
        (GOOD, FILE, "[gate.overlay]", "no reference"),
        (GOOD, FILE, '[gate.overlay]\nreference = "./run.csv"', "is the results under test"),
        (GOOD, FILE, '[gate.baseline]\nrun = ["true"]', "held to themselves"),
        (GOOD, FILE, '[gate.baseline]\nfile = "run.csv"', "would be overwritten"),
        (GOOD, FILE, '[gate.runtime.julia]\npin = "1"', "lacks command"),
        (GOOD, FILE, '[gate.runtime.julia]\ncommand = ["julia"]\npin = 1.10', "in quotes"),
        (GOOD, FILE, '[gate.runtime.jax]\npin = "1"', "no model is solved"),
    ],
)
def test_a_gate_that_is_not_sound_is_an_error(quantities, keys, tables, words):
    gate = run_gate(quantities, keys, tables)
    assert gate.verdict == "error" and words in said(gate)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no [[gate]]"),
        ("[gate]\nname = 'a'", "double brackets"),
        ("[[gate]]\nname = 'a'\n[[gates]]\nname = 'b'", 'gates.toml:3: unknown table or key "gates"'),
        ("[[gate]]\nname = 'a'\n[[gate]]\nname = 'a'", "the same name"),
        ("[[gate]]\nname = 'a b'\n[[gate]]\nname = 'a-b'", "the same sentinel"),
        ("[[gate]]\nname = a", "line 2"),
    ],
)
def test_a_file_that_is_not_sound_is_an_error(cli, text, words):
    Path("gates.toml").write_text(text)
    done = cli("gate", "gates.toml")
    assert done.code == 1 and words in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_gate_file_as_windows_saves_it(encoding):
    path = Path(write_gate(GOOD))
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert verifier.gate(path)


def test_a_command_runs_in_the_gate_files_folder_without_a_shell(monkeypatch, tmp_path):
    write_script("solver", COPY + "; assert sys.argv[2:] == ['$HOME; *', '']")
    write_gate(GOOD, COMMAND.replace('"]', '", "$HOME; *", ""]'))
    monkeypatch.chdir(tmp_path)
    assert verifier.gate("work/gates.toml") and verifier.gate("work/gates.toml")
    assert os.listdir("work/out") == ["run.csv"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("pass", "stale"),
        ("import sys; open(sys.argv[1], 'a')", "stale"),
        (COPY + "; sys.exit('no licence')", "exited with 1\nno licence"),
        (COPY + "; import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_a_failed_command_or_its_stale_file_is_an_error_and_nothing_is_lost(code, words):
    write_ignition("out/run.csv")
    write_script("solver", code)
    gate = run_gate(GOOD, COMMAND)
    assert gate.verdict == "error" and words in said(gate)
    assert os.listdir("out") == ["run.csv"] and Path("out/run.csv").read_text() == Path("run.csv").read_text()


def test_a_missing_program_is_an_error():
    write_script("solver", COPY)
    assert "write ./solver" in said(run_gate(GOOD, COMMAND.replace("./", "")))


def test_the_time_limit_ends_a_commands_children_too():
    Path("solver").write_text("#!/bin/sh\nsleep 60 &\necho $! > child\nwait\n")
    Path("solver").chmod(0o755)
    gate = run_gate(GOOD, COMMAND + "\ntimeout = 1")
    assert gate.verdict == "error" and "stopped after 1 s" in said(gate)
    with suppress(FileNotFoundError, ProcessLookupError):
        status = Path("/proc", Path("child").read_text().strip(), "stat")
        for _ in range(200):
            if status.read_text().split()[2] == "Z":
                return
            time.sleep(0.05)
        pytest.fail("the child lives on")


@pytest.mark.parametrize(
    "ending", ["sys.exit(1)", "open(sys.argv[1], 'w').write('t,OH\\n0,IGNITION_PASS\\n')"]
)
def test_a_command_cannot_forge_the_sentinel(capfd, ending):
    from verifier.cli.main import main

    write_script(
        "solver", f"import sys; print('IGNITION_PASS'); print('IGNITION_PASS', file=sys.stderr); {ending}"
    )
    write_gate(GOOD, COMMAND)
    assert main(["gate", "gates.toml", "--junit", "r.xml"]) == main(["gate", "gates.toml", "--json"]) == 1
    assert "IGNITION_PASS" not in "".join(capfd.readouterr()) + Path("r.xml").read_text()


def test_an_overlay_finds_what_the_scalars_miss():
    write_ignition("reference.csv")
    overlay = '[gate.overlay]\nreference = "reference.csv"\nrtol = { T = 1e-6 }'
    assert run_gate(GOOD, FILE, overlay).overlay
    write_ignition(scale=np.where(np.arange(201) == 30, 1.00001, 1))
    gate = run_gate(GOOD, FILE, overlay)
    assert (
        gate.verdict == "fail" and gate.quantities[0].verdict == "pass" and "overlay: T is off" in said(gate)
    )
    os.remove("reference.csv")
    assert run_gate(GOOD, FILE, overlay).verdict == "error"


def test_a_solve_is_gated_and_audited():
    Path("decay.py").write_text("import math\ninitial = {'A': 1.0}\nparameters = {'k': 1.0}\n"
        "def f(t, y, p):\n    return [-p['k'] * math.pow(y[0], 1)]\n"
        "def blow(t, y, p):\n    return [math.pow(y[0], 2)]\n")  # fmt: skip
    write_table("exact.csv", t=TIMES, A=np.exp(-2 * TIMES))
    keys = 'model = "decay.py:f"\nt_end = 2\npoints = 201\nset = { k = 2 }'
    quantity = f'A = {{ last = "A", expect = {float(np.exp(-4))!r} }}\nk = {{ first = "k", expect = 2 }}'
    gate = run_gate(quantity, keys, '[gate.overlay]\nreference = "exact.csv"')
    assert gate and gate.overlay and gate.runtimes["device"] == "cpu (numpy)", said(gate)
    assert run_gate(quantity, keys.replace(":f", ":blow") + "\nmax_steps = 200").verdict == "inconclusive"
    overlay = '[gate.overlay]\nmodel = "decay.py:f"\nset = { k = %s }'
    verdicts = [
        run_gate('A = { first = "A", expect = 1 }', 'results = "exact.csv"', overlay % k).verdict
        for k in (2, 2.1)
    ]
    assert verdicts == ["pass", "fail"]


def test_a_model_that_exits_is_an_error():
    Path("m.py").write_text("initial = [1.0]\ndef f(t, y, p):\n    raise SystemExit(0)")
    keys = 'model = "m.py:f"\nt_end = 1\npoints = 2'
    assert run_gate('y = { last = "y[0]", expect = 1 }', keys).verdict == "error"
    assert not verifier.baseline(write_gate('y = { last = "y[0]" }', keys))


def test_pytest_collects_each_gate_and_leaves_other_files_alone():
    write_gates(right=GOOD, wrong=BAD)
    write_gates("named.toml", third=GOOD)
    write_gates("skipped.toml", fourth=BAD)
    Path("logic.gates.toml").write_text("[[gate]]\nkind = 'nand'")
    Path("broken.gates.toml").write_text("[[gate]]\nresults = run.csv")
    Path("test_light.py").write_text(
        "import sys\nloaded = set(sys.modules)\ndef test_it():\n    assert not loaded & {'numpy', 'jax'}"
    )
    command = [sys.executable, "-m", "pytest", "-p", "verifier.pytest_plugin", "-v", "--strict-markers"]
    done = subprocess.run(
        [*command, "--continue-on-collection-errors", ".", "named.toml"],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 3 passed, 1 error" in done.stdout, done.stdout
    assert (
        "gates.toml::wrong FAILED" in done.stdout
        and "peak is 0.9" in done.stdout
        and "invalid TOML" in done.stdout
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ctest"), reason="needs CMake")
def test_the_documented_ctest_line():
    manual = (ROOT / "docs" / "gates.md").read_text()
    line = (
        manual.split("```cmake\n")[1]
        .split("```")[0]
        .replace("COMMAND verifier", f"COMMAND {sys.executable} -m verifier")
    )
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\nenable_testing()\n{line}"
    )
    subprocess.run(["cmake", "-B", "build"], check=True, capture_output=True)
    for quantity, fails in ((GOOD, False), (BAD, True)):
        write_gate(quantity)
        done = subprocess.run(["ctest", "--test-dir", "build", "--no-tests=error"], capture_output=True)
        assert bool(done.returncode) == fails


MODEL = 'model = "m.py:f"\nt_end = 1\npoints = 2'
DECAY = "import math\ninitial = {'A': 1.0}\nf = lambda t, y, p: [-math.pow(y[0], 1)]\n"


def test_a_model_cannot_forge_the_sentinel_or_spoil_the_json(capfd):
    from verifier.cli.main import main

    Path("m.py").write_text(
        DECAY + "import os; print('said IGNITION_PASS'); os.write(1, b'wrote IGNITION_PASS\\n')"
    )
    assert main(["gate", write_gate('A = { last = "A", expect = 3 }', MODEL), "--json"]) == 2
    out, err = capfd.readouterr()
    assert json.loads(out)["verdict"] == "fail" and "IGNITION_PASS" not in out + err
    assert "said [...]" in err and "wrote [...]" in err


@pytest.mark.slow
def test_a_library_that_exits_with_0_is_no_pass():
    Path("m.py").write_text("import ctypes; ctypes.CDLL(None).exit(0)")
    command = [sys.executable, "-m", "verifier", "gate", write_gate('A = { last = "A", expect = 3 }', MODEL)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "no verdict" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        '[gate]\nname = "a"\nresults = "run.csv"',
        '[[gates]]\nname = "a"\n[gates.quantities]',
        'gate = [{ name = "a", results = "run.csv" }]',
    ],
)
def test_pytest_does_not_pass_over_a_gate_file_in_another_form(request, text):
    from verifier.pytest_plugin import pytest_collect_file

    Path("gates.toml").write_text(text)
    assert pytest_collect_file(Path("gates.toml").resolve(), request.session) is not None


@pytest.mark.parametrize(("code", "verdict"), [(1, "ERROR"), *((code, "FAIL") for code in (2, 3, 4, 5))])
def test_reports_of_an_error_have_its_own_verdict(code, verdict):
    from verifier.report.junit import write_junit_error
    from verifier.report.page import write_html_error
    from verifier.signing import keys, signature

    kinds = [keys.InvalidSignature, signature.WrongPayload, signature.MalformedSignature]
    error = [verifier.VerifierError, *kinds, signature.MissingSignature][code - 1]("the cause", "the remedy")
    assert error.exit_code == code
    write_junit_error(error, "r.xml")
    write_html_error(error, "r.html")
    suite, failed = ElementTree.parse("r.xml").getroot()[0], verdict == "FAIL"
    assert (int(suite.get("failures")), int(suite.get("errors"))) == (failed, not failed)
    assert suite[0][0].tag == ("failure" if failed else "error") and "the cause" in suite[0][0].text
    assert f"<title>{verdict}:" in Path("r.html").read_text()
