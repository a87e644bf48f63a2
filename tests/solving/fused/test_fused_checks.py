"""The checks inside the fused kernel, against the array kernels and against plain Python."""

import json
import math
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from kernel_samples import Device, equations, tangle
from samples import SIR, bundle, invariant, positivity

import verifier

TINY, HUGE = math.ulp(0.0), sys.float_info.max
NAMES, STAGES = "abcde", range(3)
# Each variable takes three values in turn, which are parameters, so a member can hold any doubles.
PLANTED = replace(
    equations(
        {"y": "-y"},
        {"y": 1},
        {f"{name}{stage}": 0 for name in NAMES for stage in STAGES},
        {name: f"select(t < 1, {name}0, select(t < 2, {name}1, {name}2))" for name in NAMES},
    ),
    default_outputs=tuple(NAMES),
)
WEIGHTS = {"a": 0.1, "b": -3.0, "c": 1.0}
SUMS = [dict.fromkeys(NAMES, 1.0), WEIGHTS, {"d": 1.0, "e": 1.0}, {"e": 0.7}]
CHECKS = {"non_negative": ["*", "c"], "conserve": ["*", "0.1*a - 3*b + c", "d + e", "0.7*e"]}

POOLS = {
    "not finite": [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, np.nan, -np.nan, np.inf, -np.inf],
    "subnormal": [0, 0, 0, 0, 0, 0, -0.0, -0.0, TINY, -TINY, 3 * TINY, sys.float_info.min],
    "near ties": [1, 1, 2.0**-53, 2.0**-53, 2.0**-54, 2.0**-106, -(2.0**-107), 2.0**-200, 1 + 2.0**-52, 0],
    "cancelling": [1e16, -1e16, 1e100, -1e100, 1, 0.5, 1e-30, 0, 0],
    "overflowing": [HUGE, -HUGE, HUGE / 2, 2.0**970, 1, 0, 0, 0],
    "at the limit": [0, 0, 0, 0, 0, 0.25, np.nextafter(0.25, 1), -0.25, np.nextafter(-0.25, -1)],
}


def planted(pool, count=200):
    """(members, stages, variables). A stage is its predecessor with few changes, or with two exchanged."""
    random = np.random.default_rng(len(pool))
    values = np.repeat(random.choice(pool, (count, 1, len(NAMES))), len(STAGES), axis=1)
    for stage in STAGES[1:]:
        changes = random.random((count, 1, len(NAMES))) < 0.1
        values[:, stage:] = np.where(changes, random.choice(pool, changes.shape), values[:, stage:])
        values[stage::7, stage:, :2] = values[stage::7, stage:, 1::-1].copy()
    return values


def table(values):
    return {f"{name}{stage}": values[:, stage, at] for at, name in enumerate(NAMES) for stage in STAGES}


def in_kernel_and_on_arrays(model, times, members, layout="lanes", **options):
    """A sweep that writes its trajectories checks them as arrays."""
    reports = []
    for out in (None, "kept.npz"):
        device = Device(layout)
        reports.append(verifier.sweep(model, times, members, out=out, **options, **device.options))
        assert (device.choices[0].checks is None) == bool(out)
    return reports


def assert_same(first, second):
    """As text, which tells -0 from 0 and 3 from 3.0."""
    texts = (json.dumps(report.to_dict() | {"provenance": None}, indent=0) for report in (first, second))
    for one, other in zip(*map(str.splitlines, texts), strict=True):
        assert one == other


def passes(rows, floor, rtol, atol):
    if not np.isfinite(rows).all() or rows.min() < -floor:
        return False
    for weights in SUMS:
        terms = [
            [weight * row[NAMES.index(name)] for name, weight in weights.items()] for row in rows.tolist()
        ]
        sums = list(map(math.fsum, terms))
        if any(abs(total - sums[0]) > atol + rtol * abs(sums[0]) for total in sums):
            return False
    return True


@pytest.mark.parametrize(
    ("floor", "rtol", "atol", "layout"),
    [(0, 0, 0, "lanes"), (0, 0, 0, "one lane"), (0.25, 0, 0.25, "lanes"), (1e300, 2.0**-53, TINY, "lanes")],
)
@pytest.mark.parametrize("pool", POOLS)
def test_findings_are_those_of_the_array_kernels(pool, floor, rtol, atol, layout):
    values, limits = planted(POOLS[pool]), {"floor": floor, "rtol": rtol, "atol": atol}
    times = np.linspace(0, 3, 11)
    found, expected = in_kernel_and_on_arrays(PLANTED, times, table(values), layout, **CHECKS, **limits)
    assert_same(found, expected)
    if pool != "overflowing":  # where math.fsum raises
        not_passed = [member for member, rows in enumerate(values) if not passes(rows, **limits)]
        assert [one.member for one in found.members] == not_passed


