import math

import jax
import numpy as np
import pytest

from verifier_kernels.jax_ops import DenseOps
from verifier_kernels.summation import rounded_sums, settled_sums

ROWS = 5000


def hard_terms(rng, count):
    shape = (count, ROWS)
    plain = rng.uniform(0.1, 1000, shape)
    signs = rng.choice([-1, 1], shape)
    spread = signs * plain * 10.0 ** rng.uniform(-60, 30, shape)
    cancelling = signs * plain
    cancelling[-1] -= cancelling.sum(axis=0)
    near_ties = signs * 2.0 ** rng.choice([0, 0, -52, -53, -53, -54, -105, -106, -107, -160], shape)
    graded = rng.uniform(1, 2, shape) * 2.0 ** rng.choice([0, -38, -40, -42, -44, -46, -48, -50], shape)
    return np.hstack(
        [plain, plain * (rng.random(shape) < 0.5), spread, cancelling, near_ties, abs(near_ties), graded]
    )


def fsums(terms):
    return np.array([math.fsum(row) for row in terms.T.tolist()])


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6, 13, 53])
def test_numpy_sums_equal_fsum(count):
    terms = hard_terms(np.random.default_rng(count), count)
    for scale in (1, 2.0**-1000):
        np.testing.assert_array_equal(settled_sums(terms * scale), fsums(terms * scale))


@pytest.mark.parametrize("count", [2, 3, 4, 13, 53])
def test_jitted_sums_equal_fsum_or_are_in_doubt(count):
    terms = hard_terms(np.random.default_rng(count), count)
    with jax.enable_x64(True):
        total, doubt = map(np.asarray, jax.jit(lambda x: rounded_sums(DenseOps(0, 1), x))(terms))
    np.testing.assert_array_equal(total[~doubt], fsums(terms)[~doubt])
    assert not doubt[: 2 * ROWS].any()


@pytest.mark.parametrize("padding", [0, 4])
def test_partial_sums_may_overflow(padding):
    rows = [[-1.7e308, 1.7e308, 1.7e308], [1.7e308, 1.7e308, 1.7e308], [math.inf, -math.inf, 0]]
    with np.errstate(all="ignore"):
        total = settled_sums(np.pad(np.array(rows).T, ((0, padding), (0, 0))))
    np.testing.assert_array_equal(total, [1.7e308, math.inf, math.nan])
