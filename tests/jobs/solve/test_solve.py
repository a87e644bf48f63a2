import csv
import json
import math
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from samples import ROBERTSON, SIR, decay, network, reaction, write
from scipy.integrate import solve_ivp
from scipy.special import lambertw

import verifier
from verifier import VerifierError, load_model
from verifier.solving.jax_solver import JaxSolver

on_both_engines = pytest.mark.parametrize("engine", ["diffrax", "fused"])


def robertson(t, y, _):
    a, b, c = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
    return [c - a, a - b - c, b]


def hires(t, y, _):
    bound = 280 * y[5] * y[7]
    return [
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -bound + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        bound - 1.81 * y[6],
        1.81 * y[6] - bound,
    ]


def van_der_pol(t, y, _):
    return [y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]]


STIFF_PROBLEMS = {
    "Robertson": (robertson, [1, 0, 0], np.r_[0, np.logspace(-5, 5, 40)]),
    "HIRES": (hires, [1, 0, 0, 0, 0, 0, 0, 0.0057], np.linspace(0, 321.8122, 41)),
    "Van der Pol": (van_der_pol, [2, 0], np.linspace(0, 2000, 41)),
}


@pytest.mark.parametrize("name", STIFF_PROBLEMS)
@pytest.mark.slow
def test_stiff_problems_against_an_independent_tight_solve(name, solver):
    function, initial, times = STIFF_PROBLEMS[name]
    tight = solve_ivp(
        function, times[[0, -1]], initial, "Radau", times, args=(None,), rtol=1e-11, atol=1e-17
    ).y.T
    solution = verifier.solve(load_model(function, initial=initial), times, **solver)
    assert solution.solver.methods == {"Rodas5P" if "engine" in solver else "LSODA": 1}
    assert (abs(solution.values - tight) / abs(tight).max(axis=0)).max() < 2e-7


@on_both_engines
def test_a_small_fast_state_beside_a_large_slow_one_is_seen_to_be_stiff(engine):
    model = load_model(lambda t, y, _: [-1e-3 * y[0], -1e6 * (y[1] - 1e-12 * y[0])], initial=[1e3, 0.0])
    solution = verifier.solve(model, [0, 100], backend="cpu", engine=engine)
    assert (solution.solver.methods, solution.solver.steps < 1000) == ({"Rodas5P": 1}, True)
    np.testing.assert_allclose(solution.values[-1], np.array([1e3, 1e-9]) * math.exp(-0.1), rtol=1e-7)


@pytest.mark.parametrize("method", ["explicit", "stiff"])
def test_each_member_has_its_own_parameters_start_and_times(solver, method):
    rng = np.random.default_rng(0)
    k, first, start = rng.uniform(0.1, 3, (3, 5))
    times = start[:, None] + np.sort(rng.uniform(0, 4, (5, 9)))
    members = {"k": k, "A": first}
    solution = verifier.solve_ensemble(decay(), times, members, t_start=start, method=method, **solver)
    np.testing.assert_allclose(
        solution["A"], first[:, None] * np.exp(-k[:, None] * (times - start[:, None])), rtol=1e-6
    )
    assert (bool(solution), solution.backend) == (True, solver["backend"])


def test_michaelis_menten_and_hill(solver):
    model = network(
        {"S": 10, "P": 0, "X": 3, "up": 0, "down": 0},
        {"v": 2, "K": 1.5},
        reaction({"S": 1}, {"P": 1}, kind="mm", params={"Vmax": "v", "Km": "K"}),
        reaction({}, {"up": 1}, kind="hill", params={"Vmax": "v", "K": "K", "n": 2, "substrate": "X"}),
        reaction({}, {"down": 1}, kind="hill", params={"Vmax": "v", "K": "K", "n": -2, "substrate": "X"}),
    )
    t = np.linspace(0, 6, 7)
    solution = verifier.solve(model, t, **solver)
    np.testing.assert_allclose(
        solution["S"], 1.5 * lambertw(10 / 1.5 * np.exp((10 - 2 * t) / 1.5)).real, rtol=1e-8
    )
    np.testing.assert_allclose([solution["up"], solution["down"]], [1.6 * t, 0.4 * t], rtol=1e-9)


