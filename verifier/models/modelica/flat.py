"""A model as scalar variables and equations, before anything says which equation gives which variable."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from verifier.base.errors import VerifierError, place
from verifier.ir.algebra import ONE, ZERO, derivatives, is_number, linear_form, negated, times
from verifier.ir.blocks import Origin
from verifier.ir.expr import TIME, Call, Expr, Name, names_in, walk
from verifier.ir.loops import Equation
from verifier.ir.operations import STEPWISE


class Variable(NamedTuple):
    origin: Origin
    kind: Literal["unknown", "parameter", "constant"]  # an input is a parameter
    is_real: bool = True
    value: Equation | None = None  # of a parameter or constant
    start: Expr | None = None
    fixed: bool = False
    preference: int = 0  # as a state: from -2 to 2
    is_non_negative: bool = False

    @property
    def is_pinned(self) -> bool:
        """Whether it must begin at its start value. For a discrete variable, `fixed` is about `pre()`."""
        return self.kind == "unknown" and self.fixed and self.is_real


class Requirement(NamedTuple):
    """A condition on the parameters."""

    holds: Expr
    origin: Origin


@dataclass
class Flat:
    name: str
    variables: dict[str, Variable] = field(default_factory=dict)
    equations: list[Equation] = field(default_factory=list)
    initial: list[Equation] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    structural: dict[str, float] = field(default_factory=dict)  # parameters that decided sizes or equations

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name, variable in self.variables.items() if variable.kind != "unknown")

    @property
    def starts(self) -> dict[str, Expr]:
        return {name: each.start for name, each in self.variables.items() if each.start is not None}

    @property
    def guesses(self) -> dict[str, Expr]:
        """A variable without a start value takes that of another name for it."""
        starts = self.starts
        return {name: times(sign, starts[source]) for name, (source, sign) in self.aliases_of(starts).items()}

    def aliases_of(self, sources: Iterable[str]) -> dict[str, tuple[str, Expr]]:
        """The sources, and each variable that equals one but for a sign, with that source and 1 or -1."""
        links: dict[str, list[tuple[str, Expr]]] = {}
        constants = {*self.parameters, TIME.name}
        for equation in self.equations:
            if len(names := equation.names) == 2 and names.isdisjoint(constants):
                form = linear_form(equation.residual, names) or {}
                one, other = sorted(names)
                slopes = [form.get(name, ZERO) for name in (one, other)]
                if is_number(form.get(None, ZERO), 0) and all(
                    is_number(x, 1) or is_number(x, -1) for x in slopes
                ):
                    links.setdefault(one, []).append((other, sign := negated(times(*slopes))))
                    links.setdefault(other, []).append((one, sign))
        found: dict[str, tuple[str, Expr]] = {name: (name, ONE) for name in sources}
        queue = deque(found)
        while queue:
            source, sign = found[name := queue.popleft()]
            for other, flip in links.get(name, ()):
                if other not in found:
                    found[other] = source, times(sign, flip)
                    queue.append(other)
        return found


def der(name: str) -> str:
    return f"der({name})"


def integral(name: str) -> str | None:
    return name[4:-1] if name.startswith("der(") else None


def underived(name: str) -> str:
    while inner := integral(name):
        name = inner
    return name


def time_derivatives(exprs: Sequence[Expr], constants: Collection[str]) -> list[Expr]:
    """Refuses what may jump: its derivative has an impulse, without which the states would be wrong."""
    for node in walk(*exprs):
        if isinstance(node, Call) and node.op in (*STEPWISE, "rem", "select"):
            read = names_in(node.args[0] if node.op == "select" else node)
            if any(name not in constants for name in read):
                raise VerifierError(
                    "this must be differentiated, and it may jump",
                    "write it with min, max or smooth functions",
                )
    slopes: dict[str, Expr] = {name: Name(der(name)) for name in names_in(*exprs) if name not in constants}
    return derivatives(exprs, slopes | {TIME.name: ONE})


def made(text: str, maker: str, source: Origin) -> Origin:
    """For an equation that nobody wrote."""
    where = f" at {place(source.path, source.line)}" if source.path and source.line else ""
    return Origin(f"{text}, made by {maker}{where}", source.path)


def refusal(origin: Origin, cause: str, remedy: str) -> VerifierError:
    return VerifierError(cause, remedy, path=origin.path, line=origin.line)


@contextmanager
def placed(origin: Origin) -> Iterator[None]:
    try:
        yield
    except VerifierError as error:
        raise error.at(origin.path, origin.line) from None
