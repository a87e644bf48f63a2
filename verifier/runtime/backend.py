"""What a job may ask of a backend, which runs its check kernels, and how one is chosen."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, TypeAlias, Union, get_args, runtime_checkable

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.checks.weighted_sum import KernelCall
from verifier.runtime.numpy_backend import ByColumn, NumpyBackend
from verifier_kernels.arrays import Array, HostArray, Ints
from verifier_kernels.checks import Extremes

if TYPE_CHECKING:
    import numpy as np

    from verifier.runtime.resident import Resident

BackendName: TypeAlias = Literal["auto", "gpu", "cpu", "numpy"]
Trajectories: TypeAlias = Annotated[Union[HostArray, "Resident"], "members times columns"]

# Seconds to load JAX and to compile a job's kernels. The GPU's figure is a guess; the others were measured.
_JAX_IMPORT, _JAX_COMPILE, _GPU_START = 0.6, 0.8, 2.0
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


class PlacedBatch(Protocol):
    """Values that a backend is ready to check. Their rows are cut into segments, one for each member."""

    dtype: np.dtype[np.generic]
    fell_back: bool  # whether NumPy has stood in for the backend's own kernel

    def take(self, rows: Ints, /) -> ByColumn:
        """Brings the given rows to the host."""

    def run(self, call: KernelCall) -> Extremes:
        """Gives the kernel's answer in NumPy, with nothing left in doubt."""

    def submit(self, call: KernelCall) -> Callable[[], Extremes]:
        """Starts `run`, and gives a function that waits for it. A GPU works while the thread goes on."""


@runtime_checkable
class Backend(Protocol):
    """Serves one job. Read its name, device, reason and notes after the work: they then say what happened."""

    accelerators: int  # how many of its devices are GPUs
    engine: str  # what solves on it, such as "scipy", "diffrax" or "fused"
    engine_reason: str

    @property
    def name(self) -> str: ...

    @property
    def device(self) -> str: ...

    @property
    def reason(self) -> str: ...

    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def cells_per_chunk(self) -> int:
        """How many values to check in one call. The number falls when a device runs out of memory."""

    def scope(self) -> AbstractContextManager[object]:
        """Each thread must enter this around its use of batches."""

    def keep(self, array: Array) -> Trajectories:
        """Gives a caller's array in the form that is cheapest to slice and to pass to `dense`."""

    def ragged(self, values: ByColumn, starts: Ints, capacity: int) -> PlacedBatch:
        """Places segments of any lengths. `starts` has their first rows, and `capacity` bounds the rows."""

    def dense(self, values: Trajectories) -> PlacedBatch:
        """Places members of equal length, from the host or from a device. Each member is a segment."""

    def add_note(self, note: str) -> None: ...

    def stop(self) -> None:
        """Ends the solves that other threads are in, where that can be done. The job is then over."""


def choose_backend(
    name: str | Backend,
    numpy_seconds: float = 0.0,
    cpu_seconds: float = 0.0,
    compile_seconds: float = _JAX_COMPILE,
) -> Backend:
    """`auto` weighs the kernels' estimated time in NumPy against their time in JAX and its start-up.

    A backend given in place of a name is returned as it is, so that the parts of one job can share it.
    """
    if not isinstance(name, str) and isinstance(name, Backend):
        return name
    if name not in get_args(BackendName):
        raise VerifierError(f"there is no backend {quoted(name)}", "choose auto, gpu, cpu or numpy")
    if name == "numpy":
        return NumpyBackend("as asked")
    if name != "auto":
        return jax_backend(name, "as asked")
    import_seconds = 0 if "jax" in sys.modules else _JAX_IMPORT
    start_up = compile_seconds + import_seconds
    if numpy_seconds <= start_up:
        return NumpyBackend("the job takes less time than loading JAX and compiling")
    notes: tuple[str, ...] = ()
    if not may_have_gpu():
        no_gpu = "no GPU was found"
    elif min(numpy_seconds - start_up, cpu_seconds) <= _GPU_START:
        no_gpu = "a GPU would take longer to start"
    else:
        try:
            return jax_backend("gpu", "the job is large enough to repay starting the GPU")
        except VerifierError as error:
            no_gpu = "the GPU did not start"
            notes = (f"the GPU did not start, so this ran on the CPU: {error.cause}; see `verifier doctor`",)
    if numpy_seconds <= start_up + cpu_seconds:
        return NumpyBackend(f"{no_gpu}, and on the CPU NumPy finishes this job before JAX would", notes)
    try:
        return jax_backend("cpu", f"{no_gpu}, and the job is large enough to repay compiling", notes)
    except VerifierError as error:
        return NumpyBackend(f"{no_gpu}, and JAX cannot use the CPU", (*notes, error.cause))


def may_have_gpu() -> bool:
    """Whether there is a GPU driver and the user has not hidden the GPUs. This does not import JAX."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or os.environ.get("JAX_PLATFORMS") == "cpu"
    return not hidden and any(map(os.path.exists, _GPU_DRIVERS))


def jax_backend(platform: str, reason: str, notes: tuple[str, ...] = ()) -> Backend:
    from verifier.runtime import devices
    from verifier.runtime.jax_backend import JaxBackend

    working, troubles = devices.working_devices(platform)
    return JaxBackend(working, reason, (*notes, *(f"{trouble}, so it was left out" for trouble in troubles)))


def rows_per_chunk(backend: Backend, width: int, asked: int | None) -> int:
    """By default a column fills an odd number of cache lines, so a row's cells fall in different sets."""
    return asked or 8 * (backend.cells_per_chunk // (8 * (width + 1)) | 1)
