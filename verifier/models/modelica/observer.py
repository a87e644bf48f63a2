"""The package's own kernel as an observer of one of our models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.wording import listed
from verifier.ir.blocks import Array
from verifier.ir.model import Model
from verifier.ir.tape import Tape


class PackageObserver:
    """`y` and `p` are the model's, and are matched to the kernel's by name. `out` follows `names`."""

    def __init__(self, kernel: Any, spellings: Mapping[str, str], model: Model) -> None:
        code = kernel.code
        self.names = tuple(spellings[name] for name in code.observed)
        wanted = [spellings[name] for name in (*code.states, *code.parameters)]
        if missing := [name for name in wanted if name not in model.outputs]:
            raise VerifierError(
                f"the kernel {code.name} needs {listed(missing)}, which the model lacks",
                "build both from one class",
            )
        self._kernel = kernel
        self._arguments = Tape(model, [model.outputs[name] for name in wanted])

    def _translated(self, t: float, y: Array, p: Array) -> list[Array]:
        code = self._kernel.code
        values = np.array(self._arguments(np, np.float64(t), y, p), np.float64)
        return np.split(values, [len(code.states)])

    def workspace(self, t: float, y: Array, p: Array) -> Array:
        """The kernel reads its guesses and the outcome of each condition from here."""
        y, p = self._translated(t, y, p)
        w = np.zeros(self._kernel.code.workspace)
        self._kernel.initial(p, y.copy(), w)
        self._kernel.latch(t, y, p, w)
        return w

    def __call__(self, t: float, y: Array, p: Array, w: Array, out: Array) -> None:
        if len(w) < self._kernel.code.workspace:
            raise VerifierError(
                f"the kernel needs a workspace of {self._kernel.code.workspace} values, not {len(w)}",
                "leave w out",
            )
        y, p = self._translated(t, y, p)
        self._kernel.observe(t, y, p, w, out)
