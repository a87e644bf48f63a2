"""Modelica files and classes, where their blocks come from, and what can be set."""

from pathlib import Path

import numpy as np
import pytest
from modelica_samples import CONFIGS, PARTS, at_start, circuit, load

import verifier
from verifier import VerifierError


def test_blocks_keep_their_text_and_place():
    origins = {block.output: block.origin for block in verifier.load_model(CONFIGS / "thermal.mo").blocks}
    assert origins["C"] == ("C = C_dry + c_water * m_water", str(CONFIGS / "thermal.mo"), 18, 3)
    assert origins["der(T)"].text == "C * der(T) = Q_heater - Q_loss"
    model = load(
        'Real v[2];\n  Real y = 2*time; equation for i in 1:2 loop\n v[i] = // one\n i "two"; end for;'
    )
    assert {block.origin for block in model.blocks} == {
        ("y = 2*time", "m.mo", 3, 8),
        ("v[i] = i (i = 1)", "m.mo", 4, 2),
        ("v[i] = i (i = 2)", "m.mo", 4, 2),
    }


def test_made_equations_have_no_line_and_say_where_they_came_from():
    model = circuit(
        "Capacitor a(C=1), b(C=2); Ground g, spare; equation connect(a.p, b.p); connect(a.n, b.n); "
        "connect(a.n, g.p);"
    )
    origins = [each for block in model.blocks for each in getattr(block, "origins", None) or [block.origin]]
    texts = [origin.text for origin in origins if origin.line is None]
    line = PARTS.count("\n") + 1
    assert f"a.n.i + b.n.i + g.p.i = 0, made by connect(a.n, b.n) at m.mo:{line}" in texts
    assert any(text.startswith("spare.p.i = 0, made by leaving unconnected") for text in texts)
    assert any("made by index reduction from v = p.v - n.v (in a) at m.mo:12" in text for text in texts)
    assert all("made by" in text for text in texts)
    assert "C * der(v) = i (in b)" in [origin.text for origin in origins if origin.line]


def test_flows_through_a_component_of_components():
    model = circuit(
        """model Two Pin p, n; Resistor a(R=1), b(R=3);
           equation connect(p, a.p); connect(a.n, b.p); connect(b.n, n); end Two;
           Two two; Step s(V=8); Ground g;
           equation connect(s.p, two.p); connect(two.n, s.n); connect(s.n, g.p);"""
    )
    values = at_start(model)
    assert [values[name] for name in ("two.p.i", "two.a.i", "two.n.i", "s.i", "two.b.v")] == [2, 2, -2, -2, 6]


def test_choosing_a_class():
    text = "package P model A Real y = 1; end A; model M Real y = 2; end M; partial model Q end Q; end P;"
    with pytest.raises(VerifierError, match=r"several models: P.A, P.M; choose one, as in m.mo:P.A"):
        load(text, None)
    with pytest.raises(VerifierError, match='no complete model "Q"'):
        load(text, "Q")
    first, second = load(text, "P.A"), load(text, "M")
    assert (at_start(first), at_start(second)) == ({"y": 1}, {"y": 2})
    assert first.hash != second.hash
    assert first.fingerprint != second.fingerprint
    assert verifier.load_model(CONFIGS / "circuit.mo").name == "Circuit.SeriesRLC"


def test_a_class_in_the_file_beside():
    prints = set()
    for value in (1, 2):
        Path("Parts.mo").write_text(f"package Parts\nmodel A Real v = {value}; end A; end Parts;")
        model = load("Parts.A a;")
        assert at_start(model) == {"a.v": value}
        assert model.blocks[0].origin[1:3] == ("Parts.mo", 2)
        prints |= {model.fingerprint, model.hash}
    assert len(prints) >= 2


def test_a_package_stored_as_folders():
    files = {
        "Lib 1.0/package.mo": "within; package Lib constant Real c = 2; end Lib;",
        "Lib 1.0/Parts/package.mo": "within Lib; package Parts end Parts;",
        "Lib 1.0/Parts/A.mo": "within Lib.Parts; model A Real v = c; end A;",
        "Lib 1.0/Parts/M.mo": "within Lib.Parts; model M A a; Lib.Parts.A b; Real y = 1; end M;",
        "Lib 1.0/Parts/changed.mo": "within Lib.Parts; model M import Lib.Parts.*; A a; end M;",
        "Lib 1.0/Parts/lost.mo": "within Lib.Other; model M end M;",
    }
    Path("Lib 1.0/Parts").mkdir(parents=True)
    for name, text in files.items():
        Path(name).write_text(text)
    assert at_start(verifier.load_model("Lib 1.0/Parts/M.mo")) == {"a.v": 2, "b.v": 2, "y": 1}
    assert at_start(verifier.load_model("Lib 1.0/Parts/changed.mo")) == {"a.v": 2}
    with pytest.raises(VerifierError, match="does not define Other"):
        verifier.load_model("Lib 1.0/Parts/lost.mo")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_files_as_editors_save_them(encoding, newline):
    Path("M.MO").write_text('model M // °C\nReal y = 2 "é";\nend M;', encoding, newline=newline)
    (block,) = verifier.load_model("M.MO").blocks
    assert block.origin == ("y = 2", "M.MO", 2, 6)


