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
    """An operation that takes or makes whole tables. They are defined in `verifier.ir.tables`."""

    @property
    def on_arrays(self) -> Callable[..., Any]:
        """Runs the operation, given the array library, the shape of a scalar, and the arguments."""


@dataclass(frozen=True, slots=True)
class Across(Call):
    """An operation across rows. Only the formula of a table holds one."""

    operation: RowOperation

    @classmethod
    def of(cls, operation: RowOperation, *args: Expr) -> Across:
        return cls("across", args, operation)


Expr: TypeAlias = Number | Name | Row | Call

# No model format allows angle brackets in a name, so these cannot clash with a user's names.
TIME = Name("<time>")
STATES = Name("<states>")  # all states as one table, which table blocks read
PARAMETERS = Name("<parameters>")  # all parameters as one table
GIVEN = Name("<given>")  # the value that a user sets


def call(op: str, *args: Expr | float) -> Call:
    return Call(op, tuple(Number(float(arg)) if isinstance(arg, int | float) else arg for arg in args))


def walk(*exprs: Expr) -> Iterator[Expr]:
    """Yields each node once, after its arguments. It does not recurse, so any depth is safe."""
    seen: set[int] = set()
    stack: list[tuple[Expr, bool]] = [(expr, False) for expr in reversed(exprs)]
    while stack:
        node, has_args_done = stack.pop()
        if has_args_done:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            if isinstance(node, Call):
                stack.extend((arg, False) for arg in reversed(node.args))


def names_in(*exprs: Expr) -> set[str]:
    return {node.name for node in walk(*exprs) if isinstance(node, Name | Row)}
