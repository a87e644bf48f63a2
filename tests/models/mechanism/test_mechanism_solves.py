"""Whole reactor histories against Cantera's."""

import numpy as np
import pytest

pytest.importorskip("cantera")

from mechanisms import EVERY_FORM, gas_of, history, written

import verifier


@pytest.mark.parametrize(
    ("reactor", "solver"),
    [
        *(("constant-volume", solver) for solver in ("scipy", "fused")),
        *(("constant-pressure", solver) for solver in ("scipy", "fused", "diffrax")),
    ],
    indirect=["solver"],
)
@pytest.mark.slow
def test_every_form_follows_cantera(reactor, solver):
    path, times = written(EVERY_FORM), np.linspace(0, 2e-4, 41)
    model = verifier.load_model(path, reactor=reactor)
    solution = verifier.solve(model, times, solver_rtol=1e-9, **solver)
    expected = history(gas_of(path), reactor, times)
    assert solution.success and expected[-1, 0] > 2000
    assert (abs(solution.values - expected) <= 1e-6 * abs(expected).max(axis=0) + 1e-20).all()


def test_gri_ignition_gives_the_known_answers(solver):
    times = np.linspace(0, 5e-3, 2001)
    solution = verifier.solve(
        verifier.load_model("gri30.yaml", reactor="constant-volume"),
        times,
        set={"T": 1500, "P": 101325, "X": "CH4:1,O2:2,N2:7.52"},
        variables=["T", "X_CH4", "X_CO2"],
        solver_rtol=1e-8,
        **solver,
    )
    T, methane, dioxide = solution.values.T
    delay = times[1:][np.argmax(abs(np.diff(T) / np.diff(times)))]
    expected = [1.1075e-3, 2901.43517368, 1 / 10.52, 0.0428479112682]
    np.testing.assert_allclose([delay, T[-1], methane[0], dioxide[-1]], expected, rtol=1e-8)
