"""The left null space of a tangled integer matrix, found modulo a prime and then confirmed exactly."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from verifier_kernels.ops import Array

_PRIME = 2**31 - 1  # a product of two residues fits 64 bits
_LARGEST_DENOMINATOR = 2**15


def modular_null_space(rows: Sequence[Mapping[int, int]]) -> list[dict[int, int]] | None:
    """For each row that depends on earlier ones, the weights that cancel it. None if they are too large.

    A prime can only lower the rank, so weights that all prove right are a whole basis.
    """
    matrix = _products_of_pairs(rows)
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


def _products_of_pairs(rows: Sequence[Mapping[int, int]]) -> Array:
    """The matrix times its transpose, which has the same null space and is square."""
    columns: dict[int, dict[int, int]] = {}
    for number, row in enumerate(rows):
        for column, entry in row.items():
            columns.setdefault(column, {})[number] = entry % _PRIME
    products = np.zeros((len(rows), len(rows)), np.int64)
    for entries in columns.values():
        places, values = list(entries), np.array(list(entries.values()), np.int64)
        products[np.ix_(places, places)] += np.outer(values, values) % _PRIME
    return products % _PRIME


def _eliminate(matrix: Array) -> list[int]:
    """To reduced row echelon form, in place. Gives the pivots' columns."""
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
            matrix[others, column:], matrix[top, column:] = part, pivot
            pivots.append(column)
    return pivots


def _fraction(residue: int) -> Fraction:
    """The simple fraction with that residue, if there is one."""
    near = Fraction(residue, _PRIME).limit_denominator(_LARGEST_DENOMINATOR)
    return Fraction(residue * near.denominator - near.numerator * _PRIME, near.denominator)
