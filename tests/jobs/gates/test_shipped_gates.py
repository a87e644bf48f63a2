"""The four example gates, and their variants that must fail."""

import json
from importlib.resources import files
from pathlib import Path

import pytest

from verifier.jobs.gates.baseline_file import changed_sources, definitions_of, read_baseline
from verifier.jobs.gates.gate_file import read_gates
from verifier_configs.gates.__main__ import copy_examples, main

pytest.importorskip("cantera")

KNOWN = [1.1075e-3, 2901.43517368, 1 / 10.52, 0.0428479112682]


def by_name(report):
    return {
        gate["name"]: (gate, {one["name"]: one for one in gate["quantities"]}) for gate in report["gates"]
    }


@pytest.mark.slow
def test_all_four_pass_with_room_to_spare(capsys):
    assert main(["--json", "--strict"]) == 0
    gates = by_name(json.loads(capsys.readouterr().out))
    assert [gate["sentinel"] for gate, _ in gates.values()] == [
        "SOD_VALIDATION_PASS",
        "DETONATION_VALIDATION_PASS",
        "EX_CAPSTONE_GRI_IGNITION_PASS",
        "DEMO_PASS",
    ]
    assert gates["detonation"][1]["speed"]["value"] == pytest.approx(7.12470, rel=5e-4)
    ignition, quantities = gates["ignition"]
    assert "diffrax" in ignition["runtimes"]
    assert [one["expected"] for one in quantities.values()] == pytest.approx(KNOWN, rel=1e-10)


@pytest.mark.slow
def test_a_coarse_detonation_and_a_mislaid_species_matrix_fail(capsys):
    assert main(["--failing", "--json"]) == 2
    gates = by_name(json.loads(capsys.readouterr().out))
    assert {gate["verdict"] for gate, _ in gates.values()} == {"fail"}
    coarse, quantities = gates.pop("coarse-detonation")
    assert (
        quantities["speed"]["value"] > 1.03 * 7.12470
        and "under-resolution" in coarse["findings"][0]["message"]
    )
    assert len(gates) == 2
    for _, quantities in gates.values():
        assert quantities["T_end"]["verdict"] == "pass"
        assert min(quantities[name]["share_of_limit"] for name in ("CH4_start", "CO2_end")) > 1e6


def test_a_folder_with_other_files_is_left_alone():
    Path("gates.toml").write_text("mine")
    assert main(["--folder", "."]) == 1 and Path("gates.toml").read_text() == "mine"
    copy_examples(Path("copy"))
    Path("copy/euler.py").write_text("edited")
    assert main(["--folder", "copy"]) == 1 and Path("copy/euler.py").read_text() == "edited"


def test_the_committed_baseline_is_that_of_the_shipped_gate():
    gates = read_gates(str(files("verifier_configs.gates") / "gates.toml"))
    [gate] = [one for one in gates if one.baseline]
    baseline = read_baseline(gate)
    assert baseline.definitions == definitions_of(gate) and not changed_sources(gate, baseline)
    assert [one.value for one in baseline.values.values()] == pytest.approx(KNOWN, rel=1e-10)
    copy_examples(Path("copy"))
    assert not list(Path("copy").glob("*.json"))
