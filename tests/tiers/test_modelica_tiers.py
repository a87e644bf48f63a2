"""The example models in every tier."""

from pathlib import Path

import numpy as np
import pytest
from modelica_samples import CONFIGS, built

import verifier

THERMAL = CONFIGS / "thermal.mo"
EQUATION = "C = C_dry + c_water * m_water"


def test_a_changed_heat_capacity_is_reported_at_its_block():
    Path("changed.mo").write_text(THERMAL.read_text().replace(EQUATION, f"{EQUATION} + 1.0"))
    found = verifier.diverges(THERMAL, "interpreter", "python", against="changed.mo")
    assert (found.variable, found.left, found.right) == ("C", 3890.0, 3891.0)
    assert (found.equation, found.line, found.column) == (EQUATION, 18, 3)


@pytest.mark.parametrize("fault", [1.0, np.nan])
def test_a_fault_in_a_kernel_of_the_package_is_reported_at_its_block(fault):
    from modelica.sim import build

    system = built(THERMAL.read_text().replace("Thermal", "M"))
    kernel = build(system)
    capacity, rate = map(kernel.code.observed.index, ("C", "der_T"))

    def faulty(t, y, p, w, out):
        kernel.observe(t, y, p, w, out)
        out[rate] *= out[capacity] / (out[capacity] + fault)
        out[capacity] += fault

    for t in (0.0, 700.0):  # on both sides of the heater's condition, which the kernel reads from `w`
        assert verifier.diverges(system, kernel, "interpreter", t=t) is None
        assert verifier.diverges(THERMAL, kernel, "python", t=t) is None
    found = verifier.diverges(system, kernel, faulty)
    assert (found.variable, found.equation, found.line) == ("C", EQUATION, 18)


@pytest.mark.parametrize(
    ("name", "tier"),
    [
        *((name, tier) for name in ("thermal", "circuit", "tank") for tier in ("python", "c")),
        *(pytest.param("tank", tier, marks=pytest.mark.slow) for tier in ("numba", "cpu")),
    ],
)
def test_tiers_agree_bit_for_bit(name, tier):
    if tier == "numba":
        pytest.importorskip("numba")
    report = verifier.diverge(CONFIGS / f"{name}.mo", "interpreter", tier, states=50, bitwise=True)
    assert report, report
