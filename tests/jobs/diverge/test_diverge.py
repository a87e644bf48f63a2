"""What is compared, where, and what never passes."""

import json
import math
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from tier_models import C, model_of, with_block

import verifier
from verifier.ir.expr import TIME, Name, Number, call

SIR = str(files("verifier_configs") / "sir.model.json")
a, k, x = Name("a"), Name("k"), Name("x")
DECAY = model_of({"x": call("mul", k, a), "rate": call("neg", x)}, {"a": 1.0}, {"k": 0.5})


def constant(*values):
    def observe(t, y, p, w, out):
        out[:] = values

    return observe


def edited(old, new, name="edited.json"):
    text = Path(SIR).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))
    return name


@pytest.mark.parametrize(
    ("left", "right", "options", "ulps"),
    [
        (1.0, 1 + 5e-13, {}, None),
        (1.0, 1 + 5e-12, {}, 22518),
        (0.0, -0.0, {}, None),
        (0.0, -0.0, {"relative": 0, "absolute": 0}, 1),
        (0.0, -0.0, {"bitwise": True}, 1),
        (0.0, 5e-324, {"bitwise": True}, 1),
        (0.0, 1e-310, {"absolute": 0}, 20240225330731),
        (1.0, 2.0, {"relative": 0.5}, None),
        (1.0, math.nan, {"absolute": 1e300}, math.inf),
        (1.0, math.inf, {"relative": 1}, math.inf),
        (math.inf, -math.inf, {}, math.inf),
        (math.inf, math.nan, {"allow_non_finite": "*"}, math.inf),
        (1e308, -1e308, {"relative": 1.9}, 2 * 9214871658872686752 + 1),
    ],
)
def test_the_comparison_is_the_same_from_either_side(left, right, options, ulps):
    for pair in ((left, right), (right, left)):
        found = verifier.diverges(DECAY, *(constant(value, 0) for value in pair), **options)
        assert (found and found.ulps) == ulps


def test_the_report_names_the_first_block_and_not_its_consequences(cli):
    done = cli(
        "diverge",
        SIR,
        "--against",
        edited('"k": "gamma"', '"k": 0.25'),
        "--json",
        "--junit",
        "j.xml",
        "--html",
        "p.html",
    )
    found = done.report["divergence"]
    assert (done.code, done.report["verdict"]) == (2, "fail")
    expected = {"block": 1, "variable": "recovery", "left": 0.1, "right": 0.25, "difference": 0.15, "t": 0}
    expected |= {
        "equation": "recovery = gamma * I",
        "file": SIR,
        "line": 12,
        "column": 7,
        "origin": None,
        "cause": None,
    }
    assert {key: found[key] for key in expected} == expected
    assert "edited.json:12: recovery = 0.25 * I" in done.err
    assert all("recovery = gamma * I" in Path(name).read_text() for name in ("j.xml", "p.html"))
    done = cli("diverge", SIR, "--tiers", "interpreter,python", "--json")
    assert (done.code, done.report["divergence"]) == (0, None)


def test_a_derivative_is_a_block_that_says_where_it_came_from(cli):
    done = cli("diverge", SIR, "--against", edited('"out": {"I": 2}', '"out": {"I": 3}'))
    assert done.out.startswith(f"{SIR}: block 3: d(I)/dt differs at t=0\n")
    assert "it has no line: it comes from the sum of the reactions' rates" in done.out


def test_each_version_keeps_its_own_values_unless_they_are_set():
    other = edited('"gamma": 0.1', '"gamma": 0.2')
    report = verifier.diverge(SIR, "python", "python", against=other)
    assert report.divergence.variable == "recovery"
    assert "the parameter gamma is 0.1 on the left and 0.2 on the right" in report.notes
    assert verifier.diverge(SIR, "python", "python", against=other, set={"gamma": 0.3})
    assert verifier.diverges(SIR, "python", "python", against=other, p={"gamma": 0.3}) is None
    found = verifier.diverges(SIR, "python", "python", against=other, y={"I": 0})  # no block shows it here
    assert (found.block, found.variable) == (None, "gamma")
    found = verifier.diverges(SIR, "python", "python", against=edited('"S": 999', '"S": 998'))
    assert (found.block, found.equation) == (None, "the initial value of S")
    assert verifier.diverges(SIR, "python", "python", against="edited.json", y={"I": 5}).variable == "S"
    assert verifier.diverges(SIR, "python", "python", against="edited.json", y={"S": 5}) is None


def test_versions_are_matched_by_name_and_what_one_lacks_is_not_passed():
    assert verifier.diverge(
        SIR, "python", "python", against=edited('["S", "I", "R"]', '["R", "S", "I"]'), states=9
    )
    longer = model_of(
        {"extra": call("add", a, 1)} | {each.output: each for each in DECAY.blocks}, {"a": 1.0}, {"k": 0.5}
    )
    for first, second in ((DECAY, longer), (longer, DECAY)):
        report = verifier.diverge(first, "python", "python", against=second)
        assert report.exit_code == 6
        assert "lacks extra" in str(report)
        assert verifier.diverge(first, "python", "python", against=second, variables="x,rate")


