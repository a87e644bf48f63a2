"""What a check found. Merging is associative and commutative, so any split of the work gives one answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple


class Sample(NamedTuple):
    """The value of one check at one snapshot. The first three fields order samples by their place."""

    path: str
    line: int
    name: str  # the variable, or the array whose sum it is
    t: float
    member: int | float | str
    value: float  # the drift, the lowest value, the non-finite value, or the time
    limit: float
    total: float | None = None  # an invariant's sum, where it fails
    baseline: float | None = None

    def beside_limit(self) -> str:
        """The value, its time and its limit, with enough digits to tell the value from the limit."""
        value, limit = self.value, self.limit
        digits = next((n for n in range(3, 17) if f"{value:.{n}g}" != f"{limit:.{n}g}"), 17)
        return f"{value:.{digits}g} at t={self.t:.10g} (limit {limit:.{digits}g})"


@dataclass(slots=True)
class Tally:
    snapshots: int = 0
    failures: int = 0
    first: Sample | None = None  # the earliest failure
    worst: Sample | None = None  # the sample that uses most of its limit, whether it fails or not
    badness: tuple[float, float] = (-1.0, 0.0)  # the worst's (share of the limit, size); never NaN
    max_abs_drift: float = 0.0
    max_rel_drift: float = 0.0

    def absorb(self, other: Tally) -> None:
        self.snapshots += other.snapshots
        if other.worst is None:
            return
        if other.failures:
            self.failures += other.failures
            self.first = _earlier(self.first, other.first)
        if other.badness > self.badness:
            self.worst, self.badness = other.worst, other.badness
        elif other.badness == self.badness:
            self.worst = _earlier(self.worst, other.worst)
        self.max_abs_drift = max(self.max_abs_drift, other.max_abs_drift)
        self.max_rel_drift = max(self.max_rel_drift, other.max_rel_drift)


@dataclass(slots=True)
class FileTally:
    """Every check's tally for a file or a part of one. Checks and members are keyed by number."""

    snapshots: int = 0
    members: int = 0
    checks: dict[int, Tally] = field(default_factory=dict)
    # By (member, check): the member's first failure of that check.
    failed_members: dict[tuple[int, int], Sample] = field(default_factory=dict)

    def add(self, check: int, tally: Tally) -> None:
        """The tally may be kept and changed, so the caller must not use it again."""
        if (known := self.checks.setdefault(check, tally)) is not tally:
            known.absorb(tally)

    def add_failure(self, member: int, check: int, sample: Sample) -> None:
        known = self.failed_members.setdefault((member, check), sample)
        if sample[:3] < known[:3]:
            self.failed_members[member, check] = sample

    def absorb(self, other: FileTally) -> None:
        self.snapshots += other.snapshots
        self.members = max(self.members, other.members)  # members are numbered through the whole file
        for check, tally in other.checks.items():
            self.add(check, tally)
        for (member, check), sample in other.failed_members.items():
            self.add_failure(member, check, sample)


def _earlier(left: Sample | None, right: Sample | None) -> Sample | None:
    if left is None or right is None:
        return left or right
    return left if left[:3] <= right[:3] else right
