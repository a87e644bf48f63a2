"""How wrong a solved reference may be: by two tolerances of one method, and by a second method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from verifier.base.errors import place as located
from verifier.base.findings import Finding
from verifier.compare.pairing import Pair
from verifier.compare.rules import DEFAULT_SHARE_OF_PEAK, Limits
from verifier.solving.comparing import ComparisonRecord, Comparisons, ComparisonSettings
from verifier_kernels.ops import Array

# Two solves differ by about the looser one's error. The tighter one's is taken as a quarter of that, three
# times what the ratio of their tolerances suggests, and must stay below a tenth of the limit.
_OWN_ERROR, _WELL_BELOW = 1 / 4, 1 / 10
_AGREEMENT = 1 / 2  # of the limit, between two methods: the reference's tenth, and room for the other's error
_SETTLED = 1 / 10  # of the methods' distance: where tightening moves the second less, the distance is real
_TIGHTENING, _TIGHTEST_RTOL = 100, 1e-13  # of the second method

# From a tolerance to one run's (variables, times), or to None if the solve fails.
SecondMethod: TypeAlias = Callable[[float], Array]


class Assessment(NamedTuple):
    """A solve of some members beside a looser one, and beside their runs. Each array is by member."""

    reference: Array  # (members, variables, rows), as is the doubt
    doubt: Array
    peaks: Array
    converged: Array
    near_miss: Array  # the doubt leaves open whether the run passes
    scores: Array = None  # for Pair.scores, from the fused kernel

    @classmethod
    def by_kernel(cls, compared: Comparisons) -> Assessment:
        record = ComparisonRecord(*compared.records)
        scores = record.failures, record.worst_share, record.worst_row, record.largest_residual
        return cls(
            reference=compared.reference,
            doubt=compared.doubt,
            peaks=record.peaks,
            converged=~record.unconverged.any(axis=1),
            near_miss=record.may_miss.any(axis=1) & ~record.misses.any(axis=1),
            scores=np.stack(scores, axis=1),
        )


def kernel_settings(given_atol: float) -> ComparisonSettings:
    """With which the fused kernel does the work of `assess`."""
    return ComparisonSettings(_OWN_ERROR, _WELL_BELOW, DEFAULT_SHARE_OF_PEAK, given_atol)


def assess(
    limits: Limits, values: Array, counts: Array, solved: Array, earlier: Array, given_atol: float
) -> Assessment:
    """The arrays are (members, variables, rows). Beyond its count, a member's solves repeat its last row."""
    size, doubt = abs(solved), abs(solved - earlier)
    if not np.isfinite(doubt).all():  # a variable may be NaN or infinite by design
        size[~np.isfinite(size)] = 0
        doubt[(solved == earlier) | (np.isnan(solved) & np.isnan(earlier))] = 0
    doubt *= _OWN_ERROR
    peaks = size.max(axis=2)
    if given_atol:  # two solves far below their atol take the same steps, and agree
        doubt = np.maximum(doubt, np.where(peaks > 0, given_atol, 0.0)[..., None])
    limit = limits.atols(peaks[..., None]) + limits.rtol * size
    excess = abs(values - solved) - limit
    is_row = np.arange(values.shape[2]) < counts[:, None, None]
    near_miss = ((excess > -doubt) & is_row).any(axis=(1, 2))
    near_miss[near_miss] = ~((excess[near_miss] > doubt[near_miss]) & is_row[near_miss]).any(axis=(1, 2))
    return Assessment(solved, doubt, peaks, (doubt <= _WELL_BELOW * limit).all(axis=(1, 2)), near_miss)


def settle(
    pairs: list[Pair], variables: tuple[str, ...], limits: Limits, found: Assessment, is_last: bool
) -> Array:
    """Gives the pairs whose reference is good enough that reference. Returns which ones to solve again."""
    for place, (pair, is_good) in enumerate(zip(pairs, found.converged.tolist(), strict=True)):
        count = pair.values.shape[1]
        if is_good:
            pair.variables, pair.peaks = variables, found.peaks[place]
            pair.reference, pair.doubt = found.reference[place, :, :count], found.doubt[place, :, :count]
            pair.scores = None if found.scores is None else found.scores[place]
        elif is_last and not pair.variables:
            size = np.nan_to_num(abs(found.reference[place, :, :count]), nan=0, posinf=0)
            limit = limits.atols(found.peaks[place, :, None]) + limits.rtol * size
            _give_up(pair, variables, found.doubt[place, :, :count], limit)
    return (~found.converged | found.near_miss) & (not is_last)


def _give_up(pair: Pair, variables: tuple[str, ...], doubt: Array, limit: Array) -> None:
    row, variable = divmod(int((doubt <= _WELL_BELOW * limit).T.argmin()), len(variables))
    message = (
        f"the reference's own error in {variables[variable]}, about {doubt[variable, row]:.2g}, is not well "
        f"below the limit of {limit[variable, row]:.2g}; loosen --rtol or --atol, or give a --window"
    )
    pair.add("not_converged", "inconclusive", variables[variable], message, pair.rows.start + row)


def dispute(
    pair: Pair, limits: Limits, rtol: float, methods: Sequence[SecondMethod], notes: dict[str, None]
) -> list[Finding]:
    """Two tolerances can share a fault of their method. Then no reference of the job is to be trusted.

    The other methods are tried in order, until one agrees with the reference.
    """
    limit = limits.atols(pair.peaks[:, None]) + limits.rtol * abs(pair.reference)
    other = None
    for solve in methods:
        if (found := _closest(solve, rtol, pair.reference, limit)) is None:
            continue
        if _alike(other := found, pair.reference, limit).all():
            return []
    if other is None:
        notes["no second method could solve the model to confirm the references"] = None
        return []
    row, variable = divmod(int(_alike(other, pair.reference, limit).T.argmin()), len(limit))
    name, pair.variables = pair.variables[variable], ()
    where = located(pair.run.source.name, int(pair.run.lines[pair.rows.start + row]))
    message = (
        f"two methods differ by {abs(other - pair.reference)[variable, row]:.2g} on the reference's {name} "
        f"for {where} (limit {limit[variable, row]:.2g}); try another --method, or give a --window"
    )
    pair.add("not_converged", "inconclusive", name, message)
    return [Finding("not_converged", "inconclusive", name, message)]


def _closest(solve: SecondMethod, rtol: float, reference: Array, limit: Array) -> Array:
    """Its solve, tightened until it agrees with the reference or plainly never will. None if it fails."""
    earlier = np.full_like(reference, np.nan)
    while (other := solve(rtol := max(rtol, _TIGHTEST_RTOL))) is not None:
        other = other[:, : reference.shape[1]]
        has_settled = abs(other - earlier) <= _SETTLED * abs(other - reference)
        if rtol == _TIGHTEST_RTOL or (has_settled | _alike(other, reference, limit)).all():
            break
        earlier, rtol = other, rtol / _TIGHTENING
    return other


def _alike(other: Array, reference: Array, limit: Array) -> Array:
    is_close = abs(other - reference) <= _AGREEMENT * np.where(np.isfinite(reference), limit, 0.0)
    return is_close | (other == reference) | (np.isnan(other) & np.isnan(reference))
