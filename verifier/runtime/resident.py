"""Trajectories that stay on a GPU.

Indexing a JAX array compiles a program for each new shape and offset. Here indexing only notes which members
and times are meant, and a few programs take those as arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from verifier.ir.jax_start import jax_settings
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.memory import power_above, unless_out_of_memory
from verifier_kernels.ops import Array


@dataclass(frozen=True, eq=False)
class Resident:
    """Stands for (members, times, columns). `np.asarray` brings it to the host."""

    store: jax.Array
    members: Array  # the store's row for each
    steps: range

    ndim = 3

    @classmethod
    def of(cls, array: jax.Array) -> Resident:
        return cls(array, np.arange(len(array)), range(array.shape[1]))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.members), len(self.steps), self.store.shape[2]

    @property
    def dtype(self) -> Any:
        return self.store.dtype

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: Any) -> Array:
        """By members, or by members and times. One member or one time comes in NumPy."""
        members, steps = index if isinstance(index, tuple) else (index, slice(None))
        chosen, times = self.members[members], self.steps[steps]
        if isinstance(times, int):
            return np.asarray(Resident(self.store, chosen, range(times, times + 1)))[:, 0]
        view = Resident(self.store, np.atleast_1d(chosen), times)
        return view if chosen.ndim else np.asarray(view)[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        count = power_above(16, len(self))
        if len(self) > 0 and 2 * count * len(self.steps) <= self.store.shape[0] * self.store.shape[1]:
            part = unless_out_of_memory(lambda: np.asarray(self.gathered(count)))
            if part is not None:
                return part[: len(self)].copy()
        return np.asarray(self.store)[self.members, self.steps.start : self.steps.stop]

    def gathered(self, count: int) -> jax.Array:
        """As an array of `count` members, padded with copies."""
        steps = np.arange(self.steps.start, self.steps.stop)
        return self._run("gather", _gather, np.resize(self.members, count)[:, None], steps)

    def cells(self, members: Array, steps: Array) -> Array:
        """The snapshot at each pair of a member and a time, in NumPy."""
        places = self.members[members], self.steps.start + steps
        count = power_above(16, len(members), 16)
        found = unless_out_of_memory(
            lambda: np.asarray(self._run("gather", _gather, *(np.resize(axis, count) for axis in places)))
        )
        return np.asarray(self.store)[places] if found is None else found[: len(members)]

    def assigned(self, members: Array, new: Array) -> Array:
        """With `new` in the place of these members. In NumPy unless both are on one device, with room."""
        if isinstance(new, Resident) and new.store.devices() == self.store.devices():
            rows = np.full(len(new.store), len(self.store))  # beyond the end, so padding is dropped
            rows[new.members] = self.members[members]
            if (merged := self._with_store("scatter", _scatter, rows, new.store)) is not None:
                return merged
        states = np.asarray(self)
        states[members] = np.asarray(new)
        return states

    def mapped(
        self, name: Hashable, function: Callable[..., Array], times: Array, parameters: Array
    ) -> Resident | None:
        """`function(states, times, parameters)`, or None without room. Members are last in the last two."""
        member = np.zeros(len(self.store), np.int64)  # the store's other rows take the first one's
        member[self.members] = np.arange(len(self))
        step = np.clip(np.arange(self.store.shape[1]) - self.steps.start, 0, len(times) - 1)
        times = times[step, :1] if times.strides[1] == 0 else times[step[:, None], member]
        return self._with_store(name, function, times, parameters[:, member])

    def _with_store(
        self, name: Hashable, function: Callable[..., Array], *arguments: Array
    ) -> Resident | None:
        store = unless_out_of_memory(lambda: self._run(name, function, *arguments).block_until_ready())
        return None if store is None else replace(self, store=store)

    def _run(self, name: Hashable, function: Callable[..., Array], *arguments: Array) -> jax.Array:
        [handle] = self.store.devices()
        with jax_settings(handle):  # a result may be read outside the backend's scope
            result: jax.Array = run_compiled(
                name, lambda: lambda *arrays: (function(*arrays),), handle, self.store, *arguments
            )[0]
        return result


def _gather(store: Array, members: Array, steps: Array) -> Array:
    return store.at[members, steps].get(mode="promise_in_bounds")


def _scatter(store: Array, rows: Array, new: Array) -> Array:
    return store.at[rows].set(new, mode="drop")
