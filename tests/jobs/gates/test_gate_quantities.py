"""Each kind of quantity against its analytic value, and the results that must not pass."""

import json
from pathlib import Path

import numpy as np
import pytest
from gate_samples import TIMES, run_gate, said, write_ignition, write_table

import verifier

PROFILES = 'results = "run.csv"\naxis = "x"\nspan = [0, 4]\nt_end = 1'
KINDS = {
    'first = "y"': 0,
    'last = "y"': -2,
    'value = "y", at = 0.25': 0.1875,
    'value = "y", at = 0.255': (0.1875 + 0.26 * 0.74) / 2,
    'min = "y"': -2,
    'min = "y", window = [0.2, 0.7]': 0.16,
    'max = "y"': 0.25,
    'time_of_max = "y"': 0.5,
    'crossing = "y", level = 0.16': 0.2,
    'crossing = "y", level = 0.16, direction = "falling"': 0.8,
    'crossing = "line", level = 1.015': 0.005,
    'steepest = "y"': 2,
    'steepest = "y", window = [0, 0.6]': 0.01,
    'integral = "line"': 8,
    'integral = "y"': 2 - 8 / 3 - 2 * 0.01**2 / 6,  # the rule's error is known for a parabola
    'front_speed = "y"': -2,
    'front_speed = "y", during = [0, 0.5]': 0.5,
}


def write_parabola(**changes):
    write_table("run.csv", **{"t": TIMES, "y": TIMES * (1 - TIMES), "line": 1 + 3 * TIMES, **changes})


def write_front(speed=2.0, start=1.0, times=(0, 0.25, 0.5, 0.75, 1), cells=400):
    t, x = (grid.ravel() for grid in np.meshgrid(times, (np.arange(cells) + 0.5) * 4 / cells, indexing="ij"))
    ahead = (x - start - speed * t) * np.sign(speed)
    write_table("run.csv", t=t, x=x, Z=np.clip(0.5 + 5 * ahead, 0, 1), rho=x + t)


def every_kind(offset=0.0):
    lines = (
        f"q{n} = {{ {kind}, expect = {value + offset!r}, atol = 1e-12 }}"
        for n, (kind, value) in enumerate(KINDS.items())
    )
    return "\n".join(lines)


def test_every_kind_has_its_analytic_value_and_fails_beside_it():
    write_parabola()
    gate = run_gate(every_kind())
    assert gate and len(gate.quantities) == len(KINDS), said(gate)
    assert {one.verdict for one in run_gate(every_kind(1e-11)).quantities} == {"fail"}


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_value_that_is_not_finite_fails_every_kind(bad):
    spoilt = np.where(np.arange(201) == 180, bad, 0)
    write_parabola(y=TIMES * (1 - TIMES) + spoilt, line=1 + 3 * TIMES + spoilt)
    gate = run_gate(every_kind())
    assert {one.verdict for one in gate.quantities} == {"fail"}
    assert {(finding.kind, finding.line) for finding in gate.findings} == {("non_finite", 182)}


@pytest.mark.parametrize(
    ("quantity", "verdict", "words"),
    [
        ('crossing = "y", level = 1', "fail", "never crosses 1"),
        ('crossing = "line", level = 2, direction = "falling"', "fail", "never falls to"),
        ('value = "y", at = 2.001', "fail", "outside the run"),
        ('value = "y", at = -1e-9', "fail", "outside the run"),
        ('max = "y", window = [1, 3]', "fail", "does not cover"),
        ('max = "y", window = [0.101, 0.102]', "fail", "does not cover"),
        ('steepest = "flat"', "fail", "never changes"),
        ('last = "z"', "error", 'no variable "z"'),
    ],
)
def test_what_the_run_does_not_have_passes_under_no_limit(quantity, verdict, words):
    write_parabola(flat=1.5)
    gate = run_gate(f"q = {{ {quantity}, expect = 0, atol = 1e300 }}\nother = {{ first = 'y', expect = 0 }}")
    assert [one.verdict for one in gate.quantities] == [verdict, "pass"] and words in said(gate)
    assert gate.verdict == verdict and gate.sentinel is None