def test_non_finite_on_both_sides_is_no_agreement():
    model = model_of({"root": call("sqrt", call("sub", a, 1)), "rate": call("neg", a)}, {"a": 0.9})
    with pytest.raises(verifier.VerifierError, match="root is nan on both sides") as caught:
        verifier.diverges(model, "interpreter", "python")
    assert caught.value.exit_code == 6
    assert verifier.diverges(model, "interpreter", "python", allow_non_finite="root") is None
    report = verifier.diverge(model, "interpreter", "python", states=100)  # some lie in its domain
    assert report
    assert "of 100 states could not be compared in full" in report.notes[0]
    assert verifier.diverge(model, "interpreter", "python", states=100, set={"a": 0.1}).exit_code == 6
    with pytest.raises(verifier.VerifierError, match="no variable is a finite number"):
        verifier.diverges(model, "interpreter", "python", y=[math.nan], allow_non_finite="*")


def test_a_small_difference_that_a_later_block_magnifies_is_traced_back():
    model = model_of({"x": call("mul", a, 2), "rate": call("mul", call("sub", x, 3), 1e6)})
    found = verifier.diverges(
        model, "python", "python", against=with_block(model, 0, call("mul", a, 2 + 1e-14))
    )
    assert found.variable == "rate"
    assert "magnifies a difference in x" in found.cause


def after(time, fault):
    return with_block(DECAY, 0, call("select", time, fault, DECAY.blocks[0].expr))


@pytest.mark.parametrize("tier", ["interpreter", C, "cpu"])
def test_many_states_give_the_earliest_whatever_the_threads(tier):
    other = after(call("gt", TIME, 0.9), Number(math.nan))
    reports = [
        verifier.diverge(DECAY, "interpreter", tier, against=other, states=500_001, threads=n) for n in (1, 3)
    ]
    found, again = (replace(report.divergence, right=0, difference=0) for report in reports)
    assert found == again
    assert (found.state, found.variable, reports[0].summary.snapshots) == (450_001, "x", 450_002)


@pytest.mark.parametrize(
    ("condition", "fault", "time", "within"),
    [
        (call("gt", TIME, 1.25), Number(0.0), math.nextafter(1.25, 2), 0),
        (call("lt", a, 0.5), Number(math.nan), math.log(2) / 0.5, 1e-6),
        (call("and", call("ge", TIME, 3.0), call("lt", TIME, 3.000001)), Number(9.0), 3.0, 0),
    ],
)
def test_following_narrows_down_the_time(condition, fault, time, within):
    for first, second in ((DECAY, after(condition, fault)), (after(condition, fault), DECAY)):
        assert verifier.diverge(first, "python", "python", against=second)
        found = verifier.diverge(first, "python", "python", against=second, follow=True, t_end=5).divergence
        assert (found.variable, found.t) == ("x", pytest.approx(time, abs=within, rel=0))
        assert found.y["a"] == pytest.approx(math.exp(-0.5 * time), rel=1e-6)


def test_following_names_the_cause_of_a_difference_that_grows_from_nothing():
    model = model_of({"x": call("mul", a, 1e-3), "rate": call("mul", x, -1e3)})
    other = with_block(model, 0, call("add", model.blocks[0].expr, call("max", call("sub", TIME, 1), 0)))
    found = verifier.diverge(model, "python", "python", against=other, follow=True, t_end=2).divergence
    assert (found.variable, found.t) == ("x", pytest.approx(1, abs=1e-11))


def test_following_passes_only_if_it_gets_to_the_end():
    assert (
        verifier.diverge(SIR, "interpreter", "python", follow=True, t_end=100, bitwise=True).summary.snapshots
        > 1000
    )
    report = verifier.diverge(
        model_of({"rate": call("mul", a, a)}, {"a": 1.0}),
        "python",
        "interpreter",
        follow=True,
        t_end=2,
        max_steps=2000,
    )
    assert report.exit_code == 6
    assert "ends early" in str(report)


def test_at_compares_every_row_or_one_line(cli):
    Path("run.csv").write_text("time,R,I,S\n0,0,0,999\n1,0,0,999\n2,0,3,996\n3,0,4,995\n")
    other = edited('"in": {"I": 1}', '"in": {"I": 2}')
    done = cli("diverge", SIR, "--against", other, "--at", "run.csv", "--json")
    assert (done.report["divergence"]["t"], done.report["divergence"]["y"]) == (2, {"S": 996, "I": 3, "R": 0})
    assert "run.csv:4" in done.err
    assert [
        cli("diverge", SIR, "--against", other, "--at", f"run.csv:{line}").code for line in (1, 3, 5)
    ] == [1, 0, 2]


