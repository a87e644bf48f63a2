"""Classes with their inheritance and modifiers applied, and the look-up of names in them.

Nothing is evaluated here. A modifier stays with the scope that it was written in, so its names cannot be
taken for others.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from modelica import ir

from verifier.base.errors import VerifierError
from verifier.base.wording import listed, nearest, quoted
from verifier.models.modelica.flat import placed
from verifier.models.modelica.library import ICONS, UNITS, Library
from verifier.models.modelica.parsing import Argument, Modifier, Node

_PREDEFINED = ("Real", "Integer", "Boolean", "String")
_ATTRIBUTES = ("start", "fixed", "min", "max", "nominal", "stateSelect")
_LABELS = ("unit", "displayUnit", "quantity", "unbounded")


class Layer(NamedTuple):
    """One modifier of something. In a list, later ones override earlier ones."""

    modifier: Modifier
    scope: Scope
    picks: tuple[tuple[int, int], ...] = ()  # (index, size): which part of an array's value is meant


def layers_of(name: str, layers: Sequence[Layer]) -> list[Layer]:
    return [
        Layer(argument.modifier, layer.scope, layer.picks)
        for layer in layers
        for argument in layer.modifier.arguments
        if argument.name == name
    ]


def binding(layers: Sequence[Layer]) -> Layer | None:
    return next((layer for layer in reversed(layers) if layer.modifier.value is not None), None)


def picked(layers: Sequence[Layer], picks: tuple[tuple[int, int], ...]) -> list[Layer]:
    """For one element of an array. What is marked `each` goes to it whole."""
    split = []
    for modifier, scope, earlier in layers:
        whole, parted = (tuple(a for a in modifier.arguments if a.each == each) for each in (True, False))
        split.append(Layer(modifier._replace(arguments=parted), scope, earlier + picks))
        split.append(Layer(Modifier(None, whole, modifier.origin), scope, earlier))
    return split


@dataclass(eq=False)
class Definition:
    """A class, where it was found."""

    node: Node
    enclosing: Scope
    layers: Sequence[Layer] = ()

    @cached_property
    def contents(self) -> Instance:
        """For reading its constants and classes, or calling it."""
        return Instance(self, (), None)

    def inner(self, name: str) -> Definition | Element:
        scope = self.contents.scopes[0][0]
        if found := scope.member(name):
            return found
        if scope.node.comment == UNITS:
            return Definition(ir.Class("Real", "predefined"), self.enclosing)
        if scope.node.comment == ICONS:
            return Definition(ir.Class(name, "model"), self.enclosing)
        remedy = "define it in the file"
        if scope.outermost == "Modelica":
            remedy += ": the standard library is not included"
        raise VerifierError(f"{self.node.name} has no {quoted(name)}", remedy)


@dataclass(eq=False)
class Element:
    """A component's declaration, in the instance that has it."""

    node: Node
    scope: Scope  # of its type's name
    layers: Sequence[Layer]
    declared_in: Scope

    @property
    def is_modified(self) -> bool:
        return any(layer.modifier.arguments or layer.modifier.value is not None for layer in self.layers)


@dataclass(eq=False)
class Scope:
    library: Library
    instance: Instance | None = None  # None at the top level
    node: Node = None
    enclosing: Scope | None = None
    names: set[str] = field(default_factory=set)
    found: dict[str, Definition] = field(default_factory=dict)

    @property
    def root(self) -> Scope:
        return self.enclosing.root if self.enclosing else self

    @property
    def outermost(self) -> str:
        return self.enclosing.outermost if self.enclosing and self.enclosing.node else str(self.node.name)

    def member(self, name: str) -> Definition | Element | None:
        """What the class declares or inherits, or has as a file in its folder."""
        if self.instance is not None and name in self.names:
            return self.instance.elements[name]
        if name not in self.found:
            is_predefined = self.node is None and name in _PREDEFINED
            node = ir.Class(name, "predefined") if is_predefined else self.library.find(name, self.node)
            if node is None:
                return None
            self.found[name] = Definition(node, self)
        return self.found[name]

    def find(self, name: str) -> Definition | Element | None:
        if (found := self.member(name)) or self.enclosing is None:
            return found
        for entry in self.node.imports:
            if entry.name == name:
                return self.root.resolve(entry.path)
        packages = [self.root.definition(entry.path) for entry in self.node.imports if entry.wildcard]
        imported = {each for package in packages if (each := package.contents.scopes[0][0].member(name))}
        if len(imported) > 1:
            raise VerifierError(f"{quoted(name)} is in several imported packages", "write its full name")
        if found := next(iter(imported), None) or self.enclosing.find(name):
            return found
        units = next((package for package in packages if package.node.comment == UNITS), None)
        return units.inner(name) if units and name[0].isupper() else None

    def require(self, name: str) -> Definition | Element:
        if (found := self.find(name)) is None:
            raise VerifierError(f"{quoted(name)} is not defined", "declare it, or correct the name")
        return found

    def resolve(self, dotted: str) -> Definition | Element:
        head, *rest = dotted.removeprefix(".").split(".")
        found = (self.root if dotted.startswith(".") else self).require(head)
        for name in rest:
            if not isinstance(found, Definition):
                raise VerifierError(f"{dotted} looks for a class inside a component", "name the class itself")
            found = found.inner(name)
        return found

    def definition(self, dotted: str) -> Definition:
        if not isinstance(found := self.resolve(dotted), Definition):
            raise VerifierError(f"{dotted} is a component, not a class", "name a class")
        return found


