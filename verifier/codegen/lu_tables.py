"""Makes the index tables of verifier_kernels/fused/sparse_lu.h from the matrix's pattern."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from verifier.codegen.elimination import Elimination, plan_elimination

TILE = 3  # the side of a tile of the dense LU: nine sums and their factors fit in sixteen registers

_FEWEST_DENSE = 4 * TILE
_SPARSE_COST = 3.5  # a multiplication through index tables costs this many in a tile
_SUBSTITUTIONS = 9  # linear solves for each factorisation


class LuTables(NamedTuple):
    sizes: dict[str, int]
    tables: dict[str, list[int]]


def lu_tables(pattern: Sequence[Sequence[int]]) -> LuTables:
    plan = plan_elimination(pattern)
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
    return LuTables(
        sizes={
            "UNKNOWNS": len(pattern),
            "SPARSE_STEPS": sparse_steps,
            "DENSE": dense,
            "TILE": TILE,
            "FACTOR_ENTRIES": row_starts[-1],
            "FORWARD_UPDATES": len(forward),
            "BACKWARD_UPDATES": len(backward),
        },
        tables={
            "SLOPE_STARTS": starts_of(pattern),
            "SLOPE_COLUMNS": list(chain(*pattern)),
            "PIVOT_ORDER": plan.order,
            "STEP_OF": [step_of[unknown] for unknown in range(len(pattern))],
            "ROW_STARTS": row_starts,
            "UPPER_STARTS": upper_starts,
            "COLUMNS": list(chain(*rows)),
            "FORWARD": list(chain(*forward)),
            "BACKWARD": list(chain(*backward)),
        },
    )


def starts_of(rows: Iterable[Sequence[int]]) -> list[int]:
    """Returns where each row begins when they are laid end to end, and then where the last one ends."""
    return list(accumulate(map(len, rows), initial=0))


def _dense_unknowns(plan: Elimination) -> int:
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
