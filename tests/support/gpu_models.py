"""A model for each way in which rates and linear solves are compiled, and a job for each check kernel."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from samples import DATA, ROBERTSON, SIR, bundle, invariant, network, positivity, reaction, write

import verifier
from verifier.ir.blocks import Assignment, Origin
from verifier.ir.expr import GIVEN, TIME, Name, Number, call
from verifier.ir.loops import Equation, block_for
from verifier.ir.model import Model
from verifier.ir.operations import OPERATIONS
from verifier.ir.start import ScalarStart


class Case(NamedTuple):
    model: object
    end: float
    setting: str  # one to vary, and its range
    low: float
    high: float
    fixed: dict | None = None

    def members(self, count):
        return {self.setting: np.linspace(self.low, self.high, count)}

    def times(self, count):
        return np.linspace(0, self.end, count)


def chain(size):
    names = [f"S{number}" for number in range(size)]
    steps = (reaction({one: 1}, {other: 1}, "k") for one, other in pairwise(names))
    return Case(network(dict.fromkeys(names, 1), {"k": 1}, *steps), 3, "k", 0.5, 2)


def cascade(levels):
    """Five species a level, and stiff: each level's active form activates the next through a fast complex."""
    initial, steps, kinase = {"signal": 0.2}, [], "signal"
    for level in range(levels):
        rest, active, bound, phosphatase, held = (f"{name}{level}" for name in "RABPH")
        initial |= {rest: 1, active: 0, bound: 0, phosphatase: 0.1, held: 0}
        for enzyme, substrate, both, product in (
            (kinase, rest, bound, active),
            (phosphatase, active, held, rest),
        ):
            steps += [
                reaction({enzyme: 1, substrate: 1}, {both: 1}, "fast"),
                reaction({both: 1}, {enzyme: 1, substrate: 1}, "fast"),
                reaction({both: 1}, {enzyme: 1, product: 1}, "k"),
            ]
        kinase = active
    return Case(network(initial, {"fast": 1e3, "k": 1}, *steps), 20, "k", 0.5, 2)


def tangle(size):
    """Exchanges between random pairs. At 20 species its LU has a sparse part and then a dense one."""
    random, names, steps = np.random.default_rng(size), [f"S{number}" for number in range(size)], []
    for number in range(size):
        a, b, c, d = random.choice(names, 4, replace=False).tolist()
        sides, k = ({a: 1, b: 1}, {c: 1, d: 1}), "k" if number % 4 else "fast"
        steps += [reaction(*sides, k), reaction(*sides[::-1], k)]
    initial = dict(zip(names, random.uniform(0.1, 2, size).tolist(), strict=True))
    return Case(network(initial, {"fast": 100, "k": 1}, *steps), 0.05, "k", 0.5, 2)


def hill():
    """SBML with a power, and a dose that is switched off."""
    import sbml_samples as sbml

    text = sbml.document(
        *(sbml.compartment(), sbml.species("A", 0.1), sbml.species("B", 0)),
        *(sbml.parameter("n", 2.5, True), sbml.parameter("k", 1, True)),
        sbml.reaction("dose", "", "A", "piecewise(2, time < k, 0)"),
        sbml.reaction("turn", "A", "B", "k * A^n / (0.5^n + A^n)"),
    )
    return Case(sbml.load(text), 3, "k", 0.5, 2)


def diode():
    """Modelica with a nonlinear algebraic loop."""
    from modelica_samples import load

    text = """parameter Real k = 1; Real v(start = 0, fixed = true), i, u;
    equation der(v) = i - v; i = 1e-3 * (exp(u / 0.1) - 1); 2 * sin(time) = v + u + k * i;"""
    return Case(load(text), 3, "k", 0.5, 2)


def function():
    def forced(t, y, p):
        return [y[1], jnp.where(t > 1, jnp.sin(t), 0.0) - p["k"] * y[0]]

    return Case(verifier.load_model(forced, initial=[1, 0], parameters={"k": 1}), 3, "k", 0.5, 2)


def of_blocks(name, blocks, rate):
    """One state `y` and one parameter `k`; every block's output is a variable."""
    origin = Origin("")
    defaults = [Assignment("y", Number(0.5), origin), Assignment("k", Number(1.0), origin)]
    start = ScalarStart(("y",), ("k",), defaults, {"k": Assignment("k", GIVEN, origin)})
    outputs = {one: Name(one) for one in ("y", *(name for block in blocks for name in block.outputs))}
    model = Model(
        name, None, "", name, ("y",), ("k",), start, tuple(blocks), (rate,), outputs, tuple(outputs)
    )
    return Case(model, 1, "k", 0.5, 2)


