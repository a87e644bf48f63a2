"""Tells whether a model is the one that an earlier run used, or that another machine has loaded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.ir.expr import Number, walk
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.ir.tape import Tape
from verifier.models.loading import ModelSource, load_model
from verifier_kernels.arrays import Floats


def identity(model: Model) -> tuple[object, ...]:
    """A function that JAX cannot trace has a new identity at each load: nothing shows what it computes."""
    return model.hash, *_outline(model), model.fingerprint


def _outline(model: Model) -> tuple[object, ...]:
    """The part of the identity that is the same at every load, whatever the model was loaded from."""
    defaults = model.start.defaults if isinstance(model.start, ScalarStart) else ()
    nodes = ((block.output, node) for block in defaults for node in walk(block.expr))
    numbers = [(output, node.value) for output, node in nodes if isinstance(node, Number)]
    return model.states, model.parameters, model.default_outputs, model.jumps, numbers


@dataclass
class PortableModel:
    """A model for a cluster's workers. It may hold compiled code, so they load it again from its source."""

    model: Model

    def __reduce__(self) -> tuple[object, ...]:
        model = self.model
        source, options = model.running.recipe
        return _load_again, (source, options, identity(model), _sample_rates(model))


def _load_again(
    source: ModelSource, options: dict[str, Any], expected: tuple[object, ...], rates: Floats
) -> PortableModel:
    model = load_model(source, **options)
    # Where the fingerprint is new at each load, sampled rates stand in for it. The file's hash is not enough,
    # since a worker keeps the modules that it once imported. Without a file, the hash is random too.
    if identity(model) == expected or (
        _outline(model) == expected[1:-1]
        and (model.path is None or model.hash == expected[0])
        and (model.needs_numpy or load_model(source, **options).fingerprint != model.fingerprint)
        and np.allclose(_sample_rates(model), rates, rtol=1e-10, atol=0, equal_nan=True)
    ):
        return PortableModel(model)
    cause = "a worker loads another model from it"
    remedy = "keep it on shared storage, give every machine the same environment, and restart the workers"
    raise VerifierError(cause, remedy, path=source if isinstance(source, str) else model.name)


def _sample_rates(model: Model) -> Annotated[Floats, "states points"]:
    """Evaluates a user's function at its initial state, and at a nearby one with no zeros."""
    if isinstance(model.rates, tuple) or not isinstance(model.start, ScalarStart):
        return np.empty(0)  # any other kind of model has a fingerprint that lasts
    times = np.array([0.0, 1.0])
    states, parameters = model.start.resolve({}, times)
    states[:, 1] += (abs(states).max() or 1) * np.linspace(0.01, 0.02, len(states))
    try:
        with np.errstate(all="ignore"):
            return Tape(model, model.rate_exprs).rates(np, times, states, parameters)
    except (VerifierError, RuntimeError):  # the solves may never come there
        return np.full_like(states, np.nan)
