"""Writes code as the fused kernel's C functions, each of which works in one array of slots, `m`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from verifier.codegen.c_dialect import CTable, LanesDialect, LanesLoopDialect
from verifier.codegen.emission import Writer, indented
from verifier.codegen.rolling import COPY, SUM, WRITTEN_OUT, Batch, Shape, Statement, roll
from verifier.ir.code import Builder, Code, Node, size_of

ZERO_SLOT = 0  # it always holds 0, with which short sums are padded

_OPERATIONS_A_PART = 150  # the compiler's time grows faster than a function does
_MOST_INLINED = 60  # operations in a function that every stage of a step calls


class Routines:
    """The generated functions of one kernel. They share their loops, and the tables that those run over."""

    def __init__(self, most_written_out: int) -> None:
        """A routine with more than `most_written_out` operations is rolled into loops."""
        self._most_written_out = most_written_out
        self.functions: list[str] = []
        self._loops: dict[Shape, str] = {SUM: "weighted_sums"}
        self._positions: list[int] = []
        self._constants: list[float] = []

    @property
    def tables(self) -> list[CTable]:
        positions = CTable("position", "POSITIONS", self._positions)
        return [positions, CTable("double", "CONSTANTS", self._constants)]

    def add(self, name: str, code: Code, first_target: int, first_spare: int) -> int:
        """Adds a function that stores its results from `first_target` on. Returns how many slots it needs."""
        targets = range(first_target, first_target + len(code.results))
        if size_of(code) <= self._most_written_out:
            kind = "FUNCTION" if size_of(code) <= _MOST_INLINED else "MODEL_FUNCTION"
            self._straight_function(kind, name, code, targets)
            return first_spare
        code = _with_a_node_for_each_result(code)
        batches = roll(code, self._most_written_out)
        slots = {place: node.entry for place, node in enumerate(code.nodes) if node.op == "m"}
        slots |= dict(zip(code.results, targets, strict=True))
        needed = _allot_spare_slots(batches, slots, first_spare)
        calls = [call for batch in batches for call in self._calls(code, batch, slots)]
        self._function("LARGE_FUNCTION", name, calls)
        return needed

    def _calls(self, code: Code, batch: Batch, slots: dict[int, int]) -> Iterator[str]:
        shape = batch[0].shape
        if shape == WRITTEN_OUT:
            for part in _in_parts(batch):
                name = f"part{len(self.functions)}"
                targets = [slots[statement.place] for statement in part]
                self._straight_function("MODEL_FUNCTION", name, _code_of(code, part, slots), targets)
                yield f"{name}(m);"
            return
        if shape not in self._loops:
            self._add_loop(batch[0])
        tables = f"POSITIONS + {len(self._positions)}, CONSTANTS + {len(self._constants)}"
        if shape == SUM:
            yield f"weighted_sums(m, {self._add_sums(batch, slots)}, {tables});"
            return
        for statement in batch:
            self._positions += [slots[statement.place], *[slots[place] for place in statement.inputs]]
            self._constants += statement.constants
        yield f"{self._loops[shape]}(m, {len(batch)}, {tables});"

    def _add_sums(self, sums: Sequence[Statement], slots: dict[int, int]) -> int:
        """Adds the sums in fours of similar length, as job.h reads them. Returns the number of fours."""
        rows = sorted(sums, key=lambda statement: -len(statement.inputs))
        rows += [rows[-1]] * (-len(rows) % 4)
        for first in range(0, len(rows), 4):
            four = rows[first : first + 4]
            sources = zip_longest(*([slots[at] for at in row.inputs] for row in four), fillvalue=ZERO_SLOT)
            self._positions += [len(four[0].inputs), *(slots[row.place] for row in four), *chain(*sources)]
            # Adding -0 changes no number, not even the sign of a zero.
            self._constants += chain(*zip_longest(*(row.constants for row in four), fillvalue=-0.0))
        return len(rows) // 4

    def _add_loop(self, example: Statement) -> None:
        """Adds the loop for one shape. A row has its target and inputs in `at`, and its constants in `c`."""
        name = self._loops[example.shape] = f"loop{len(self._loops)}"
        constants, inputs = len(example.constants), len(example.inputs)
        leaves = [f"every(c[{entry}])" for entry in range(constants)]
        leaves += [f"m[at[{entry + 1}]]" for entry in range(inputs)]
        body = Writer(LanesLoopDialect()).lines(example.formula(), ["m[at[0]]"], inputs=leaves)
        loop = [f"for (; rows > 0; rows--, at += {inputs + 1}, c += {constants}) {{", *indented(body), "}"]
        self._function("LARGE_FUNCTION", name, loop, "slot *m, int rows, const position *at, const double *c")

    def _straight_function(self, kind: str, name: str, code: Code, targets: Sequence[int]) -> None:
        lines = Writer(LanesDialect()).lines(code, [f"m[{target}]" for target in targets])
        self._function(kind, name, lines)

    def _function(self, kind: str, name: str, lines: list[str], arguments: str = "slot *m") -> None:
        self.functions.append("\n".join([f"{kind} void {name}({arguments}) {{", *indented(lines), "}\n"]))


def _with_a_node_for_each_result(code: Code) -> Code:
    """Adds a copy for each result that is a leaf, or that is the same node as an earlier result."""
    nodes = list(code.nodes)
    results: dict[int, None] = {}
    for result in code.results:
        if result in results or not nodes[result].args:
            nodes.append(Node(COPY, (result,)))
            result = len(nodes) - 1
        results[result] = None
    return Code(tuple(nodes), tuple(results))


def _allot_spare_slots(batches: Sequence[Batch], slots: dict[int, int], first_spare: int) -> int:
    """Gives a slot to each statement that has none. A slot is used again once its last reader has run."""
    reads = ((number, statement.inputs) for number, batch in enumerate(batches) for statement in batch)
    last_read = {place: number for number, inputs in reads for place in inputs}
    freed: list[list[int]] = [[] for _ in batches]
    free: list[int] = []
    end = first_spare
    for number, batch in enumerate(batches):
        for statement in batch:
            if statement.place not in slots:
                if not free:
                    free.append(end)
                    end += 1
                slots[statement.place] = free.pop()
                freed[last_read[statement.place]].append(slots[statement.place])
        free += reversed(freed[number])
    return end


def _in_parts(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    part: list[Statement] = []
    size = 0
    for statement in statements:
        if size > _OPERATIONS_A_PART:
            yield part
            part, size = [], 0
        part.append(statement)
        size += statement.size
    yield part


def _code_of(code: Code, statements: Sequence[Statement], slots: dict[int, int]) -> Code:
    """Returns code for these statements alone, which reads their inputs from slots."""
    builder = Builder()
    inputs = {place for statement in statements for place in statement.inputs}

    def build(place: int) -> int:
        if place in inputs:
            return builder.add(Node("m", entry=slots[place]))
        node = code.nodes[place]
        return builder.add(node._replace(args=tuple(map(build, node.args))))

    return builder.finish([build(statement.place) for statement in statements])
