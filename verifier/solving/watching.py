"""Checks that a solver runs on the way, in place of keeping trajectories, and what they find."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verifier.checks.binding import FINITENESS, BoundChecks
from verifier.codegen.kernel_source import CheckedTerms, KernelChecks
from verifier.codegen.scalar import scalar_code
from verifier.ir.model import Model
from verifier_kernels.checks import Extremes
from verifier_kernels.ops import Array
from verifier_kernels.summation import nearest_float


class Watch(NamedTuple):
    checks: KernelChecks
    limits: Array  # (checks, 3): `given` of verifier_kernels/fused/checks.h
    numbers: tuple[int, ...]  # of the checks in their CheckSet


class CheckRecord(NamedTuple):
    """One check's results, with an entry for each member: the fields of verifier_kernels/fused/checks.h.

    A value is that of the variable at fault, or a sum.
    """

    failures: Array
    first_row: Array
    first_value: Array
    first_variable: Array
    worst_score: Array
    worst_row: Array
    worst_value: Array
    worst_variable: Array
    baseline: Array
    in_doubt: Array

    def extremes(self, starts: Array) -> Extremes:
        """As the array kernels give them, if each member's rows began at its entry of `starts`."""
        magnitudes = abs(self.worst_score).view(np.int64)
        return Extremes(
            failures=self.failures.astype(np.int64),
            first_row=starts + self.first_row.astype(np.int64),
            worst=np.where(self.worst_score < 0, -magnitudes, magnitudes),
            worst_row=starts + self.worst_row.astype(np.int64),
            in_doubt=False,
        )


RECORD_FIELDS = len(CheckRecord._fields)
_IN_DOUBT = CheckRecord._fields.index("in_doubt")


@dataclass(frozen=True)
class Watched:
    records: Array  # (checks, RECORD_FIELDS, members)

    @classmethod
    def undecided(cls, watch: Watch, members: int) -> Watched:
        records = np.zeros((len(watch.numbers), RECORD_FIELDS, members))
        records[:, _IN_DOUBT] = 1
        return cls(records)

    def __iter__(self) -> Iterator[CheckRecord]:
        return (CheckRecord(*fields) for fields in self.records)

    def of(self, members: Array) -> Watched:
        return Watched(self.records[..., members])

    @property
    def in_doubt(self) -> Array:
        """For each member: whether only the array kernels can decide it."""
        return self.records[:, _IN_DOUBT].any(axis=0)


def watch_for(model: Model, variables: Sequence[str], checks: BoundChecks) -> Watch:
    """The checks are bound to the variables as the columns of one table."""
    signs = checks.signs("flat", True)
    sums = [bound for bound in checks.invariants if "flat" in bound.check.arrays]
    every_column = np.arange(len(variables))
    in_kernel = KernelChecks(
        variables=scalar_code(model, [model.outputs[name] for name in variables]),
        signs=tuple(
            CheckedTerms(tuple((every_column if it.columns is None else it.columns).tolist())) for it in signs
        ),
        sums=tuple(CheckedTerms(tuple(it.weights), tuple(map(float, it.weights.values()))) for it in sums),
    )
    limits = [(0.0, 0.0, 0.0), *((bound.check.floor, 0.0, 0.0) for bound in signs)]
    for bound in sums:
        tolerance, baseline = bound.check.tolerance, bound.check.baseline
        limits.append(
            (tolerance.atol, tolerance.rtol, math.nan if baseline == "initial" else nearest_float(baseline))
        )
    return Watch(
        in_kernel, np.array(limits), (FINITENESS, *(it.number for it in signs), *(it.number for it in sums))
    )
