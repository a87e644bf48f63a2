"""Canaries that give our check kernels the inputs on which plain JAX would pass a wrong result."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np

from verifier.checks.weighted_sum import KernelCall, WeightedSum
from verifier.runtime.backend import Backend
from verifier_kernels import checks, compare
from verifier_kernels.arrays import HostArray, Ints
from verifier_kernels.checks import Extremes, score_value

Values = Annotated[HostArray, "columns rows"]

# XLA reduces in another way from 4,096 elements up. One shape serves all, so that few programs are compiled.
_ROWS, _SEGMENTS = 8192, 256
_STARTS = np.arange(_SEGMENTS) * (_ROWS // _SEGMENTS)
_BAD_ROW = 5000
_ZEROS = np.zeros(_SEGMENTS)
_SIGNS = KernelCall(checks.positivity, (_ZEROS,), (None,))
_COMPARISON = KernelCall(compare.share_of_limit, (_ZEROS + 1, _ZEROS, _ZEROS))


def nan_among_many(backend: Backend) -> str | None:
    calls = {
        "the check of finiteness": KernelCall(checks.finiteness, (_ZEROS,)),
        "the check of signs": _SIGNS,
        "the check of a sum": _sum(np.float64, 3.0),
        "the comparison": _COMPARISON,
    }
    for name, call in calls.items():
        for nan in (math.nan, -math.nan):
            values = np.ones((3, _ROWS))
            values[1, _BAD_ROW] = nan
            if not _fails_only_bad_row(backend, values, call):
                return f"{name} did not find one NaN among {_ROWS:,} rows"
    return None


def subnormals(backend: Backend) -> str | None:
    values = np.zeros((3, _ROWS))
    values[0, _BAD_ROW] = -1e-310
    calls = {"the check of signs": _SIGNS, "a sum": _sum(np.float64, 0.0), "the comparison": _COMPARISON}
    for name, call in calls.items():
        if not _fails_only_bad_row(backend, values, call):
            return f"{name} took -1e-310 for 0"
    return None


def x64_in_threads(backend: Backend) -> str | None:
    values = np.ones((3, _ROWS), np.int64)
    values[0, _BAD_ROW] = count = 5 - 2**32  # In 32 bits this would be 5, and pass.
    with ThreadPoolExecutor(1) as pool:
        lowest = -score_value(pool.submit(_run, backend, values, _SIGNS).result().worst).max()
    return None if lowest == count else f"the count {count} became {lowest:.0f} in a new thread"


def integer_wrap(backend: Backend) -> str | None:
    values = np.zeros((4, _ROWS), np.int64)
    for count in (2**58, 2**62):  # the first sum fits, and the second is 0 once it has wrapped
        values[:, _BAD_ROW] = count
        total = score_value(_run(backend, values, _sum(np.int64, 0, [1] * 4)).worst).max()
        if total != 4 * count:
            return f"four counts of {count} summed to {total:.0f}"
    return None


def row_sums(backend: Backend) -> str | None:
    """Each sum must be the correctly rounded one, in whichever order the device adds."""
    random = np.random.default_rng(0)
    values = random.normal(size=(53, _SEGMENTS)) * 10.0 ** random.integers(-3, 4, (53, 1))
    return _compare_with_fsum(backend, values)


def fused_multiply_add(backend: Backend) -> str | None:
    values = np.random.default_rng(0).uniform(1, 2, (3, _SEGMENTS))
    return _compare_with_fsum(backend, values, weights=[0.1, -0.3, 0.7])


def real_device(backend: Backend) -> str | None:
    """Ordinary values must be checked on the backend that was asked for, and not handed back to NumPy."""
    planned = backend.name
    _run(backend, np.ones((3, _ROWS)), _sum(np.float64, 3.0))
    if backend.name != planned or "NumPy" in backend.device:
        return f"the result came from {backend.name} ({backend.device}), not from {planned}"
    return None


CANARIES = real_device, nan_among_many, subnormals, x64_in_threads, integer_wrap, row_sums, fused_multiply_add


def _sum(dtype: type, baseline: float, weights: list[float] | None = None) -> KernelCall:
    return WeightedSum(None, weights or [1.0]).call(dtype, _ZEROS, np.full(_SEGMENTS, baseline))


def _run(backend: Backend, values: Values, call: KernelCall, starts: Ints = _STARTS) -> Extremes:
    with backend.scope():
        return backend.ragged(values, starts, values.shape[1]).run(call)


def _fails_only_bad_row(backend: Backend, values: Values, call: KernelCall) -> bool:
    found = _run(backend, values, call)
    return np.array_equal(found.first_row.repeat(found.failures), [_BAD_ROW])


def _compare_with_fsum(backend: Backend, values: Values, weights: list[float] | None = None) -> str | None:
    terms = values * np.array(weights or [1.0])[:, None]
    exact = np.array([abs(math.fsum(row)) for row in terms.T.tolist()])
    found = _run(backend, values, _sum(np.float64, 0.0, weights), starts=np.arange(_SEGMENTS))
    wrong = int((score_value(found.worst) != exact).sum())
    return f"{wrong} of {_SEGMENTS} sums are not those of math.fsum" if wrong else None
