"""The arrays that the fused kernel takes and gives when it compares. `fused/comparison.h` has the layout."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from verifier.ir.code import Code
from verifier_kernels.arrays import Floats, Ints

MemberCurves: TypeAlias = Annotated[Floats, "members variables rows"]
_PerVariable: TypeAlias = Annotated[Floats, "members variables"]


class ComparisonSettings(NamedTuple):
    own_error: float  # the reference's doubt, as a share of its distance from the earlier solve
    well_below: float  # the share of the limit that the doubt must not pass
    share_of_peak: float  # sets the atol, where none is given
    least_doubt: float


class ComparisonRecord(NamedTuple):
    peaks: _PerVariable
    unconverged: _PerVariable  # at some point the doubt is not well below the limit
    may_miss: _PerVariable  # some point is beyond its limit, or within the doubt of it
    misses: _PerVariable  # some point is beyond its limit by more than the doubt
    failures: _PerVariable
    worst_share: _PerVariable
    worst_row: _PerVariable
    largest_residual: _PerVariable


@dataclass(frozen=True)
class Comparisons:
    """What the kernel found. If there was no earlier solve, only the reference is filled in."""

    reference: MemberCurves
    doubt: MemberCurves
    records: Annotated[Floats, "fields members variables"]  # the fields of ComparisonRecord

    def of(self, members: Ints | slice) -> Comparisons:
        return Comparisons(self.reference[members], self.doubt[members], self.records[:, members])

    def put(self, members: Ints, again: Comparisons) -> None:
        self.reference[members], self.doubt[members] = again.reference, again.doubt
        self.records[:, members] = again.records


@dataclass(frozen=True)
class RunsToCompare:
    """The runs that the kernel compares with a task's members as it solves them."""

    variables: Code
    settings: ComparisonSettings
    limits: Annotated[Floats, "variables 3"]  # the columns of `compare.rules.Limits`
    counts: Ints  # how many rows each member has; the rest are padding
    values: MemberCurves
    earlier: MemberCurves | None  # the result of a looser solve
    # Caches `given` by padded length, since the members of a stiff model are all solved a second time.
    _given: dict[int, Floats] = field(default_factory=dict, init=False)

    def of(self, members: Ints) -> RunsToCompare:
        """`members` must be in ascending order."""
        if len(members) == len(self.counts):
            return self
        earlier = None if self.earlier is None else self.earlier[members]
        return replace(self, counts=self.counts[members], values=self.values[members], earlier=earlier)

    def given(self, padded_times: int) -> Floats:
        """The kernel's input array."""
        if self.earlier is None:
            return np.concatenate([self.settings, self.limits.ravel(), np.zeros(len(self.counts))])
        if padded_times not in self._given:
            head = np.concatenate([self.settings, self.limits.ravel(), self.counts])
            members, variables, rows = self.values.shape
            given = np.empty(len(head) + members * 2 * variables * padded_times)
            given[: len(head)] = head
            table = given[len(head) :].reshape(members, 2, variables, padded_times)
            table[:, 0, :, :rows], table[:, 1, :, :rows] = self.values, self.earlier
            table[..., rows:] = 0.0
            self._given[padded_times] = given
        return self._given[padded_times]

    def room(self, states: int, times: int, padded_times: int) -> tuple[Floats, Floats, Comparisons]:
        """Allocates the kernel's output array, with views of the (members, times, states) and of the rest."""
        members, variables, fields = len(self.counts), len(self.limits), len(ComparisonRecord._fields)
        shape = members, states + 2 * variables, padded_times
        found = np.empty(math.prod(shape) + members * variables * fields)
        table = found[: math.prod(shape)].reshape(shape)[..., :times]
        records = found[math.prod(shape) :].reshape(members, variables, fields).transpose(2, 0, 1)
        records[...] = np.nan  # so that a member that was not compared cannot pass
        reference, doubt = np.split(table[:, states:], 2, axis=1)
        return found, table[:, :states].transpose(0, 2, 1), Comparisons(reference, doubt, records)
