"""From equations to the block that solves them: rearranged, by elimination, or by Newton's method."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.ir.algebra import (
    NAN,
    ZERO,
    is_number,
    linear_form,
    minus,
    negated,
    over,
    substituted,
)
from verifier.ir.blocks import Assignment, Loop, Origin
from verifier.ir.expr import Expr, Name, Number, call, names_in
from verifier.ir.root_finding import eliminated, newton

_MOST_UPDATES = 5_000  # in an elimination, which is written out: 24 dense unknowns, or hundreds in a band
_DEEPEST = 6  # sums in a row: a long recurrence, as along a ladder of resistors, magnifies rounding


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
        """`x = ...` stays as it was written."""
        for side, other in ((self.left, self.right), (self.right, self.left)):
            if isinstance(side, Name) and side.name == name and name not in names_in(other):
                return other
        form = linear_form(self.residual, {name})
        if form is None or is_number(slope := form.get(name, ZERO), 0):
            return None
        rest = form.get(None, ZERO)
        if isinstance(slope, Number):
            return over(rest if slope.value < 0 else negated(rest), Number(abs(slope.value)))
        return call("div", negated(rest), slope)


def block_for(equations: Mapping[str, Equation], guesses: Mapping[str, Expr]) -> Assignment | Loop:
    """`equations` has one for each unknown. An iteration starts from `guesses`, and otherwise from 0."""
    name, first = next(iter(equations.items()))
    if len(equations) == 1 and (solved := first.solved_for(name)) is not None:
        return Assignment(name, solved, first.origin)
    written = tuple(equation.residual for equation in equations.values())
    is_linear = all(linear_form(residual, equations) is not None for residual in written)
    curved = {
        name
        for name in equations
        if not is_linear and any(linear_form(each, {name}) is None for each in written)
    }
    guessed = {name for name in equations if not is_linear and not is_number(guesses.get(name, ZERO), 0)}
    torn, followers, residuals = _torn(equations, lambda name: (name in guessed, name in curved))
    torn, residuals, updates = _banded(torn, residuals)
    if updates > _MOST_UPDATES:
        raise VerifierError(
            f"the algebraic loop of {listed(torn)} is too large",
            "break it with a state",
            path=first.origin.path,
            line=first.origin.line,
        )
    iteration = None
    if is_linear:
        forms = [linear_form(residual, torn) or {} for residual in residuals]
        rows = [[*(form.get(name, ZERO) for name in torn), negated(form.get(None, ZERO))] for form in forms]
        values, is_solved = eliminated(rows)
    else:
        iteration, values, is_solved = newton(torn, residuals, [guesses.get(name, ZERO) for name in torn])
    found = substituted([followers[name] for name in equations], dict(zip(torn, values, strict=True)))
    results = tuple(call("select", is_solved, value, NAN) for value in found)
    return Loop(
        tuple(equations), tuple(each.origin for each in equations.values()), written, iteration, results
    )


def _torn(
    equations: Mapping[str, Equation], merit: Callable[[str], tuple[bool, bool]]
) -> tuple[list[str], dict[str, Expr], list[Expr]]:
    """A few unknowns, all of them in terms of those, and the residuals that are left to decide them.

    The few are those of most `merit`. No follower divides: pivoting decides what is safe to divide by.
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
            solved = equation.solved_for(name) if is_number(slope, 1) or is_number(slope, -1) else None
            if solved is None:
                continue
            depth = max((depths[each] for each in names - {name}), default=0) + (len(names) > 2)
            if depth <= _DEEPEST:
                (followers[name],), depths[name] = substituted([solved], followers), depth
                del unused[key]
                break
        else:
            uses = Counter(name for _, names in unused.values() for name in names)
            left = [name for name in equations if name not in followers]
            torn.append(name := max(left, key=lambda name: (merit(name), uses[name])))
            followers[name], depths[name] = Name(name), 0
    return torn, followers, substituted([equation.residual for equation, _ in unused.values()], followers)


def _banded(torn: list[str], residuals: list[Expr]) -> tuple[list[str], list[Expr], int]:
    """Both in an order that keeps elimination sparse (Cuthill and McKee), and how many entries it changes."""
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
    updates, filled = 0, set[int]()
    for column in range(len(torn)):
        begun = [columns[row] for row in rows if min(columns[row], default=0) <= column]
        filled = filled.union(*begun)
        updates += (len(begun) - column - 1) * (len(filled) - column)
    return torn, [residuals[row] for row in rows], updates
