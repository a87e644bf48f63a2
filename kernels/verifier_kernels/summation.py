"""Correctly rounded sums of many rows at once: `math.fsum`, vectorised.

A plain sum depends on the order in which a library adds, which changes with batch size and position.
Here every addition is exact or has its error kept, so the order cannot matter.

A row is first cut to two exact parts and a small rest with a bound on its error. Those three are added as in
Boldo and Melquiond, "Emulation of FMA and correctly rounded sums" (2008). The cut has two forms:
- column by column, in one fused loop under jit: Ogita, Rump and Oishi, "Accurate sum and dot product" (2005);
- all columns at once, in few NumPy calls: ExtractVector of Rump, Ogita and Oishi, "Accurate floating-point
  summation, part I" (2008).
"""

from __future__ import annotations

import math
from fractions import Fraction
from types import ModuleType
from typing import Annotated, TypeAlias

import numpy as np

from verifier_kernels.arrays import Flags, Floats, HostArray, SameArray
from verifier_kernels.ops import NumpyOps, Ops

# With values and weights above these, no step of a sum can be subnormal.
SMALLEST_SAFE_VALUE = 2.0**-800
SMALLEST_SAFE_WEIGHT = 2.0**-60
SMALLEST_SAFE_BITS = (1023 - 800) << 52

Terms: TypeAlias = Annotated[SameArray, "terms rows"]

_EXPONENT_BITS = 0x7FF << 52
_UNIT_ROUNDOFF = 2.0**-53


def rounded_sums(ops: Ops[SameArray], terms: Terms[SameArray]) -> tuple[SameArray, SameArray]:
    """Each row's correctly rounded sum, and where it is in doubt. A non-finite sum is always in doubt."""
    if len(terms) <= 3:
        total = _sum_of_three(ops.xp, *terms) if len(terms) == 3 else ops.across("add", terms)
        return total, ~ops.xp.isfinite(total)

    def add(parts: tuple[SameArray, ...], term: SameArray) -> tuple[SameArray, ...]:
        high, error = _two_sum(parts[0], term)
        middle, error = _two_sum(parts[1], error)
        return high, middle, parts[2] + error, parts[3] + abs(error)

    zeros: tuple[SameArray, ...] = (ops.xp.zeros_like(terms[0]),) * 4
    return _rounded(ops.xp, _headroom(terms), ops.fold(add, zeros, terms))


def settled_sums(terms: Terms[HostArray], ops: NumpyOps | None = None) -> Floats:
    """Correctly rounded sums in NumPy with no doubt left; NaN where a term is not finite."""
    ops = ops or NumpyOps(np.zeros(1, np.int64), terms.shape[1])
    total, doubt = _extracted_once(ops, terms) if len(terms) > 3 else rounded_sums(ops, terms)
    if not doubt.any():
        return total
    rows = doubt.nonzero()[0]
    total[rows] = np.nan
    rows = rows[np.isfinite(terms.take(rows, axis=1)).all(axis=0)]
    total[rows], doubt = _extracted_twice(ops, terms.take(rows, axis=1))
    rows = rows[doubt]
    total[rows] = [_exact_sum(row) for row in terms.take(rows, axis=1).T.tolist()]
    return total


def _headroom(terms: Terms[SameArray]) -> float:
    """A power of two above the number of terms, by 2 or more."""
    return 2.0 ** (len(terms) + 1).bit_length()


def _rounded(xp: ModuleType, headroom: float, parts: tuple[SameArray, ...]) -> tuple[SameArray, SameArray]:
    """Adds the parts, and flags the rows where the error of `rest` could change the rounded result."""
    high, middle, rest, magnitude = parts  # `rest` is a plain sum, and `magnitude` that of its terms' sizes
    error = magnitude * (4 * headroom * _UNIT_ROUNDOFF)
    below, above = (_sum_of_three(xp, high, middle, bound) for bound in (rest - error, rest + error))
    return below, (below != above) | ~xp.isfinite(below)


def _extracted_once(ops: NumpyOps, terms: Terms[HostArray]) -> tuple[Floats, Flags]:
    """Half the passes of `_extracted_twice`, but heavy cancellation and some ties stay in doubt."""
    pivot, step = _pivot(ops, terms), _headroom(terms) * _UNIT_ROUNDOFF
    lowest = ops.bounds(terms)[0]
    high, terms = _extract(terms, pivot)
    rest = np.add.reduce(terms)
    pivot *= step
    # Terms of at least this size have no bit so low that adding what is left of them could round.
    error = np.where(lowest >= pivot, 0.0, pivot * (2 * step))
    below = high + (rest - error)
    return below, (below != high + (rest + error)) | ~np.isfinite(below)


def _extracted_twice(ops: NumpyOps, terms: Terms[HostArray]) -> tuple[Floats, Flags]:
    pivot, headroom = _pivot(ops, terms), _headroom(terms)
    high, terms = _extract(terms, pivot)
    middle, terms = _extract(terms, pivot * (headroom * _UNIT_ROUNDOFF))
    return _rounded(np, headroom, (high, middle, np.add.reduce(terms), np.add.reduce(abs(terms))))


def _pivot(ops: NumpyOps, terms: Terms[HostArray]) -> Floats:
    """A power of two at least `_headroom` times each of a row's terms."""
    lowest, highest = ops.bounds(terms)
    largest = np.maximum(np.maximum(highest, -lowest), SMALLEST_SAFE_VALUE)
    return (largest.view(np.int64) & _EXPONENT_BITS).view(np.float64) * (2 * _headroom(terms))


def _extract(terms: Terms[HostArray], pivot: Floats) -> tuple[Floats, Terms[HostArray]]:
    """The exact sum of the terms' leading parts, and what is left of each term."""
    parts = pivot - terms  # minus the leading parts, so that the rest can be done in place
    parts -= pivot
    leading = -np.add.reduce(parts)
    parts += terms
    return leading, parts


def _two_sum(a: SameArray, b: SameArray) -> tuple[SameArray, SameArray]:
    total = a + b
    from_b = total - a
    error = from_b - total
    error += a
    from_b -= b
    error -= from_b
    return total, error


def _sum_of_three(xp: ModuleType, a: SameArray, b: SameArray, c: SameArray) -> SameArray:
    pair, pair_error = _two_sum(b, c)
    total, total_error = _two_sum(a, pair)
    tail, tail_error = _two_sum(total_error, pair_error)
    # Round the tail to odd, so that the last addition cannot take a near tie for a tie.
    bits, inexact = tail.view(xp.int64), abs(tail_error) > 0
    rounded_outwards = inexact & ((bits ^ tail_error.view(xp.int64)) < 0)
    return total + ((bits - rounded_outwards) | inexact).view(xp.float64)


def _exact_sum(terms: list[float]) -> float:
    try:
        return math.fsum(terms)
    except OverflowError:  # a partial sum overflowed; the whole may not
        return nearest_float(sum(map(Fraction, terms), Fraction()))


def nearest_float(number: Fraction | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
