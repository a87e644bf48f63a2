"""Canaries for JAX devices only: XLA's own arithmetic, and the bitwise mode that must undo it."""

from __future__ import annotations

from functools import partial
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from verifier.ir.jax_start import jax_settings
from verifier.ir.operations import OPERATIONS
from verifier.runtime.compile_cache import run_compiled
from verifier.tiers.canary import bitwise_method
from verifier_kernels.arrays import Array

# They are tried in two programs, since a program with an arctangent is compiled in another way.
_FUNCTIONS = (
    ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "pow", "rem", "gamma"),
    ("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)


def traps_present(handle: jax.Device) -> list[str]:
    """Which traps plain JAX falls into on this device. That is no fault: the canaries try our remedies."""

    def plain(many: jax.Array, tiny: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, ...]:
        return ~jnp.isnan(many.max()), ~(tiny < 0).all(), (a * a + b != 0).any()

    many = np.where(np.arange(8192) == 5000, np.nan, 1.0)
    a = np.full(64, 1 + 2.0**-30)
    inputs = many, np.full(64, -1e-310), a, -(a * a)
    with jax_settings(handle):
        found = run_compiled("traps", lambda: plain, handle, *inputs)
        names = "drops NaN in max", "reads subnormals as zero", "fuses multiply-add"
        return [name for name, seen in zip(names, found, strict=True) if seen]


def functions(handle: jax.Device) -> str | None:
    """Compare the functions that models use with NumPy's, on enough values to fill the widest vectors."""

    def apply(xp: ModuleType, names: tuple[str, ...], x: Array) -> list[Array]:
        arguments = {"pow": (x, x + 1), "rem": (x + 3, x + 1), "arccosh": (x + 1,)}
        return [OPERATIONS[name](xp, *arguments.get(name, (x,))) for name in names]

    x = np.linspace(0.1, 0.9, 256)
    wrong = []
    for names in _FUNCTIONS:
        with jax_settings(handle):
            found = run_compiled(" ".join(names), partial(partial, apply, jnp, names), handle, x)
            for name, ours, theirs in zip(names, found, apply(np, names, x), strict=True):
                if not np.allclose(ours, theirs, rtol=1e-12, atol=1e-14):
                    wrong.append(name)
    return f"these differ from NumPy's: {', '.join(wrong)}" if wrong else None


def written_order(handle: jax.Device) -> str | None:
    """`bitwise_method` raises unless some way gives NumPy's bits, for small programs and for large ones."""
    for looped in (False, True):
        bitwise_method(handle, looped)
    return None
