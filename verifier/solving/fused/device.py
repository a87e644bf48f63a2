"""What the fused solver asks of a CPU or a GPU, and what the two share."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.provenance import source_digest
from verifier.codegen.kernel_source import KernelChoice, Layout
from verifier.ir.model import Model
from verifier.runtime.cache_entries import entry_path, read_entry, write_entry
from verifier_kernels.ops import Array

Loaded = TypeVar("Loaded")

_COUNTS = (
    "members",
    "times",
    "padded_times",
    "times_apart",
    "breakpoints",
    "most_steps",
    "gives_up_if_stiff",
)
_INPUTS = (
    "start",
    "output_times",
    "initial",
    "parameters",
    "breakpoint_times",
    "atol",
    "longest_step",
    "given",
)
_OUTPUTS = ("found", "endings", "regrown")
# The struct Job of verifier_kernels/fused/job.h. An array is given by its address.
JOB = np.dtype(
    [
        *((name, np.int64) for name in _COUNTS),
        ("rtol", np.float64),
        *((name, np.uint64) for name in (*_INPUTS, *_OUTPUTS, "taken", "stop")),
    ]
)

_MOST_IN_MEMORY = 256
_loaded: OrderedDict[object, object] = OrderedDict()
_compiling = {True: threading.Lock(), False: threading.Lock()}  # by method: the two may compile at once
compilations = 0  # by this process


class KernelUnavailable(VerifierError):
    """The kernel cannot be made, loaded or trusted here. Another engine may still serve."""


class Stopped(Exception):
    """The job ended, as on Ctrl-C, while this call of a kernel was at work. Nobody waits for its result."""


class Kernel(Protocol):
    @property
    def lanes(self) -> int:
        """The output times are padded to a multiple of this."""

    def run(self, job: Array, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        """Fills in the outputs. `job` is one JOB with its counts; the arrays go by its fields' names."""


class FusedDevice(Protocol):
    @property
    def platform(self) -> str:
        """The backend's name: "cpu" or "gpu"."""

    @property
    def name(self) -> str: ...

    @property
    def accelerators(self) -> int:
        """How many GPUs it has."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    def layout(self, members: int) -> Layout:
        """For a job of so many members."""

    def members_a_call(self, layout: Layout) -> int:
        """The fewest that keep it busy."""

    def kernel(self, model: Model, choice: KernelChoice) -> Kernel: ...

    def stop(self) -> None:
        """Its kernels raise Stopped, at once and from now on."""


def cached_kernel(
    model: Model,
    choice: KernelChoice,
    compiler: object,
    build: Callable[[], bytes],
    load: Callable[[bytes], Loaded],
) -> Loaded:
    """From memory, from the compile cache, or built. `compiler` says what else decides the machine code."""
    global compilations
    key = model.fingerprint, model.states, model.parameters, choice, compiler
    with _compiling[choice.is_stiff]:
        if (kernel := _loaded.get(key)) is None:
            path = entry_path((key, source_digest()), ".kernel")
            if (binary := read_entry(path)) is None:
                binary = build()
                compilations += 1
                write_entry(path, binary)
            kernel = _loaded[key] = load(binary)
            if len(_loaded) > _MOST_IN_MEMORY:
                _loaded.popitem(last=False)
    return kernel  # type: ignore[return-value]
