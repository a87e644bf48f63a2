"""What a mechanism's file becomes, what can be set, and what is refused."""

import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("cantera")

from mechanisms import EVERY_FORM, FALLOFF, HEAD, LIMITS, REACTIONS, gas_of, written

from verifier.base.errors import VerifierError
from verifier.models.mechanism import find_mechanism
from verifier.models.mechanism.lowering import load_mechanism

PLAIN = HEAD + REACTIONS["arrhenius"]
NEXT_LINE = PLAIN.count("\n") + 1
UNSUPPORTED = {
    "SRI": FALLOFF + "  SRI: {A: 1.1, B: 700, C: 1234}\n",
    "Tsang": FALLOFF + "  Tsang: {A: 0.95, B: -1e-4}\n",
    "chemically-activated": "- equation: 2 OH (+M) <=> H2 + O2 (+M)\n  type: chemically-activated\n" + LIMITS,
    "Blowers-Masel": """\
- {equation: H + HO2 <=> 2 OH, type: Blowers-Masel, rate-constant: {A: 1e9, b: 0, Ea0: 6000, w: 1e6}}
""",
    "Chebyshev": """\
- equation: H + HO2 <=> 2 OH
  type: Chebyshev
  temperature-range: [290, 3000]
  pressure-range: [0.01 atm, 100 atm]
  data: [[8.2, -1.1], [1.9, 1.0]]
""",
    "linear-Burke": """\
- equation: 2 OH (+M) <=> H2O2 (+M)
  type: linear-Burke
  colliders:
  - name: M
    type: pressure-dependent-Arrhenius
    rate-constants: [{P: 1 atm, A: 1e12, b: 0, Ea: 0}, {P: 10 atm, A: 1e13, b: 0, Ea: 0}]
""",
    "home-made": "- {equation: H + HO2 <=> 2 OH, type: home-made}\n",
}


def load(text, reactor="constant-volume", name="mechanism.yaml"):
    return load_mechanism(written(text, name), reactor=reactor)


def refusal(text):
    with pytest.raises(VerifierError) as caught:
        load(text)
    return caught.value


def rows(model, output):
    return next(block.rows for block in model.blocks if block.output == output)


def start(model, members=1, **given):
    return model.start.resolve({name: np.full(members, x) for name, x in given.items()}, np.zeros(members))


@pytest.mark.parametrize("kind", UNSUPPORTED)
def test_other_rate_types_are_refused_by_name_and_line(kind):
    problem = refusal(PLAIN + UNSUPPORTED[kind])
    assert kind in problem.cause
    assert (problem.path, problem.line) == ("mechanism.yaml", NEXT_LINE)


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        (PLAIN.replace("ideal-gas", "Redlich-Kwong"), "Redlich-Kwong", 4),
        (PLAIN.replace("ideal-gas", "plasma"), "plasma", 4),
        (PLAIN.replace("  kinetics: gas\n", ""), "no reactions", 3),
        (PLAIN.replace("reactions:", "- {name: wall, kinetics: surface}\nreactions:"), "wall", 9),
        (PLAIN.replace("h2o2.yaml", "absent.yaml"), "absent.yaml", 6),
        (PLAIN + "- {equation: H2 <=> H, rate-constant: [1, 0, 0]}\n", "unbalanced", NEXT_LINE),
        (PLAIN + "- {equation: H2 <=> 2 Q, rate-constant: [1, 0, 0]}\n", "undeclared", NEXT_LINE),
        ("phases: [\n- x: }\n", "not valid YAML", 2),
        ("", "no phases", None),
        ("just words", "no phases", None),
    ],
)
def test_bad_files_are_refused_with_their_line(text, words, line):
    problem = refusal(text)
    assert words in problem.cause
    assert (problem.path, problem.line) == ("mechanism.yaml", line)


def test_other_thermo_models_are_refused_by_name_and_line():
    species = "species:\n- {name: HE, composition: {He: 1}, thermo: {model: constant-cp, cp0: 20786}}\n"
    problem = refusal(PLAIN.replace("all\n", "all\n  - species: [HE]\n") + species)
    assert "constant-cp" in problem.cause and "HE" in problem.cause
    assert problem.line == NEXT_LINE + 2


