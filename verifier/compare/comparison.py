"""Compares many pairs in one kernel call, and keeps a tally for each variable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from verifier.base.tally import Sample, Tally
from verifier.checks.weighted_sum import KernelCall
from verifier.compare.pairing import Pair
from verifier.compare.rules import Limits, Rules
from verifier.runtime.backend import Backend
from verifier.runtime.numpy_backend import NumpyBatch
from verifier_kernels import compare as kernels
from verifier_kernels.checks import score_value
from verifier_kernels.ops import Array
from verifier_kernels.summation import SMALLEST_SAFE_VALUE, SMALLEST_SAFE_WEIGHT


@dataclass
class VariableTally:
    tally: Tally = field(default_factory=Tally)
    rtol: float = 0.0
    atol: float = 0.0  # the largest, where it follows each reference's peak
    coverage: float = 1.0
    failed_files: int = 0

    def absorb(self, other: VariableTally) -> None:
        self.tally.absorb(other.tally)
        self.rtol, self.atol = max(self.rtol, other.rtol), max(self.atol, other.atol)
        self.coverage = min(self.coverage, other.coverage)
        self.failed_files += other.failed_files


class Scores(NamedTuple):
    """Each is (variables, pairs). Rows count from a pair's first."""

    failures: Array
    shares: Array
    worst_rows: Array
    largest_residuals: Array  # a NaN counts as infinity


class PairGroup:
    """Pairs with the same variables. Either all of them have their scores already, or none has."""

    def __init__(self, pairs: Sequence[Pair], rules: Rules, backend: Backend) -> None:
        self.pairs, self.variables, self.bitwise = pairs, pairs[0].variables, rules.bitwise
        self.limits: Limits = rules.limits(self.variables)
        self._lengths = np.array([pair.values.shape[1] for pair in pairs])
        self.atol = self.limits.atols(np.array([pair.peaks for pair in pairs]).T)
        if pairs[0].scores is None:
            scores = self._scored(backend)
        else:
            scores = Scores(*np.array([pair.scores for pair in pairs]).transpose(1, 2, 0))
        self.failures, self.shares, self.worst_rows, self._residuals = scores

    def sides(self, variable: int, place: int) -> Array:
        """(2, rows): the run and the reference, with 0 where both are non-finite as declared."""
        pair = self.pairs[place]
        both = np.array([pair.values[variable], pair.reference[variable]])
        if self.limits.may_be_non_finite[variable, 0]:
            both[:, _alike_and_not_finite(*both)] = 0
        return both

    def limit(self, variable: int, place: int) -> Array:
        reference = self.sides(variable, place)[1]
        limit = self.atol[variable, place] + self.limits.rtol[variable, 0] * abs(reference)
        return np.zeros_like(limit) if self.bitwise else limit

    def sample(self, variable: int, place: int, row: int) -> Sample:
        """Its value is the residual, or in bitwise mode the distance in ULPs."""
        pair, both = self.pairs[place], self.sides(variable, place)[:, row : row + 1]
        x, reference = both[:, 0].tolist()
        residual = float(ulps(both)[0]) if self.bitwise else abs(x - reference)
        run, own = pair.run, pair.rows.start + row
        return Sample(
            run.source.name,
            int(run.lines[own]),
            self.variables[variable],
            float(run.times[own]),
            run.member,
            math.inf if math.isnan(residual) else residual,
            float(self.limit(variable, place)[row]),
            x,
            reference,
        )

    def tallies(self) -> dict[str, VariableTally]:
        """Without the failures, which are counted once they have been explained."""
        residuals, rows = self._residuals.max(axis=1), int(self._lengths.sum())
        coverage = min(pair.coverage for pair in self.pairs)
        tallies = {}
        for variable, name in enumerate(self.variables):
            shares = self.shares[variable]
            tied = np.flatnonzero(shares == shares.max()).tolist()
            place = min(tied, key=lambda place: self.pairs[place].run.source.name)
            worst = self.sample(variable, place, int(self.worst_rows[variable, place]))
            tally = Tally(
                rows,
                worst=worst,
                badness=(float(shares[place]), 0.0),
                max_abs_drift=float(residuals[variable]),
            )
            rtol, atol = (
                (0.0, 0.0) if self.bitwise else (self.limits.rtol[variable, 0], self.atol[variable].max())
            )
            tallies[name] = VariableTally(tally, float(rtol), float(atol), coverage)
        return tallies

    def _scored(self, backend: Backend) -> Scores:
        """By the array kernels, with the pairs laid end to end."""
        table, shape = self._table(), self.atol.shape
        firsts, rows = self._lengths.cumsum() - self._lengths, table.shape[2]
        starts = firsts + rows * np.arange(len(self.variables))[:, None]
        capacity = 4 ** max(6, ((table[0].size - 1).bit_length() + 1) // 2)
        found = backend.ragged(table.reshape(len(table), -1), starts.ravel(), capacity).run(self._call())
        return Scores(
            failures=found.failures.reshape(shape),
            shares=score_value(found.worst).reshape(shape),
            worst_rows=found.worst_row.reshape(shape) - starts,
            largest_residuals=np.fmin(np.maximum.reduceat(abs(table[0] - table[1]), firsts, axis=1), np.inf),
        )

    def _table(self) -> Array:
        """(columns, variables, rows). The columns are those of `share_of_limit`."""
        pairs = self.pairs
        has_doubt = any(pair.doubt is not None for pair in pairs)
        table = np.empty((2 + has_doubt, len(self.variables), int(self._lengths.sum())))
        np.concatenate([pair.values for pair in pairs], axis=1, out=table[0])
        np.concatenate([pair.reference for pair in pairs], axis=1, out=table[1])
        if has_doubt:  # a solve's error counts against a pass; an interpolation's only excuses a miss
            margins = [
                np.zeros(pair.values.shape) if pair.doubt is None or pair.original else pair.doubt
                for pair in pairs
            ]
            np.negative(np.concatenate(margins, axis=1), out=table[2])
        if self.limits.may_be_non_finite.any():
            table[:, _alike_and_not_finite(table[0], table[1]) & self.limits.may_be_non_finite] = 0
        return table

    def _call(self) -> KernelCall:
        if self.bitwise:
            return KernelCall(kernels.ulps_apart, (np.zeros(self.atol.size),))
        atol, rtol = self.atol.ravel(), np.broadcast_to(self.limits.rtol, self.atol.shape).ravel()
        tiny = ((atol > 0) & (atol < SMALLEST_SAFE_VALUE)) | ((rtol > 0) & (rtol < SMALLEST_SAFE_WEIGHT))
        return KernelCall(kernels.share_of_limit, (np.ones(atol.size), atol, rtol), (), bool(tiny.any()))


def _alike_and_not_finite(values: Array, reference: Array) -> Array:
    return (np.isinf(values) & (values == reference)) | (np.isnan(values) & np.isnan(reference))


def ulps(values: Array) -> Array:
    """For (2, rows), by the kernel, each row being a segment."""
    call = KernelCall(kernels.ulps_apart, (np.zeros(values.shape[1]),))
    return score_value(NumpyBatch(np.ascontiguousarray(values), np.arange(values.shape[1])).run(call).worst)