def operations():
    """Each one that a model can use, on numbers at which it is smooth."""
    y, two = Name("y"), (Name("y"), 2.0)
    binary = ("sub", "div", "pow", "rem", "add", "mul", "min", "max", "lt", "le", "gt", "ge", "eq", "ne")
    arguments = dict.fromkeys((*binary, "arctan2", "and", "or", "xor"), two)
    arguments |= {"select": (y, y, 2.0), "arccosh": (call("add", *two),)}
    blocks = [Assignment(op, call(op, *arguments.get(op, (y,))), Origin(op)) for op in OPERATIONS]
    # Each is a variable. Only some are in the rate: all of them together take minutes to compile.
    total = call("add", *map(Name, ("arctan", "exp", "log", "sin", "tanh", "pow", "max", "select")))
    return of_blocks("operations", blocks, call("mul", -0.1, Name("k"), y, total))


def loop():
    """u^3 + u = y + t, which only an iteration solves."""
    u = Name("u")
    equation = Equation(call("add", call("mul", u, u, u), u), call("add", Name("y"), TIME), Origin(""))
    return of_blocks("loop", [block_for({"u": equation}, {})], call("mul", -1.0, Name("k"), u))


def sbml():
    pytest.importorskip("libsbml", reason="needs the sbml extra")
    model = verifier.load_model(DATA / "saved-by-tools" / "sir.xml")
    return Case(model, 100, "gam", 0.05, 0.2)


def mechanism():
    pytest.importorskip("cantera", reason="needs the cantera extra")
    from mechanisms import EVERY_FORM, written

    return Case(verifier.load_model(written(EVERY_FORM), reactor="constant-pressure"), 2e-4, "T", 1150, 1300)


def gri():
    pytest.importorskip("cantera", reason="needs the cantera extra")
    return Case(verifier.load_model("gri30.yaml"), 4e-4, "T", 1700, 1800, {"X": "CH4:1,O2:2,N2:7.52"})


# The stiff method writes out its inverse up to 4 states, has it computed up to 32, and then keeps an LU.
CASES = {
    "sir": lambda: Case(SIR, 160, "beta", 1.5e-4, 6e-4),
    "robertson": lambda: Case(ROBERTSON, 100, "k1", 0.02, 0.08),
    "6 states": lambda: chain(6),
    "33 states": lambda: chain(33),
    "function": function,
    "operations": operations,
    "loop": loop,
    "sbml": sbml,
    "mechanism at constant pressure": mechanism,
    "gri": gri,
}


def halt_condition(y0):
    """No value is negative, and a weighted sum stays exactly where it began."""
    names = [f"x{column}" for column in range(len(y0))]
    total = invariant(dict.fromkeys(names, 0.1), 0, baseline="initial")
    checks = verifier.RuntimeChecks()
    checks.load_checks(Path(bundle(positivity("conc", names), total, species=names)).read_text())
    return checks.halt_condition(y0)


def trajectories(width, dtype=np.float64, members=6, times=900):
    """Sums that hold, apart from a few members that drift, go negative or have a NaN."""
    random = np.random.default_rng(width)
    values = random.multinomial(10**6, np.full(width, 1 / width), (members, times)).astype(dtype)
    values = values if dtype == np.int64 else values / 7
    values[1, times // 2 :, 0] += 1
    values[2, 5, :2] = -1, values[2, 5, :2].sum() + 1
    if dtype != np.int64:
        values[3, -1, 1] = np.nan
    return values


def tables(values, folder):
    """A CSV file for each member."""
    header = ",".join(["time", *(f"x{column}" for column in range(values.shape[2]))])
    for number, member in enumerate(values.tolist()):
        rows = (",".join(map(repr, [t, *row])) for t, row in enumerate(member))
        write(f"{folder}/{number:03}.csv", "\n".join([header, *rows, ""]))
    return folder


def check_jobs(width):
    """Functions of a backend that give a report. Between them they use each kernel, ragged and dense."""
    floats, counts = trajectories(width), trajectories(width, np.int64)
    times, names = np.arange(floats.shape[1]), [f"x{column}" for column in range(width)]
    checks = {"conserve": ["*", "0.5*x0 + 3*x1"], "non_negative": ["*", "x1"]}
    runs, references = tables(floats, "runs"), tables(np.nan_to_num(floats).round(1), "references")
    whole = write(
        "counts.jsonl", "".join(f'{{"t":{t},"counts":{row}}}\n' for t, row in enumerate(counts[1].tolist()))
    )
    return {
        "files": lambda backend: verifier.batch(runs, backend=backend, **checks),
        "counts": lambda backend: verifier.batch(whole, species=names, backend=backend, **checks),
        "arrays": lambda backend: verifier.check_arrays(
            times, floats, counts, species=names, backend=backend, **checks
        ),
        "overlay": lambda backend: verifier.overlay(runs, references, rtol=1e-6, atol=0, backend=backend),
        "bitwise": lambda backend: verifier.overlay(runs, references, bitwise=True, backend=backend),
    }