@pytest.mark.parametrize("key", ["extensions", '"\\x65xtensions"'])
@pytest.mark.parametrize("imported", [False, True])
def test_extensions_are_refused_before_they_run(key, imported, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    written("", "named_by_a_mechanism.py")
    text = PLAIN + f"{key}: [{{type: python, name: named_by_a_mechanism}}]\n"
    if imported:
        written(text, "other.yaml")
        text = PLAIN.replace("  kinetics", "  reactions: [other.yaml/reactions]\n  kinetics")
    problem = refusal(text)
    assert (problem.path, problem.line) == ("other.yaml" if imported else "mechanism.yaml", NEXT_LINE)
    assert "named_by_a_mechanism" not in sys.modules


def test_rows_know_their_lines_across_imports_and_skipped_reactions():
    text = HEAD.replace("  kinetics", "  reactions: [gri30.yaml/reactions: declared-species]\n  kinetics")
    model = load(text.replace("  kinetics", "  skip-undeclared-third-bodies: true\n  kinetics"))
    lines = Path(find_mechanism("gri30.yaml")).read_text().splitlines()
    (troe,) = rows(model, "k falloff-Troe")
    assert troe.text == "2 OH (+M) <=> H2O2 (+M)" and troe.text in lines[troe.line - 1]
    assert all(row.path == find_mechanism("gri30.yaml") for row in rows(model, "k Arrhenius"))
    assert rows(model, "X")[0].path == find_mechanism("h2o2.yaml")
    assert [row.line for row in rows(load(PLAIN), "progress Arrhenius")] == [10, 11, 12, 13]


def test_the_hash_is_the_files_and_the_fingerprint_is_the_equations():
    model = load(PLAIN)
    assert model.hash == "sha256:" + hashlib.sha256(PLAIN.encode()).hexdigest()
    assert load(PLAIN + "# a comment\n", name="same.yaml").fingerprint == model.fingerprint
    assert load(PLAIN, "constant-pressure").fingerprint != model.fingerprint
    importing = PLAIN.replace("  kinetics", "  reactions: [other.yaml/reactions]\n  kinetics")
    written(PLAIN.replace("2.65e16", "2.66e16"), "other.yaml")
    assert load(importing, name="importing.yaml").fingerprint != model.fingerprint


@pytest.mark.parametrize("edited", ["mechanism.yaml", "other.yaml"])
def test_an_edit_that_keeps_the_modification_time_is_seen(edited):
    written(PLAIN.replace("  kinetics", "  reactions: [other.yaml/reactions]\n  kinetics"))
    fingerprints = set()
    for factor in ("2.65e16", "2.66e16"):
        os.utime(written(PLAIN.replace("2.65e16", factor), edited), (1, 1))
        fingerprints.add(load_mechanism("mechanism.yaml", reactor="constant-volume").fingerprint)
    assert len(fingerprints) == 2


def test_the_laws_are_the_element_mass_fractions():
    model, gas = load(EVERY_FORM), gas_of("mechanism.yaml")
    values = dict(zip(model.states, start(model)[0][:, 0], strict=True))
    totals = {law.name: sum(w * values[name] for name, w in law.weights.items()) for law in model.laws}
    assert totals == pytest.approx(
        {f"element_{e}": gas.elemental_mass_fraction(e) for e in gas.element_names}
    )


def test_the_start_is_the_files_until_a_fraction_is_given():
    model, gas = load(PLAIN), gas_of("mechanism.yaml")
    for given, state in [
        ({}, {}),
        ({"T": 900.0}, {"TP": (900, gas.P)}),
        ({"P": 1e5, **model.start.parse("X", "H2:2, o2: 1 N2:4")}, {"TPX": (1200, 1e5, "H2:2,O2:1,N2:4")}),
        ({"P": 1e5, "Y_H2": 1.0, "Y_AR": 3.0}, {"TPY": (1200, 1e5, "H2:1,AR:3")}),
    ]:
        for name, value in state.items():
            setattr(gas, name, value)
        y, p = start(model, **given)
        np.testing.assert_allclose([*y[:, 0], *p[0]], [*gas.Y, gas.T, gas.density], rtol=1e-14)


@pytest.mark.parametrize(
    "given",
    [
        {"T": [300, 0]},
        {"T": [300, np.inf]},
        {"P": [1, -1]},
        {"T": [300, -300], "P": [1, -1]},
        {"X_H2": [1, 0]},
        {"X_H2": [1, -1]},
        {"Y_H2": [1, np.inf]},
        {"Y_H2": [1, 1], "Y_O2": [0, -0.1]},
    ],
)
def test_nonsense_spoils_only_its_member(given):
    y, p = start(load(PLAIN), 2, **given)
    assert np.isfinite(y[:, 0]).all() and np.isfinite(p[:, 0]).all() and np.isnan(y[:, 1]).all()


@pytest.mark.parametrize("text", ["", "H2", "H2:x", "H2:1,H2:2", "CH4:1", "H2:1,O2", "H2:1,,"])
def test_a_bad_composition_is_refused(text):
    with pytest.raises(VerifierError):
        load(PLAIN).start.parse("X", text)


def test_mole_and_mass_fractions_do_not_mix():
    with pytest.raises(VerifierError, match="X or Y"):
        start(load(PLAIN), X_H2=1.0, Y_O2=1.0)
