"""Each built-in tier computes what the IR says, and in the written order."""

import json
import math
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tier_models import NUMBA, C, model_of, needs_cc, random_model

import verifier
from verifier.ir.blocks import Origin
from verifier.ir.expr import Name, Number, call
from verifier.ir.loops import Equation, block_for
from verifier.ir.operations import LIBRARY_FUNCTIONS, OPERATIONS
from verifier.tiers import canary, traced
from verifier.tiers.program import TierProgram

a, b = Name("a"), Name("b")
AWKWARD = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 3.0, 171.7, 1e300, math.inf, -math.inf, math.nan]
BINARY = (
    "sub",
    "div",
    "pow",
    "rem",
    "arctan2",
    "add",
    "mul",
    "min",
    "max",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "and",
    "or",
    "xor",
)


def agree(model, left, right, **options):
    report = verifier.diverge(model, left, right, **options)
    assert report, str(report)
    return report


@pytest.mark.parametrize("tier", ["python", NUMBA, C, "cpu"])
def test_arithmetic_agrees_bit_for_bit(tier):
    report = agree(random_model(np.random.default_rng(1), 40), "interpreter", tier, states=5000, bitwise=True)
    assert (len(report.variables), report.summary.snapshots) == (40, 5000)


@pytest.mark.parametrize("tier", ["python", NUMBA, C, "cpu"])
def test_every_operation_at_awkward_values(tier):
    def applied(op, *args):
        arity = {"select": 3} | dict.fromkeys(BINARY, 2)
        return call(op, *args[: arity.get(op, 1)])

    blocks = {op: applied(op, a, b, Number(7.0)) for op in OPERATIONS}
    blocks |= {f"{op} of constants": applied(op, -1.0, 0.0, 0.5) for op in ("div", "pow", "sqrt", "select")}
    blocks |= {
        "three": call("xor", a, b, a),
        "one": call("and", a),
        "nested": call("div", 1, call("lt", a, b)),
    }
    model = model_of(blocks, {"a": 1.0, "b": 1.0})
    y = [(one, other) for one in AWKWARD for other in AWKWARD]
    loose = {op: 1e-12 for op in (*LIBRARY_FUNCTIONS, "factorial") if op in blocks}
    found = verifier.diverges(
        model, "interpreter", tier, y=y, relative={"*": 0, **loose}, absolute=0, allow_non_finite="*"
    )
    assert found is None, str(found)


def loops():
    x, z, u, v = map(Name, "xzuv")

    def equation(left, right, line):
        return Equation(left, right, Origin(f"equation {line}", "made.txt", line))

    nonlinear = {
        "x": equation(call("add", call("mul", x, x, x), z), a, 1),
        "z": equation(call("add", z, call("mul", z, z, z)), call("mul", x, 2), 2),
    }
    linear = {
        "u": equation(call("add", u, call("mul", v, x)), z, 3),
        "v": equation(call("sub", call("mul", a, u), v), a, 4),
    }
    return model_of({"first": call("mul", a, 2), "x": block_for(nonlinear, {}), "u": block_for(linear, {})})


@pytest.mark.parametrize("tier", ["python", NUMBA, C, "cpu"])
def test_algebraic_loops_agree_bit_for_bit(tier):
    assert len(agree(loops(), "interpreter", tier, states=50, bitwise=True).variables) == 5


def test_large_programs_run_as_a_loop_with_the_same_bits(monkeypatch):
    monkeypatch.setattr(traced, "_MOST_UNROLLED", 0)
    agree(loops(), "interpreter", "cpu", states=20, bitwise=True)
    agree(random_model(np.random.default_rng(2)), "interpreter", "cpu", states=20, bitwise=True)


def test_the_optimised_build_differs_in_bits_and_the_report_says_why():
    model = canary.canary_program().model
    options = {"y": np.random.default_rng(0).uniform(0.5, 2, (50, 3)), "p": [0.7]}
    model = model_of({block.output: block for block in model.blocks}, dict.fromkeys("abc", 1.0), {"k": 0.7})
    assert (
        "fuse and reorder"
        in verifier.diverges(model, "interpreter", "cpu-optimised", bitwise=True, **options).cause
    )
    assert verifier.diverges(model, "interpreter", "cpu-optimised", **options) is None


def test_the_canary_catches_a_build_that_reorders(monkeypatch):
    device = jax.devices("cpu")[0]
    assert canary.bitwise_method(device) == canary.BY_GUARD
    plain, real = jax.jit(traced.optimised_function(canary.canary_program())), canary.exact_function
    monkeypatch.setattr(
        canary, "exact_function", lambda *args: plain if canary.BY_GUARD in args else real(*args)
    )
    assert canary.bitwise_method.__wrapped__(device) == canary.BY_OPTIONS
    monkeypatch.setattr(canary, "exact_function", lambda *args: plain)
    with pytest.raises(verifier.VerifierError, match="does not keep the written order"):
        canary.bitwise_method.__wrapped__(device)


def test_a_flushed_subnormal_is_named():
    model = model_of({"x": call("mul", call("mul", a, 1e-300), 1e-10, 1e300)})
    found = verifier.diverges(model, "interpreter", "cpu")
    assert (found.right, found.cause) == (0, "cpu flushes a subnormal number to zero here")


def test_a_library_function_is_named_only_where_it_can_be_the_cause():
    model = model_of({"x": call("mul", 3, call("sinh", a))})
    report = verifier.diverge(model, "interpreter", "cpu", states=500, bitwise=True)
    assert "library function sinh" in report.divergence.cause

    def wrong(t, y, p, w, out):
        out[0] = 3.0001 * math.sinh(y[0])

    assert verifier.diverges(model, "interpreter", wrong).cause is None


