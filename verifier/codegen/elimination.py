"""Plans a sparse LU from the matrix's pattern alone, as the tables of verifier_kernels/fused/sparse_lu.h."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

TILE = 3  # the side of a tile of the dense LU: nine sums and their factors fit in sixteen registers

_FEWEST_DENSE = 4 * TILE
_SPARSE_COST = 3.5  # a multiplication through index tables costs this many in a tile
_SUBSTITUTIONS = 9  # linear solves for each factorisation


class _Plan(NamedTuple):
    """The pivots lie on the diagonal. `lower` and `upper` have a row for each step."""

    order: list[int]  # the unknown that each step eliminates
    lower: list[list[int]]  # the earlier unknowns in the step's row
    upper: list[list[int]]  # the later unknowns in the step's row


def lu_tables(pattern: Sequence[Sequence[int]]) -> tuple[dict[str, int], dict[str, list[int]]]:
    """Returns the sizes and the index tables, by their names in C."""
    plan = _plan_elimination(pattern)
    dense = _dense_unknowns(plan)
    sparse_steps = len(pattern) - dense
    step_of = {unknown: step for step, unknown in enumerate(plan.order)}
    lower = [[column for column in row if step_of[column] < sparse_steps] for row in plan.lower]
    upper = plan.upper[:sparse_steps] + [[]] * dense
    rows = [left + right for left, right in zip(lower, upper, strict=True)]
    row_starts = starts_of(rows)
    upper_starts = [start + len(left) for start, left in zip(row_starts, lower, strict=False)]
    forward = _updates(list(zip(plan.order, row_starts, lower, strict=False)))
    backward = _updates(list(zip(plan.order, upper_starts, upper, strict=True))[::-1])
    sizes = {
        "UNKNOWNS": len(pattern),
        "SPARSE_STEPS": sparse_steps,
        "DENSE": dense,
        "TILE": TILE,
        "FACTOR_ENTRIES": row_starts[-1],
        "FORWARD_UPDATES": len(forward),
        "BACKWARD_UPDATES": len(backward),
    }
    tables = {
        "SLOPE_STARTS": starts_of(pattern),
        "SLOPE_COLUMNS": list(chain(*pattern)),
        "PIVOT_ORDER": plan.order,
        "STEP_OF": [step_of[unknown] for unknown in range(len(pattern))],
        "ROW_STARTS": row_starts,
        "UPPER_STARTS": upper_starts,
        "COLUMNS": list(chain(*rows)),
        "FORWARD": list(chain(*forward)),
        "BACKWARD": list(chain(*backward)),
    }
    return sizes, tables


def starts_of(rows: Iterable[Sequence[int]]) -> list[int]:
    """Returns where each row begins when they are laid end to end, and then where the last one ends."""
    return list(accumulate(map(len, rows), initial=0))


def _plan_elimination(pattern: Sequence[Iterable[int]]) -> _Plan:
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
    upper = [sorted(row, key=steps.__getitem__) for row in upper]
    return _Plan(order=list(steps), lower=[lower[unknown] for unknown in steps], upper=upper)


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _dense_unknowns(plan: _Plan) -> int:
    """Returns how many of the last unknowns it is cheapest to treat as a full matrix."""
    heights = dict.fromkeys(plan.order, 0)
    for column in chain(*plan.lower):
        heights[column] += 1
    best = 0
    saved = most_saved = 0.0
    for count, (pivot, right) in enumerate(zip(plan.order[::-1], plan.upper[::-1], strict=True), 1):
        saved += _SPARSE_COST * _products(heights[pivot], len(right)) - _products(count - 1, count - 1)
        if count >= _FEWEST_DENSE and count % TILE == 0 and saved > most_saved:
            best, most_saved = count, saved
    return best


def _products(height: int, width: int) -> int:
    """Counts the products that one pivot costs in a solver step, given the entries below and beside it."""
    return height * width + _SUBSTITUTIONS * (height + width)


def _updates(rows: Sequence[tuple[int, int, list[int]]]) -> list[tuple[int, int, int]]:
    """Lists each (target, entry, source) of a triangular solve, as early as the updates before it allow.

    Each of `rows` holds its unknown, the number of its first entry, and its columns.
    """
    last_change: dict[int, int] = {}
    timed = []
    for target, first, columns in rows:
        turn = 0
        terms = [(last_change.get(column, 0), entry, column) for entry, column in enumerate(columns, first)]
        for ready, entry, source in sorted(terms):
            turn = max(turn, ready) + 1
            timed.append((turn, target, entry, source))
        last_change[target] = turn
    return [(target, entry, source) for _, target, entry, source in sorted(timed)]
