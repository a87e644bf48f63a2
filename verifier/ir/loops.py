"""Makes the block that solves some equations: by rearranging, by elimination, or by Newton's method."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from verifier.base.wording import listed
from verifier.ir.algebra import NAN, ZERO, is_number, linear_form, minus, negated, over, substitute
from verifier.ir.blocks import Assignment, Loop, Origin
from verifier.ir.expr import Expr, Name, Number, call, names_in
from verifier.ir.root_finding import newton, solve_linear

_MOST_UPDATES = 5_000  # the elimination is written out; this allows 24 dense unknowns, or hundreds in a band
_DEEPEST = 6  # sums substituted in a row; a long chain, as in a ladder of resistors, magnifies rounding


class Equation(NamedTuple):
    left: Expr
    right: Expr
    origin: Origin

    @property
    def residual(self) -> Expr:
        return minus(self.left, self.right)

    @property
    def names(self) -> set[str]:
        return names_in(self.left, self.right)

    def solved_for(self, name: str) -> Expr | None:
        """Rearranges the equation, or returns None if it cannot. `x = ...` stays as it was written."""
        for side, other in ((self.left, self.right), (self.right, self.left)):
            if isinstance(side, Name) and side.name == name and name not in names_in(other):
                return other
        form = linear_form(self.residual, {name})
        if form is None or is_number(slope := form.get(name, ZERO), 0):
            return None
        rest = form.get(None, ZERO)
        if not isinstance(slope, Number):
            return call("div", negated(rest), slope)
        if slope.value < 0:
            return over(rest, negated(slope))
        return over(negated(rest), Number(abs(slope.value)))


def block_for(equations: Mapping[str, Equation], guesses: Mapping[str, Expr]) -> Assignment | Loop:
    """`equations` maps each unknown to its equation. An iteration starts from `guesses`, or else from 0."""
    name, first = next(iter(equations.items()))
    if len(equations) == 1 and (solved := first.solved_for(name)) is not None:
        return Assignment(name, solved, first.origin)
    written = tuple(equation.residual for equation in equations.values())
    is_linear = all(linear_form(residual, equations) is not None for residual in written)
    merits = dict.fromkeys(equations, (False, False))
    if not is_linear:  # Newton's method does best on unknowns that have a guess, and then on nonlinear ones
        for name in equations:
            has_guess = not is_number(guesses.get(name, ZERO), 0)
            merits[name] = has_guess, any(linear_form(each, {name}) is None for each in written)
    torn, followers, residuals = _tear(equations, merits)
    torn, residuals, updates = _order_as_band(torn, residuals)
    if updates > _MOST_UPDATES:
        cause = f"the algebraic loop of {listed(torn)} is too large"
        raise first.origin.error(cause, "break it with a state")
    iteration = None
    if is_linear:
        forms = [linear_form(residual, torn) or {} for residual in residuals]
        rows = [[*(form.get(name, ZERO) for name in torn), negated(form.get(None, ZERO))] for form in forms]
        values, is_solved = solve_linear(rows)
    else:
        iteration, values, is_solved = newton(torn, residuals, [guesses.get(name, ZERO) for name in torn])
    found = substitute([followers[name] for name in equations], dict(zip(torn, values, strict=True)))
    results = tuple(call("select", is_solved, value, NAN) for value in found)
    origins = tuple(equation.origin for equation in equations.values())
    return Loop(tuple(equations), origins, residuals=written, iteration=iteration, results=results)


def _tear(
    equations: Mapping[str, Equation], merits: Mapping[str, tuple[bool, bool]]
) -> tuple[list[str], dict[str, Expr], list[Expr]]:
    """Picks a few "torn" unknowns, those of highest merit, from which the others follow by substitution.

    Returns them, every unknown in terms of them, and the residuals that are left to decide them. No
    substitution divides, because only pivoting can tell what is safe to divide by.
    """
    torn: list[str] = []
    followers: dict[str, Expr] = {}
    depths: dict[str, int] = {}
    unused = {name: (equation, equation.names & equations.keys()) for name, equation in equations.items()}
    while len(followers) < len(equations):
        for key, (equation, names) in unused.items():
            if len(missing := [name for name in names if name not in followers]) != 1:
                continue
            name = missing.pop()
            slope = (linear_form(equation.residual, {name}) or {}).get(name, ZERO)
            has_unit_slope = is_number(slope, 1) or is_number(slope, -1)
            if not has_unit_slope or (solved := equation.solved_for(name)) is None:
                continue
            depth = max((depths[each] for each in names - {name}), default=0) + (len(names) > 2)
            if depth <= _DEEPEST:
                [followers[name]] = substitute([solved], followers)
                depths[name] = depth
                del unused[key]
                break
        else:
            uses = Counter(name for _, names in unused.values() for name in names)
            left = [name for name in equations if name not in followers]
            torn.append(name := max(left, key=lambda name: (merits[name], uses[name])))
            followers[name] = Name(name)
            depths[name] = 0
    return torn, followers, substitute([equation.residual for equation, _ in unused.values()], followers)


def _order_as_band(torn: list[str], residuals: list[Expr]) -> tuple[list[str], list[Expr], int]:
    """Orders both to keep the elimination sparse (Cuthill and McKee), and counts the entries it changes."""
    reads = [names_in(residual) & {*torn} for residual in residuals]
    for _ in range(2):  # the second search starts from an end that the first one found
        order = dict.fromkeys(torn[-1:])
        queue = deque(order)
        while queue:
            name = queue.popleft()
            near = sorted({other for names in reads if name in names for other in names} - order.keys())
            order |= dict.fromkeys(near)
            queue += near
        torn = list(order | dict.fromkeys(torn))
    columns = [{torn.index(name) for name in names} for names in reads]
    rows = sorted(range(len(residuals)), key=lambda row: min(columns[row], default=0))
    updates = 0
    filled: set[int] = set()
    for column in range(len(torn)):
        begun = [columns[row] for row in rows if min(columns[row], default=0) <= column]
        filled = filled.union(*begun)
        updates += (len(begun) - column - 1) * (len(filled) - column)
    return torn, [residuals[row] for row in rows], updates
