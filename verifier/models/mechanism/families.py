"""The reactions of one rate type: their colliders, equilibria and rates of progress, as table formulas."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from verifier.ir.algebra import ONE, times
from verifier.ir.expr import Across, Expr, Name, call
from verifier.ir.tables import WeightedSums, column, gathered, stacked, total
from verifier.models.mechanism.rate_constants import RATE_LAWS, spectator
from verifier.models.mechanism.thermo import GIBBS
from verifier_kernels.arrays import Floats, Ints

Index: TypeAlias = Mapping[str, int]  # each species' row, by its name

C = Name("C")  # the concentrations
_TOTAL = total(C)
_LARGEST_EXPONENT = math.log(1e300)  # of 1/Kc, as in Cantera: a cold reaction gives 0, not 0 * inf


class Colliders(NamedTuple):
    """Most species have a reaction's usual efficiency, so only those that differ are listed."""

    usual: Floats  # for each reaction
    excess: WeightedSums  # efficiency - usual

    @property
    def concentration(self) -> Expr:
        if (self.usual == 1).all() and not len(self.excess.weights):
            return _TOTAL
        return call("add", call("mul", column(self.usual), _TOTAL), Across.of(self.excess, C))


class Factor(NamedTuple):
    """For each reaction, one factor of a product of concentrations."""

    value: Expr
    slope: Expr  # the value's derivative by the concentration
    species: Ints  # whose concentration it is; -1 where a reaction has fewer factors, and the value is 1


class Family:
    def __init__(self, kind: str, numbers: Sequence[int], reactions: Sequence[Any], index: Index) -> None:
        self.kind = kind
        self.numbers = numbers  # the reactions' places in the whole mechanism
        self._reactions = [reactions[number] for number in numbers]
        self.k, self.ratio, self.progress = (Name(f"{it} {kind}") for it in ("k", "1/Kc", "progress"))
        self.colliders = _colliders(kind, self._reactions, index)
        forward, reverse, changes = [], [], []
        for reaction in self._reactions:
            forward.append(_orders(reaction.reactants | reaction.orders, reaction, index))
            reverse.append(_orders(reaction.products, reaction, index) if reaction.reversible else {})
            change = {index[name]: amount for name, amount in reaction.products.items()}
            for name, amount in reaction.reactants.items():
                change[index[name]] = change.get(index[name], 0) - amount
            changes.append(change)
        self.forward, self.reverse = _factors(forward, len(index)), _factors(reverse, len(index))
        self.changes = WeightedSums.of(changes, len(index))  # a row for each reaction

    def rate_constants(self, M: Expr | None = None) -> Expr:
        """`M`, if given, stands in for the concentration of the colliders."""
        own = _TOTAL if self.colliders is None else self.colliders.concentration
        return RATE_LAWS[self.kind](self._reactions, M or own)

    def reverse_ratios(self) -> Expr:
        """The reverse rate constant over the forward one: 1/Kc, or 0 for an irreversible reaction."""
        exponent = call("min", Across.of(self.changes, GIBBS), _LARGEST_EXPONENT)
        return call("mul", column([it.reversible for it in self._reactions]), call("exp", exponent))

    def imbalance(self) -> Expr:
        """The net rates of progress over the forward rate constants."""
        return call("sub", product(self.forward), times(self.ratio, product(self.reverse)))


def product(factors: Sequence[Factor]) -> Expr:
    return reduce(times, [ONE, *(factor.value for factor in factors)])


def families_of(gas: Any) -> list[Family]:
    """Families stay apart until their production is summed, as XLA cannot vectorise across joined tables."""
    index = {name: row for row, name in enumerate(gas.species_names)}
    groups: dict[str, list[int]] = {kind: [] for kind in RATE_LAWS}
    for number, reaction in enumerate(reactions := gas.reactions()):
        groups[reaction.reaction_type].append(number)
    return [Family(kind, numbers, reactions, index) for kind, numbers in groups.items() if numbers]


def _colliders(kind: str, reactions: Sequence[Any], index: Index) -> Colliders | None:
    if kind == "Arrhenius":
        return None
    if "pressure-dependent" in kind:  # every species adds to the pressure alike
        return Colliders(np.ones(len(reactions)), WeightedSums.of([{}] * len(reactions), len(index)))
    bodies = [reaction.third_body for reaction in reactions]
    excess = [
        # A phase may skip undeclared third bodies.
        {index[name]: own - it.default_efficiency for name, own in it.efficiencies.items() if name in index}
        for it in bodies
    ]
    return Colliders(np.array([it.default_efficiency for it in bodies]), WeightedSums.of(excess, len(index)))


def _orders(side: Mapping[str, float], reaction: Any, index: Index) -> dict[int, float]:
    orders = {index[name]: order for name, order in side.items()}
    for name in spectator(reaction):
        orders[index[name]] = orders.get(index[name], 0) + 1
    return orders


def _factors(orders: Sequence[Mapping[int, float]], count: int) -> list[Factor]:
    """Split each reaction's product of concentrations into factors. `count` is the number of species.

    A factor is a row of one table, which holds the concentrations, the number 1, and every power of a
    concentration other than 1, 2 and 3. Those three are written as repeated factors.
    """
    powers: dict[tuple[int, float], int] = {}
    rows: list[list[int]] = [[] for _ in orders]
    for row, own in zip(rows, orders, strict=True):
        for species, order in own.items():
            if order in (0, 1, 2, 3):
                row += [species] * int(order)
            else:
                row.append(powers.setdefault((species, order), count + 1 + len(powers)))
    width = max(map(len, rows))
    slots = np.array([row + [count] * (width - len(row)) for row in rows], np.int32).T.copy()
    owners = np.array([*range(count), -1, *(species for species, _ in powers)])
    if not powers:
        table = stacked((C, count), (ONE, None))
        return [Factor(gathered(table, slot), ONE, owners[slot]) for slot in slots]
    bases, exponents = gathered(C, owners[count + 1 :]), column([order for _, order in powers])
    table = stacked((C, count), (ONE, None), (_power(bases, exponents), len(powers)))
    lowered = call("mul", exponents, _power(bases, call("sub", exponents, 1)))
    slopes = stacked((ONE, count + 1), (lowered, len(powers)))
    return [Factor(gathered(table, slot), gathered(slopes, slot), owners[slot]) for slot in slots]


def _power(base: Expr, exponent: Expr) -> Expr:
    """As in Cantera, the power is 0 where the concentration is not positive."""
    is_absent = call("le", base, 0)
    return call("select", is_absent, 0, call("pow", call("select", is_absent, 1, base), exponent))
