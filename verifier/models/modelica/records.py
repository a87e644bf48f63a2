"""A value for a whole record, as a value for each of its fields."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from modelica import ir

from verifier.base.errors import VerifierError
from verifier.ir.blocks import Origin
from verifier.models.modelica.instances import Element, Instance, Layer, Scope, binding
from verifier.models.modelica.parsing import Argument, Modifier, Node, Path, valued


class RecordField(NamedTuple):
    """Of what a record's constructor gives."""

    call: Node
    path: Path


def bind_fields(record: Instance) -> None:
    """Hands the value of `record`, if it has one, down to its fields."""
    if record.base is not None or (layer := binding(record.layers)) is None:
        return
    name = record.name or record.declaration.name
    if record.restriction != "record":
        raise VerifierError(f"a value for the whole of {name} is not supported", "give modifiers")
    later = record.layers[[each is layer for each in record.layers].index(True) + 1 :]
    fields = _fields(record)
    if any(part in fields for each in later for part in valued(each.modifier.arguments)):
        raise VerifierError(f"{name} has a value, and then a field of it is modified", "keep one of the two")
    for field, element in fields.items():
        origin = layer.modifier.origin._replace(text=f"{layer.modifier.origin.text}.{field}")
        modifier = Modifier(_field_of(layer.modifier.value, field), (), origin)
        element.layers = [*element.layers, layer._replace(modifier=modifier)]


def constructed(call: Node, scope: Scope) -> Scope:
    """The record that `call` makes. It is no part of the model, so its fields stand for their values."""
    definition = scope.definition(call.name)
    if definition.node.restriction != "record":
        raise VerifierError(f"a record from the function {call.name} is not supported", "give modifiers")
    fields = _fields(definition.contents)
    given = dict(zip(fields, call.args, strict=False)) | dict(call.named)
    # The parser drops `final` and `protected`, which take a field out of the order of the arguments.
    if len(given) < len(call.args) + len(call.named) or (call.args and len(given) < len(fields)):
        raise VerifierError(f"the arguments do not fit {call.name}({', '.join(fields)})", "name each one")
    origin = Origin("")
    arguments = tuple(Argument(name, Modifier(node, (), origin)) for name, node in given.items())
    record = Instance(definition, [Layer(Modifier(None, arguments, origin), scope)], None)
    record.variability = "constant"
    return record.scopes[0][0]


def _fields(record: Instance) -> dict[str, Element]:
    return {name: each for name, each in record.elements.items() if isinstance(each, Element)}


def _field_of(node: Node, name: str) -> Node:
    match node:
        case Path():
            return Path((*node.parts, (name, ())))
        case RecordField():
            return RecordField(node.call, _field_of(node.path, name))
        case ir.Call():
            return RecordField(node, Path(((name, ()),)))
        case ir.Array():
            return ir.Array(tuple(_field_of(each, name) for each in node.elements))
        case ir.IfExpr():
            return replace(node, then=_field_of(node.then, name), otherwise=_field_of(node.otherwise, name))
    raise VerifierError("this value is not a record", "name a record, or call its constructor")
