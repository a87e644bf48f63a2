"""Finds a way to make XLA keep the written order of operations on a device, by trying it."""

from __future__ import annotations

from functools import cache, partial

import jax
import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.blocks import Assignment, Origin
from verifier.ir.expr import Name, call
from verifier.ir.jax_start import first_line, jax_settings
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.runtime.compile_cache import run_compiled
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import PointValues, States
from verifier.tiers.traced import TierFunction, written_order_function

BY_GUARD, BY_OPTIONS = "a run-time OR on each value", "that OR and compiler options"
# XLA ignores the name of a pass that it does not have. Each value is still ORed with a zero given at run
# time, or XLA would turn x + 0 into x, which is wrong for -0.
_OPTIONS = {
    "xla_disable_hlo_passes": "algsimp,fusion,small-while-loop-hoisting",
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_STATES = 264


@cache
def bitwise_method(device: jax.Device, looped: bool = False) -> str:
    """Says how + - * / and sqrt get NumPy's bits on this JAX device, or raises if no way does.

    With `looped`, it tries the form in which large programs run.
    """
    tried = []
    for method in (BY_GUARD, BY_OPTIONS):
        try:
            wrong = _count_wrong_results(exact_function(canary_program(), device, method, looped), device)
        except jax.errors.JaxRuntimeError as problem:
            tried.append(f"{method}: {first_line(problem)}")
            continue
        if not wrong:
            return method
        tried.append(f"{method}: {wrong:,} results differ")
    cause = f"XLA does not keep the written order of operations on this {device.platform}"
    remedy = "check XLA_FLAGS, or compare its optimised tier with a tolerance"
    raise VerifierError(f"{cause} ({'; '.join(tried)})", remedy)


def exact_function(program: TierProgram, device: jax.Device, method: str, looped: bool) -> TierFunction:
    """Jits the program in the written order. Call the result under the device's `jax_settings`."""
    if method == BY_OPTIONS:
        return jax.jit(written_order_function(program, looped=looped), compiler_options=_OPTIONS)
    build = partial(written_order_function, program, looped=looped)
    return partial(run_compiled, f"tier {program.digest} {looped}", build, device)


def _count_wrong_results(function: TierFunction, device: jax.Device) -> int:
    """Runs a function that was built from `canary_program`, and compares its bits with NumPy's."""
    random = np.random.default_rng(0)
    states = States(np.zeros(_STATES), random.uniform(0.5, 2, (3, _STATES)), np.array([[0.7]]))
    with jax_settings(device):
        [found] = function(states.t, states.y, states.p, np.zeros(_STATES, np.int64))
    expected = Interpreter(canary_program()).evaluate(states)
    return int((on_host(found, device).view(np.int64) != expected.view(np.int64)).sum())


def on_host(result: jax.Array, device: jax.Device) -> PointValues:
    if result.devices() != {device} or result.dtype != np.float64:
        remedy = "check JAX_PLATFORMS"
        raise VerifierError(f"JAX gave {result.dtype} on {result.devices()}, not float64 on {device}", remedy)
    return np.asarray(result)


@cache
def canary_program() -> TierProgram:
    """A model with one expression for each rewrite by which a compiler may change bits."""
    a, b, c, k = map(Name, "abck")
    exprs = (
        call("add", call("mul", a, b), c),
        call("sub", c, call("mul", a, k)),
        call("div", a, 3.0),
        call("div", a, k),
        call("div", call("div", a, b), c),
        call("div", a, call("div", b, c)),
        call("add", a, 0.1, 0.7),
        call("mul", a, 0.1, k, 0.7),
        call("div", a, call("sqrt", b)),
        call("mul", call("sqrt", a), call("sqrt", a)),
        call("add", call("mul", a, 0.3), call("mul", b, 0.3)),
        call("add", call("mul", call("neg", a), 0.0), 0.0),
    )
    blocks = tuple(Assignment(f"x{number}", expr, Origin("")) for number, expr in enumerate(exprs))
    states, parameters = ("a", "b", "c"), ("k",)
    model = Model(
        name="canary",
        path=None,
        hash="",
        fingerprint="",
        states=states,
        parameters=parameters,
        start=ScalarStart(states, parameters, defaults=(), settable={}),
        blocks=blocks,
        rates=(Name("x0"),) * 3,
        outputs={},
        default_outputs=(),
    )
    return TierProgram(model)
