"""Writes straight-line code as statements of Python or C.

Emitted code is made of operators, numbers and indices alone: no text from a model reaches it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from verifier.ir.code import Code, Node, Rounds
from verifier.ir.operations import ARITHMETIC, COMPARISONS, LOGICAL

_PART_SIZE = 120  # operations in a function: the compilers' time grows faster than a function does
_DEEPEST = 12  # levels of nesting in one expression


class Dialect(Protocol):
    comment_mark: str

    def number(self, value: float) -> str: ...

    def operation(self, op: str, args: Sequence[str], all_constant: bool) -> str: ...

    def assign(self, target: str, value: str, *, new: bool = False) -> str: ...

    def loop(self, limit: int, before: list[str], stop: str, moves: Sequence[tuple[str, str]]) -> list[str]:
        """Repeats up to `limit` times: run `before`, leave if `stop` is not 0, and assign the `moves`."""


def operator_forms(to_number: str, zero: str) -> dict[str, str]:
    """Returns a template for each operator that C and Python share. `to_number` makes a truth 1 or 0."""
    return {
        **{op: f"({{}} {sign} {{}})" for op, sign in ARITHMETIC.items()},
        **{op: f"{to_number}({{}} {sign} {{}})" for op, sign in COMPARISONS.items()},
        **{op: f"{to_number}(({{}} != {zero}) {sign} ({{}} != {zero}))" for op, sign in LOGICAL.items()},
        "not": f"{to_number}({{}} == {zero})",
        "neg": "(-{})",
    }


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Section(NamedTuple):
    """Code whose results are assigned to `targets`. A leaf is written as `t`, or like `y[3]`."""

    heading: str
    code: Code
    targets: Sequence[str]


class StatementGroup(NamedTuple):
    """Statements that must stay in one function."""

    lines: list[str]
    size: int  # in operations


class _Text(NamedTuple):
    """A value as an expression, with its depth of nesting and its number of operations."""

    text: str
    depth: int = 0
    size: int = 0


def parts(sections: Iterable[Section], dialect: Dialect) -> tuple[list[list[str]], int]:
    """Returns the bodies of functions, each small enough to compile quickly, and the length of an array `s`.

    The functions are to be called in order, and share that array.
    """
    writer = Writer(dialect)
    bodies: list[list[str]] = []
    room = 0
    for section in sections:
        heading = [f"{dialect.comment_mark} {section.heading}"]
        for lines, size in writer.groups(section.code, section.targets):
            if size > room:
                bodies.append([])
                room = _PART_SIZE
            bodies[-1] += [*heading, *lines]
            heading = []
            room -= size
    return bodies, max(writer.scratch, 1)


class Writer:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._locals = 0
        self._kept = 0  # entries of `s` that the present code uses
        self.scratch = 0  # the most that any code has used

    def groups(self, code: Code, targets: Sequence[str]) -> Iterator[StatementGroup]:
        """Small code is one group. The groups of larger code pass their values on in `s`."""
        size = _count_operations(code) + len(targets)
        if size <= _PART_SIZE:
            yield StatementGroup(self.lines(code, targets), size)
        else:
            self._kept = 0
            yield from self._statements(code, targets, inputs=(), new=False, shared=True)

    def lines(
        self, code: Code, targets: Sequence[str], *, inputs: Sequence[str] = (), new: bool = False
    ) -> list[str]:
        """Writes the body of one function. `inputs` spell the leaves "in"; `new` declares the targets."""
        groups = self._statements(code, targets, inputs, new=new, shared=False)
        return [line for group in groups for line in group.lines]

    def _statements(
        self, code: Code, targets: Sequence[str], inputs: Sequence[str], *, new: bool, shared: bool
    ) -> Iterator[StatementGroup]:
        """A value that is read once is written in place. With `shared`, the others are kept in `s`."""
        uses = Counter([*code.results, *(arg for node in code.nodes for arg in node.args)])
        texts: list[_Text] = []
        carried: dict[int, list[str]] = {}  # by the place of an iteration
        for place, node in enumerate(code.nodes):
            args = [texts[arg] for arg in node.args]
            if not args:
                texts.append(_Text(self._leaf(node, inputs)))
            elif node.rounds is not None:
                carried[place] = [self._variable(shared) for _ in range(node.rounds.carried)]
                yield self._iteration(node.rounds, args, carried[place], shared)
                texts.append(_Text(""))
            elif node.op == "carried":
                texts.append(_Text(carried[node.args[0]][node.entry]))
            else:
                all_constant = all(code.nodes[arg].op == "const" for arg in node.args)
                text = self._dialect.operation(node.op, [arg.text for arg in args], all_constant)
                depth, size = max(arg.depth for arg in args) + 1, sum(arg.size for arg in args) + 1
                if uses[place] == 1 and depth <= _DEEPEST and size < _PART_SIZE // 2:
                    texts.append(_Text(text, depth, size))
                else:
                    texts.append(_Text(name := self._variable(shared)))
                    yield StatementGroup([self._dialect.assign(name, text, new=not shared)], size)
        for target, result in zip(targets, code.results, strict=True):
            value = texts[result]
            yield StatementGroup([self._dialect.assign(target, value.text, new=new)], value.size + 1)

    def _iteration(
        self, rounds: Rounds, args: list[_Text], carried: list[str], shared: bool
    ) -> StatementGroup:
        assign = self._dialect.assign
        starts, given = args[: rounds.carried], args[rounds.carried :]
        fixed = [self._variable() for _ in given]
        lines = [assign(name, arg.text, new=not shared) for name, arg in zip(carried, starts, strict=True)]
        lines += [assign(name, arg.text, new=True) for name, arg in zip(fixed, given, strict=True)]
        stop, *following = (self._variable() for _ in rounds.code.results)
        body = self.lines(rounds.code, [stop, *following], inputs=[*carried, *fixed], new=True)
        lines += self._dialect.loop(rounds.limit, body, stop, list(zip(carried, following, strict=True)))
        return StatementGroup(lines, sum(arg.size for arg in args) + _count_operations(rounds.code))

    def _variable(self, shared: bool = False) -> str:
        if not shared:
            self._locals += 1
            return f"v{self._locals}"
        self._kept += 1
        self.scratch = max(self.scratch, self._kept)
        return f"s[{self._kept - 1}]"

    def _leaf(self, node: Node, inputs: Sequence[str]) -> str:
        if node.op == "const":
            return self._dialect.number(node.value)
        if node.op == "in":
            return inputs[node.entry]
        return "t" if node.op == "t" else f"{node.op}[{node.entry}]"


def _count_operations(code: Code) -> int:
    inner = sum(_count_operations(node.rounds.code) for node in code.nodes if node.rounds)
    return inner + sum(1 for node in code.nodes if node.args and not node.rounds)
