"""Functions and algorithm sections, run on expressions instead of numbers, which inlines them."""

from __future__ import annotations

import numpy as np
from modelica import ir
from modelica.ir import nodes

from verifier.base.errors import VerifierError
from verifier.ir.algebra import choice
from verifier.ir.blocks import Origin
from verifier.ir.expr import Expr
from verifier.models.modelica.expressions import Context, Expressions
from verifier.models.modelica.flat import placed
from verifier.models.modelica.instances import Definition, Element, binding
from verifier.models.modelica.operators import Value, checked_shape, mapped, same_shape, single, stacked
from verifier.models.modelica.parsing import Node, Path, path_of

_DEEPEST = 32
_REFUSED = {
    ir.When: ("when", "write it with if expressions on time or on the states"),
    ir.Reinit: ("reinit()", "solve up to the event, and start again from there"),
    ir.WhileStatement: ("while", "write a for loop, or state the equation that it solves"),
    ir.Break: ("break", "use if"),
    ir.Return: ("return", "use if"),
    nodes.Assert: ("assert() in an algorithm", "remove it and state it as a check on the results"),
    nodes.CallStatement: ("a call without a result", "remove it"),
}


def unsupported(node: Node) -> VerifierError:
    what, remedy = _REFUSED[type(node)]
    return VerifierError(f"{what} is not supported", remedy)


