"""Trajectories that stay on a GPU.

Indexing a JAX array compiles a program for each new shape and offset. Here indexing only notes which members
and times are meant, and a few programs take those as arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Annotated, overload

import jax
import numpy as np
from numpy.typing import DTypeLike

from verifier.ir.jax_start import jax_settings
from verifier.runtime.compile_cache import run_compiled
from verifier.runtime.memory import power_above, unless_out_of_memory
from verifier_kernels.arrays import Array, HostArray, Ints


@dataclass(frozen=True, eq=False)
class Resident:
    """A view of some members and times of an array on a GPU. `np.asarray` brings it to the host."""

    store: Annotated[jax.Array, "members times columns"]
    members: Ints  # the store's row for each member of the view
    steps: range  # the store's output times that the view holds

    ndim = 3

    @classmethod
    def of(cls, array: jax.Array) -> Resident:
        return cls(array, np.arange(len(array)), range(array.shape[1]))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.members), len(self.steps), self.store.shape[2]

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.store.dtype

    def __len__(self) -> int:
        return len(self.members)

    @overload
    def __getitem__(self, index: int | tuple[slice, int]) -> HostArray: ...
    @overload
    def __getitem__(self, index: Ints | slice | tuple[Ints | slice, slice]) -> Resident: ...
    def __getitem__(self, index: int | Ints | slice | tuple[Ints | slice, int | slice]) -> object:
        """Takes members, or members and times. A single member or a single time is brought to the host."""
        members, steps = index if isinstance(index, tuple) else (index, slice(None))
        chosen, times = self.members[members], self.steps[steps]
        if isinstance(times, int):
            return np.asarray(Resident(self.store, chosen, range(times, times + 1)))[:, 0]
        view = Resident(self.store, np.atleast_1d(chosen), times)
        return view if chosen.ndim else np.asarray(view)[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        """A small view is gathered on the GPU first, which spares sending the whole store."""
        count = power_above(16, len(self))
        if len(self) > 0 and 2 * count * len(self.steps) <= self.store.shape[0] * self.store.shape[1]:
            part = unless_out_of_memory(lambda: np.asarray(self.gathered(count)))
            if part is not None:
                return part[: len(self)].copy()
        return np.asarray(self.store)[self.members, self.steps.start : self.steps.stop]

    def gathered(self, count: int) -> jax.Array:
        """Copies the view into an array of `count` members on the GPU, padded with repeats."""
        steps = np.arange(self.steps.start, self.steps.stop)
        return self._run("gather", _gather, np.resize(self.members, count)[:, None], steps)

    def cells(self, members: Ints, steps: Ints) -> Annotated[HostArray, "pairs columns"]:
        """Brings the snapshot at each pair of a member and a time to the host."""
        places = self.members[members], self.steps.start + steps
        padded = [np.resize(axis, power_above(16, len(members), least=16)) for axis in places]
        found = unless_out_of_memory(lambda: np.asarray(self._run("gather", _gather, *padded)))
        if found is None:
            return np.asarray(self.store)[places]
        return found[: len(members)]

    def assigned(self, members: Ints, new: HostArray | Resident) -> HostArray | Resident:
        """Gives a copy with these members replaced: on the GPU if `new` is there too and there is room."""
        if isinstance(new, Resident) and new.store.devices() == self.store.devices():
            rows = np.full(len(new.store), len(self.store))  # beyond the end, so padding is dropped
            rows[new.members] = self.members[members]
            if (merged := self._with_store("scatter", _scatter, rows, new.store)) is not None:
                return merged
        states = np.asarray(self)
        states[members] = np.asarray(new)
        return states

    def mapped(
        self, name: Hashable, function: Callable[..., Array], times: HostArray, parameters: HostArray
    ) -> Resident | None:
        """Runs `function(states, times, parameters)` on the GPU, or gives None if there is no room.

        `times` and `parameters` have a column for each member.
        """
        member = np.zeros(len(self.store), np.int64)  # the store's other rows take the first member's
        member[self.members] = np.arange(len(self))
        step = np.clip(np.arange(self.store.shape[1]) - self.steps.start, 0, len(times) - 1)
        if times.strides[1] == 0:  # all members share their times, so one column is sent
            return self._with_store(name, function, times[step, :1], parameters[:, member])
        return self._with_store(name, function, times[step[:, None], member], parameters[:, member])

    def _with_store(self, name: Hashable, function: Callable[..., Array], *arrays: Array) -> Resident | None:
        store = unless_out_of_memory(lambda: self._run(name, function, *arrays).block_until_ready())
        return None if store is None else replace(self, store=store)

    def _run(self, name: Hashable, function: Callable[..., Array], *arrays: Array) -> jax.Array:
        [handle] = self.store.devices()
        with jax_settings(handle):  # a result may be read outside the backend's scope
            results: tuple[jax.Array] = run_compiled(
                name, lambda: lambda *own: (function(*own),), handle, self.store, *arrays
            )
        return results[0]


def _gather(store: jax.Array, members: jax.Array, steps: jax.Array) -> jax.Array:
    return store.at[members, steps].get(mode="promise_in_bounds")


def _scatter(store: jax.Array, rows: jax.Array, new: jax.Array) -> jax.Array:
    return store.at[rows].set(new, mode="drop")
