"""Models written as formulas, and ways to drive the fused kernel on the CPU step by step."""

import ast
import hashlib
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.integrate import solve_ivp

from verifier.ir.blocks import Assignment, Origin
from verifier.ir.expr import GIVEN, TIME, Name, Number, call
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.ir.tape import Tape
from verifier.solving.fused.cpu import CpuDevice
from verifier.solving.fused.solver import FusedBackend, FusedSolver
from verifier.solving.interface import Settings, Task
from verifier_kernels.ode.tableaus import RODAS5P

FUSED = {"backend": "cpu", "engine": "fused"}

_OPERATIONS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
_OPERATIONS |= {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq"}


def expression(node):
    match node:
        case str():
            return expression(ast.parse(node, mode="eval").body)
        case ast.Constant(value):
            return Number(float(value))
        case ast.Name(name):
            return TIME if name == "t" else Name(name)
        case ast.UnaryOp(ast.USub(), operand):
            return call("neg", expression(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return call(_OPERATIONS[type(op)], expression(left), expression(right))
    return call(node.func.id.removeprefix("of_"), *map(expression, node.args))


def equations(rates, initial, parameters=None, variables=None):
    """Formulas in Python's syntax, with the time `t`. A variable may read earlier ones, and a rate any."""
    parameters, variables, origin = parameters or {}, variables or {}, Origin("")
    settings = {name: initial[name] for name in rates} | parameters
    digest = hashlib.sha256(repr((rates, list(settings), variables)).encode()).hexdigest()
    return Model(
        name="model",
        path=None,
        hash=f"sha256:{digest}",
        fingerprint=digest,
        states=tuple(rates),
        parameters=tuple(parameters),
        start=ScalarStart(
            tuple(rates),
            tuple(parameters),
            [Assignment(name, Number(float(value)), origin) for name, value in settings.items()],
            {name: Assignment(name, GIVEN, origin) for name in settings},
        ),
        blocks=tuple(Assignment(name, expression(text), origin) for name, text in variables.items()),
        rates=tuple(map(expression, rates.values())),
        outputs={name: Name(name) for name in (*settings, *variables)},
        default_outputs=(*rates, *variables),
    )


def mass_action(initial, reactions):
    """Each reaction is (reactants, products, rate constant). The parameter `speed` multiplies them all."""
    fluxes, rates = {}, dict.fromkeys(initial, "0")
    for number, (reactants, products, constant) in enumerate(reactions):
        fluxes[f"flux{number}"] = " * ".join([f"{constant!r} * speed", *reactants])
        for sign, names in (("-", reactants), ("+", products)):
            for name in names:
                rates[name] += f" {sign} flux{number}"
    return replace(equations(rates, initial, {"speed": 1}, fluxes), default_outputs=tuple(initial))


def tangle(size):
    """Exchanges between random pairs, at rates over five decades: most of its LU is full."""
    random, names, reactions = np.random.default_rng(size), [f"s{number}" for number in range(size)], []
    for _ in range(3 * size // 2):
        a, b, c, d = random.choice(names, 4, replace=False).tolist()
        forward, backward = (10 ** random.uniform(-2, 3) * random.uniform(0.3, 3, 2)).tolist()
        reactions += [((a, b), (c, d), forward), ((c, d), (a, b), backward)]
    return mass_action(dict(zip(names, random.uniform(0.1, 2, size).tolist(), strict=True)), reactions)


def thicket(size):
    """Few, one-way reactions of random species: its LU is sparse, and its pattern not symmetric."""
    random, names, reactions = np.random.default_rng(size), [f"s{number}" for number in range(size)], []
    for _ in range(size):
        count = random.integers(1, 3)
        chosen = random.choice(names, 2 * count).tolist()
        reactions.append((chosen[:count], chosen[count:], 10 ** random.uniform(-2, 3)))
    return mass_action(dict(zip(names, random.uniform(0.1, 2, size).tolist(), strict=True)), reactions)


_FORMS = (
    *("{} * {}", "{} + {}", "{} - {}", "3 * {} - {} + 0.5 * {} - {}", "{} / (2 + {} ** 2)", "-{}", "{} / p"),
    *("exp(-{} ** 2)", "log(1 + {} ** 2)", "sqrt(1 + {} ** 4)", "(1 + {} ** 2) ** -p", "p ** sin({})"),
    *("tanh({})", "cos({})", "arctan2({}, 2)", "(1.5 + sin({})) ** -2", "abs({} + 0.1)", "min({}, 0.9 * {})"),
    *("max({}, 0.3)", "select({} > 0.77, {}, {})", "select(p < 0, sqrt(-p * {} ** 2), {})"),
)


def random_model(size, seed, reads_time=True):
    """Formulas of many shapes, with values that several rates share and two sums over most states."""
    random, states = np.random.default_rng(seed), [f"y{number}" for number in range(size)]
    names = [*states, "p", *["t"] * reads_time]

    def formula(depth):
        if not depth:
            return str(random.choice(names))
        return "(" + random.choice(_FORMS).format(*(formula(random.integers(depth)) for _ in range(4))) + ")"

    variables = {"total": f"({' + '.join(states)} + {'sin(t)' if reads_time else 1}) / {size}"}
    variables["weighed"] = f"({' + '.join(f'{name} * {name}' for name in states[1:])}) / {size} * total"
    for number in range(size):
        variables[f"shared{number}"] = f"tanh({formula(2)})"
        names.append(f"shared{number}")
    rates = {name: f"{formula(3)} - {name} * (total + {random.random()} * weighed)" for name in states}
    initial = dict(zip(states, random.uniform(0.2, 1.5, size).tolist(), strict=True))
    return equations(rates, initial, {"p": 1.3}, variables)


class Device(CpuDevice):
    """Notes which kernels it was asked for. It can be held to one layout, and made to pivot."""

    def __init__(self, layout=None, *, pivots=False):
        super().__init__()
        self._layout, self._pivots, self.choices = layout, pivots, []

    def layout(self, members):
        return self._layout or super().layout(members)

    def kernel(self, model, choice):
        self.choices.append(choice)
        if self._pivots or choice.pivots:
            choice = replace(choice, pivots=True, layout="one lane")
        return super().kernel(model, choice)

    @property
    def options(self):
        return {"backend": FusedBackend(self, "as asked")}


def start_of(model, **given):
    """The states and the parameters of one member."""
    y, p = model.start.resolve({name: np.array([float(it)]) for name, it in given.items()}, np.zeros(1))
    return y[:, 0], p[:, 0]


def fixed_steps(model, method, device, step, times, start=0.0, **given):
    """The states at `times`, from steps of one size.

    The end is so far off that the first step is a full one, and the limit on steps stops the solve early.
    """
    y, p = start_of(model, **given)
    count = round((times[-1] - start) / step) + 2
    grid = np.r_[times, [times[-1]] * 16, start + 1e9 * step]
    one, no_breakpoints, any_error = np.ones(1), np.empty((0, 1)), np.full((len(y), 1), 1e30)
    task = Task(one * start, grid[:, None], y[:, None], p[:, None], no_breakpoints, any_error, one * step)
    solved = FusedSolver(model, Settings(method, 0.1, count), device, 1).solve(task)
    assert (solved.steps[0], solved.rejected[0]) == (count, 0)
    return solved.states[0, : len(times)]


def rates_of(model, p):
    tape = Tape(model, model.rate_exprs)

    def rates(t, y):
        with np.errstate(all="ignore"):
            return tape.rates(np, np.float64(t), y, p if y.ndim == 1 else p[:, None])

    return rates


def differences(rates, t, y):
    nudges = 1e-5 * abs(y) + 1e-15
    return (rates(t, y[:, None] + np.diag(nudges)) - rates(t, y[:, None] - np.diag(nudges))) / (2 * nudges)


def rosenbrock_change(model, step, t=0.0, **given):
    """What one step of Rodas5P adds to the initial state, by central differences and LAPACK."""
    y, p = start_of(model, **given)
    rates = rates_of(model, p)
    jacobian = differences(rates, t, y)
    by_time = (rates(t + 1e-5, y) - rates(t - 1e-5, y)) / 2e-5
    matrix, changes = np.eye(len(y)) / (RODAS5P.gamma * step) - jacobian, np.zeros((8, len(y)))
    for stage in range(8):
        right = rates(t + RODAS5P.nodes[stage] * step, y + RODAS5P.state_weights[stage, :8] @ changes)
        right += RODAS5P.couplings[stage, :8] @ changes / step + RODAS5P.time_weights[stage] * step * by_time
        changes[stage] = np.linalg.solve(matrix, right)
    return RODAS5P.solution_weights[:8] @ changes


def by_scipy(model, times, **given):
    y, p = start_of(model, **given)
    rates = rates_of(model, p)
    options = {"rtol": 1e-11, "atol": 1e-13, "jac": partial(differences, rates)}
    solution = solve_ivp(rates, times[[0, -1]], y, "LSODA", times, **options)
    assert solution.success
    return solution.y.T
