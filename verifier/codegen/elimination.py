"""Fixes the pivots and the fill of a sparse LU from the matrix's pattern alone."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Elimination(NamedTuple):
    """The pivots lie on the diagonal. `lower` and `upper` have a row for each step."""

    order: list[int]  # the unknown that each step eliminates
    lower: list[list[int]]  # the earlier unknowns in the step's row
    upper: list[list[int]]  # the later unknowns in the step's row


def plan_elimination(pattern: Sequence[Iterable[int]]) -> Elimination:
    """`pattern` lists each row's columns. Each step takes the pivot that changes the fewest entries.

    Markowitz, "The elimination form of the inverse and its application to linear programming" (1957).
    """
    size = len(pattern)
    rows, columns = [0] * size, [0] * size  # sets of bits, without the diagonal and the eliminated unknowns
    for row, own in enumerate(pattern):
        for column in own:
            if column != row:
                rows[row] |= 1 << column
                columns[column] |= 1 << row

    def cost(unknown: int) -> int:
        return rows[unknown].bit_count() * columns[unknown].bit_count()

    costs = {unknown: cost(unknown) for unknown in range(size)}  # only the unknowns that are left
    queue = sorted((own, unknown) for unknown, own in costs.items())
    steps: dict[int, int] = {}
    lower: list[list[int]] = [[] for _ in range(size)]
    upper = []
    while queue:
        queued_cost, pivot = heapq.heappop(queue)
        if costs.get(pivot) != queued_cost:
            continue
        del costs[pivot]
        steps[pivot] = len(steps)
        below, right = list(_set_bits(columns[pivot])), list(_set_bits(rows[pivot]))
        upper.append(right)
        for row in below:
            lower[row].append(pivot)
            rows[row] = (rows[row] | rows[pivot]) & ~(1 << pivot | 1 << row)
        for column in right:
            columns[column] = (columns[column] | columns[pivot]) & ~(1 << pivot | 1 << column)
        for unknown in {*below, *right}:
            if (changed := cost(unknown)) != costs[unknown]:
                costs[unknown] = changed
                heapq.heappush(queue, (changed, unknown))
    return Elimination(
        order=list(steps),
        lower=[lower[unknown] for unknown in steps],
        upper=[sorted(row, key=steps.__getitem__) for row in upper],
    )


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