def test_at_takes_each_members_params_and_the_earliest_time():
    rows = [("p", 0, 0.1), ("p", 5, 0.1), ("q", 0, 0.4), ("q", 2, 0.4)]
    lines = [
        {"t": t, "member": member, "conc": [9, t, 0], "params": {"gamma": gamma}} for member, t, gamma in rows
    ]
    Path("runs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    found = verifier.diverge(
        SIR, "python", "python", against=edited('"k": "gamma"', '"k": 0.1'), at="runs.jsonl"
    ).divergence
    assert (found.t, found.left, found.right) == (2, 0.8, 0.2)


def test_sbml_amounts_come_from_concentrations_and_the_report_gives_the_column():
    samples = pytest.importorskip("sbml_samples")
    text = samples.document(*samples.DECAY)
    Path("run.csv").write_text("time,[A],[B]\n1,2.5,0.5\n")
    found = verifier.diverge(
        samples.load(text),
        "python",
        "python",
        at="run.csv",
        against=samples.load(text.replace('"0.5"', '"0.25"')),
    ).divergence
    assert (found.variable, found.left, found.y) == ("J", 2.5, {"amount(A)": 5, "amount(B)": 1})
    assert found.line == samples.line_of(text, "<kineticLaw")
    assert found.column


def test_with_amounts_a_bare_name_in_a_table_is_an_amount():
    samples = pytest.importorskip("sbml_samples")
    model = samples.load(samples.document(*samples.DECAY), amounts=True)
    Path("dump.csv").write_text("time,A,B,[A],J\n1,5,1,2.5,2.5\n")
    assert verifier.diverges(model, "python", "dump.csv", variables="[A],J") is None


def dump(path, digits="r", spoil=None, skip=()):
    S, I = np.linspace(999, 600, 7), np.linspace(1, 300, 7)  # noqa: E741
    infection, recovery = 0.0003 * S * I, 0.1 * I
    columns = {"time": np.arange(7) / 3, "recovery": recovery, "S": S, "I": I, "R": 1000 - S - I}
    columns |= {
        "infection": infection,
        "der(S)": -infection,
        "d(I)/dt": infection - recovery,
        "der(R)": recovery,
    }
    if spoil:
        columns[spoil] = columns[spoil] * np.where(np.arange(7) >= 4, 1.01, 1)
    columns = {name: values.tolist() for name, values in columns.items() if name not in skip}
    rows = (",".join(f"%{digits}" % value for value in row) for row in zip(*columns.values(), strict=True))
    Path(path).write_text("\n".join([",".join(columns), *rows]) + "\n")
    return path


def test_a_table_is_a_tier(cli):
    assert verifier.diverges(SIR, dump("good.csv"), "python", bitwise=True) is None
    for tiers in (("python", "bad.csv"), ("bad.csv", "good.csv")):
        dump("bad.csv", spoil="recovery")
        found = verifier.diverges(SIR, *tiers)
        assert (found.variable, found.state) == ("recovery", 4)
    assert verifier.diverges(SIR, "good.csv", dump("moved.csv", spoil="R")).variable == "R"
    assert cli("diverge", SIR, "--tiers", "python,bad.csv", "--at", "bad.csv:3").code == 0
    assert cli("diverge", SIR, "--tiers", "python," + dump("few.csv", skip=["infection"])).code == 6
    assert cli("diverge", SIR, "--tiers", "python,few.csv", "--variables", "recovery,d(*").code == 0


def with_derived(expr):
    """The parameter `twice` follows from k."""
    model = model_of({"x": call("mul", Name("twice"), a)}, {"a": 1.0}, {"k": 2.0, "twice": 0.0})
    defaults = [replace(it, expr=expr) if it.output == "twice" else it for it in model.start.defaults]
    return replace(model, start=replace(model.start, defaults=defaults))


def test_what_derives_from_a_given_parameter_follows_it():
    model, other = with_derived(call("mul", 2, k)), with_derived(call("add", 2, k))
    found = verifier.diverges(model, "python", "python", against=other, p={"k": [2, 3]})
    assert (found.variable, found.state, found.left, found.right) == ("x", 1, 6, 5)
    Path("good.csv").write_text("t,a,k,x\n0,1,2,4\n1,1,3,6\n")
    assert verifier.diverges(model, "python", "good.csv") is None
    Path("bad.csv").write_text("t,a,k,twice,x\n0,1,2,5,5\n")
    assert verifier.diverges(model, "python", "bad.csv").variable == "x"
    Path("lost.csv").write_text("t,a,k,x\n0,1,,4\n")
    assert verifier.diverges(model, "python", "lost.csv").variable == "k"


