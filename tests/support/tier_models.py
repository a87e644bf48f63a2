"""Small and random models in the IR, and faults to plant in them."""

import importlib.util
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest

from verifier.ir.blocks import Assignment, Origin
from verifier.ir.expr import GIVEN, TIME, Call, Name, Number, call, walk
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.ir.tape import Tape

FAULTS = ("ulp", "sign", "nan", "swap")
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
needs_numba = pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="Numba is absent")
C, NUMBA = pytest.param("c", marks=needs_cc), pytest.param("numba", marks=[needs_numba, pytest.mark.slow])


def model_of(blocks, states=None, parameters=None, rates=None):
    """`blocks` maps names to expressions, or to whole blocks. Block k stands on line k + 1."""
    states = {"a": 1.5} if states is None else states
    parameters = parameters or {}
    blocks = tuple(
        Assignment(name, block, Origin(f"{name} = ...", "made.txt", line, 3))
        if isinstance(block, Call | Name | Number)
        else block
        for line, (name, block) in enumerate(blocks.items(), 1)
    )
    given = Origin("given")
    start = ScalarStart(
        tuple(states),
        tuple(parameters),
        [Assignment(name, Number(value), given) for name, value in (states | parameters).items()],
        {name: Assignment(name, GIVEN, given) for name in states | parameters},
    )
    rates = tuple(map(Name, rates or [blocks[-1].outputs[0]] * len(states)))
    names = [*states, *parameters, *(name for block in blocks for name in block.outputs)]
    outputs = {name: Name(name) for name in names}
    return Model(
        name="made",
        path="made.txt",
        hash="",
        fingerprint="",
        states=tuple(states),
        parameters=tuple(parameters),
        start=start,
        blocks=blocks,
        rates=rates,
        outputs=outputs,
        default_outputs=tuple(states),
    )


def random_model(random, size=12):
    """Of + - * / and sqrt. Every block is finite, and has an operation whose operands cannot be swapped."""
    states, parameters = ({f"{kind}{at}": random.uniform(0.5, 2) for at in range(3)} for kind in "yp")
    known, blocks = [TIME, *map(Name, states | parameters)], {}

    def expression(depth):
        if not depth:
            if random.random() < 0.2:
                return Number(random.uniform(0.1, 3))
            return known[random.integers(len(known))]
        op = str(random.choice(["add", "sub", "mul", "div", "sqrt"]))
        left, right = expression(depth - 1), expression(random.integers(depth))
        if op == "sqrt":
            return call(op, call("add", call("mul", left, left), 0.3))
        return call(op, left, call("add", call("mul", right, right), 0.7) if op == "div" else right)

    for number in range(size):
        blocks[f"x{number}"] = call("sub", expression(2), Number(random.uniform(0.1, 3)))
        known.append(Name(f"x{number}"))
    return model_of(blocks, states, parameters, [f"x{size - 1 - at}" for at in range(3)])


def faulty(expr, fault):
    """None where there is nothing to swap."""
    if fault == "ulp":  # adds between a half and one unit in the last place
        return call("add", expr, call("mul", expr, math.nextafter(2.0**-53, 1)))
    if fault != "swap":
        return call("neg", expr) if fault == "sign" else call("add", expr, math.nan)
    done, swapped = {}, False
    for node in walk(expr):
        done[id(node)] = node
        if isinstance(node, Call):
            args = tuple(done[id(arg)] for arg in node.args)
            swaps = not swapped and node.op in ("sub", "div", "pow", "lt", "gt")
            done[id(node)], swapped = Call(node.op, args[::-1] if swaps else args), swapped or swaps
    return done[id(expr)] if swapped else None


def with_block(model, number, expr):
    blocks = list(model.blocks)
    blocks[number] = replace(blocks[number], expr=expr)
    return replace(model, blocks=tuple(blocks))


def values_of(model, name, t, y):
    """By the solvers' own evaluator, which shares nothing with the tiers. `y` has a row for each state."""
    _, p = model.start.resolve({}, np.zeros(1))
    with np.errstate(all="ignore"):
        return np.broadcast_to(Tape(model, [Name(name)])(np, t, y.T, p)[0], t.shape).astype(float)
