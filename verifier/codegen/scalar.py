"""A model as one piece of straight-line code on scalars."""

from __future__ import annotations

from collections.abc import Sequence

from verifier.codegen.unrolling import unroll
from verifier.ir.code import Code, Node
from verifier.ir.expr import Expr
from verifier.ir.model import Model
from verifier.ir.tape import array_code


def scalar_code(model: Model, exprs: Sequence[Expr]) -> Code:
    """Returns code for the expressions. Its leaves are "const", "t" and the entries of "y" and "p".

    The name of a table stands for all its rows, so `model.rate_exprs` gives a result for each state. Only a
    user's function needs JAX; it raises VerifierError if that cannot be written out.
    """
    states = [Node("y", entry=entry) for entry in range(len(model.states))]
    parameters = [Node("p", entry=entry) for entry in range(len(model.parameters))]
    return unroll(array_code(model, exprs), [states, parameters])
