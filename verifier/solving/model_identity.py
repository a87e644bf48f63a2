"""Whether a model is the one that an earlier run used, or that another machine has loaded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.expr import Number, walk
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.ir.tape import Tape
from verifier.models.loading import load_model
from verifier_kernels.ops import Array


def identity(model: Model) -> tuple[object, ...]:
    """A function that JAX cannot trace gets a new one at each load: nothing shows what it computes."""
    defaults = model.start.defaults if isinstance(model.start, ScalarStart) else ()
    numbers = [
        (block.output, node.value)
        for block in defaults
        for node in walk(block.expr)
        if isinstance(node, Number)
    ]
    return (
        model.hash,
        model.states,
        model.parameters,
        model.default_outputs,
        model.jumps,
        numbers,
        model.fingerprint,
    )


@dataclass
class PortableModel:
    """Pickles as the way to load it again, since a model may hold compiled code."""

    model: Model

    def __reduce__(self) -> tuple[Any, ...]:
        model = self.model
        source, options = model.running.recipe
        return _loaded_again, (source, options, identity(model), _sample_rates(model))


def _loaded_again(
    source: Any, options: dict[str, Any], expected: tuple[object, ...], rates: Array
) -> PortableModel:
    model = load_model(source, **options)
    own = identity(model)
    if own == expected:
        return PortableModel(model)
    # No digest shows what plain Python computes, and a worker keeps the modules that it once imported.
    known = slice(model.path is None, -1)  # without what is random
    if (
        own[known] == expected[known]
        and (model.needs_numpy or load_model(source, **options).fingerprint != model.fingerprint)
        and np.allclose(_sample_rates(model), rates, rtol=1e-10, atol=0, equal_nan=True)
    ):
        return PortableModel(model)
    raise VerifierError(
        "a worker loads another model from it",
        "keep it on shared storage, give every machine the same environment, and restart the workers",
        path=source if isinstance(source, str) else model.name,
    )


def _sample_rates(model: Model) -> Array:
    """A function's, at its initial state and beside it, where no state is 0. Other models need none."""
    if isinstance(model.rates, tuple) or not isinstance(model.start, ScalarStart):
        return np.empty(0)
    times = np.array([0.0, 1.0])
    states, parameters = model.start.resolve({}, times)
    states[:, 1] += (abs(states).max() or 1) * np.linspace(0.01, 0.02, len(states))
    try:
        with np.errstate(all="ignore"):
            return Tape(model, model.rate_exprs).rates(np, times, states, parameters)
    except (VerifierError, RuntimeError):  # the solves may never come there
        return np.full_like(states, np.nan)