@pytest.mark.parametrize(
    ("tier", "variable", "value", "message"),
    [("c", "CC", "no-such-compiler", "there is no no-such-compiler"), ("c", "CC", "false", "failed: exit 1")],
)
def test_a_missing_tool_is_an_error(tier, variable, value, message, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(verifier.VerifierError, match=message):
        verifier.diverges(model_of({"x": a}), "interpreter", tier)


def test_numba_and_the_gpu_are_never_something_else(monkeypatch):
    model = model_of({"x": a})
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(verifier.VerifierError, match=r"pip install .*\[numba\]"):
        verifier.diverges(model, "interpreter", "numba")
    if jax.default_backend() == "cpu":
        with pytest.raises(verifier.VerifierError, match="the tier gpu cannot run"):
            verifier.diverges(model, "cpu", "gpu")


@needs_cc
def test_saved_source_holds_no_text_of_the_model_and_is_a_tier_itself():
    names = ['"); exit(3); //', "__import__('os')\n", "*/ \\", "out", "np"]
    model = model_of({name: call("mul", a, 1.1 + at) for at, name in enumerate(names)})
    agree(model, "python", "c", bitwise=True, save_source="saved")
    assert json.loads(Path("saved/layout.json").read_text())["out"] == names
    for file in ("kernel.py", "kernel.c"):
        assert not any(name in Path("saved", file).read_text() for name in names[:3])
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "saved.so", "saved/kernel.c", "-lm"], check=True)
    agree(model, "saved/kernel.py", "saved.so", states=20, bitwise=True)
    Path("saved/kernel.c").write_text("int mine;")
    with pytest.raises(verifier.VerifierError, match="would overwrite"):
        verifier.diverge(model, "python", "c", save_source="saved")


MATRIX = np.array([[0.0, 1.5, -1], [2, 0, 0.3], [1, 1, 0.25]])
FUNCTIONS = {
    "matrices": lambda t, y, p: MATRIX @ y + jnp.outer(y, p).sum(axis=1) - jnp.linalg.norm(y) * y[::-1] ** -3,
    "updates": lambda t, y, p: jnp.zeros(3).at[np.array([0, 2, 2])].add(y).at[1].set(p[0]) + jnp.roll(y, 1),
    "stencil": lambda t, y, p: jnp.diff(jnp.pad(y, 1), 2) + jnp.cumsum(y) * jnp.prod(y) + jnp.tile(p, 2)[:3],
    "branches": lambda t, y, p: jax.lax.cond(y[0] > 1, jnp.sign, lambda y: jnp.clip(y, 1, 2), y) + y.max(),
    "scan": lambda t, y, p: jax.lax.scan(lambda sum, x: (sum * x + 1, sum), p[1], y, reverse=True)[1],
    "lookup": lambda t, y, p: (
        jnp.interp(y, jnp.array([0, 1, 2, 4.0]), jnp.array([3, 1, 5, 2.0])) + y[(y[0] > 1) * 2]
    ),
    "functions": lambda t, y, p: (
        jax.nn.softplus(y) + jax.nn.sigmoid(y) * jnp.arctan2(y, t) + jnp.round(y) % 2
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_jax_function_is_written_out_as_what_jax_computes(name):
    model = verifier.load_model(
        FUNCTIONS[name], initial=[1.0, 2.0, 0.7], parameters=[0.4, 3.0], breakpoints=[]
    )
    assert agree(model, "python", "cpu-optimised", states=40).variables == tuple(
        f"d(y[{at}])/dt" for at in range(3)
    )


def test_a_functions_row_is_named_by_its_own_expression():
    text = "initial = {'u': 1.0, 'v': 2.0}\n"
    text += "def f(t, y, p):\n    du = y[1] * 3\n    return [du, y[0] - 2 * y[1]]\n"
    Path("one.py").write_text(text)
    Path("two.py").write_text(text.replace("- 2", "+ 2"))
    found = verifier.diverges("one.py:f", "python", "python", against="two.py:f")
    assert (found.variable, found.equation) == ("d(v)/dt", "y[0] - 2 * y[1]")
    assert (found.file, found.line, found.column) == ("one.py", 4, 17)


def test_the_numpy_tier_says_where_it_is_jax():
    model = verifier.load_model(lambda t, y, p: -y, initial=[1.0])
    assert "compiled by JAX" in str(verifier.diverge(model, "numpy", "python"))


def test_what_cannot_be_written_out_is_refused_by_name():
    def unbounded(t, y, p):
        return jax.lax.while_loop(lambda y: y[0] > 1, lambda y: y / 2, y)

    def untraceable(t, y, p):
        return np.array([-math.exp(y[0])])

    with pytest.raises(verifier.VerifierError, match=r"unbounded.*primitive while"):
        verifier.diverges(verifier.load_model(unbounded, initial=[3.0]), "python", "numpy")
    model = verifier.load_model(untraceable, initial=[1.0])
    for tier in ("python", "cpu"):
        with pytest.raises(verifier.VerifierError, match="JAX cannot trace"):
            verifier.diverges(model, "interpreter", tier)
    assert verifier.diverges(model, "interpreter", lambda t, y, p, w, out: out.fill(-math.e)) is None


def test_the_digest_follows_the_code_and_not_the_names():
    programs = [
        TierProgram(model_of({name: call("add", a, zero)}))
        for name, zero in (("x", 0.0), ("z", 0.0), ("x", -0.0))
    ]
    assert programs[0].digest == programs[1].digest != programs[2].digest
