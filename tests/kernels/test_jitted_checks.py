"""The jitted kernels give NumPy's bits, however wide the rows are and however they lie in memory."""

import math

import numpy as np
import pytest

import verifier
from verifier.checks.weighted_sum import KernelCall, WeightedSum
from verifier.results.snapshots import Chunk, Layout
from verifier.runtime.backend import choose_backend
from verifier.runtime.jax_batch import _with_unused_rows
from verifier.runtime.numpy_backend import dense_batch
from verifier_kernels import checks

MEMBERS, TIMES = 16, 300  # over 4,096 rows, from which XLA reduces in another way
ZEROS = np.zeros(MEMBERS)
SIGNS = KernelCall(checks.positivity, (ZEROS,), (None,))
FINITE = KernelCall(checks.finiteness, (ZEROS,))
WIDTHS = [12, 13, 64, 65]  # on both sides of each limit on unrolling columns


def in_a_chunk(values):
    """Its unused rows hold what would fail every check, or put it in doubt."""
    chunk = Chunk(Layout(values.shape[2]), MEMBERS * TIMES + 40)
    store = chunk.floats if values.dtype == np.float64 else chunk.counts
    store[:] = np.resize([math.nan, -1e-310, -1.0] if store is chunk.floats else [-(2**63)], chunk.capacity)
    store[:, : MEMBERS * TIMES] = values.reshape(-1, values.shape[2]).T
    return store[:, : MEMBERS * TIMES], np.arange(MEMBERS) * TIMES, chunk.capacity


def assert_as_in_numpy(values, call, layout, device="cpu"):
    backend = choose_backend("cpu")
    with backend.scope():
        found = (backend.dense(values) if layout == "dense" else backend.ragged(*in_a_chunk(values))).run(
            call
        )
        expected = dense_batch(values).run(call)
    assert backend.name == device
    for field in ("failures", "worst", "worst_row"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    failed = expected.failures > 0
    np.testing.assert_array_equal(found.first_row[failed], expected.first_row[failed])
    assert failed.any()


def with_odd_values(width, odd):
    """Each stands in a member of its own, in the first column and then in the last."""
    values = 10.0 ** np.random.default_rng(width).uniform(-8, 2, (MEMBERS, TIMES, width))
    for member, value in enumerate(odd):
        values[2 * member, 7, 0] = values[2 * member + 1, -1, -1] = value
    return values


@pytest.mark.parametrize("layout", ["dense", "ragged"])
@pytest.mark.parametrize("width", WIDTHS[:2])
def test_signs_and_finiteness(width, layout):
    values = with_odd_values(width, [math.nan, -math.nan, math.inf, -math.inf, -1e-310, -0.0, 5e-324])
    for call in (SIGNS, FINITE):
        assert_as_in_numpy(values, call, layout)


@pytest.mark.parametrize("layout", ["dense", "ragged"])
@pytest.mark.parametrize("width", WIDTHS[2:])
def test_sums(width, layout):
    call = WeightedSum(None, [1.0]).call(np.float64, ZEROS + 500, ZEROS)
    values = with_odd_values(width, [math.nan, -math.nan, math.inf, -math.inf, -0.0, -1e30])
    values[0, 7, 1] = 1e-310  # beside a NaN, which settles that row
    assert_as_in_numpy(values, call, layout)
    near_tie = [1.0, 2.0**-53, 2.0**-160, 2.0**-300, -(2.0**-160)]
    for row in ([1e-310], [1.7e308, 1.7e308, -1.7e308], near_tie):
        values[-1, -1] = 0
        values[-1, -1, -len(row) :] = row
        values[-1, :-1] = 0
        assert_as_in_numpy(values, call, layout, "numpy")


@pytest.mark.parametrize("layout", ["dense", "ragged"])
@pytest.mark.parametrize("width", WIDTHS[2:])
def test_counts(width, layout):
    call = WeightedSum(None, [1.0] * width).call(np.int64, ZEROS + 50 * width, ZEROS)
    values = np.random.default_rng(width).integers(-1, 100, (MEMBERS, TIMES, width))
    assert_as_in_numpy(values, SIGNS, layout)
    assert_as_in_numpy(values, call, layout)
    values[3, 5, -4:] = 2**62
    assert_as_in_numpy(values, call, layout, "numpy")


def test_only_a_view_with_room_after_it_is_padded_in_place():
    store = np.arange(30.0).reshape(3, 10)
    for view, is_in_place in [(store[:, :6], True), (store[:, 4:], False), (store[::2, :6], False)]:
        padded = _with_unused_rows(view, 10)
        assert (np.shares_memory(padded, store), padded.shape) == (is_in_place, (len(view), 10))
        np.testing.assert_array_equal(padded[:, :6], view)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@pytest.mark.parametrize("odd", [math.nan, math.inf])
@pytest.mark.parametrize("conserve", ["S+I+R", "S+I"])
def test_a_sum_that_holds_does_not_vouch_for_a_column_that_it_leaves_out(conserve, odd, backend):
    values = np.ones((2, 5, 3))
    values[1, 3, 2] = odd
    report = verifier.check_arrays(
        np.arange(5.0), values, species=["S", "I", "R"], conserve=conserve, backend=backend
    )
    [finiteness] = [check for check in report.checks if check.name == "finite values"]
    assert finiteness.failures == 1
