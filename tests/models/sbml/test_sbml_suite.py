"""A fixed sample of the SBML Test Suite. scripts/sbml_suite.py runs all of it."""

import runpy

import pytest
from samples import ROOT

pytest.importorskip("libsbml")
suite = runpy.run_path(str(ROOT / "scripts/sbml_suite.py"))
if not (suite["SUITE"] / "index.tsv").is_file():
    pytest.skip("the SBML Test Suite is absent; set SBML_SUITE to its folder", allow_module_level=True)

CASES = suite["read_index"]()
ODE = [case for case in CASES if case.group == "ode"]
SAMPLE = [
    *((case, "scipy", "right") for case in ODE[::8]),
    *((case, "diffrax", "right") for case in ODE[100::150]),
    *((case, "fused", "right") for case in ODE[4::40]),
    *((case, "scipy", "refused") for case in CASES[::10] if case.group != "ode"),
]


@pytest.mark.parametrize(
    ("case", "solver", "expected"),
    SAMPLE,
    indirect=["solver"],
    ids=lambda value: getattr(value, "number", None),
)
def test_case(case, solver, expected):
    outcome, reason = suite["run_case"](case, **solver)
    assert outcome == expected, reason