def test_tiny_units_are_solved_as_well_as_any(solver):
    solution = verifier.solve(decay(), [0, 5, 10], set={"A": 1e-20}, **solver)
    np.testing.assert_allclose(solution["B"], 1e-20 * (1 - np.exp(-0.5 * solution.times)), rtol=1e-8)


def test_failed_members_are_nan_with_a_reason_and_spoil_no_other(solver):
    growth = network({"A": 1}, {"k": 1}, reaction({"A": 2}, {"A": 3}, "k"))  # 1/(1 - kt)
    members = {"k": [0.1, 1, math.nan, 0.2, 0.1, 0.1], "A": [1, 1, 1, 1, math.inf, 1]}
    times = np.array([[0, 1, 2]] * 5 + [[0, 2, 1]])
    solution = verifier.solve_ensemble(growth, times, members, **solver)
    assert (bool(solution), solution.success.tolist()) == (False, [True, False, False, True, False, False])
    np.testing.assert_allclose(solution["A"][[0, 3], -1], [1 / 0.8, 1 / 0.6], rtol=1e-6)
    assert np.isnan(solution.values[~solution.success]).all()
    for member, words in {
        1: "blows up",
        2: "undefined",
        4: "initial value of A is inf",
        5: "ascending",
    }.items():
        assert words in solution.reasons[member]


def test_a_straggler_is_solved_apart_and_a_hopeless_one_is_given_up(monkeypatch):
    calls, call = [], JaxSolver._call
    monkeypatch.setattr(
        JaxSolver, "_call", lambda s, m, lanes, *rest: calls.append(lanes) or call(s, m, lanes, *rest)
    )
    spring = load_model(lambda t, y, p: [p["w"] * y[1], -p["w"] * y[0]], initial=[1, 0], parameters={"w": 1})
    w = np.r_[np.ones(38), 100, 1e6]
    solution = verifier.solve_ensemble(
        spring, [0, 1], {"w": w}, backend="cpu", engine="diffrax", max_steps=5000
    )
    np.testing.assert_allclose(solution.values[:39, -1, 0], np.cos(w[:39]), rtol=1e-5)
    assert (list(solution.reasons), "--max-steps" in solution.reasons[39], calls) == ([39], True, [256, 8, 8])


@on_both_engines
def test_a_stiff_variable_is_right_between_steps(engine):
    model = load_model(lambda t, y, _: -1e9 * (y - jnp.sin(t)) + jnp.cos(t), initial=[0.0])
    t = np.linspace(0, 1000, 77)
    solution = verifier.solve(model, t, backend="cpu", engine=engine, solver_rtol=1e-6)
    assert abs(solution.values[:, 0] - np.sin(t)).max() < 1e-5


@pytest.mark.parametrize("method", ["explicit", "stiff"])
@pytest.mark.parametrize("start", [0, 5])
def test_a_short_pulse_is_not_stepped_over(solver, method, start):
    def pulse(t, y, _):
        return jnp.where((t > start) & (t <= start + 2**-20), 2.0**20, 0.0) + 0 * y

    model = load_model(pulse, initial=[0.0], breakpoints=[start, start + 2**-20])
    solution = verifier.solve(model, [0, start, 100], method=method, **solver)
    np.testing.assert_allclose(solution.values[:, 0], [0, 0, 1], atol=1e-8)


def test_repeated_times_and_a_span_of_nothing(solver):
    assert verifier.solve(decay(), [2, 2], **solver).values.tolist() == [[1, 0]] * 2
    values = verifier.solve(decay(), [0, 0, 1, 1], **solver)["A"]
    assert (values[:2].tolist(), values[2]) == ([1, 1], values[3])


