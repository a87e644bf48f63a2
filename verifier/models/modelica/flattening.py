"""From a class to its scalar variables and equations. Whatever is not lowered is refused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from modelica import ir
from modelica.ir import nodes

from verifier.base.errors import VerifierError
from verifier.ir.algebra import ZERO
from verifier.ir.blocks import Origin
from verifier.ir.expr import Expr, Name, Number, call
from verifier.ir.loops import Equation
from verifier.models.modelica.algorithms import Algorithms, unsupported
from verifier.models.modelica.branches import merged_branches
from verifier.models.modelica.connections import Connections, End
from verifier.models.modelica.expressions import Context
from verifier.models.modelica.flat import Flat, Requirement, Variable, placed
from verifier.models.modelica.instances import Element, Instance, Scope, binding, layers_of
from verifier.models.modelica.library import Library
from verifier.models.modelica.operators import Value, refuse_by_name, same_shape, single
from verifier.models.modelica.parsing import Node, Path, path_of


def flatten(library: Library, name: str) -> Flat:
    flattener = _Flattener(library, name)
    flattener.add(
        Instance(Scope(library).definition(".".join((*library.within, name))), (), ""), is_input=False
    )
    flat = flattener.flat
    flat.equations += flattener.connections.equations(flattener.flows)
    return flat


class _Flattener:
    def __init__(self, library: Library, name: str) -> None:
        self._origins = library.origins
        self._algorithms = Algorithms(library.origins)
        self._expressions = self._algorithms.expressions
        self._undecided: list[Expr] = []  # the conditions of the if-equations that we are in
        self.flat = Flat(name, structural=self._expressions.structural)
        self.connections = Connections()
        self.flows: list[tuple[str, Origin]] = []

    def add(self, instance: Instance, *, is_input: bool) -> None:
        for part in self._parts(instance):
            is_open = is_input or (part.causality == "input" and _is_public(instance))
            with placed(part.declaration.modification.origin):
                if part.declaration.connector == "stream":
                    raise VerifierError(
                        f"the stream variable {part.name} is not supported", "write the mixing out"
                    )
                if part.base is not None:
                    self._add_variable(part, is_input=is_open)
                else:
                    self.add(part, is_input=is_open)
        for scope, _ in reversed(instance.scopes):
            node, context = scope.node, Context(scope)
            self.flat.equations += self._equations(node.equations, context)
            self.flat.initial += self._equations(node.initial_equations, context)
            for sections, kept in (
                (node.algorithms, self.flat.equations),
                (node.initial_algorithms, self.flat.initial),
            ):
                kept += (equation for section in sections for equation in self._algorithm(section, context))

    def _parts(self, instance: Instance) -> Iterator[Instance]:
        for element in instance.elements.values():
            if isinstance(element, Element):
                found = self._expressions.component(element)
                yield from () if found is None or element.node.scoping == "outer" else found.flat

    def _add_variable(self, variable: Instance, *, is_input: bool) -> None:
        name, declared = str(variable.name), variable.declaration.modification.origin
        layer = binding(variable.layers)
        is_constant = variable.variability in ("parameter", "constant")
        if variable.base == "String" and is_constant:
            return  # reading one is refused
        if variable.base == "String" or (variable.variability == "discrete" and variable.base == "Real"):
            raise VerifierError(
                f"the discrete variable {name} is not supported", "make it a state or a parameter"
            )
        value = None
        if layer is not None:
            origin = layer.modifier.origin._replace(text=f"{name} = {layer.modifier.origin.text}")
            value = Equation(Name(name), self._expressions.bound(layer), origin)
            if not is_constant:
                self.flat.equations.append(value)
            elif not self._expressions.is_constant(value.right):
                raise VerifierError(f"the parameter {name} has a value that varies", "make it a variable")
        is_parameter = is_constant or (is_input and value is None)
        start, low, high, fixed, preference = (
            self._attribute(variable, key) for key in ("start", "min", "max", "fixed", "stateSelect")
        )
        for key, op, limit in (("min", "ge", low), ("max", "le", high)):
            if limit is not None and is_parameter:
                text = f"the {key} of {name}"
                self.flat.requirements.append(
                    Requirement(call(op, Name(name), limit), declared._replace(text=text))
                )
        if is_parameter and (variable.base == "Boolean" or variable.literals):
            first, last = (1, len(variable.literals)) if variable.literals else (0, 1)
            holds = call("and", call("ge", Name(name), first), call("le", Name(name), last))
            text = f"{first} <= {name} <= {last}"
            self.flat.requirements.append(Requirement(holds, declared._replace(text=text)))
        if variable.is_flow:
            self.flows.append((name, declared))
        self.flat.variables[name] = Variable(
            declared._replace(text=name),
            "constant" if variable.variability == "constant" else "parameter" if is_parameter else "unknown",
            variable.base == "Real",
            value if is_constant else None,
            start,
            is_parameter
            if fixed is None or (is_parameter and not is_constant)
            else bool(self._expressions.number(fixed)),
            0 if preference is None else int(self._expressions.number(preference)) - 3,
            isinstance(low, Number) and low.value >= 0,
        )

    def _attribute(self, variable: Instance, key: str) -> Expr | None:
        if (layer := binding(layers_of(key, variable.layers))) is None:
            return None
        if not self._expressions.is_constant(expr := self._expressions.bound(layer)):
            raise VerifierError(f"the {key} of {variable.name} varies", "write it in parameters")
        return expr

    def _equations(self, written: Sequence[Node], context: Context) -> list[Equation]:
        found: list[Equation] = []
        for node in written:
            with placed(origin := self._origins[id(node)]):
                found += self._equation(node, context, _within(origin, context))
        return found

    def _equation(self, node: Node, context: Context, origin: Origin) -> list[Equation]:
        value = self._expressions.value
        match node:
            case ir.Equal():
                return _equal(value(node.lhs, context), value(node.rhs, context), origin)
            case nodes.CallEquation() if node.targets:
                pairs = self._algorithms.outputs(node, context)
                return [each for path, right in pairs for each in _equal(value(path, context), right, origin)]
            case nodes.CallEquation():
                refuse_by_name(node.call.name)
                raise VerifierError(f"the call of {node.call.name} has no result", "remove it")
            case ir.ForEquation():
                inner = self._expressions.each(node.index, node.over, context)
                return [equation for each in inner for equation in self._equations(node.body, each)]
            case ir.IfEquation():
                return self._branches(node.branches, node.otherwise, context)
            case ir.Connect():
                self._connect(node, context, origin)
            case nodes.Assert():
                holds = single(value(node.condition, context))
                holds = call("or", holds, *(call("not", each) for each in self._undecided), ZERO)
                if not self._expressions.is_constant(holds) or node.level is not None:
                    raise VerifierError(
                        "assert() on variables, or with a level, is not supported",
                        "remove it and state it as a check on the results",
                    )
                self.flat.requirements.append(Requirement(holds, origin))
            case _:
                raise unsupported(node)
        return []

    def _branches(
        self, branches: Sequence[Node], otherwise: Sequence[Node], context: Context
    ) -> list[Equation]:
        """A condition on parameters stays open if both branches give the same variables."""
        if not branches:
            return self._equations(otherwise, context)
        condition = single(self._expressions.value(branches[0].condition, context))
        is_constant = self._expressions.is_constant(condition)
        if not self._expressions.is_decided(condition):
            depth, required = len(self._undecided), len(self.flat.requirements)
            try:
                self._undecided.append(condition)
                then = self._equations(branches[0].body, context)
                self._undecided[-1] = call("not", condition)
                return merged_branches(
                    condition, then, self._branches(branches[1:], otherwise, context), is_constant
                )
            except VerifierError:
                if not is_constant:
                    raise
                del self.flat.requirements[required:]
            finally:
                del self._undecided[depth:]
        if self._expressions.number(condition):
            return self._equations(branches[0].body, context)
        return self._branches(branches[1:], otherwise, context)

    def _connect(self, node: Node, context: Context, origin: Origin) -> None:
        if self._undecided:
            raise VerifierError("connect() is under a condition that varies", "write the equations out")
        (left, left_is_outside), (right, right_is_outside) = (
            self._end(end, context) for end in (node.a, node.b)
        )
        if left is None or right is None:
            return
        same_shape(left, right)
        for pair in zip(left.flat, right.flat, strict=True):
            for one, other in self._joined(*pair):
                names = str(one.name), str(other.name)
                if one.variability in ("parameter", "constant"):
                    self.flat.requirements.append(Requirement(call("eq", *map(Name, names)), origin))
                else:
                    ends = End(names[0], left_is_outside), End(names[1], right_is_outside)
                    self.connections.join(*ends, one.is_flow, origin)

    def _end(self, path: Path, context: Context) -> tuple[Value | None, bool]:
        name = ".".join(part for part, _ in path.parts)
        element = context.scope.require(path.parts[0][0])
        if isinstance(element, Element):
            found = self._expressions.instances(element, path, context)
            is_outside = element.scope.definition(element.node.type_name).node.restriction == "connector"
            if is_outside and element.node.scoping == "outer":
                raise VerifierError(f"connecting the outer connector {name} is not supported", "pass it down")
            if found is None or all(each.restriction == "connector" for each in found.flat):
                return found, is_outside
        raise VerifierError(f"{name} is not a connector", "write an equation")

    def _joined(self, left: Instance, right: Instance) -> Iterator[tuple[Instance, Instance]]:
        lefts, rights = (
            {str(part.name).removeprefix(str(whole.name)): part for part in self._parts(whole)}
            for whole in (left, right)
        )
        kinds = {
            (each.base, each.is_flow, each.variability in ("parameter", "constant")) for each in (left, right)
        }
        if lefts.keys() != rights.keys() or len(kinds) > 1:
            raise VerifierError(f"{left.name} and {right.name} do not match", "connect like with like")
        if left.base is not None:
            yield left, right
        for key, part in lefts.items():
            yield from self._joined(part, rights[key])

    def _algorithm(self, section: tuple[Node, ...], context: Context) -> Iterator[Equation]:
        last = dict(_targets(section))
        with placed(self._origins[id(section[0])] if section else Origin("")):
            targets = {name: self._expressions.value(Path(((name, ()),)), context) for name in last}
        unset = {name: np.empty(target.shape, object) for name, target in targets.items()}
        values = self._algorithms.run(section, context.with_values(unset))
        for name, target in targets.items():
            origin = _within(self._origins[id(last[name])], context)
            with placed(origin):
                value = self._expressions.value(Path(((name, ()),)), context.with_values(values))
            yield from _equal(target, value, origin)


def _is_public(instance: Instance) -> bool:
    """The model itself, or a connector or record of it: an input there comes from outside."""
    parent = instance.parent
    return parent is None or (instance.restriction in ("connector", "record") and _is_public(parent))


def _targets(statements: Sequence[Node]) -> Iterator[tuple[str, Node]]:
    for node in statements:
        for target in getattr(node, "targets", None) or [getattr(node, "target", None)]:
            if target is not None and len((path := path_of(target)).parts) == 1:
                yield path.parts[0][0], node
        for branch in (node, *getattr(node, "branches", ())):
            yield from _targets(getattr(branch, "body", ()))
        yield from _targets(getattr(node, "otherwise", ()))


def _within(origin: Origin, context: Context) -> Origin:
    indices = ((name, single(value)) for name, value in context.local.items())
    notes = [f"{name} = {index.value:g}" for name, index in indices if isinstance(index, Number)]
    if context.scope.instance and context.scope.instance.name:
        notes.insert(0, f"in {context.scope.instance.name}")
    return origin._replace(text=f"{origin.text} ({', '.join(notes)})") if notes else origin


def _equal(left: Value, right: Value, origin: Origin) -> list[Equation]:
    same_shape(left, right)
    return [Equation(*pair, origin) for pair in zip(left.flat, right.flat, strict=True)]
