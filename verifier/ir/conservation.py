"""The left null space of a stoichiometry, in exact integers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from verifier.ir.modular_null_space import modular_null_space

Vector: TypeAlias = dict[int, int]  # without its zeros

_MOST_CANDIDATES = 3000  # non-negative laws can be exponentially many
_MOST_FILL = 5  # times the stoichiometry's entries; beyond it, exact elimination takes minutes


class _Row(NamedTuple):
    weights: Vector  # by species
    changes: Vector  # what each reaction does to their weighted sum


def conservation_laws(
    species: Sequence[str], reactions: Iterable[Mapping[str, Fraction]]
) -> list[dict[str, int]]:
    """A basis of the sums that no reaction changes, with as many non-negative ones as can be found."""
    rows = {name: _Row({index: 1}, {}) for index, name in enumerate(species)}
    for number, reaction in enumerate(reactions):
        scale = math.lcm(*(change.denominator for change in reaction.values()))
        for name, change in reaction.items():
            if change and name in rows:
                rows[name].changes[number] = int(change * scale)
    basis = _null_space(list(rows.values()))
    # Laws that share no species have no simpler combination, and the search is slow in a tangled network.
    overlap = sum(map(len, basis)) > len(set().union(*basis))
    found = _non_negative(list(rows.values())) if overlap else []
    candidates = sorted(found, key=lambda law: (len(law), sorted(law)))
    chosen: list[Vector] = []
    echelon: dict[int, _Row] = {}
    for law in (*candidates, *basis):
        if len(chosen) < len(basis) and _reduced(_Row({}, law), echelon).changes:
            chosen.append(law)
    return [
        {species[index]: weight if law[min(law)] > 0 else -weight for index, weight in sorted(law.items())}
        for law in sorted(chosen, key=sorted)
    ]


def _null_space(rows: list[_Row]) -> list[Vector]:
    echelon: dict[int, _Row] = {}
    laws = []
    room: float = _MOST_FILL * sum(len(row.changes) for row in rows)
    for row in (_reduced(row, echelon) for row in rows):
        if not row.changes:
            laws.append(row.weights)
        if (room := room - len(row.changes)) < 0:
            if (found := modular_null_space([row.changes for row in rows])) is not None:
                return found
            room = math.inf
    return laws


def _reduced(row: _Row, echelon: dict[int, _Row]) -> _Row:
    """Gaussian elimination of one more row, which joins `echelon` unless nothing is left of its changes."""
    while row.changes and (pivot := echelon.setdefault(min(row.changes), row)) is not row:
        row = _cancelled(row, pivot, min(row.changes))
    return row


def _cancelled(left: _Row, right: _Row, reaction: int) -> _Row:
    """The combination without that reaction. Its factors are positive if their changes are opposite."""
    a, b = left.changes[reaction], right.changes[reaction]
    a, b = abs(b), -a if b > 0 else a
    parts = [
        {key: value for key in x.keys() | y.keys() if (value := a * x.get(key, 0) + b * y.get(key, 0))}
        for x, y in zip(left, right, strict=True)
    ]
    divisor = math.gcd(*parts[0].values(), *parts[1].values()) or 1
    return _Row(*({key: value // divisor for key, value in part.items()} for part in parts))


def _non_negative(rows: list[_Row]) -> list[Vector]:
    """Farkas's algorithm for the laws of minimal support. If they grow too many, those finished so far."""
    while True:
        signs: dict[int, tuple[list[_Row], list[_Row]]] = {}
        for row in rows:
            for reaction, change in row.changes.items():
                signs.setdefault(reaction, ([], []))[change < 0].append(row)
        if not signs:
            break
        reaction, (gains, losses) = min(signs.items(), key=lambda item: len(item[1][0]) * len(item[1][1]))
        if len(rows) + len(gains) * len(losses) > _MOST_CANDIDATES:
            break
        rows = [row for row in rows if reaction not in row.changes]
        combined = (_cancelled(gain, loss, reaction) for gain in gains for loss in losses)
        for new in sorted(combined, key=lambda row: len(row.weights)):
            if not any(row.weights.keys() <= new.weights.keys() for row in rows):
                rows.append(new)
    return [row.weights for row in rows if not row.changes]
