"""The fused kernel's two methods, and how its driver treats output times, breakpoints and failures."""

import numpy as np
import pytest
from kernel_samples import Device, equations, fixed_steps

import verifier

# Nonlinear, coupled, and reading the time.
SMOOTH = equations(
    {"u": "u * cos(t) * v * (1 + t * t)", "v": "-2 * t * v ** 2 + u - exp(sin(t))"}, {"u": 1, "v": 1}
)
# Decay, with a dose from `on` to `off`.
DOSED = equations(
    {"y": "dose * (t > on) * (t <= off) - k * y"}, {"y": 1}, {"k": 1, "dose": 0, "on": 1, "off": 2}
)

each_method = pytest.mark.parametrize("method", ["explicit", "stiff"])


@pytest.fixture(params=["lanes", "one lane"])
def device(request):
    return Device(request.param)


def smooth(t):
    return np.stack([np.exp(np.sin(t)), 1 / (1 + t * t)], axis=-1)


def dosed(t, k=1.0, dose=0.0, on=1.0, off=2.0, start=0.0):
    first, last = np.clip(on, start, t), np.clip(off, start, t)
    return np.exp(-k * (t - start)) - dose / k * np.exp(-k * (t - last)) * np.expm1(-k * (last - first))


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


@each_method
def test_orders_of_one_step_and_its_dense_output(method, device):
    def errors(h):
        times, (u, v) = 0.7 + h * np.array([0.3, 1]), smooth(0.7)
        return abs(fixed_steps(SMOOTH, method, device, h, times, 0.7, u=u, v=v) - smooth(times)).max(axis=1)

    dense, step = np.array([errors(h) for h in (0.08, 0.04, 0.02)]).T
    assert orders(step).min() > 5.6  # a local error is one order higher than the method
    assert orders(dense).min() > 4.6


@each_method
def test_a_whole_solve_converges_at_order_5(method, device):
    times = np.linspace(0, 2, 50)
    errors = [
        abs(fixed_steps(SMOOTH, method, device, 2 / n, times) - smooth(times)).max() for n in (16, 32, 64)
    ]
    assert orders(errors) == pytest.approx(5, abs=0.6)


@each_method
def test_the_error_follows_the_tolerance(method, device):
    """One output time allows steps of a 200th of the span, so it takes a long span to free them."""
    times = np.linspace(0, 400, 9)
    for rtol in (1e-5, 1e-8, 1e-11):
        found = verifier.solve(
            DOSED, times, set={"k": 0.5}, method=method, solver_rtol=rtol, **device.options
        )
        early = verifier.solve(
            DOSED, [0, 0.7, 1.9, 400], set={"k": 2}, method=method, solver_rtol=rtol, **device.options
        )
        assert abs(found["y"] - dosed(times, 0.5)).max() < rtol
        assert rtol * 1e-4 < abs(early["y"] - dosed(early.times, 2)).max() < rtol


def test_rodas5p_damps_an_infinitely_stiff_mode(device):
    assert abs(fixed_steps(DOSED, "stiff", device, 0.25, [0.25], k=1e14)) < 1e-10


def test_rodas5p_does_not_stall_where_a_saturating_rate_is_steep(device):
    """The drain keeps y near K, far below atol, until the supply outgrows it at t = 5."""
    model = equations({"x": "0.2", "y": "x - y / (K + abs(y))"}, {"x": 0, "y": 0}, {"K": 1})
    times, members = np.linspace(0, 10, 41), {"K": [1e-12, 1e-15, 1e-20, 1e-30]}
    found = verifier.solve_ensemble(model, times, members, method="stiff", **device.options)
    assert found.success[0]  # the steeper ones may chatter and fail, but must not be wrong
    assert abs(found["y"][found.success] - 0.1 * np.maximum(times - 5, 0) ** 2).max() < 1e-4


def test_rounding_in_a_fast_rate_is_no_stall():
    rates = {"v": "0.1 * (5 - v)", "i": "((v * 1.7 - i) - v * 1.1 - v * 0.6) / L"}
    model, members = equations(rates, {"v": 1, "i": 1}, {"L": 1}), {"L": np.logspace(-12, -2, 11)}
    found = verifier.solve_ensemble(model, [0, 1e4], members, method="stiff", **Device().options)
    assert found.success.all()
    assert found.steps.max() < 400


@each_method
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 7, 8, 9, 17, 300])
def test_ragged_and_repeated_times_with_breakpoints_among_them(method, device, count):
    """Starts, switches and output times are drawn from one coarse grid, so that they often coincide."""
    random, members = np.random.default_rng(count), 60
    times = np.sort(random.integers(0, 13, (members, count)), axis=1) / 4
    times[::3] = np.sort(times[::3] + random.uniform(0, 0.2, times[::3].shape), axis=1)
    starts = times[:, 0] - random.choice([0, 0, 0.25, 1], members)
    on = random.integers(-2, 13, members) / 4
    given = {"k": random.uniform(0.2, 3, members), "on": on, "off": on + random.choice([0, 0.25, 1], members)}
    found = verifier.solve_ensemble(
        DOSED, times, given, set={"dose": 5}, t_start=starts, method=method, **device.options
    )
    own = {name: values[:, None] for name, values in given.items()}
    np.testing.assert_allclose(found["y"], dosed(times, dose=5, start=starts[:, None], **own), rtol=1e-7)
    assert (found["y"][times == starts[:, None]] == 1).all()


@each_method
@pytest.mark.parametrize("on", [0.0, 1e-300, 0.3, 1e3])
@pytest.mark.parametrize("width", [2.0**-20, 2.0**-36])
def test_a_short_pulse_gives_its_whole_dose(method, device, on, width):
    given = {"k": 1e-3, "on": on, "off": on + width, "dose": 1 / width}
    times = np.array([-1, on, on + width, on + 1])
    found = verifier.solve(DOSED, times, set=given, method=method, **device.options)
    missed = 2 * np.spacing(on) / width  # the solve goes on from the double after a breakpoint
    np.testing.assert_allclose(found["y"], dosed(times, **given, start=-1), rtol=1e-9 + missed)


def test_only_the_stiff_members_change_their_method(device):
    rates, times = np.tile([1, 1e7, 2, 3, 1e9], 3), np.linspace(0, 3, 7)
    found = verifier.solve_ensemble(DOSED, times, {"k": rates}, set={"dose": 1e3}, **device.options)
    assert found.solver.methods == {"Rodas5P": 6, "Tsit5": 9}
    np.testing.assert_allclose(found["y"], dosed(times, rates[:, None], 1e3), rtol=1e-7, atol=1e-11)


@each_method
def test_members_that_fail_say_why_and_spoil_no_other(method, device):
    rates, times = np.array([1, np.nan, 1, -1e3, 1, np.inf, 1, -200]), np.linspace(0, 3, 7)
    found = verifier.solve_ensemble(
        DOSED, times, {"k": rates}, method=method, max_steps=900, **device.options
    )
    assert found.success.tolist() == [True, False] * 4
    assert np.isnan(found.values[1::2]).all()
    np.testing.assert_allclose(found["y"][::2], np.tile(dosed(times), (4, 1)), rtol=1e-7)
    assert "fell to nothing at t=0" in found.reasons[1]
    assert "900 steps" in found.reasons[7]