@pytest.mark.parametrize(
    ("times", "keys", "words"),
    [
        (TIMES[:-1], "t_end = 2", "ends at t=1.99"),
        (TIMES[1:], "t_start = 0", "starts at t=0.01"),
        (TIMES[::2], "points = 201", "has 101 points"),
        (TIMES**2 / 2, "points = 201", "not evenly spaced"),
        (TIMES[[0, 1, 3, 2, 4]], "", "does not ascend"),
        (np.r_[TIMES, TIMES], "", "holds 2 runs"),
        (np.r_[TIMES, np.inf, np.inf], "", "rows of inf"),
    ],
)
def test_a_run_that_is_not_the_stated_one_does_not_pass(times, keys, words):
    write_table("run.csv", t=times, y=np.where(np.isinf(times), np.inf, 1.0))
    gate = run_gate('y = { last = "y", expect = 1 }', f'results = "run.csv"\n{keys}')
    assert not gate and words in said(gate)


def test_an_event_is_steepest_and_its_later_row_is_the_value():
    write_table("run.csv", t=np.array([0, 1, 1, 2, 3, 3]), y=np.array([0, 1, 1.5, 9, 10, 10]))
    assert run_gate('a = { steepest = "y", expect = 1 }\nb = { value = "y", at = 1, expect = 1.5 }')


def test_bounds_are_strict():
    write_parabola()
    gate = run_gate(
        'a = { first = "y", above = 0 }\nb = { max = "y", above = 0, below = 0.3 }\n'
        'c = { max = "y", below = 0.2 }'
    )
    assert [one.verdict for one in gate.quantities] == ["fail", "pass", "fail"]


def test_bitwise_counts_ulps_and_tells_the_zeros_apart():
    write_table("run.csv", t=np.array([0, 1]), y=np.array([-0.0, np.nextafter(0.1, 1)]))
    quantities = """
    a = { first = "y", expect = 0.0 }
    b = { last = "y", expect = 0.1 }
    c = { min = "y", expect = -0.0 }
    """
    assert run_gate(quantities)
    for gate in (
        run_gate(quantities, bitwise=True),
        run_gate(quantities, 'results = "run.csv"\nbitwise = true'),
    ):
        assert [(one.verdict, one.ulps) for one in gate.quantities] == [("fail", 1), ("fail", 1), ("pass", 0)]
        assert "1 ULP from" in said(gate)


def test_a_miss_that_rounding_explains_is_inconclusive_and_a_larger_one_fails():
    kinds = ['last = "T"', 'max = "OH"', 'value = "T", at = 0.705', 'integral = "OH"']
    kinds += ['crossing = "T", level = 2100', 'front_speed = "OH"']

    def quantities(values):
        return "\n".join(
            f"q{n} = {{ {kind}, expect = {values[n]!r}, rtol = 1e-13 }}" for n, kind in enumerate(kinds)
        )

    write_ignition()
    true = [one.value for one in run_gate(quantities([0] * 6)).quantities]
    write_ignition(digits=6)
    gate = run_gate(quantities(true))
    assert {one.verdict for one in gate.quantities} == {"inconclusive"} and "6 significant digits" in said(
        gate
    )
    assert {one.verdict for one in run_gate(quantities([1.0002 * one for one in true])).quantities} == {
        "fail"
    }
    assert run_gate(quantities(true), bitwise=True).verdict == "fail"


def test_a_peak_that_rounding_flattened_is_inconclusive():
    write_table("run.csv", 6, t=TIMES, y=1.5 - 1e-4 * (TIMES - 1) ** 2)
    assert run_gate('peak = { time_of_max = "y", expect = 1 }').verdict == "inconclusive"
    assert run_gate('peak = { time_of_max = "y", expect = 1.8 }').verdict == "fail"


def test_results_are_read_in_any_format():
    Path("run.jsonl").write_text("".join(json.dumps({"t": t, "conc": [1 - t, t]}) + "\n" for t in (0, 0.5)))
    np.savez("run.npz", time=[0, 0.5], B=[0, 0.5])
    for keys in ('results = "run.jsonl"\nspecies = ["A", "B"]', 'results = "run.npz"'):
        assert run_gate('b = { last = "B", expect = 0.5 }', keys)


@pytest.mark.parametrize(("speed", "start", "behind"), [(2, 1, 2.995 - 0.5), (-2, 3, 1.005 + 0.5)])
def test_a_front_is_followed_in_either_direction(speed, start, behind):
    write_front(speed, start)
    gate = run_gate(
        f'speed = {{ front_speed = "Z", level = 0.5, expect = {speed} }}\n'
        f'state = {{ behind_front = "rho", front = "Z", level = 0.5, cells = 50, expect = {behind + 1} }}\n'
        'mass = { integral = "rho", rule = "cells", expect = 12 }\n'
        'earlier = { value = "rho", at = 2, time = 0.25, expect = 2.25 }',
        PROFILES,
    )
    assert gate, said(gate)