class Instance:
    """`name` is its full name in the model: empty for the model itself, and None for a class as such."""

    def __init__(
        self,
        definition: Definition,
        layers: Sequence[Layer],
        name: str | None,
        parent: Instance | None = None,
    ) -> None:
        self.name, self.parent, self.restriction = name, parent, definition.node.restriction
        self.elements: dict[str, Definition | Element] = {}
        self.scopes: list[tuple[Scope, list[Layer]]] = []  # the class, then those that it inherits
        self.base: str | None = None  # for a variable, its predefined type
        self.literals: tuple[str, ...] = ()
        self.layers = [*definition.layers, *layers]
        self.declaration: Node = None
        self.variability, self.causality, self.is_flow = "continuous", "none", False
        given = self.layers
        _check(given, self._inherit(definition, given), definition.node.name)

    def _inherit(self, definition: Definition, layers: list[Layer]) -> Collection[str]:
        """Returns the names that can be modified."""
        node = definition.node
        changes = [layer for layer in layers if layer.modifier.arguments]
        for earlier, its_changes in self.scopes:
            if earlier.node is node and earlier.names and changes == its_changes:
                return earlier.names  # inherited along two paths
        scope = Scope(definition.enclosing.library, self, node, definition.enclosing)
        self.scopes.append((scope, changes))
        self.causality = node.causality if self.causality == "none" else self.causality
        if node.expandable:
            raise VerifierError(
                f"the expandable connector {node.name} is not supported", "declare its variables"
            )
        if node.restriction == "predefined" or node.literals:
            self.base, self.literals, self.layers = (
                "Integer" if node.literals else node.name,
                node.literals,
                layers,
            )
            return (*_ATTRIBUTES, *_LABELS)
        for nested in node.classes:
            new, where, own = _redeclared(nested, scope, layers)
            self._add(scope, nested.name, Definition(new, where, own))
        for new in node.redeclarations:
            origin = new.modification.origin
            argument = Argument(new.name, Modifier(None, (), origin), False, new)
            layers = [Layer(Modifier(None, (argument,), origin), scope), *layers]
        # In the order of the text, which is that of a function's arguments.
        for part in sorted((*node.extends, *node.components), key=lambda part: part.modification.origin[2:]):
            with placed(part.modification.origin):
                if isinstance(part, ir.Component):
                    self._add(scope, part.name, _element(part, scope, layers))
                    continue
                written_in = definition.enclosing if part.modification.is_short else scope
                base = written_in.definition(part.type_name)
                own = [*base.layers, Layer(part.modification, written_in)]
                names = self._inherit(base, [*own, *layers])
            _check(own, names, base.node.name)
            if self.base is not None:
                return names
            scope.names.update(names)
        inherited = scope.names - {each.name for each in node.components}
        _check(layers[: len(node.redeclarations)], inherited, node.name)
        return scope.names

    def _add(self, scope: Scope, name: str, element: Definition | Element) -> None:
        if self.elements.setdefault(name, element) is not element:
            raise VerifierError(f"{name} is declared twice in {self.scopes[0][0].node.name}", "keep one")
        scope.names.add(name)


def _redeclared(node: Node, scope: Scope, layers: Sequence[Layer]) -> tuple[Node, Scope, list[Layer]]:
    """The declaration that holds, its scope, and its modifiers."""
    new, own = node, []
    if isinstance(node, ir.Component):
        own.append(Layer(node.modification, scope))
    for layer in layers:
        for argument in layer.modifier.arguments:
            if argument.name != node.name:
                continue
            if argument.redeclared is None:
                own.append(Layer(argument.modifier, layer.scope, layer.picks))
                continue
            with placed(argument.modifier.origin):
                if not node.replaceable or type(argument.redeclared) is not type(node):
                    raise VerifierError(f"{node.name} cannot be redeclared", "declare it replaceable")
                own = _kept(node, new, own)
            new, scope = argument.redeclared, layer.scope
            if isinstance(new, ir.Component):
                own.append(Layer(new.modification, scope, layer.picks))
    return new, scope, own


def _kept(first: Node, last: Node, layers: list[Layer]) -> list[Layer]:
    """Modifiers outlive a redeclaration, apart from those of a declaration that is not the constraint."""
    if isinstance(last, ir.Class):
        if layers or any(base.modification.is_short and base.modification.arguments for base in last.extends):
            raise VerifierError(
                f"redeclaring the modified class {last.name} is not supported", "remove the modifier"
            )
        return layers
    is_constraint = last is first and not first.constraining
    return [layer for layer in layers if is_constraint or layer.modifier is not last.modification]


def _element(node: Node, scope: Scope, layers: Sequence[Layer]) -> Element:
    new, where, own = _redeclared(node, scope, layers)
    if new is not node and new.dimensions:
        raise VerifierError(f"redeclaring {node.name} with a size is not supported", "leave the size out")
    return Element(replace(node, type_name=new.type_name), where, own, scope)


def _check(layers: Sequence[Layer], names: Collection[str], owner: str) -> None:
    for layer in layers:
        for argument in layer.modifier.arguments:
            if argument.name not in names:
                origin = argument.modifier.origin
                raise VerifierError(
                    f"{owner} has no {quoted(argument.name)} to modify",
                    f"it has {listed(nearest(argument.name, names)) or 'nothing'}",
                    path=origin.path,
                    line=origin.line,
                )
