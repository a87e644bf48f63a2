"""Has a release write its interface and its files. See tests/data/released/README.md."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import interface
from command_line import run

import verifier

HERE = Path(__file__).resolve().parent
RELEASED = HERE.parent / "data" / "released"

GRID = "--t-end 20 --points 5"
SWEEP = f"sweep given/sir.model.json --vary gamma=-0.1:0.3 --count 4 {GRID} --backend numpy"
STAMPED = "stamped.jsonl --checks signed.json --jwks jwks.json"
REPORTS = {
    "batch": "batch given/good.csv given/leaking.csv given/empty.csv --checks given/checks.json --json",
    "signed": f"batch {STAMPED} --sig-mode signed-enforced --json",
    "overlay": "overlay given/leaking.csv --reference given/good.csv --json",
    "sweep": f"{SWEEP} --json",
    "diverge": "diverge given/sir.model.json --tiers interpreter --against given/faster.model.json --json",
    "gate": "gate study.toml files --json",
    "error": "batch given/good.csv --checks absent.json --json",
}
DOCTOR = "doctor --backend numpy --json"  # it takes seconds, so one test holds its keys and its verdicts
RESUMED = ["batch", "overlay", "sweep"]
EXAMPLES = [
    *REPORTS.values(),
    f"solve given/sir.model.json {GRID} --out solved.csv --backend numpy --json",
    f"solve given/sir.model.json {GRID} --out solved.csv --backend numpy --max-steps 1 --json",
    f"solve given/sir.model.json {GRID} --out solved.csv --backend cpu --json",
    f"sweep given/sir.model.json --vary gamma=0.1:0.3 --count 4 {GRID} --backend cpu --resume --json",
    "overlay given/good.csv --model given/sir.model.json --checks given/checks.json --backend numpy --json",
    "derive given/sir.model.json --out again.json",
    "diverge given/sir.model.json --layout",
    "baseline study.toml files --dry-run",
    "keygen --kid new --key new.pem --jwks jwks.json",
    "sign given/checks.json --key throwaway.pem --kid throwaway --out again.json",
    "eval --checks signed.json --results stamped.jsonl --json",
    "verify results signed.json stamped.jsonl",
    "verify results given/checks.json stamped.jsonl",
    "verify checks signed.json --jwks jwks.json",
    "verify checks given/malformed.json --jwks jwks.json",
    "verify checks given/checks.json --jwks jwks.json",
    "batch given/good.csv --no-such-flag",
]


def write_files():
    for command in [
        "keygen --kid throwaway --key throwaway.pem --jwks jwks.json",
        "sign given/checks.json --key throwaway.pem --kid throwaway --out signed.json",
        "baseline study.toml files rounded profile diffrax",
        "baseline study.toml scipy --backend numpy",
        "derive given/sir.model.json --out derived.json",
        "diverge given/sir.model.json --tiers interpreter,c --save-source source",
    ]:
        ended = run(command)
        assert ended.code == 0, ended
    Path("native.csv").unlink()
    checks = verifier.RuntimeChecks()
    checks.preload_jwks(Path("jwks.json").read_bytes())
    checks.load_checks(Path("signed.json").read_bytes())
    with verifier.ResultsWriter("stamped.jsonl", checks) as writer:
        for step in range(3):
            writer.write(verifier.Snapshot(t=step, conc=[999.0 - step, 1.0 + step, 0.0]))
    for name in RESUMED:
        run(f"{REPORTS[name]} --resume --state resume.sqlite")
    Path("reports").mkdir()
    for name, command in (REPORTS | {"doctor": DOCTOR}).items():
        with patch.object(sys, "executable", "python"):  # or the doctor's advice would name its path
            Path(f"reports/{name}.json").write_text(run(command).out)


def in_copy(describe, *arguments):
    with tempfile.TemporaryDirectory() as folder, chdir(shutil.copytree(RELEASED, Path(folder, "copy"))):
        return describe(*arguments)


def listing():
    programs = [f"verifier {command}" for command in interface.command_names()]
    programs += ["verifier_configs.gates", "verifier_configs.gillespie"]
    return {
        "names": {name: interface.public_name(name) for name in verifier.__all__},
        "returned": interface.returned_classes(),
        "programs": {invocation: interface.program(invocation) for invocation in programs},
        "shipped": interface.shipped_examples(),
        "examples": {command: in_copy(interface.outcome, command) for command in EXAMPLES},
        "c": in_copy(interface.c_library),
    }


def readable(value, indent=""):
    """JSON in which a list, and whatever else is short, takes one line."""
    line, inner = json.dumps(value), indent + " "
    if len(line) <= 100 or not isinstance(value, dict):
        return line
    members = (f"{inner}{json.dumps(key)}: {readable(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    for package in ("verifier", "verifier_kernels", "verifier_configs"):
        found = Path(__import__(package).__file__).resolve()
        assert found.is_relative_to(release), f"{package} comes from {found}, and not from the release"
    os.environ["VERIFIER_CACHE"] = "off"  # or the doctor would name its folder
    if not (RELEASED / "reports").exists():
        with chdir(RELEASED):
            write_files()
    (HERE / "released_interface.json").write_text(readable(listing()) + "\n")