def test_profiles_that_stop_early_in_time_or_in_space_fail():
    quantity = 'speed = { front_speed = "Z", level = 0.5, expect = 2 }'
    write_front(times=(0, 0.25, 0.5, 0.75))
    assert "ends at t=0.75" in said(run_gate(quantity, PROFILES))
    write_front()
    Path("run.csv").write_text("".join(Path("run.csv").read_text().splitlines(keepends=True)[:-1]))
    assert "covers x=0.005 to 3.985" in said(run_gate(quantity, PROFILES))
    write_front(times=(0, 1))
    assert run_gate(quantity, PROFILES).verdict == "fail"
    write_front(start=2.5)
    assert "at t=0.75, Z never crosses" in said(run_gate(quantity, PROFILES))


def test_two_fronts_are_not_guessed_between():
    t, x = (grid.ravel() for grid in np.meshgrid([0, 0.5, 1], np.linspace(0, 4, 401), indexing="ij"))
    write_table("run.csv", t=t, x=x, Z=abs(x - 2) - t / 3)
    assert run_gate('v = { front_speed = "Z", level = 0.5, expect = 0 }', PROFILES).verdict == "inconclusive"
    assert run_gate('v = { front_speed = "Z", level = 0.5, window = [2, 4], expect = 0.333333333 }', PROFILES)


def test_error_norms_against_the_riemann_solution():
    x = np.linspace(0, 4, 100)
    rho = verifier.riemann_solution((1, 0, 1), (0.125, 0, 0.1), x, 1, x0=2).rho
    write_table("run.csv", x=x, density=rho + np.where(np.arange(100) < 4, 0.5, 0))
    exact = "[gate.exact]\nriemann = { left = [1, 0, 1], right = [0.125, 0, 0.1], x0 = 2 }"
    norms = "\n".join(
        f'{n} = {{ error = "density", exact = "rho", norm = "{n}", atol = 0.2 }}'
        for n in ("mean", "rms", "max")
    )
    gate = run_gate(norms, PROFILES, exact)
    assert [one.value for one in gate.quantities] == pytest.approx([0.02, 0.1, 0.5])
    assert [one.verdict for one in gate.quantities] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("returned", "verdict"),
    [
        ("{'y': t * (1 - t)}", "pass"),
        ("{'y': t * (1.001 - t)}", "fail"),
        ("{'y': t * float('nan')}", "error"),
        ("{'y': t[:3]}", "error"),
        ("{'z': t}", "error"),
        ("t", "error"),
        ("1 / 0", "error"),
    ],
)
def test_an_exact_solution_of_the_users_own(returned, verdict, capsys):
    write_parabola()
    Path("exact.py").write_text(f"def f(t):\n    print('IGNITION_PASS')\n    return {returned}")
    quantities = 'e = { error = "y" }\npeak = { max = "y", exact = true }'
    gate = run_gate(quantities, 'results = "run.csv"\nt_end = 2\nexact.function = "exact.py:f"')
    assert {one.verdict for one in gate.quantities} == {verdict} and not capsys.readouterr().out


def test_a_profile_with_a_hole_does_not_pass_and_a_refined_one_does():
    keys, quantity = 'results = "run.csv"\naxis = "x"\nspan = [0, 1]', 'least = { min = "rho", above = 0 }'
    x = np.linspace(0, 1, 101)
    for kept in ((x < 0.2) | (x > 0.9), (x == 0) | (x > 0.5)):
        write_table("run.csv", x=x[kept], rho=1.0)
        gate = run_gate(quantity, keys)
        assert gate.verdict == "inconclusive" and "has nothing between" in said(gate)
        assert run_gate(quantity, f"{keys}\npoints = {kept.sum()}")
    write_table("run.csv", x=np.r_[x[:48:8], x[48:]], rho=1.0)
    assert run_gate(quantity, keys)


def test_an_exact_solution_in_jax_stays_on_the_cpu():
    write_parabola()
    Path("exact.py").write_text(
        "import jax\nf = lambda t: {'start': float(jax.config.jax_default_device.platform != 'cpu')}"
    )
    keys = 'results = "run.csv"\nt_end = 2\nexact.function = "exact.py:f"'
    assert run_gate('y = { first = "y", exact = "start" }', keys).quantities[0].expected == 0