def test_a_column_that_repeats_a_parameter_does_not_hide_another_versions_value():
    Path("at.csv").write_text("t,S,I,R,gamma\n0,1,2,3,0.1\n")
    other = edited('"gamma": 0.1', '"gamma": 0.2')
    assert verifier.diverge(SIR, "python", "python", against=other, at="at.csv").exit_code == 2


def test_no_flag_is_ignored_in_silence(cli):
    def report(*arguments):
        return cli("diverge", SIR, "--json", *arguments).report

    for arguments, first in ((("--tiers", "python"), "python"), (("--against", SIR), "numpy")):
        tiers = report(*arguments, "--backend", "numpy")["tiers"]
        assert [tier["name"].split()[0] for tier in tiers] == [first, "numpy"]
    done = cli("diverge", SIR, "--tiers", "interpreter,numpy", "--backend", "cpu", "--seed", "1")
    for note in ("--backend cpu changes nothing", "--seed changes nothing", "run the same code"):
        assert note in done.out + done.err
    assert "--set says of S" in str(verifier.diverge(SIR, "python", dump("good.csv"), set={"S": 1}))


def test_a_state_that_a_table_lost_is_no_agreement():
    Path("lost.csv").write_text("t,S,I,R,recovery\n0,1,10,,1\n")
    assert verifier.diverge(SIR, "python", "lost.csv", variables="R,recovery").exit_code == 6


def test_a_miss_that_a_tables_digits_explain_is_inconclusive():
    report = verifier.diverge(SIR, "python", dump("short.csv", ".6g"))
    assert (report.exit_code, report.divergence) == (6, None)
    assert "6 significant digits" in str(report)
    assert verifier.diverge(SIR, "python", "short.csv", rtol=1e-4)
    assert verifier.diverges(SIR, "python", dump("short.csv", ".6g", spoil="d(I)/dt")).variable == "d(I)/dt"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no tiers are named"),
        ("--tiers python", "name two"),
        ("--tiers python,python", "cannot differ from itself"),
        ("--tiers good.csv,./good.csv", "cannot differ from itself"),
        ("--tiers python,twice.csv", "two columns are named recovery"),
        ("--tiers python,fortran", 'no tier or file "fortran"'),
        ("--tiers python,numpy --states 0", "--states is 0"),
        ("--tiers python,numpy --follow", "give --t-end"),
        ("--tiers python,numpy --follow --t-end 1 --states 3", "more than once"),
        ("--tiers python,numpy --bitwise --rtol 1", "allows no tolerance"),
        ("--tiers python,numpy --rtol nan", "give a finite number"),
        ("--tiers python,numpy --atol Q=1", "Q matches no compared variable"),
        ("--tiers python,numpy --variables S", "nothing to compare"),
        ("--tiers python,numpy --layout", "compares nothing"),
        ("--tiers python,numpy --at stateless.csv", "no column for R"),
        ("--tiers python,numpy --at empty.csv", "empty.csv"),
        ("--tiers python,numpy --at timeless.csv", "timeless.csv:3: the time is not finite"),
        ("--tiers python,states.csv", "nothing to compare"),
        ("--tiers python,good.csv --states 5", "its own states only"),
        ("--tiers python,good.csv --at states.csv", "its own states only"),
        ("--tiers good.csv,late.csv", "its times are not those of good.csv"),
        ("--tiers good.csv,stateless.csv", "no column for R"),
        ("--tiers python,absent.so", "absent.so: cannot read it"),
        ("--tiers python,empty.csv.so", "cannot load it"),
        ("--tiers python,absent.py:f", "absent.py: cannot read it"),
    ],
)
def test_what_cannot_be_compared_is_an_error(cli, arguments, message):
    dump("good.csv"), dump("stateless.csv", skip=["R"]), dump("late.csv", spoil="time")
    Path("states.csv").write_text("t,S,I,R\n0,1,2,3\n")
    Path("timeless.csv").write_text("t,S,I,R\n0,1,2,3\nnan,1,2,3\n")
    Path("twice.csv").write_text("t,S,I,R,recovery,recovery\n0,1,10,3,1,9\n")
    Path("empty.csv").touch(), Path("empty.csv.so").touch()
    done = cli("diverge", SIR, *arguments.split())
    assert (done.code, message in done.err) == (1, True), done.err


@pytest.mark.parametrize(
    "state",
    [
        {"y": [1, 2]},
        {"y": {"Q": 1}},
        {"p": "ab"},
        {"t": math.nan},
        {"t": []},
        {"t": [0, 1], "y": np.ones((3, 3))},
    ],
)
def test_an_unusable_state_is_refused(state):
    with pytest.raises(verifier.VerifierError) as caught:
        verifier.diverges(SIR, "interpreter", "python", **state)
    assert caught.value.exit_code == 1
