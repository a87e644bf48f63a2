"""A gate's exact solution, evaluated at the points of its results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.spelling import match_names
from verifier.base.wording import listed, quoted
from verifier.jobs.gates.exact import chapman_jouguet, riemann_solution
from verifier.jobs.gates.results import Frame, Results
from verifier.jobs.gates.spec import Gate, Quantity
from verifier_kernels.ops import Array


class ExactReference:
    def __init__(self, gate: Gate, results: Results) -> None:
        self._gate, self._results = gate, results

    def of(self, quantity: Quantity) -> float | Results:
        """A constant, or results whose first variable stands for the quantity's."""
        name = quantity.exact or ""
        if np.ndim(constant := self._part(-1, name)) == 0 and quantity.kind != "error":
            return float(constant)
        names = {quantity.variable: name}
        if front := quantity.options.get("front"):
            names.setdefault(front, front)
        frames = [
            replace(frame, values=np.array([self._field(place, one) for one in names.values()]), lines=None)
            for place, frame in enumerate(self._results.frames)
        ]
        return replace(self._results, names=tuple(names), frames=tuple(frames))

    def hint(self, quantity: Quantity) -> str:
        """For a miss. Only a scheme on a grid is held to the built-in solutions."""
        if "function" in self._gate.exact:
            return ""
        cells = f" on {len(self._results.frames[-1].axis):,} cells" * (self._gate.axis is not None)
        why = ", where a smeared shock ignites the gas early" * (
            quantity.kind == "front_speed" and "chapman_jouguet" in self._gate.exact
        )
        return f"; suspect under-resolution{cells}{why}: try a finer grid"

    def _field(self, place: int, name: str) -> Array:
        return np.broadcast_to(self._part(place, name), self._results.frames[place].axis.shape)

    def _part(self, place: int, name: str) -> Array:
        parts = self._solutions[place]
        if (key := match_names([name], parts).get(name)) is None:
            raise VerifierError(
                f"the exact solution has no {quoted(name)}", f"give exact = one of {listed(parts)}"
            )
        try:
            values = np.asarray(parts[key], np.float64)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.shape not in ((), self._results.frames[place].axis.shape) or not np.isfinite(values).all():
            raise VerifierError(
                f"the exact {key} is unusable", "it must be one finite number, or one for each point"
            )
        return values

    @cached_property
    def _solutions(self) -> list[Mapping[str, Any]]:
        [(kind, given)] = self._gate.exact.items()
        frames = self._results.frames
        if kind == "chapman_jouguet":
            return [chapman_jouguet(**given)._asdict()] * len(frames)
        if kind == "riemann":
            return [
                riemann_solution(x=frame.axis, t=self._time(frame), **given)._asdict() for frame in frames
            ]
        return self._called(given)

    def _time(self, frame: Frame) -> float:
        return (self._gate.extent.t_end or 0.0) if frame.time is None else frame.time

    def _called(self, source: str) -> list[Mapping[str, Any]]:
        import jax

        from verifier.ir.jax_start import host_device
        from verifier.models.function import import_callable, raised

        with jax.enable_x64(True), jax.default_device(host_device()), np.errstate(all="ignore"):
            path, _, _, function = import_callable(
                self._gate.path(source), "(x, t)" if self._gate.axis else "(t)"
            )
            try:
                found = [
                    function(frame.axis.copy(), *[self._time(frame)] * (self._gate.axis is not None))
                    for frame in self._results.frames
                ]
            except (Exception, SystemExit) as problem:
                raise raised(problem, path, "calling the exact solution") from None
        if not all(isinstance(one, Mapping) and all(isinstance(key, str) for key in one) for one in found):
            raise VerifierError("the exact solution is not a dict", "return values by name", path=path)
        return found
