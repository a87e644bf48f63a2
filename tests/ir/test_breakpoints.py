import math

import numpy as np
import pytest

from verifier.ir.blocks import Assignment, Origin
from verifier.ir.breakpoints import find_breakpoints
from verifier.ir.expr import TIME as T
from verifier.ir.expr import Name, Number, call
from verifier.ir.intervals import TURNS, Interval, bounds, value_of
from verifier.ir.model import Model
from verifier.ir.operations import OPERATIONS
from verifier.ir.start import ScalarStart

X, K, CLOCK = Name("x"), Name("k"), Name("clock")
FROM_FIVE = call("sub", T, 5)


def model_of(rate, **assignments):
    origin = Origin("the input", "m.xml", 7)
    blocks = tuple(Assignment(name, expr, origin) for name, expr in {**assignments, "rate": rate}.items())
    states = ("x", "clock")
    start = ScalarStart(states, ("k",), (), {})
    return Model("m", None, "", "", states, ("k",), start, blocks, (Name("rate"), Number(2.0)), {}, ())


def search(model, k=(1.0,), t0=0.0, t1=10.0, y0=None):
    members = np.ones(len(k))
    return find_breakpoints(model, np.array([k], float), t0 * members, t1 * members, y0)


def breakpoints(rate, **options):
    times, problems = search(model_of(rate), **options)
    assert problems == {}
    return times[:, 0].tolist()


def before(time):
    return math.nextafter(time, -math.inf)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (call("lt", T, 5), [before(5)]),
        (call("le", T, 5), [5]),
        (call("eq", 5, T), [before(5), 5]),
        (call("gt", T, 0), [0]),
        (call("ge", T, 0), []),
        (call("gt", T, 10), []),
        (call("ge", T, 10), [before(10)]),
        (call("lt", T, math.nan), []),
        (call("floor", call("div", T, 4)), [before(4), before(8)]),
        (call("ceil", call("div", T, 4)), [1e-323, 4, 8]),
        (call("rem", T, 4), [before(4), before(8)]),
        (call("rem", T, 0), []),
        (call("select", FROM_FIVE, X, 0), [before(5), 5]),
        (call("and", call("gt", X, 1), call("gt", T, 3)), [3]),
        (call("max", X, T, 3), [before(3)]),
        (call("gt", call("sqrt", FROM_FIVE), -1), [before(5)]),
        (call("gt", call("div", 1, FROM_FIVE), 0), [before(5)]),
        (call("gt", T, X), []),
        (call("mul", call("sin", T), call("exp", call("neg", T))), []),
    ],
)
def test_a_breakpoint_is_the_last_double_before_a_switch(rate, expected):
    assert breakpoints(rate) == expected


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (call("lt", call("abs", FROM_FIVE), 1e-12), [5 - 1e-12, 5, 5 + 1e-12]),
        (call("max", 0, call("sub", 1, call("mul", call("abs", FROM_FIVE), 1e4))), [4.9999, 5, 5.0001]),
        (call("lt", call("rem", T, 6), 1e-9), [1e-9, 6, 6 + 1e-9]),
        (call("lt", call("sub", T, call("mul", 6, call("floor", call("div", T, 6)))), 0.01), [0.01, 6, 6.01]),
        (call("exp", call("mul", -1e8, call("pow", FROM_FIVE, 2))), [before(5), 5]),
    ],
)
def test_narrow_pulses_are_found(rate, expected):
    assert breakpoints(rate) == pytest.approx(expected, rel=1e-15, abs=0)


def test_each_crest_of_a_wave_is_found():
    found = breakpoints(call("gt", call("sin", call("mul", K, T)), 0.999999), k=[300.0])
    crests = np.arange(math.pi / 2, 3000, 2 * math.pi)
    edges = (crests[:, None] + np.array([-1, 1]) * math.acos(0.999999)).ravel() / 300
    assert found == pytest.approx(edges, abs=1e-13)


def test_a_span_may_cross_zero():
    assert breakpoints(call("gt", call("abs", T), 3), t0=-1e300, t1=1e300) == [before(-3), before(0), 3]


def test_assignments_are_followed_and_unused_ones_are_not():
    model = model_of(call("gt", Name("late"), K), late=FROM_FIVE, unused=call("gt", T, 2))
    assert search(model)[0].tolist() == [[6.0]]


def test_members_have_their_own_breakpoints_and_problems():
    times, problems = search(model_of(call("floor", call("mul", K, T))), k=[0.25, 1e9, 0.125, 0.25, 0, 1500])
    assert times.T.tolist() == [
        [before(4), before(8)],
        [math.inf] * 2,
        [before(8), math.inf],
        [before(4), before(8)],
        [math.inf] * 2,
        [math.inf] * 2,
    ]
    assert list(problems) == [1, 5]
    assert "m.xml:7" in problems[1]


def test_more_members_than_fit_one_batch():
    k = np.linspace(1, 9, 150_000)
    times, problems = search(model_of(call("gt", T, K)), k=k)
    assert problems == {}
    assert np.array_equal(times, [k])


def test_a_condition_that_rounding_decides_is_a_problem():
    one = call("add", call("pow", call("sin", T), 2), call("pow", call("cos", T), 2))
    assert list(search(model_of(call("lt", one, 1)))[1]) == [0]


def test_too_many_smooth_bumps_are_no_problem():
    rate = call("mul", call("gt", T, 5), call("pow", call("sin", call("mul", 1e6, T)), 2))
    assert breakpoints(rate) == [5]


def test_a_state_with_a_constant_rate_is_a_clock():
    found = breakpoints(call("gt", CLOCK, 7), t0=1.0, y0=np.array([[0.0], [3.0]]))
    assert found == pytest.approx([3], rel=1e-15)


@pytest.mark.parametrize("op", [*OPERATIONS, TURNS])
def test_bounds_hold_every_value_and_are_exact_at_points(op):
    binary = ("sub", "div", "pow", "rem", "arctan2", TURNS, "lt", "le", "gt", "ge", "eq", "ne")
    arity = 3 if op in ("add", "mul", "min", "max", "and", "or", "xor", "select") else 1 + (op in binary)
    random, size = np.random.default_rng(0), 20_000
    args, samples = [], []
    for _ in range(arity):
        ends = np.where(random.random((2, size)) < 0.5, random.integers(-3, 4, (2, size)), 0.0)
        ends += (random.random((2, size)) < 0.5) * random.normal(0, 2, (2, size))
        low, high = np.sort(ends, axis=0)
        low = np.where(random.random(size) < 0.02, np.nan, low)
        high = np.where((random.random(size) < 0.3) | np.isnan(low), low, high)
        args.append(Interval(low, high))
        inside = low + (high - low) * random.uniform(-0.2, 1.2, size)
        samples.append(np.clip(np.where(random.random(size) < 0.2, 0, inside), low, high))
    with np.errstate(all="ignore"):
        found, values = bounds(op, *args), value_of(op, *samples)
        at_points = bounds(op, *(Interval(sample, sample) for sample in samples))
    holds = (found.low <= values) & (values <= found.high)
    assert np.all(np.where(np.isnan(values), np.isnan(found.low) | found.is_unknown, holds))
    assert found.is_unknown.mean() < 0.7
    np.testing.assert_array_equal(at_points, [values, values])
