"""The branches of an if-equation, paired up into equations of if expressions."""

from __future__ import annotations

from verifier.base.errors import VerifierError
from verifier.ir.algebra import choice
from verifier.ir.expr import Expr, Name, names_in
from verifier.ir.loops import Equation
from verifier.models.modelica.flat import integral


def merged_branches(
    condition: Expr, then: list[Equation], otherwise: list[Equation], only_alike: bool
) -> list[Equation]:
    if len(then) != len(otherwise):
        raise VerifierError("the branches have different numbers of equations", "give each the same number")
    rest, merged = list(otherwise), []
    for one in sorted(then, key=lambda one: not any(_is_alike(one, other) for other in otherwise)):
        other = rest.pop(next((at for at, other in enumerate(rest) if _is_alike(one, other)), 0))
        if only_alike and not (_is_alike(one, other) and _rates(one) == _rates(other)):
            raise VerifierError("the branches give different variables")
        left = one.left if _is_alike(one, other) else choice(condition, one.left, other.left)
        origin = one.origin._replace(text=f"{one.origin.text}, or else {other.origin.text}")
        merged.append(Equation(left, choice(condition, one.right, other.right), origin))
    rates = [{name for equation in branch for name in _rates(equation)} for branch in (then, otherwise)]
    if differing := sorted(rates[0] ^ rates[1]):
        raise VerifierError(f"{differing[0]} is in only one branch", "keep the same states in all branches")
    return merged


def _is_alike(one: Equation, other: Equation) -> bool:
    return isinstance(one.left, Name) and one.left == other.left


def _rates(equation: Equation) -> set[str]:
    return set(filter(integral, names_in(equation.left, equation.right)))
