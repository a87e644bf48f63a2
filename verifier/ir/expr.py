"""Scalar expressions. Every value is a double: a condition is 1 or 0, and anything but 0 is true."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias


@dataclass(frozen=True, slots=True)
class Number:
    value: float


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table's output."""

    name: str
    index: int


@dataclass(frozen=True, slots=True)
class Call:
    op: str  # a key of verifier.ir.operations.OPERATIONS
    args: tuple[Expr, ...]


class RowOperation(Protocol):
    """What takes or makes whole tables. `verifier.ir.tables` has these."""

    @property
    def on_arrays(self) -> Callable[..., Any]:
        """Takes `xp`, the shape of a scalar, and the arguments."""


@dataclass(frozen=True, slots=True)
class Across(Call):
    """An operation across rows. Only the formula of a table holds one."""

    operation: RowOperation

    @classmethod
    def of(cls, operation: RowOperation, *args: Expr) -> Across:
        return cls("across", args, operation)


Expr: TypeAlias = Number | Name | Row | Call

# No format allows these characters in a name.
TIME = Name("<time>")
STATES = Name("<states>")  # all of them as one table, for table blocks
PARAMETERS = Name("<parameters>")  # likewise
GIVEN = Name("<given>")  # the value that a user sets


def call(op: str, *args: Expr | float) -> Call:
    return Call(op, tuple(Number(float(arg)) if isinstance(arg, int | float) else arg for arg in args))


def walk(*exprs: Expr) -> Iterator[Expr]:
    """Each node once, after its arguments. Shared nodes stay shared, and depth costs no recursion."""
    seen: set[int] = set()
    stack: list[tuple[Expr, bool]] = [(expr, False) for expr in reversed(exprs)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            if isinstance(node, Call):
                stack.extend((arg, False) for arg in reversed(node.args))


def names_in(*exprs: Expr) -> set[str]:
    return {node.name for node in walk(*exprs) if isinstance(node, Name | Row)}
