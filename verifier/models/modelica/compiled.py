"""Systems and kernels that the package has compiled: as models, and as observers of their own."""

from __future__ import annotations

import gc
import hashlib
from collections.abc import Iterator
from functools import cache
from typing import Any

from modelica import ir, sim
from modelica.ir.rewrite import names, substitute
from modelica.lang import unparse_expr

from verifier.base.errors import VerifierError
from verifier.ir.algebra import ZERO, is_number
from verifier.ir.blocks import Assignment, Loop, Origin
from verifier.ir.expr import TIME, Call, Expr, Name, Number, call, names_in, walk
from verifier.ir.loops import Equation, block_for
from verifier.ir.model import Model
from verifier.ir.operations import STEPWISE
from verifier.models.modelica import operators
from verifier.models.modelica.flat import Flat, Requirement, Variable, der, made, placed, refusal
from verifier.models.modelica.lowering import lower
from verifier.models.modelica.observer import PackageObserver
from verifier.models.modelica.operators import scalar, single
from verifier.models.modelica.parsing import Node

_LOAD_THE_FILE = "load the .mo file instead"


def _system_of(source: Any) -> Any:
    """A kernel keeps only its code. The system that it was built from lives on in the package's cache."""
    if isinstance(source, sim.System):
        return source
    if not isinstance(source, sim.Kernel):
        raise VerifierError(f"a {type(source).__name__} is not a model", "give a System or a Kernel")
    code = source.code
    options = {"sensitivity": code.sensitivity, "observed_jacobian": source.observe_jacobian is not None}
    for system in gc.get_objects():
        if type(system) is sim.System and (system.name, system.states) == (code.name, code.states):
            for fold in (False, True):
                try:
                    if sim.emit(system, fold=fold, **options).source == code.source:
                        return system
                except sim.EmitError:
                    continue
    raise VerifierError(f"the system that the kernel {code.name} was built from is gone", "give the system")


def _spellings(system: Any) -> dict[str, str]:
    """Our name for each of the package's, which has `der_x` and `a[1, 2]`."""
    declared = {each.name: each.comment for each in system.variables}

    def spelt(name: str) -> str:
        inner = name.removeprefix("der_")
        is_rate = declared.get(name) == f"derivative of {inner}"
        is_rate |= name in system.aliases and inner != name and (inner in declared or inner in system.aliases)
        return der(spelt(inner)) if is_rate else name.replace(", ", ",")

    return {name: spelt(name) for name in (*declared, *system.aliases)}


def package_observer(source: Any, model: Model) -> PackageObserver:
    """`source` is a kernel, or a system to build one from."""
    system = _system_of(source)
    try:
        kernel = sim.build(system) if source is system else source
    except sim.EmitError as problem:
        raise VerifierError(f"the modelica package cannot build {system.name}: {problem}") from None
    return PackageObserver(kernel, _spellings(system), model)


def load_compiled(source: Any) -> Model:
    system = _system_of(source)
    reader = _Reader(system)
    flat = reader.flat
    blocks = list(reader.blocks())
    if len(system.modes) > 1 and (
        any(isinstance(block, Loop) and block.iteration for block in blocks)
        or not names_in(reader.expr(system.mode.pivot)) <= {*flat.parameters}
    ):
        raise VerifierError(
            f"{system.name} may change its states as it runs, which is not supported", _LOAD_THE_FILE
        )
    flat.equations = list(reader.matched.values())
    reader.freeze_unread()
    digest = hashlib.sha256(repr(system).encode()).hexdigest()
    observer = cache(lambda: package_observer(system, model))
    model: Model = lower(
        flat,
        [reader.names[name] for name in system.states],
        reader.matched,
        blocks,
        path=next((each.origin.path for each in flat.equations if each.origin.path), None),
        digest=digest,
        fingerprint=digest,
        variables=list(dict.fromkeys((*reader.names.values(), *reader.matched))),
        workspace=lambda t, y, p: observer().workspace(t, y, p),
    )
    return model