def test_a_sum_that_the_kernel_cannot_round_is_left_to_the_array_kernels():
    """The sum begins at 1 and comes to a tie, which its last and tiny term decides."""
    values = np.zeros((3, len(STAGES), len(NAMES)))
    values[..., 0] = 1
    values[:, 1, 1:] = [[2.0**-53, 2.0**-200, -(2.0**-200), last] for last in (-TINY, TINY, 0)]
    found, expected = in_kernel_and_on_arrays(
        PLANTED, [0, 1, 2], table(values), "one lane", conserve=["*"], rtol=0, atol=0
    )
    assert_same(found, expected)
    assert [one.member for one in found.members] == [1]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 8, 9])
def test_a_fault_in_the_last_row_is_counted_once(count):
    values = np.ones((5, len(STAGES), len(NAMES)))
    values[1:4, 2, 2] = -1, np.nan, 2
    times = np.r_[np.linspace(0, 0.9, count - 1), 2.5]
    found, expected = in_kernel_and_on_arrays(PLANTED, times, table(values), **CHECKS)
    assert_same(found, expected)
    assert [one.member for one in found.members] == ([1, 2, 3] if count > 1 else [1, 2])


@pytest.mark.parametrize("baseline", [0, 3, 2.5, 2**53 + 1, 1e308])
def test_a_stated_baseline_and_a_check_that_only_warns(baseline):
    checks = bundle(
        invariant(dict.fromkeys("abc", 1), 0, baseline=baseline),
        invariant(WEIGHTS, 1e-3, "relative", name="other", strict=False, baseline="initial"),
        positivity(species="de"),
        modelHash=PLANTED.hash,
    )
    members = table(planted([0, 0, 1, 1, 0.5, 2.0**53, -1e308]))
    assert_same(*in_kernel_and_on_arrays(PLANTED, np.linspace(0, 3, 7), members, checks=checks))


@pytest.mark.parametrize(
    ("make", "members", "method"),
    [
        (lambda: SIR, {"gamma": np.r_[np.linspace(-0.01, 5, 40), np.nan, 1e7]}, "auto"),
        pytest.param(lambda: tangle(14), {"speed": np.logspace(-3, 0, 9)}, "stiff", marks=pytest.mark.slow),
    ],
)
def test_a_solvers_own_rounding_is_seen_alike(make, members, method):
    """With no tolerance at all, the reports agree only if the trajectories do to the last bit."""
    options = {"conserve": ["*"], "non_negative": ["*"], "rtol": 0, "atol": 0, "method": method}
    found, expected = in_kernel_and_on_arrays(make(), np.linspace(0, 160, 30), members, **options)
    assert found.verdict == "fail"
    assert_same(found, expected)


def test_a_state_that_grows_back_from_the_solvers_noise_is_solved_again_before_it_is_judged():
    """It sinks to exp(-k) and is back at 1 by the end."""
    model = equations({"y": "2 * k * (t - 1) * y"}, {"y": 1}, {"k": 1})
    options = {"conserve": ["y"], "rtol": 1e-4, "method": "explicit"}
    found, expected = in_kernel_and_on_arrays(model, [0, 2], {"k": [1, 60, 2, 100]}, "one lane", **options)
    assert found.verdict == "pass"
    assert_same(found, expected)


def test_a_sweep_keeps_no_trajectory():
    times, members = np.linspace(0, 160, 20_000), {"gamma": np.linspace(0.05, 0.2, 64)}
    checks, backend = {"conserve": ["*"], "non_negative": ["*"]}, Device().options
    verifier.sweep(SIR, times[:2], members, **checks, **Device().options)  # compiles
    tracemalloc.start()
    try:
        report = verifier.sweep(SIR, times, members, threads=1, **checks, **backend)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report.verdict == "pass"
    assert report.files[0].snapshots == 64 * len(times)
    assert peak < 4 * 3 * times.nbytes  # the trajectories of four members
