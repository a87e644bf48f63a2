"""The states to compare at: the model's start, given ones, or random ones around the start."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed, nearest, quoted
from verifier.ir.expr import Name
from verifier.ir.model import Model
from verifier.ir.start import ScalarStart
from verifier.tiers.tier import States, resolved
from verifier_kernels.ops import Array

_LOWEST, _HIGHEST = 0.5, 2.0  # of a random state, over its initial value


def given_states(model: Model, settings: Mapping[str, float], t: Any, y: Any = None, p: Any = None) -> States:
    """`y` and `p` are in the model's order, with a row for each state, or some of them by name."""
    times = _numbers(t, "t").reshape(-1)
    given = {name: np.array([value]) for name, value in settings.items()}
    ys, ps = _by_name(y, "y", model.states), _by_name(p, "p", model.parameters)
    counts = {len(values) for values in (times, *ys.values(), *ps.values())}
    if 0 in counts or len(counts - {1}) > 1:
        raise VerifierError(
            "t, y and p are empty or differ in length", "give one of each, or one for each state"
        )
    count = max(counts)
    if not np.isfinite(times).all():
        raise VerifierError("the time is not finite", "give a finite one")
    given, start_y, start_p = start_with(model, given, ys, ps, float(times[0]))
    return States(
        np.broadcast_to(times, count).copy(),
        _with_rows(start_y, model.states, ys, count),
        start_p,
        given,
        tuple(ps),
    )


def start_with(
    model: Model, settings: Mapping[str, Array], y: Mapping[str, Array], p: Mapping[str, Array], t: float
) -> tuple[dict[str, Array], Array, Array]:
    """Settings, initial states and parameters, where some states and parameters come as rows of values.

    What the model derives from a parameter follows it, as under --set. A state only fills a gap.
    """
    lacking = () if is_mixture(model) else model.start.unset(settings)  # type: ignore[attr-defined]
    given = dict(settings) | {
        name: values[:1] for name, values in {**y, **p}.items() if name in lacking and name in model.settings
    }
    start_y, start_p = resolved(model, given, t)
    if changed := {
        name: p[name]
        for name, own in zip(model.parameters, start_p, strict=True)
        # In SBML a setting may be a concentration, where the parameter of that name is the amount.
        if name in p and name in model.start.names and model.outputs.get(name) == Name(name)
        if (p[name] != own).any()
    }:
        start_y, start_p = resolved(model, given := given | changed, t)
    count = max([start_p.shape[1], *map(len, p.values())])
    return given, start_y, _with_rows(start_p, model.parameters, p, count)


def is_mixture(model: Model) -> bool:
    """A reactor starts from a whole composition. In other models each value is set, or unset, by itself."""
    return not hasattr(model.start, "unset")


def derived_parameters(model: Model) -> Collection[str]:
    """Those that the model works out from other values."""
    if isinstance(model.start, ScalarStart):
        return {step.output for step in model.start.defaults if step.inputs}
    return getattr(model.start, "derived", ())


def random_states(model: Model, start: States, t_end: float, count: int, seed: int, some: slice) -> States:
    """The first is the start. Times rise evenly, so the first state that differs is the earliest."""
    initial = start.y[:, 0]
    sizes = abs(initial[(initial != 0) & np.isfinite(initial)])
    typical = np.min(sizes) if len(sizes) else 1.0
    # A state that starts at 0 has no size of its own, and unless it is an amount it may have either sign.
    amounts = {name for each in model.species for name in (each.name, each.amount)}
    from_zero = np.array([0.0 if name in amounts else -typical for name in model.states])
    low = np.where(initial == 0, from_zero, _LOWEST * initial)
    high = np.where(initial == 0, typical, _HIGHEST * initial)
    y = np.random.default_rng([seed, some.start]).random((len(initial), some.stop - some.start))
    with np.errstate(all="ignore"):
        y *= (high - low)[:, None]
        y += low[:, None]
    if some.start == 0:
        y[:, 0] = initial
    t = start.t[0] + (t_end - start.t[0]) * (np.arange(some.start, some.stop) / max(count - 1, 1))
    return replace(start, t=t, y=y)


def workspace(w: Any) -> Array | None:
    return None if w is None else _numbers(w, "w").reshape(-1)


def _numbers(values: Any, what: str) -> Array:
    try:
        if values is None or np.iscomplexobj(values):
            raise TypeError
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        raise VerifierError(f"{what} is {quoted(values)}", "give real numbers") from None


def _by_name(values: Any, what: str, names: Sequence[str]) -> dict[str, Array]:
    if values is None:
        return {}
    if isinstance(values, Mapping):
        if unknown := [str(name) for name in values if name not in names]:
            raise VerifierError(
                f"{what} has no {listed(unknown)}", f"it has {listed(nearest(unknown[0], names))}"
            )
        return {name: _numbers(value, name).reshape(-1) for name, value in values.items()}
    array = np.atleast_2d(_numbers(values, what))
    if array.ndim != 2 or array.shape[1] != len(names):
        raise VerifierError(
            f"{what} has the shape {np.shape(values)}",
            f"give {len(names)} values, for {listed(names) or 'nothing'}",
        )
    return dict(zip(names, array.T, strict=True))


def _with_rows(defaults: Array, names: Sequence[str], given: Mapping[str, Array], count: int) -> Array:
    rows = np.array(np.broadcast_to(defaults, (len(defaults), count)))
    for row, name in enumerate(names):
        rows[row] = given.get(name, rows[row])
    return rows
