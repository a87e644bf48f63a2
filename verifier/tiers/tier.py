"""What a tier is given, and what it gives back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from verifier.ir.blocks import Array
from verifier.ir.model import Model


@dataclass(frozen=True)
class States:
    """Points at which to evaluate a model, on the last axis. What all of them share has length 1 there."""

    t: Array
    y: Array
    p: Array
    # A tier with parameter values of its own keeps them, apart from these settings and these rows of `p`.
    settings: Mapping[str, Array] = field(default_factory=dict)
    pinned: tuple[str, ...] = ()
    lines: Array = None  # where they come from a file
    rows: Array = None

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, some: slice | Array) -> States:
        def of(array: Array) -> Array:
            return array if array is None or array.shape[-1] != len(self) else array[..., some]

        arrays = {name: of(getattr(self, name)) for name in ("t", "y", "p", "lines", "rows")}
        return replace(self, settings={name: of(value) for name, value in self.settings.items()}, **arrays)

    @property
    def full_p(self) -> Array:
        return np.broadcast_to(self.p, (len(self.p), len(self)))


class EmittedCode(NamedTuple):
    """Emitted code."""

    file_name: str
    text: str


class Tier(ABC):
    label: str  # as the user named it
    detail: str = ""  # what really runs
    names: tuple[str, ...]  # of the rows that `evaluate` gives
    source: EmittedCode | None = None
    is_built_in = False  # then it may be called from several threads
    may_reorder = False  # it does not promise the written order of operations

    @abstractmethod
    def evaluate(self, states: States) -> Array:
        """(names, states), in NumPy."""

    def close(self) -> None:  # noqa: B027
        """Frees what it holds."""


def resolved(model: Model, settings: Mapping[str, Array], t: float) -> tuple[Array, Array]:
    """Initial states and parameters. A setting has one value for all states, or one for each."""
    count = max(map(len, settings.values()), default=1)
    given = {name: np.broadcast_to(values, count) for name, values in settings.items()}
    return model.start.resolve(given, np.full(count, t))


def stacked(rows: list[Array], count: int) -> Array:
    """A row may be one number for all states."""
    out = np.empty((len(rows), count))
    for place, row in enumerate(rows):
        out[place] = row
    return out