class Algorithms:
    def __init__(self, origins: dict[int, Origin]) -> None:
        self.expressions = Expressions(self.results)
        self._origins = origins
        self._depth = 0

    def results(self, function: Definition, call: Node, caller: Context) -> list[Value]:
        """One for each output."""
        if any(scope.node.restriction == "external" for scope, _ in function.contents.scopes):
            raise VerifierError(f"the external function {call.name} is not supported", "write it in Modelica")
        if function.node.restriction != "function":
            raise VerifierError(
                f"{call.name} is not a function", "give a record its value where it is declared"
            )
        if self._depth > _DEEPEST:
            raise RecursionError
        elements = {
            name: each for name, each in function.contents.elements.items() if isinstance(each, Element)
        }
        inputs = [name for name, each in elements.items() if each.node.causality == "input"]
        given = dict(zip(inputs, call.args, strict=False)) | dict(call.named)
        if len(given) < len(call.args) + len(call.named) or not given.keys() <= {*inputs}:
            raise VerifierError(
                f"the arguments do not fit {call.name}({', '.join(inputs)})", "correct the call"
            )
        values = {name: self.expressions.value(node, caller) for name, node in given.items()}
        return self._called(function, call.name, elements, values)

    def _called(
        self, function: Definition, called: str, elements: dict[str, Element], given: dict[str, Value]
    ) -> list[Value]:
        inputs = [name for name, each in elements.items() if each.node.causality == "input"]
        spread = [name for name, value in given.items() if value.ndim > len(elements[name].node.dimensions)]
        if spread:  # an array in place of one argument: a call for each element
            same_shape(*(np.empty(len(given[name])) for name in spread))
            calls = (
                given | {name: np.asarray(given[name][at], object) for name in spread}
                for at in range(len(given[spread[0]]))
            )
            return [stacked([self._called(function, called, elements, each)[0] for each in calls])]
        local = dict.fromkeys(elements, np.empty((), object)) | given
        self._depth += 1
        try:
            for name in sorted(elements, key=lambda name: name not in inputs):
                if name in inputs and name not in given and binding(elements[name].layers) is None:
                    raise VerifierError(f"the call of {called} gives no {name}", "add it")
                local[name] = self._declared(elements[name], local, is_given=name in given)
            for scope, _ in function.contents.scopes:
                if scope.node.equations:
                    raise VerifierError(f"the function {called} has equations", "write an algorithm")
                for section in scope.node.algorithms:
                    local = self.run(section, Context(scope, local))
        finally:
            self._depth -= 1
        outputs = [local[name] for name, each in elements.items() if each.node.causality == "output"]
        if not outputs or any(expr is None for value in outputs for expr in value.flat):
            raise VerifierError(
                f"the function {called} may leave an output without a value",
                "assign each output in an algorithm section",
            )
        return outputs

    def _declared(self, element: Element, local: dict[str, Value], *, is_given: bool) -> Value:
        context, value = Context(element.declared_in, local), local[element.node.name]
        if (layer := None if is_given else binding(element.layers)) is not None:
            is_inside = layer.scope.instance is element.declared_in.instance
            with placed(layer.modifier.origin):
                value = self.expressions.value(
                    layer.modifier.value, Context(layer.scope, local if is_inside else {})
                )
        sizes = [
            (value.shape[axis] if axis < value.ndim else 0)
            if isinstance(size, nodes.Colon)
            else self.expressions.whole(self.expressions.value(size, context))
            for axis, size in enumerate(element.node.dimensions)
        ]
        empty = np.empty(checked_shape(sizes), object)
        if not is_given and layer is None:
            return empty
        same_shape(value, empty)
        return value

    def run(self, statements: tuple[Node, ...], context: Context) -> dict[str, Value]:
        """The local values afterwards. Only those can be assigned."""
        local = dict(context.local)
        for statement in statements:
            with placed(self._origins[id(statement)]):
                local = self._step(statement, Context(context.scope, local))
        return local

    def _step(self, node: Node, context: Context) -> dict[str, Value]:
        local = dict(context.local)
        match node:
            case ir.Assign():
                return self._assigned(
                    path_of(node.target), self.expressions.value(node.value, context), context
                )
            case nodes.CallStatement() if node.targets:
                for target, value in self.outputs(node, context):
                    local = self._assigned(target, value, Context(context.scope, local))
                return local
            case ir.IfStatement():
                return self._branched(node.branches, node.otherwise, context)
            case ir.ForStatement():
                for each in self.expressions.each(node.index, node.over, context):
                    local = self.run(
                        node.body, Context(context.scope, local | {node.index: each.local[node.index]})
                    )
                return {
                    name: old if name == node.index else local[name] for name, old in context.local.items()
                }
        raise unsupported(node)

    def outputs(self, node: Node, context: Context) -> list[tuple[Path, Value]]:
        """For `(a, , b) = f(x)`."""
        if len(node.targets) == 1:
            values = [self.expressions.value(node.call, context)]
        else:
            values = self.results(context.scope.definition(node.call.name), node.call, context)
        if len(values) < len(node.targets):
            raise VerifierError(f"{node.call.name} has fewer outputs than that", "name fewer")
        return [
            (path_of(target), value) for target, value in zip(node.targets, values, strict=False) if target
        ]

    def _assigned(self, target: Path, value: Value, context: Context) -> dict[str, Value]:
        (name, subscripts), *rest = target.parts
        if rest or name not in context.local:
            raise VerifierError(
                f"an algorithm cannot assign to {name} here", "assign a variable of this class"
            )
        new = context.local[name].copy()
        places = np.arange(new.size).reshape(new.shape).astype(object)
        places = self.expressions.subscripted(places, subscripts, context)
        same_shape(places, value)
        for at, expr in zip(places.flat, value.flat, strict=True):
            new.flat[at] = expr
        return {**context.local, name: new}

    def _branched(
        self, branches: tuple[Node, ...], otherwise: tuple[Node, ...], context: Context
    ) -> dict[str, Value]:
        if not branches:
            return self.run(otherwise, context)
        condition = single(self.expressions.value(branches[0].condition, context))
        if self.expressions.is_decided(condition):
            if self.expressions.number(condition):
                return self.run(branches[0].body, context)
            return self._branched(branches[1:], otherwise, context)
        then, rest = self.run(branches[0].body, context), self._branched(branches[1:], otherwise, context)

        def either(left: Expr | None, right: Expr | None) -> Expr | None:
            return None if left is None or right is None else choice(condition, left, right)

        return {name: mapped(either, then[name], rest[name]) for name in context.local}
