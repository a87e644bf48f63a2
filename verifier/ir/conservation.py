"""Finds conservation laws: the left null space of a stoichiometry, in exact integers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from verifier_kernels.arrays import Ints

Vector: TypeAlias = dict[int, int]  # only the entries that are not 0
_Matrix: TypeAlias = Annotated[Ints, "species species"]

_MOST_CANDIDATES = 3000  # non-negative laws can be exponentially many
_MOST_FILL = 5  # times the stoichiometry's entries; beyond it, exact elimination takes minutes
_PRIME = 2**31 - 1  # a product of two residues fits 64 bits
_LARGEST_DENOMINATOR = 2**15


class _EchelonRow(NamedTuple):
    weights: Vector  # by species
    changes: Vector  # what each reaction does to their weighted sum


def conservation_laws(
    species: Sequence[str], reactions: Iterable[Mapping[str, Fraction]]
) -> list[dict[str, int]]:
    """Returns a basis of the sums that no reaction changes, with as many non-negative ones as it finds."""
    rows = {name: _EchelonRow({index: 1}, {}) for index, name in enumerate(species)}
    for number, reaction in enumerate(reactions):
        scale = math.lcm(*(change.denominator for change in reaction.values()))
        for name, change in reaction.items():
            if change and name in rows:
                rows[name].changes[number] = int(change * scale)
    basis = _null_space(list(rows.values()))
    # Laws that share no species have no simpler combination, and the search is slow in a tangled network.
    candidates = []
    if sum(map(len, basis)) > len(set().union(*basis)):
        candidates = sorted(_non_negative_laws(list(rows.values())), key=lambda law: (len(law), sorted(law)))
    chosen: list[Vector] = []
    echelon: dict[int, _EchelonRow] = {}
    for law in (*candidates, *basis):
        if len(chosen) < len(basis) and _reduce_row(_EchelonRow({}, law), echelon).changes:
            chosen.append(law)
    laws = []
    for law in sorted(chosen, key=sorted):
        sign = 1 if law[min(law)] > 0 else -1
        laws.append({species[index]: sign * weight for index, weight in sorted(law.items())})
    return laws


def _null_space(rows: list[_EchelonRow]) -> list[Vector]:
    echelon: dict[int, _EchelonRow] = {}
    laws = []
    room: float = _MOST_FILL * sum(len(row.changes) for row in rows)
    for row in (_reduce_row(row, echelon) for row in rows):
        if not row.changes:
            laws.append(row.weights)
        if (room := room - len(row.changes)) < 0:
            if (found := modular_null_space([row.changes for row in rows])) is not None:
                return found
            room = math.inf
    return laws


def _reduce_row(row: _EchelonRow, echelon: dict[int, _EchelonRow]) -> _EchelonRow:
    """Eliminates one more row. It joins `echelon`, unless nothing is left of its changes."""
    while row.changes and (pivot := echelon.setdefault(min(row.changes), row)) is not row:
        row = _cancel(row, pivot, min(row.changes))
    return row


def _cancel(left: _EchelonRow, right: _EchelonRow, reaction: int) -> _EchelonRow:
    """Combines two rows so that the reaction drops out. Both factors are positive if its changes oppose."""
    a, b = right.changes[reaction], -left.changes[reaction]
    if a < 0:
        a, b = -a, -b
    parts = [
        {key: value for key in x.keys() | y.keys() if (value := a * x.get(key, 0) + b * y.get(key, 0))}
        for x, y in zip(left, right, strict=True)
    ]
    divisor = math.gcd(*parts[0].values(), *parts[1].values()) or 1
    return _EchelonRow(*({key: value // divisor for key, value in part.items()} for part in parts))


def _non_negative_laws(rows: list[_EchelonRow]) -> list[Vector]:
    """Finds the laws of minimal support by Farkas's algorithm. It stops early if there are too many rows."""
    while True:
        signs: dict[
            int, tuple[list[_EchelonRow], list[_EchelonRow]]
        ] = {}  # by reaction, the rows that gain and that lose
        for row in rows:
            for reaction, change in row.changes.items():
                gains, losses = signs.setdefault(reaction, ([], []))
                side = losses if change < 0 else gains
                side.append(row)
        if not signs:
            break
        reaction, (gains, losses) = min(signs.items(), key=lambda item: len(item[1][0]) * len(item[1][1]))
        if len(rows) + len(gains) * len(losses) > _MOST_CANDIDATES:
            break
        rows = [row for row in rows if reaction not in row.changes]
        combined = (_cancel(gain, loss, reaction) for gain in gains for loss in losses)
        for new in sorted(combined, key=lambda row: len(row.weights)):
            if not any(row.weights.keys() <= new.weights.keys() for row in rows):
                rows.append(new)
    return [row.weights for row in rows if not row.changes]


def modular_null_space(rows: Sequence[Mapping[int, int]]) -> list[Vector] | None:
    """Finds the null space of a tangled matrix modulo a prime, and then confirms it exactly.

    For each row that depends on earlier ones it returns the weights that cancel it, or None if those are too
    large. A prime can only lower the rank, so weights that all prove right are a whole basis.
    """
    matrix = _gram_matrix(rows)
    pivots = _eliminate(matrix)
    laws = []
    for free in sorted(set(range(len(rows))) - set(pivots)):
        residues = zip(pivots, matrix[: len(pivots), free].tolist(), strict=True)
        shares = {row: -_fraction(residue) for row, residue in residues if residue} | {free: Fraction(1)}
        scale = math.lcm(*(share.denominator for share in shares.values()))
        law = {row: int(share * scale) for row, share in shares.items() if share}
        left = Counter[int]()
        for row, weight in law.items():
            left.update({column: weight * entry for column, entry in rows[row].items()})
        if any(left.values()):
            return None
        laws.append(law)
    return laws


def _gram_matrix(rows: Sequence[Mapping[int, int]]) -> _Matrix:
    """Returns the matrix times its transpose, which has the same null space and is square."""
    columns: dict[int, dict[int, int]] = {}
    for number, row in enumerate(rows):
        for column, entry in row.items():
            columns.setdefault(column, {})[number] = entry % _PRIME
    products = np.zeros((len(rows), len(rows)), np.int64)
    for entries in columns.values():
        places, values = list(entries), np.array(list(entries.values()), np.int64)
        products[np.ix_(places, places)] += np.outer(values, values) % _PRIME
    return products % _PRIME


def _eliminate(matrix: _Matrix) -> list[int]:
    """Brings the matrix to reduced row echelon form in place, and returns the pivots' columns."""
    pivots: list[int] = []
    for column in range(len(matrix)):
        top = len(pivots)
        if len(below := top + np.flatnonzero(matrix[top:, column])):
            pivot = matrix[below[0], column:] * pow(int(matrix[below[0], column]), -1, _PRIME) % _PRIME
            matrix[below[0]] = matrix[top]
            others = np.flatnonzero(matrix[:, column])
            part = matrix[others, column:]
            part -= np.outer(part[:, 0], pivot)
            part -= part // _PRIME * _PRIME  # NumPy divides several times as fast as it takes remainders
            matrix[others, column:] = part
            matrix[top, column:] = pivot
            pivots.append(column)
    return pivots


def _fraction(residue: int) -> Fraction:
    """Returns the simple fraction with that residue, if there is one."""
    near = Fraction(residue, _PRIME).limit_denominator(_LARGEST_DENOMINATOR)
    return Fraction(residue * near.denominator - near.numerator * _PRIME, near.denominator)
