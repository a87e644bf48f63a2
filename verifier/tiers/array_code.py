"""Runs straight-line code on arrays with an entry for each state, in NumPy or `jax.numpy`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from verifier.ir.blocks import Array
from verifier.ir.code import Code, Node
from verifier.ir.operations import OPERATIONS

Leaves = Mapping[str, Any]  # "y", "p", "out", "in" and "carried" by entry, and "t"


def leaf(node: Node, leaves: Leaves) -> Array:
    return (
        node.value if node.op == "const" else leaves["t"] if node.op == "t" else leaves[node.op][node.entry]
    )


def run_code(
    code: Code, leaves: Leaves, xp: Any, after: Callable[[int, Array], Array] = lambda place, value: value
) -> list[Array]:
    """`after` gets each node's place and value, and gives the value to go on with."""
    values: list[Array] = []
    for place, node in enumerate(code.nodes):
        value = (
            OPERATIONS[node.op](xp, *[values[arg] for arg in node.args]) if node.args else leaf(node, leaves)
        )
        values.append(after(place, value))
    return [values[result] for result in code.results]