@on_both_engines
def test_equinox_modules_and_closures_are_told_apart(engine):
    import equinox

    class Decay(equinox.Module):
        rates: np.ndarray

        def __call__(self, t, y, params):
            return -self.rates * y

    for rate in (1.0, 2.0):
        model = load_model(Decay(np.full(2, rate)), initial={"a": 1, "b": 2})
        assert verifier.solve(model, [0, 1], backend="cpu", engine=engine)["b"][-1] == pytest.approx(
            2 * math.exp(-rate), rel=1e-9
        )


def test_a_numpy_function_is_solved_by_scipy_only():
    model = load_model(lambda t, y, p: np.array([math.cos(t) * p[0]]), initial=[0], parameters=[2])
    assert verifier.solve(model, [0, 1]).values[-1, 0] == pytest.approx(2 * math.sin(1), rel=1e-8)
    with pytest.raises(VerifierError, match="cannot trace"):
        verifier.solve(model, [0, 1], backend="cpu")


FILE = """import jax.numpy as jnp
initial, parameters, scale = {"x": 1.0}, {"k": 1.0}, jnp.array([0.1])
print("loading")
def f(t, y, p):
    return -p["k"] * scale * y
def broken(t, y, p):
    return p["missing"]
def short(t, y, p):
    return y.astype("float32")
"""


def test_a_function_from_a_file(cli):
    write("m.py", FILE)
    flags = "--t-end", 10, "--points", 2, "--out", "out.csv", "--json"
    assert cli("solve", "m.py:f", "--set", "k=2", *flags).report["verdict"] == "pass"
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[1, 1] == pytest.approx(math.exp(-2), rel=5e-9)
    for name, words in {
        "broken": "m.py:7: calling the function raised KeyError",
        "short": "float32",
        "none": "no function",
    }.items():
        run = cli("solve", f"m.py:{name}", *flags)
        assert (run.code, words in run.err) == (1, True)


def test_every_output_format_reads_back_exactly(cli):
    expected = verifier.solve(SIR, np.linspace(2, 160, 7), variables=["I", "beta"]).values
    for ending in ("csv", "jsonl", "npz"):
        flags = "--t-start", 2, "--t-end", 160, "--points", 7, "--variables", "I,b*"
        assert cli("solve", SIR, *flags, "--out", f"out.{ending}").code == 0
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert (header, np.array(rows, float)[:, 1:].tolist()) == (["time", "I", "beta"], expected.tolist())
    assert [json.loads(line)["I"] for line in Path("out.jsonl").read_text().splitlines()] == expected[
        :, 0
    ].tolist()
    with np.load("out.npz") as arrays:
        assert (arrays["I"].tolist(), arrays["time"][0]) == (expected[:, 0].tolist(), 2)


@pytest.mark.parametrize(
    "text",
    ["0\n1\n2.5\n", "0, 1, 2.5", "\ufeffx;Time\r\n7;0\r\n\r\n7;1\r\n7;2,5\r\n", "# t x\n0 7\n1 7\n2.5 7"],
)
def test_times_from_a_file(cli, text):
    assert cli("solve", decay(), "--times", write("times.txt", text), "--out", "out.csv").code == 0
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, 0].tolist() == [0, 1, 2.5]


