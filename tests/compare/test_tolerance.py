"""The one tolerance test, against answers worked out by hand or in exact arithmetic."""

import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from verifier.checks.weighted_sum import KernelCall
from verifier.runtime.backend import choose_backend
from verifier_kernels.compare import disagreements, share_of_limit
from verifier_kernels.tolerance import Tolerance, closeness, ulp_rank, ulps_between

LARGEST = sys.float_info.max


def holds(value, reference, rtol=0.0, atol=0.0, **options):
    with np.errstate(all="ignore"):
        test = closeness(np, np.array([value]), np.array([reference]), rtol=rtol, atol=atol, **options)
    return bool(test.holds[0])


@pytest.mark.parametrize("sign", [1, -1])
def test_the_limit_itself_passes_and_the_next_double_does_not(sign):
    assert Tolerance(rtol=0.25, atol=1).limit(sign * 8.0) == 3
    assert holds(sign * 11.0, sign * 8.0, rtol=0.25, atol=1)
    assert not holds(sign * math.nextafter(11, 12), sign * 8.0, rtol=0.25, atol=1)


def test_only_the_symmetric_test_ignores_which_side_is_the_reference():
    assert [holds(*sides, rtol=0.5) for sides in ((1.0, 2.0), (2.0, 1.0))] == [True, False]
    assert [holds(*sides, rtol=0.5, symmetric=True) for sides in ((1.0, 2.0), (2.0, 1.0))] == [True, True]
    assert not disagreements(np.array([[2.0]]), np.array([[1.0]]), np.array([0.5]), np.zeros(1)).any()


def test_a_margin_moves_the_limit_but_not_below_zero():
    assert holds(3.0, 1.0, atol=1, margin=np.array([1.0]))
    assert not holds(2.0, 1.0, atol=1, margin=np.array([-0.5]))
    assert holds(1.0, 1.0, atol=1, margin=np.array([-5.0]))


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(
    "sides", [(math.nan, 1.0), (1.0, math.nan), (1.0, math.inf), (math.inf, math.inf), (-LARGEST, LARGEST)]
)
def test_no_limit_lets_a_non_finite_residual_pass(sides, symmetric):
    assert not holds(*sides, rtol=1e300, atol=1e300, symmetric=symmetric)


def test_the_kernel_rounds_the_product_before_it_adds(backend):
    reference, rtol, atol = np.random.default_rng(0).uniform(0.25, 0.5, (3, 64))
    reference, rtol = 2 * reference, 2 * rtol
    atol = np.nextafter(reference - rtol * reference, np.resize([0, 1], 64))  # for limits near the residual
    expected = reference > atol + rtol * reference
    exact = [Fraction(a) + Fraction(r) * Fraction(x) for a, r, x in zip(atol, rtol, reference, strict=True)]
    assert (expected != (reference > np.array(exact, float))).any()  # a fused multiply-add would show
    chosen = choose_backend(backend)
    with chosen.scope():
        batch = chosen.ragged(np.array([np.zeros(64), reference]), np.arange(64), 64)
        found = batch.run(KernelCall(share_of_limit, (np.ones(64), atol, rtol)))
    assert found.failures.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("low", "high", "apart"),
    [(1.0, 2.0, 2**52), (-2.0, -1.0, 2**52), (-0.0, 0.0, 1), (-5e-324, 5e-324, 3), (0.0, 1.0, 1023 << 52)],
)
def test_distances_in_ulps(low, high, apart):
    ranks = ulp_rank(np.array([low, high]).view(np.int64)).tolist()
    assert ranks[1] - ranks[0] == ulps_between(low, high) == ulps_between(high, low) == apart


def test_it_loads_no_array_library():
    script = "import sys, verifier_kernels.tolerance; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
