"""A mechanism's tables, written out for every tier, and the reaction that a comparison names."""

from pathlib import Path

import numpy as np
import pytest
from tier_models import NUMBA, C

import verifier

cantera = pytest.importorskip("cantera")

from mechanisms import EVERY_FORM, written  # noqa: E402

from verifier.models.mechanism import find_mechanism  # noqa: E402
from verifier.tiers.choice import open_tier  # noqa: E402
from verifier.tiers.program import TierProgram  # noqa: E402
from verifier.tiers.tier import States  # noqa: E402

MIXTURE = {"T": 1500, "X": "CH4:1,O2:2,N2:7.52"}


@pytest.mark.parametrize("tier", ["interpreter", "python", NUMBA, C, "cpu", "cpu-optimised"])
def test_every_rate_form_gives_canteras_rates_of_progress(tier):
    gas = cantera.Solution(path := written(EVERY_FORM))
    program, random = TierProgram(verifier.load_model(path)), np.random.default_rng(0)
    y, p, expected = [], [], []
    for T, P in ((700, 1e2), (1100, 1e5), (1700, 5e5), (2500, 1e9)):
        gas.TPY = T, P, random.uniform(0.1, 1, gas.n_species)
        y.append([*gas.Y, T]), p.append([gas.density]), expected.append(gas.net_rates_of_progress)
    out = open_tier(tier, program).evaluate(States(np.zeros(4), np.transpose(y), np.transpose(p)))
    rows = [row for row, name in enumerate(program.names) if name.startswith("progress[")]
    rows.sort(key=lambda row: program.step_of[row].origin(row).line)
    np.testing.assert_allclose(out[rows].T, expected, rtol=1e-10)


@pytest.mark.slow
def test_comparing_gri_mech_names_the_reaction():
    model = verifier.load_model("gri30.yaml")
    text = Path(find_mechanism("gri30.yaml")).read_text()
    # A reaction is dropped as well, so that every later row moves.
    start = text.index("- equation: O + H2 <=> H + OH")
    shorter = text[:start] + text[text.index("- equation", start + 1) :]
    edited = written(shorter.replace("{A: 2.65e+16, b: -0.6707", "{A: 2.66e+16, b: -0.6707"))
    report = verifier.diverge(model, "python", "numpy", against=edited, set=MIXTURE)
    found = report.divergence
    assert (found.variable, found.equation) == ("k[H + O2 <=> O + OH]", "H + O2 <=> O + OH")
    assert text.splitlines()[found.line - 1].startswith("- equation: H + O2 <=> O + OH")
    assert found.right / found.left == pytest.approx(2.66 / 2.65)
    assert "only one tier has: k[H2 + O <=> H + OH]" in str(report)

    report = verifier.diverge(
        model, "interpreter", "cpu", set=MIXTURE, states=20, bitwise=True, variables="T,C[*,k[*"
    )
    assert "<=>" in report.divergence.equation
    assert "library function" in report.divergence.cause


@pytest.mark.parametrize("columns", ["T,P,Y_*", "T,P,X_*", "T,D,Y_*"])
@pytest.mark.parametrize("reactor", ["constant-volume", "constant-pressure"])
def test_a_solves_own_file_gives_its_states(columns, reactor):
    model = verifier.load_model("h2o2.yaml", reactor=reactor)
    settings = {"T": 1400, "P": 3e5, "X": "H2:2,O2:1"}
    solution = verifier.solve(
        model, [0, 1e-6], set=settings, variables=columns, backend="numpy", solver_rtol=1e-5
    )
    solution.save("run.csv")

    def observe(t, y, p, w, out):
        out[:] = 0

    observe.variables = ["P"]
    found = verifier.diverge(model, "numpy", observe, at="run.csv:3", variables="P").divergence
    assert (found.t, found.left) == (1e-6, pytest.approx(3e5, rel=1e-3))