def test_a_failed_solve_is_inconclusive_and_writes_nothing(cli):
    run = cli("solve", ROBERTSON, "--t-end", 1e5, "--points", 2, "--max-steps", 5, "--out", "out.csv")
    assert (run.code, Path("out.csv").exists()) == (6, False)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--set", "kk=1"], '"kk"'),
        (["--set", "k=fast"], "not a number"),
        (["--set", "k=1", "--set", "k=2"], "twice"),
        (["--variables", "C"], 'no variable "C"'),
        (["--points", 1], "2 or more"),
        (["--t-end", "nan"], "after the start"),
        (["--times", "model.json"], "defined twice"),
        (["--solver-rtol", 0], "out of range"),
        (["--reactor", "constant-volume"], "mechanisms"),
        (["--out", "out.xls"], "ending"),
    ],
)
def test_unusable_flags(cli, flags, words):
    run = cli("solve", decay(), "--t-end", 1, "--points", 2, "--out", "out.csv", *flags)
    assert (run.code, words in run.err) == (1, True), run.err


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (reaction({"Z": 1}, {}, "k"), "Z"),
        (reaction({"A": 1}, {}, "q"), '"q"'),
        (reaction({"A": -1}, {}, "k"), "negative"),
        (reaction({"A": 1}, {}, kind="custom"), "custom"),
        (reaction({"A": 1}, {}, kind="mm", params={"Vmax": 1}), "Km"),
        (reaction({}, {"A": 1}, kind="mm", params={"Vmax": 1, "Km": 1}), "substrate"),
        ({**reaction({"A": 1}, {}, "k"), "reversible": True}, "reversible"),
    ],
)
def test_bad_reactions_are_refused_with_their_line(bad, words):
    path = network({"A": 1}, {"k": 1}, reaction({"A": 1}, {}, "k"), {**bad, "name": "bad"})
    with pytest.raises(VerifierError, match=words) as caught:
        load_model(path)
    assert '"bad"' in Path(path).read_text().splitlines()[caught.value.line]


def test_initial_values_are_never_assumed():
    path = network({"A": 1}, {"k": 1}, reaction({"A": 1}, {"B": 1}, "k"), species=["A", "B"])
    with pytest.raises(VerifierError, match="--set B="):
        verifier.solve(path, [0, 1])
    assert verifier.solve(path, [0, 1], set={"B": 0})


def test_growth_from_below_the_absolute_tolerance_is_not_noise(solver):
    dip = load_model(lambda t, y, _: (t - 10) * y, initial=[1.0])  # down to exp(-50) and back
    assert verifier.solve(dip, [0, 20], **solver).values[-1, 0] == pytest.approx(1, rel=1e-6)
    doses = load_model(lambda t, y, _: jnp.where(t > 100, 1.0, 0.0) - y, initial=[1.0])
    assert verifier.solve(doses, [0, 101], **solver).values[-1, 0] == pytest.approx(1 - 1 / math.e)


@on_both_engines
def test_a_function_is_solved_as_it_was_when_loaded(engine):
    rate = np.array([1.0])
    model = load_model(lambda t, y, _: -rate * y, initial=[1.0])
    rate[0] = 3
    assert verifier.solve(model, [0, 1], backend="cpu", engine=engine).values[-1, 0] == pytest.approx(
        1 / math.e
    )


def test_switches_on_time_are_found_or_must_be_stated():
    dose = load_model(lambda t, y, _: jnp.where((t > 8) & (t < 8.05), 100.0, 0 * y), initial=[0.0])
    assert verifier.solve(dose, [0, 168]).values[-1, 0] == pytest.approx(5)
    with pytest.raises(VerifierError, match="breakpoints"):
        load_model(lambda t, y, _: jnp.where(t % 24 < 0.01, 1.0, -y), initial=[0.0])


def test_an_index_out_of_range_is_not_clamped():
    with pytest.raises(VerifierError, match="IndexError"):
        load_model(lambda t, y, _: [y[1], y[2]], initial=[1, 1])


def test_a_math_error_fails_only_its_member():
    model = load_model(lambda t, y, _: [-math.sqrt(y[0])], initial={"h": 4})
    assert verifier.solve_ensemble(model, [0, 1], {"h": [4, -1]}).success.tolist() == [True, False]


def test_each_file_gets_its_own_helper_modules():
    for rate in (1, 5):
        write(f"m{rate}/rate_of_this_model.py", f"K = {rate}")
        write(f"m{rate}/m.py", "from rate_of_this_model import K\ninitial = [1]\nf = lambda t, y, p: -K * y")
        assert verifier.solve(f"m{rate}/m.py:f", [0, 1]).values[-1, 0] == pytest.approx(math.exp(-rate))
