"""An overlay's comparison, as the fused kernel runs it: the arrays of verifier_kernels/fused/comparison.h."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from verifier.ir.code import Code
from verifier_kernels.ops import Array


class ComparisonSettings(NamedTuple):
    own_error: float  # the reference's doubt, over its distance from the earlier solve
    well_below: float  # the share of the limit that the doubt must not pass
    share_of_peak: float  # the atol, where none is given
    least_doubt: float


class ComparisonRecord(NamedTuple):
    """Each is (members, variables)."""

    peaks: Array
    unconverged: Array  # at some point the doubt is not well below the limit
    may_miss: Array  # some point is beyond its limit, or within the doubt of it
    misses: Array  # some point is beyond its limit by more than the doubt
    failures: Array
    worst_share: Array
    worst_row: Array
    largest_residual: Array


@dataclass(frozen=True)
class Comparisons:
    """Without an earlier solve, only the reference is filled in."""

    reference: Array  # (members, variables, times), as is the doubt
    doubt: Array
    records: Array  # (fields of ComparisonRecord, members, variables)

    def of(self, members: Array) -> Comparisons:
        return Comparisons(self.reference[members], self.doubt[members], self.records[:, members])

    def put(self, members: Array, again: Comparisons) -> None:
        self.reference[members], self.doubt[members] = again.reference, again.doubt
        self.records[:, members] = again.records


@dataclass(frozen=True)
class RunsToCompare:
    """Runs to compare with the members of a task."""

    variables: Code
    settings: ComparisonSettings
    limits: Array  # (variables, 3): the rtol, the atol or NaN, and whether it may be non-finite
    counts: Array  # of each member's rows; the rest are padding
    values: Array  # (members, variables, rows), as is `earlier`
    earlier: Array  # the variables from a looser solve, or None
    # By padded length. A stiff model's members are all solved a second time.
    _given: dict[int, Array] = field(default_factory=dict, init=False)

    def of(self, members: Array) -> RunsToCompare:
        """`members` ascend."""
        if len(members) == len(self.counts):
            return self
        earlier = None if self.earlier is None else self.earlier[members]
        return replace(self, counts=self.counts[members], values=self.values[members], earlier=earlier)

    def given(self, padded_times: int) -> Array:
        if padded_times not in self._given:
            self._given[padded_times] = self._laid_out(padded_times)
        return self._given[padded_times]

    def _laid_out(self, padded_times: int) -> Array:
        if self.earlier is None:
            return np.concatenate([self.settings, self.limits.ravel(), np.zeros(len(self.counts))])
        head = np.concatenate([self.settings, self.limits.ravel(), self.counts])
        members, variables, rows = self.values.shape
        given = np.empty(len(head) + members * 2 * variables * padded_times)
        given[: len(head)] = head
        table = given[len(head) :].reshape(members, 2, variables, padded_times)
        table[:, 0, :, :rows], table[:, 1, :, :rows], table[..., rows:] = self.values, self.earlier, 0.0
        return given

    def room(self, states: int, times: int, padded_times: int) -> tuple[Array, Array, Comparisons]:
        """The kernel's `found`, and two views of it: the (members, times, states), and the rest."""
        members, variables, fields = len(self.counts), len(self.limits), len(ComparisonRecord._fields)
        shape = members, states + 2 * variables, padded_times
        found = np.empty(math.prod(shape) + members * variables * fields)
        table = found[: math.prod(shape)].reshape(shape)[..., :times]
        records = found[math.prod(shape) :].reshape(members, variables, fields).transpose(2, 0, 1)
        records[...] = np.nan  # so that a member that was not compared cannot pass
        reference, doubt = np.split(table[:, states:], 2, axis=1)
        return found, table[:, :states].transpose(0, 2, 1), Comparisons(reference, doubt, records)
