"""The text of a fused kernel: a model's generated part, between the files of verifier_kernels.fused."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

from verifier.codegen.c_dialect import c_number
from verifier.codegen.c_tables import CTable, c_tables
from verifier.codegen.jacobian import sparse_jacobian
from verifier.codegen.lu_tables import lu_tables, starts_of
from verifier.codegen.routines import ZERO_SLOT, Routines
from verifier.codegen.scalar import scalar_code
from verifier.codegen.simplifying import Simplifier, hoisted, with_rounded_product
from verifier.ir.code import Code, Node, pruned
from verifier.ir.model import Model
from verifier_kernels.ode import Status, control, dips
from verifier_kernels.ode.tableaus import RODAS5P, TSIT5

# A member to each lane of the processor's vectors, one member at a time, or a member to each GPU thread.
Layout: TypeAlias = Literal["lanes", "one lane", "threads"]

WARP = 32  # threads of a GPU that read memory together

# Operations up to which a function is straight code, which runs faster than loops and compiles more slowly.
_MOST_WRITTEN_OUT: dict[Layout, int] = {"lanes": 1200, "one lane": 150, "threads": 400}
# States up to which the hand-written loops are written out too. A GPU's thread then needs no workspace.
_MOST_SMALL_STATES: dict[Layout, int] = {"lanes": 6, "one lane": 0, "threads": 8}
_MOST_UNROLLED_ENTRIES: dict[Layout, int] = {"lanes": 500, "one lane": 0, "threads": 100}  # of an LU
_TIME, _STATE = ZERO_SLOT + 1, ZERO_SLOT + 2  # slots; the parameters follow the states


class CheckedTerms(NamedTuple):
    variables: tuple[int, ...]
    weights: tuple[float, ...] | None = None  # None: a sign check


@dataclass(frozen=True)
class KernelChecks:
    """Finiteness is always checked too."""

    variables: Code
    signs: tuple[CheckedTerms, ...]
    sums: tuple[CheckedTerms, ...]


@dataclass(frozen=True)
class KernelChoice:
    is_stiff: bool
    layout: Layout
    checks: KernelChecks | None = None  # None: it keeps the trajectories
    pivots: bool = False
    compared: Code | None = None  # an overlay's variables, in place of checks
    kept: Code | None = None  # the variables of the trajectories; None: the states


@lru_cache(maxsize=8)
def rate_code(model: Model) -> Code:
    return scalar_code(model, model.rate_exprs)


def kernel_source(model: Model, choice: KernelChoice) -> str:
    with _without_garbage_collection():
        part = _ModelPart(model, choice)
    solver = _stiff_solver(choice, part) if choice.is_stiff else ["tsit5.h"]
    return "\n".join(
        [
            _definitions(part.sizes),
            *map(_hand_written, ["lanes.h", "maths.h", "exponential.h"]),
            _method_constants(choice.is_stiff),
            "// The model's tables.\n",
            c_tables([*part.tables, *part.routines.tables], may_pack=choice.layout != "threads"),
            _hand_written("job.h"),
            "// The model's functions.\n",
            part.routines.text(),
            *map(
                _hand_written, ["stepping.h", *solver, *_watcher(choice), "members.h", "driver.h", "entry.h"]
            ),
        ]
    )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A large model makes millions of nodes. Searching them for cycles would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _stiff_solver(choice: KernelChoice, part: _ModelPart) -> list[str]:
    if choice.pivots:
        return ["pivoted_lu.h", "rodas5p.h"]
    return [*(["dense_lu.h"] if part.sizes["DENSE"] else []), "sparse_lu.h", "rodas5p.h"]


def _watcher(choice: KernelChoice) -> list[str]:
    if choice.compared is not None:
        return ["comparison.h"]
    return ["store.h"] if choice.checks is None else ["sums.h", "checks.h"]


def has_allocated_workspace(model: Model, choice: KernelChoice) -> bool:
    return choice.layout != "threads" or not _is_small(model, choice)


def _is_small(model: Model, choice: KernelChoice) -> bool:
    most = _MOST_SMALL_STATES[choice.layout]
    if len(model.states) > most or choice.pivots or len(rate_code(model).nodes) > 50 * most:
        return False
    if (variables := choice.compared or choice.kept) is not None:
        return len(variables.results) <= 4 * most
    checks = choice.checks
    return checks is None or len(checks.variables.results) + len(checks.signs) + len(checks.sums) <= 4 * most


class _ModelPart:
    def __init__(self, model: Model, choice: KernelChoice) -> None:
        self._states, self._parameters = len(model.states), len(model.parameters)
        self.routines = Routines(_MOST_WRITTEN_OUT[choice.layout])
        self.tables: list[CTable] = []
        self._layout = choice.layout
        self.sizes: dict[str, object] = {
            "STATES": self._states,
            "PARAMETERS": self._parameters,
            "ZERO": ZERO_SLOT,
            "TIME": _TIME,
            "STATE": _STATE,
            "PARAMETER": _STATE + self._states,
            "SMALL_MODEL": int(_is_small(model, choice)),
        }
        if choice.layout != "lanes":
            self.sizes["ONE_LANE"] = 1
        if choice.layout == "threads":
            self.sizes["THREADS"] = 1
            if has_allocated_workspace(model, choice):
                self.sizes["INTERLEAVED"] = WARP
        self._add_rates(rate_code(model), choice.is_stiff)
        if choice.checks is not None:
            self._add_checks(choice.checks)
        elif choice.compared is not None:
            self.sizes["COMPARED"] = len(choice.compared.results)
            slots = self._add_observed(choice.compared)
            self.tables.append(CTable("int", "COMPARED_SLOTS", slots))
        else:
            states = range(self._states)
            kept = choice.kept or Code(tuple(Node("y", entry=entry) for entry in states), tuple(states))
            self.sizes["KEPT"] = len(kept.results)
            self.tables.append(CTable("int", "KEPT_SLOTS", self._add_observed(kept)))

    def _add_rates(self, code: Code, is_stiff: bool) -> None:
        """The slots are the time, the states, the parameters, what is fixed, the rates, and their slopes."""
        builder = Simplifier()
        rates = builder.simplified(code)
        wanted = {"rates": rates}
        if is_stiff:
            jacobian = sparse_jacobian(builder, rates)
            slopes = [slope for row in jacobian.rows for slope in row.values()]
            wanted["rates_and_slopes"] = [*rates, *slopes, *(jacobian.by_time or ())]
            self.sizes |= {"SLOPES": len(slopes), "READS_TIME": int(jacobian.by_time is not None)}
            self._add_elimination([list(row) for row in jacobian.rows])
        fixed, codes = hoisted(builder, list(wanted.values()), self._parameters)
        first_fixed = _STATE + self._states + self._parameters
        first_rate = first_fixed + len(fixed.results)
        first_spare = first_rate + max(map(len, wanted.values()))
        routines = [
            ("prepare", fixed, first_fixed),
            *((*it, first_rate) for it in zip(wanted, codes, strict=True)),
        ]
        slots = [
            self.routines.add(name, self._in_slots(own), range(first, first + len(own.results)), first_spare)
            for name, own, first in routines
        ]
        self.sizes |= {"RATE": first_rate, "SLOPE": first_rate + self._states, "MODEL_SLOTS": max(slots)}

    def _add_elimination(self, pattern: list[list[int]]) -> None:
        sizes, tables = lu_tables(pattern)
        is_few = sizes["FACTOR_ENTRIES"] + len(pattern) <= _MOST_UNROLLED_ENTRIES[self._layout]
        self.sizes |= {**sizes, "FEW_ENTRIES": int(is_few)}
        self.tables += [CTable("position", name, numbers) for name, numbers in tables.items()]

    def _add_observed(self, code: Code) -> list[int]:
        """Returns the variables' slots. They are computed as written, as those of a stored trajectory are."""
        nodes, variables = code
        seen = [node.entry for node in nodes if node.op == "p"]
        renumbered = {Node("p", entry=old): Node("p", entry=new) for new, old in enumerate(seen)}
        nodes = tuple(with_rounded_product(renumbered.get(node, node)) for node in nodes)
        nodes = self._in_slots(Code(nodes, variables)).nodes
        computed = [place for place in dict.fromkeys(variables) if nodes[place].op != "m"]
        first = _STATE + self._states + len(seen)
        targets = range(first, first + len(computed))
        slots = {place: nodes[place].entry for place in variables} | dict(zip(computed, targets, strict=True))
        self.sizes |= {
            "OBSERVED_PARAMETERS": len(seen),
            "OBSERVED_SLOTS": self.routines.add("observe", pruned(nodes, computed), targets, targets.stop),
        }
        self.tables.append(CTable("int", "PARAMETERS_SEEN", seen))
        return [slots[place] for place in variables]

    def _add_checks(self, checks: KernelChecks) -> None:
        slots = self._add_observed(checks.variables)
        every = [CheckedTerms(tuple(range(len(slots)))), *checks.signs, *checks.sums]
        terms = [variable for check in every for variable in check.variables]
        weights = chain(*(check.weights or [1.0] * len(check.variables) for check in every))
        self.sizes |= {"CHECKS": len(every), "SIGNS": len(checks.signs)}
        self.tables += [
            CTable("int", "TERM_STARTS", starts_of([check.variables for check in every])),
            CTable("int", "TERM_VARIABLES", terms),
            CTable("int", "TERM_SLOTS", [slots[variable] for variable in terms]),
            CTable("double", "TERM_WEIGHTS", list(weights)),
        ]

    def _in_slots(self, code: Code) -> Code:
        first = {"t": _TIME, "y": _STATE, "p": _STATE + self._states}
        nodes = (Node("m", entry=first[it.op] + it.entry) if it.op in first else it for it in code.nodes)
        return Code(tuple(nodes), code.results)


def _definitions(values: Mapping[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


@cache
def _hand_written(name: str) -> str:
    return f"// ---- {name}\n" + files("verifier_kernels.fused").joinpath(name).read_text("utf-8")


def _method_constants(is_stiff: bool) -> str:
    """What the engines share, under the names that it has in Python."""
    rules = {
        name: value for module in (control, dips) for name, value in vars(module).items() if name.isupper()
    }
    rules |= {status.name: status.value for status in Status}
    tables = []
    for field, numbers in (RODAS5P if is_stiff else TSIT5)._asdict().items():
        if isinstance(numbers, float):
            rules[field.upper()] = numbers
        else:
            shape = "".join(f"[{length}]" for length in numbers.shape)
            rows = repr(numbers.tolist()).replace("[", "{").replace("]", "}")
            tables.append(f"TABLE double {field.upper()}{shape} = {rows};\n")
    return _definitions({name: c_number(float(value)) for name, value in rules.items()}) + "".join(tables)
