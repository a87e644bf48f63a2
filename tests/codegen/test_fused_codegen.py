"""The generated part of the fused kernel: its loops, its size, and what of a model may reach it."""

import numpy as np
import pytest
from kernel_samples import Device, equations, mass_action, random_model
from samples import network, reaction

import verifier
from verifier.codegen.kernel_source import KernelChecks, KernelChoice, kernel_source
from verifier.codegen.unrolling import scalar_code
from verifier.ir.operations import OPERATIONS
from verifier.ir.tape import Tape
from verifier.solving.fused.solver import FusedSolver
from verifier.solving.interface import Settings, Task

AWKWARD = [0.0, -0.0, 1, -1, 0.5, 2.5, -3, 49, 0.1, 5e-324, 1e-310, 1e308, np.inf, -np.inf, np.nan]


def in_kernel(model, names, parameters, layout):
    """(names, members): the variables as the kernel computes them at the start."""
    members, states = parameters.shape[1], len(model.states)
    zeros, ones = np.zeros(members), np.ones((states, members))
    code = scalar_code(model, [model.outputs[name] for name in names])
    task = Task(zeros, zeros[None], ones, parameters, ones[:0], ones, zeros + 1, variables=code)
    return (
        FusedSolver(model, Settings("explicit", 0.1, 1), Device(layout), members).solve(task).states[:, 0].T
    )


def in_numpy(model, names, parameters):
    members = parameters.shape[1]
    with np.errstate(all="ignore"):
        tape = Tape(model, [model.outputs[name] for name in names])
        found = tape(np, np.zeros(members), np.ones((len(model.states), members)), parameters)
    return np.array([np.broadcast_to(values, members) for values in found], np.float64)


def bits(values):
    return np.where(np.isnan(values), np.nan, values).view(np.int64)


@pytest.mark.parametrize("layout", ["one lane", pytest.param("lanes", marks=pytest.mark.slow)])
def test_every_operation_gives_numpys_value_on_awkward_numbers(layout):
    of_two = ("add", "sub", "mul", "div", "pow", "rem", "min", "max", "arctan2", "and", "or", "xor")
    arguments = dict.fromkeys((*of_two, "lt", "le", "gt", "ge", "eq", "ne"), "a, b") | {"select": "a, b, 7"}
    formulas = {f"of_{op}": f"of_{op}({arguments.get(op, 'a')})" for op in OPERATIONS}
    model = equations({"y": "0"}, {"y": 1}, {"a": 0, "b": 0}, formulas)
    pairs = np.reshape(np.meshgrid(AWKWARD, AWKWARD), (2, -1))
    found, expected = in_kernel(model, formulas, pairs, layout), in_numpy(model, formulas, pairs)
    for name, ours, theirs in zip(formulas, found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, err_msg=name)
        assert (np.signbit(ours) == np.signbit(theirs))[theirs == 0].all(), name


def arithmetic(count, seed):
    """Formulas of the operations that IEEE 754 fixes. Some shapes recur, some are rare, and some are sums."""
    random, names = np.random.default_rng(seed), list("abcdef")
    forms = [
        "{} * {} + {}",
        "{} / {}",
        "-{}",
        "{}",
        "1.5",
        "min({}, {})",
        "select({} < {}, {}, 2)",
        "{} - 0.1",
    ]
    forms += ["{} + {} - 3 * {} + {} - {}", "1 + {} + {} + {}", "-{} - {}", "sqrt(abs({})) * 0.3", "0 * {}"]
    formulas = {}
    for number in range(count):
        inner = [f"({random.choice(forms).format(*random.choice(names, 5))})" for _ in range(5)]
        formulas[f"v{number}"] = random.choice(forms).format(*random.choice([*inner, *names[-20:]], 5))
        names.append(f"v{number}")
    return equations({"y": "0"}, {"y": 1}, dict.fromkeys("abcdef", 0), formulas), list(formulas)


@pytest.mark.parametrize(
    ("count", "layout"),
    [
        (15, "one lane"),
        (90, "one lane"),
        (400, "one lane"),
        pytest.param(700, "lanes", marks=pytest.mark.slow),
    ],
)
def test_straight_code_and_loops_both_give_numpys_bits(count, layout):
    (model, names), random = arithmetic(count, count), np.random.default_rng(0)
    parameters = np.hstack([random.normal(size=(6, 50)), random.choice(AWKWARD, (6, 50))])
    found, expected = in_kernel(model, names, parameters, layout), in_numpy(model, names, parameters)
    np.testing.assert_array_equal(bits(found), bits(expected))


def test_cheaper_arithmetic_moves_no_state_across_a_threshold():
    """A state often rests at a round number. 49 * (1 / 49) is below 1, and fused with a sum it is never 1."""
    formulas = ["floor(y / p)", "floor(y / 49)", "y / p >= 1", "rem(y / p, 1)", "y * 0.1 - p * 0.1 == 0"]
    formulas += ["sqrt(1 - y / p)", "sqrt(2 * (y / p - 1))", "(1 - y / p) ** 0.7", "arccos(y / p)"]
    rates = {"y": "0"} | {f"z{number}": formula for number, formula in enumerate(formulas)}
    model, levels = equations(rates, dict.fromkeys(rates, 0), {"p": 1}), np.arange(1.0, 100)
    found = verifier.solve_ensemble(model, [0, 1], {"y": levels, "p": levels}, **Device().options)
    expected = [[1, level // 49, 1, 0, 1, 0, 0, 0, 0] for level in levels]
    np.testing.assert_allclose(found.values[:, 1, 1:], expected, rtol=1e-12)


def test_a_state_stays_at_an_unstable_rest():
    model = equations({"y": "10 * y * (y / p - 1) * (1 - y / 200)"}, {"y": 1}, {"p": 1})
    levels = np.arange(1.0, 100)
    found = verifier.solve_ensemble(model, [0, 10], {"y": levels, "p": levels}, **Device().options)
    np.testing.assert_array_equal(found["y"][:, 1], levels)


def chain(size):
    names = [f"s{number}" for number in range(size)]
    steps = [(names[at : at + 2], names[at + 2 : at + 4], 1.0 + at) for at in range(size - 3)]
    return mass_action(dict.fromkeys(names, 1), steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "layout"),
    [(chain, "lanes"), (chain, "threads"), (lambda size: random_model(size // 4, 0), "one lane")],
)
def test_only_the_tables_grow_with_a_large_model_and_no_faster_than_it(make, layout):
    """A compiler's time grows faster than the statements do, and only as fast as the tables."""
    small, large = (kernel_source(make(size), KernelChoice(True, layout)) for size in (300, 1200))
    assert len(large) < 5 * len(small)
    assert large.count(";") < 2 * small.count(";")


def test_no_name_of_a_users_reaches_the_source():
    def source(a, b, k):
        steps = reaction({a: 2}, {b: 1}, k) | {"name": k}
        model = verifier.load_model(network({a: 1, b: 0}, {k: 0.5}, steps, id=b))
        variables = scalar_code(model, list(model.outputs.values()))
        choices = KernelChoice(True, "lanes", KernelChecks(variables, (), ())), KernelChoice(False, "threads")
        return [kernel_source(model, choice) for choice in choices]

    assert source("*/ int x; /*", "STATES", "\n#error k") == source("A", "B", "k")