def test_damaged_files_give_an_error_or_a_model():
    words = (PARTS + (CONFIGS / "tank.mo").read_text()).replace("(", " ( ").replace(";", " ; ").split(" ")
    words = [word for word in words if word]
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        damaged = list(words)
        damaged[random.integers(len(words))] = random.choice([*words, ""])
        Path("m.mo").write_text(" ".join(damaged))
        try:
            verifier.load_model("m.mo:SeriesRLC")
        except VerifierError as error:
            refused += error.path == "m.mo"
    assert refused > 100


def test_parameters_follow_what_is_set():
    model = load(
        "parameter Real b = 2*a, a = 1; constant Real c = 3; Real x(start=b); equation der(x) = b*c;"
    )
    assert model.settings == ("b", "a", "x")
    assert at_start(model, a=5) == {"x": 10, "der(x)": 30, "a": 5, "b": 10, "c": 3}
    assert at_start(model, a=5, b=1, x=7) == {"x": 7, "der(x)": 3, "a": 5, "b": 1, "c": 3}


def test_a_parameter_in_a_condition_stays_free_unless_it_decides_the_structure():
    model = load("parameter Boolean on = true; Real y; equation if on then y = 1; else y = 2; end if;")
    assert at_start(model, **model.start.parse("on", "false"))["y"] == 2
    model = load(
        "parameter Integer m = 1, n = 2*m; Real y; equation if n > 1 then der(y) = 1; else y = 2; end if;"
    )
    assert at_start(model, m=1)["der(y)"] == 1
    with pytest.raises(VerifierError, match=r"m decides .* can only be 1"):
        at_start(model, m=0)


def test_what_has_no_value_must_be_set():
    model = load("parameter Real k; input Real u; Real y = k*u;")
    with pytest.raises(VerifierError, match="no value for k, u; add --set k=VALUE"):
        at_start(model)
    assert at_start(model, k=2, u=3)["y"] == 6


def test_a_setting_replaces_a_stated_initial_value():
    assert at_start(load("Real x; initial equation x = 1; equation der(x) = 1;"), x=2)["x"] == 2
    assert at_start(load("Real x, z(start=1, fixed=true); equation der(x) = 1; z = -x;"), x=2)["z"] == -2


def test_a_setting_keeps_an_initial_equation_that_decides_another_variable():
    model = load(
        "parameter Real k = 1; Real x(start=1, fixed=true), y, z; initial equation x = y; k = z;"
        "equation der({x, y, z}) = zeros(3);"
    )
    values = at_start(model, x=2, k=3)
    assert (values["y"], values["z"]) == (2, 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("parameter Boolean k = 0 + {}; Real x; equation der(x) = 1;", "0 <= k <= 1"),
        ('parameter Real k = {}; Real x; equation der(x) = 1; assert(k > 0, "no");', r"assert\(k > 0"),
        ("parameter Real k(min=0) = {}; Real x; equation der(x) = 1;", "the min of k"),
        (
            "parameter Real k = {}; Real x(start=k, fixed=true); initial equation der(x) = 0; "
            "equation der(x) = 1 - x;",
            "of x",
        ),
        (
            "parameter Real k = {}; Real x, y(start=1); initial equation y = k; "
            "equation der(x) = 1; y^2 = x;",
            "for y",
        ),
    ],
)
def test_conditions_at_the_start_are_honoured(text, words):
    with pytest.raises(VerifierError, match=f"m.mo:2: .*{words}.* does not hold"):
        at_start(load(text.format(-1)))
    model, given = load(text.format(1)), {"k": np.array([1.0, -1.0])}
    assert np.isnan(model.start.resolve(given, np.zeros(2))[0]).tolist() == [[False, True]]
    assert list(model.start.reasons(given, np.zeros(2))) == [1]
