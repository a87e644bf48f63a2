"""A user's function or Equinox module `f(t, y, params)` as a model."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verifier.base.errors import VerifierError, read_bytes
from verifier.base.wording import listed, quoted
from verifier.ir.blocks import Array, Assignment, Function, Origin
from verifier.ir.expr import GIVEN, PARAMETERS, STATES, TIME, Name, Number, Row
from verifier.ir.jax_start import host_device
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.models.time_switches import switching_times

_RATES = Name("<rates>")
_UNTRACEABLE = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


@dataclass
class _Rates:
    function: Callable[..., Any]
    names: Sequence[str] | None  # of the parameters, if they are passed as a dict
    path: str | None
    traceable: bool = True
    traced: Any = None  # kept, since the function's globals may change after it was fingerprinted
    reads_time: bool = True  # if not, the time is not among its table's inputs

    def one(self, t: Array, y: Array, p: Array) -> Array:
        if self.traced is not None:
            return jax.core.eval_jaxpr(*self.traced, t, y, p)[0]
        params = (p if len(p) else None) if self.names is None else dict(zip(self.names, p, strict=True))
        return (jnp if self.traceable else np).asarray(self.function(t, y, params))

    def __call__(self, xp: Any, *inputs: Array) -> Array:
        *_, y, p = inputs
        return self._at(xp, inputs[0] if self.reads_time else xp.zeros(y.shape[1:]), y, p)

    def _at(self, xp: Any, t: Array, y: Array, p: Array) -> Array:
        if xp is not np:
            return self._for_lanes(t, y, p) if y.ndim > 1 else self.one(t, y, p)
        if y.ndim > 1:
            t, p = np.broadcast_to(t, y.shape[1:]), np.broadcast_to(p, (len(p), *y.shape[1:]))
            return np.stack([self._at(np, *member) for member in zip(t, y.T, p.T, strict=True)], axis=-1)
        with jax.enable_x64(True), jax.default_device(host_device()):
            return np.asarray(
                (self._jitted if self.traceable else self._guarded)(np.float64(t), y.copy(), p.copy())
            )

    def _guarded(self, t: Array, y: Array, p: Array) -> Array:
        try:
            with redirect_stdout(sys.stderr if self.path else sys.stdout):  # stdout may be a JSON report
                return self.one(t, y, p)
        except (ArithmeticError, ValueError):  # `math` raises where NumPy gives NaN
            return np.full_like(y, np.nan)
        except Exception as problem:
            raise raised(problem, self.path, "calling the function") from None

    @cached_property
    def _for_lanes(self) -> Any:
        return jax.vmap(self.one, in_axes=-1, out_axes=-1)

    @cached_property
    def _jitted(self) -> Any:
        return jax.jit(self.one)


def load_function(source: Callable[..., Any] | str, initial: Any, parameters: Any, breakpoints: Any) -> Model:
    path, data, module = None, None, None
    # Without x64 the file's constants would be rounded to float32.
    with jax.enable_x64(True), jax.default_device(host_device()):
        if isinstance(source, str):
            path, data, module, source = import_callable(source)
        given = {"initial": initial, "parameters": parameters, "breakpoints": breakpoints}
        initial, parameters, breakpoints = (
            getattr(source, key, getattr(module, key, None)) if value is None else value
            for key, value in given.items()
        )
        states, constants = _named(initial, "initial", "y"), _named(parameters, "parameters", "p")
        if not states:
            raise VerifierError(
                "the function has no initial values", 'define initial = {"A": 1.0, ...} beside it'
            )
        if clashes := states.keys() & constants.keys():
            raise VerifierError(f"{listed(sorted(clashes))} is both a state and a parameter", "rename one")
        rates = _Rates(source, tuple(constants) if isinstance(parameters, Mapping) else None, path)
        sample = np.float64(0), *(np.array(list(named.values()), np.float64) for named in (states, constants))
        fingerprint, rates.reads_time = _examine(rates, sample, path)
    if breakpoints is None and rates.traceable and (breakpoints := switching_times(rates.traced[0])) is None:
        raise VerifierError(
            "the function switches on time, and a solver could step over that",
            "list the times as breakpoints = [...], or give [] if it never jumps",
        )
    name = getattr(source, "__name__", type(source).__name__)
    code = getattr(source, "__code__", None)
    origin = Origin(f"{name}(t, y, params)", code.co_filename if code else path, code and code.co_firstlineno)
    inputs = (TIME.name,) * rates.reads_time + (STATES.name, PARAMETERS.name)
    block = Function(_RATES.name, inputs, rates, [origin] * len(states))
    return Model(
        name=name,
        path=path,
        hash="sha256:" + (fingerprint if data is None else hashlib.sha256(data).hexdigest()),
        fingerprint=fingerprint,
        states=tuple(states),
        parameters=tuple(constants),
        start=ScalarStart(
            tuple(states),
            tuple(constants),
            [Assignment(key, Number(value), origin) for key, value in (states | constants).items()],
            {key: Assignment(key, GIVEN, origin) for key in states | constants},
        ),
        blocks=(block,),
        rates=_RATES,
        outputs={
            key: Row(rows.name, index)
            for rows, named in ((STATES, states), (PARAMETERS, constants))
            for index, key in enumerate(named)
        },
        default_outputs=tuple(states),
        jumps=tuple(sorted(_named(breakpoints, "breakpoints", "").values())),
        needs_numpy=not rates.traceable,
    )


def import_callable(source: str, takes: str = "(t, y, params)") -> tuple[str, bytes, Any, Callable[..., Any]]:
    path, _, name = source.rpartition(":") if not source.endswith(".py") else (source, "", "")
    if not name:
        raise VerifierError("no function is named", f"write {path}:NAME", path=path)
    data = read_bytes(path)
    spec = importlib.util.spec_from_file_location(
        f"verifier_model_{hashlib.sha256(data).hexdigest()[:12]}", path
    )
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(
        spec
    )  # dataclasses look themselves up there
    before = set(sys.modules)
    sys.path.insert(0, folder := os.path.dirname(os.path.abspath(path)))
    try:
        exec(compile(data, path, "exec", dont_inherit=True), module.__dict__)  # never from stale bytecode
    except (Exception, SystemExit) as problem:
        raise raised(problem, path, "running the file") from None
    finally:
        sys.path.remove(folder)
        for key in sys.modules.keys() - before:  # another model's helper may have the same name
            origin = getattr(sys.modules[key], "__file__", None) or ""
            if origin.startswith(os.path.join(folder, key.partition(".")[0])):
                del sys.modules[key]
    if not callable(function := getattr(module, name, None)):
        raise VerifierError(
            f"it defines no function {quoted(name)}", f"name one that takes {takes}", path=path
        )
    return path, data, module, function


def _named(values: Any, what: str, prefix: str) -> dict[str, float]:
    try:
        if isinstance(values, Mapping):
            return {str(name): float(value) for name, value in values.items()}
        return {
            f"{prefix}[{index}]": float(value) for index, value in enumerate(() if values is None else values)
        }
    except (TypeError, ValueError):
        raise VerifierError(f"{what} is {quoted(values)}", "give numbers, in a list or by name") from None


def _examine(rates: _Rates, sample: tuple[Array, ...], path: str | None) -> tuple[str, bool]:
    """A digest of what the function computes, closures included, and whether it reads the time."""
    try:
        try:
            traced = jax.make_jaxpr(rates.one)(*sample)
            result = traced.out_avals[0]
            _refuse_bad_indices(rates, sample)
        except (*_UNTRACEABLE, TypeError, ValueError):  # plain NumPy code, or a fault that shows again here
            rates.traceable = False
            result = rates.one(*(array.copy() for array in sample))
    except Exception as problem:
        raise raised(problem, path, "calling the function") from None
    if (result.shape, result.dtype) != (sample[1].shape, np.float64):
        raise VerifierError(
            f"the function returns {result.dtype} of shape {result.shape}",
            f"return a float64 rate for each of the {len(sample[1])} states",
        )
    if not rates.traceable:
        return os.urandom(32).hex(), True
    rates.traced = traced.jaxpr, [np.array(constant) for constant in traced.consts]
    try:  # with its derivative, which a custom rule can change alone
        text = jax.jit(lambda *point: jax.jvp(rates.one, point, point)).lower(*sample).as_text()
    except (ValueError, NotImplementedError):
        text = "callback"
    digest = hashlib.sha256(text.encode() + (os.urandom(32) if "callback" in text else b""))
    for constant in traced.consts:
        digest.update(np.asarray(constant).tobytes())
    time = traced.jaxpr.invars[0]
    uses = [*traced.jaxpr.outvars, *(variable for step in traced.jaxpr.eqns for variable in step.invars)]
    return digest.hexdigest(), any(variable is time for variable in uses)


def _refuse_bad_indices(rates: _Rates, sample: tuple[Array, ...]) -> None:
    """JAX clamps an index that is out of range, and NumPy raises."""
    try:
        with np.errstate(all="ignore"):
            rates.one(*(array.copy() for array in sample))
    except IndexError:
        raise
    except Exception:  # it may use what only JAX's arrays have
        return


def raised(problem: BaseException, path: str | None, doing: str) -> VerifierError:
    lines = [frame.lineno for frame in traceback.extract_tb(problem.__traceback__) if frame.filename == path]
    line = lines[-1] if lines else getattr(problem, "lineno", None)
    cause = f"{doing} raised {type(problem).__name__}: {str(problem).partition(chr(10))[0]}"
    return VerifierError(cause, "correct it", path=path, line=line)