class _Reader:
    def __init__(self, system: Any) -> None:
        self._system, self.names = system, _spellings(system)
        self.flat = flat = Flat(system.name)
        self.matched: dict[str, Equation] = {}
        if system.whens:
            condition = unparse_expr(system.whens[0].branches[0].condition)
            raise VerifierError(f"when is not supported (when {condition})", "write it with if expressions")
        # Inputs come last, so that the parameters before them are the package's.
        for each in sorted(
            system.variables, key=lambda each: each.causality == "input" and not each.is_constant
        ):
            flat.variables[self.names[each.name]] = self._variable(each)
        flat.variables |= {self.names[name]: Variable(Origin(name), "unknown") for name in system.aliases}
        flat.initial = [self._equation(each, "the compiler") for each in system.initial_equations]
        for each in system.asserts:
            origin = _origin(f"assert({unparse_expr(each.condition)})", each.span, "the compiler")
            if not names_in(holds := self.expr(each.condition)) <= {*flat.parameters} or each.level:
                raise refusal(origin, "assert() on variables, or with a level, is not supported", "remove it")
            flat.requirements.append(Requirement(holds, origin))

    def _variable(self, each: Any) -> Variable:
        name = self.names[each.name]
        if each.variability == "discrete" or each.base_type == "String":
            raise VerifierError(
                f"the discrete variable {name} is not supported", "make it a state or a parameter"
            )
        is_parameter = each.is_constant or each.causality == "input"
        # The package may have used an Integer or a Boolean for a size or a branch, and does not say.
        is_baked = each.variability == "constant" or (each.is_constant and each.base_type != "Real")
        value = None
        if each.binding is not None:
            value = self._equation(ir.Equal(ir.Ref((each.name,)), each.binding), "its declaration")
        for key, op, limit in (("min", "ge", each.minimum), ("max", "le", each.maximum)):
            if limit is not None and is_parameter:
                holds = call(op, Name(name), self.expr(limit))
                self.flat.requirements.append(Requirement(holds, Origin(f"the {key} of {name}")))
        low = None if each.minimum is None else self.expr(each.minimum)
        return Variable(
            Origin(name),
            "constant" if is_baked else "parameter" if is_parameter else "unknown",
            each.base_type == "Real",
            value,
            None if each.start is None else self.expr(each.start),
            is_parameter if each.fixed is None else each.fixed,
            is_non_negative=isinstance(low, Number) and low.value >= 0,
        )

    def blocks(self) -> Iterator[Assignment | Loop]:
        """In the package's order, then its aliases."""
        guesses = self.flat.guesses
        for block in self._system.blocks:
            maker = "connect(), a declaration" + (
                " or index reduction" if self._system.index > 1 else " or an algorithm"
            )
            found = [self._equation(each, maker) for each in block.equations]
            found += [
                self._equation(ir.Equal(ir.Ref((name,)), value), "tearing a loop")
                for name, value in block.torn
            ]
            equations = dict(zip((self.names[name] for name in block.solved), found, strict=True))
            self.matched |= equations
            ours = block_for(equations, guesses)
            # The package's arrangement gives its kernel's bits, but it takes `x + floor(x)` to be linear.
            is_sound = isinstance(ours, Assignment) and block.assignment is not None
            yield (
                Assignment(ours.outputs[0], self.expr(block.assignment), found[0].origin)
                if is_sound
                else ours
            )
        rates = {f"der_{state}": ir.Ref((rate,)) for state, rate in self._system.derivative.items()}
        for name, value in (rates | dict(self._system.aliases)).items():
            ours_name = self.names.setdefault(name, der(self.names.get(name[4:], "")))
            if ours_name in self.matched or (name in self._system and name not in self._system.aliases):
                continue
            self.matched[ours_name] = equation = self._equation(
                ir.Equal(ir.Ref((name,)), value), "alias elimination"
            )
            self._check_alias(equation)
            yield Assignment(ours_name, equation.right, equation.origin)

    def freeze_unread(self) -> None:
        """A parameter that no equation reads may have chosen the equations, so it cannot be set."""
        variables = self.flat.variables
        read = {name for each in (*self.flat.equations, *self.flat.initial) for name in each.names}
        pending = [name for name, each in variables.items() if name in read or each.kind == "unknown"]
        while pending:
            each = variables[pending.pop()]
            found = names_in(each.start or ZERO, each.value.right if each.value else ZERO) - read
            read |= found
            pending += found & variables.keys()
        for name, each in variables.items():
            if each.kind == "parameter" and name not in read:
                variables[name] = each._replace(kind="constant")

    def _check_alias(self, equation: Equation) -> None:
        """The package takes `y = if x > 1 then a else b` for an alias, and puts 0.0 in place of x."""
        constants = {*self.flat.parameters}
        for node in walk(equation.right):
            is_test = isinstance(node, Call) and node.op in STEPWISE and node.op not in ("and", "or", "not")
            if (
                isinstance(node, Call)
                and is_test
                and (names_in(node) <= constants or is_number(node.args[0], 0))
            ):
                raise VerifierError(
                    f"the modelica package may have lost a variable from {equation.origin.text}",
                    _LOAD_THE_FILE,
                )

    def _equation(self, node: Node, maker: str) -> Equation:
        ours = {name: ir.Ref((self.names[name],)) for name in _read_by(node) if name in self.names}
        text = " = ".join(unparse_expr(substitute(side, ours)) for side in (node.lhs, node.rhs))
        with placed(origin := _origin(text, node.span, maker)):
            return Equation(self.expr(node.lhs), self.expr(node.rhs), origin)

    def expr(self, node: Node) -> Expr:
        match node:
            case ir.Ref() if node.name in self.names or node.name == "time":
                return Name(self.names[node.name]) if node.name in self.names else TIME
            case ir.RealLiteral() | ir.IntLiteral() | ir.BoolLiteral():
                return Number(float(node.value))
            case ir.Unary():
                return single(operators.unary(node.op, scalar(self.expr(node.operand))))
            case ir.Binary():
                return single(
                    operators.binary(node.op, scalar(self.expr(node.lhs)), scalar(self.expr(node.rhs)))
                )
            case ir.IfExpr():
                return call("select", *map(self.expr, (node.condition, node.then, node.otherwise)))
            case ir.Call() if not node.named:
                operators.refuse_by_name(node.name)
                return single(
                    operators.built_in(node.name, [scalar(self.expr(arg)) for arg in node.args], lambda _: -1)
                )
        raise VerifierError(f"the modelica package left {unparse_expr(node)} unresolved", _LOAD_THE_FILE)


def _read_by(equation: Node) -> set[str]:
    return {*names(equation.lhs), *names(equation.rhs)}


def _origin(text: str, span: Any, maker: str) -> Origin:
    return made(text, maker, Origin("")) if span is None else Origin(text, span.file, span.line, span.column)
