"""NVIDIA's driver, through cuda-bindings: the GPUs, their memory, and work that is queued on them.

Whatever goes wrong here raises KernelUnavailable.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from verifier.solving.fused.cuda_compiler import architecture_for, cuda_bindings, nvrtc_version
from verifier.solving.fused.device import KernelUnavailable
from verifier_kernels.arrays import HostArray

REMEDY = "see `verifier doctor`, or choose another --backend"
_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING: it waits for no other stream
_NAME_BYTES = 256


class DriverError(KernelUnavailable):
    def __init__(self, call: str, code: str) -> None:
        super().__init__(f"{call} gave {code}", REMEDY)
        self.args, self.code = (call, code), code  # pickle makes a copy from `args`


def count_gpus() -> int:
    """Starts the driver, and counts the GPUs that CUDA_VISIBLE_DEVICES lets it show."""
    [version] = _call("cuDriverGetVersion")
    if version // 1000 < nvrtc_version()[0]:
        raise KernelUnavailable(
            f"the driver is for CUDA {version // 1000}, and NVRTC for CUDA {nvrtc_version()[0]}",
            "update the driver, or install the extra cuda12 in place of cuda",
        )
    _call("cuInit", 0)
    return int(_call("cuDeviceGetCount")[0])


class Gpu:
    """One GPU. We share its primary context with JAX and other libraries, and keep it until we exit."""

    def __init__(self, number: int) -> None:
        self.label = f"gpu:{number}"
        [self._device] = _call("cuDeviceGet", number)
        [name] = _call("cuDeviceGetName", _NAME_BYTES, self._device)
        self.name: str = name.partition(b"\0")[0].decode(errors="replace")
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        self._has_pools = bool(self._attribute("MEMORY_POOLS_SUPPORTED"))  # a virtual GPU may have none
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.architecture = architecture_for(10 * major + minor)
        [self._context] = _call("cuDevicePrimaryCtxRetain", self._device)
        self._lock = threading.Lock()
        self._spare: list[Stream] = []
        self.allocations = 0  # how many are held now
        with self.current():
            self.side_stream = Stream()  # for what must reach a kernel while it runs

    @contextmanager
    def current(self) -> Iterator[None]:
        """Must surround every use of the GPU. The thread's own context comes back afterwards."""
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            with suppress(DriverError):  # after a fault every call fails, and the first says why
                _call("cuCtxPopCurrent")

    @contextmanager
    def stream(self) -> Iterator[Stream]:
        """Lends a stream to one thread. Streams are reused, since many would share the hardware's queues."""
        with self.current():
            with self._lock:
                stream = self._spare.pop() if self._spare else Stream()
            yield stream
            self._spare.append(stream)

    def free_bytes(self) -> int:
        return int(_call("cuMemGetInfo")[0])

    def allocate(self, size: int, stream: Stream) -> int | None:
        """Gives the address, or None if there is no room. Pools are best: freeing stalls no other stream."""
        try:
            if self._has_pools:
                [address] = _call("cuMemAllocAsync", size, stream.handle)
            else:
                [address] = _call("cuMemAlloc", size)
        except DriverError as error:
            if error.code == "CUDA_ERROR_OUT_OF_MEMORY":
                return None
            raise
        with self._lock:
            self.allocations += 1
        return int(address)

    def free(self, address: int, stream: Stream, *, wait: bool) -> None:
        """Frees the memory once the stream's work is done. Other processes get it only after a wait."""
        with suppress(DriverError):
            if self._has_pools:
                _call("cuMemFreeAsync", address, stream.handle)
            else:
                _call("cuMemFree", address)
            if wait:
                stream.wait()
        with self._lock:
            self.allocations -= 1

    def _attribute(self, name: str) -> int:
        attribute = getattr(cuda_bindings("driver").CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self._device)[0])


class Module:
    """A cubin, loaded on the current GPU."""

    def __init__(self, code: bytes, function: str) -> None:
        [self._handle] = _call("cuModuleLoadData", code)
        [self.function] = _call("cuModuleGetFunction", self._handle, function.encode())

    def integer(self, name: str, stream: Stream) -> int:
        address, _ = _call("cuModuleGetGlobal", self._handle, name.encode())
        value = np.zeros(1, np.int64)
        stream.download(value, int(address))
        stream.wait()
        return int(value[0])

    def blocks_a_multiprocessor(self, threads: int) -> int:
        """How many blocks of so many threads a multiprocessor runs at a time."""
        return int(_call("cuOccupancyMaxActiveBlocksPerMultiprocessor", self.function, threads, 0)[0])


class Stream:
    """A queue of work that the current GPU does in order. The arrays given to it must be contiguous."""

    def __init__(self) -> None:
        [self.handle] = _call("cuStreamCreate", _NON_BLOCKING)

    def upload(self, address: int, array: HostArray) -> None:
        """The driver has taken its copy of the array when this returns."""
        if array.nbytes:
            _call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self.handle)

    def download(self, array: HostArray, address: int) -> None:
        if array.nbytes:
            _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self.handle)

    def fill(self, address: int, byte: int, size: int) -> None:
        if size:
            _call("cuMemsetD8Async", address, byte, size, self.handle)

    def launch(self, module: Module, blocks: int, threads: int, arguments: Sequence[HostArray]) -> None:
        """Each argument is an array with the bytes of its value."""
        addresses = np.array([argument.ctypes.data for argument in arguments], np.uint64)
        shape = blocks, 1, 1, threads, 1, 1  # x, y and z of the grid and of a block; no shared memory follows
        _call("cuLaunchKernel", module.function, *shape, 0, self.handle, addresses.ctypes.data, 0)

    def is_done(self) -> bool:
        try:
            _call("cuStreamQuery", self.handle)
        except DriverError as error:
            if error.code == "CUDA_ERROR_NOT_READY":
                return False
            raise
        return True

    def wait(self) -> None:
        """Blocks until the stream's work is done. Ctrl-C does not end the wait."""
        _call("cuStreamSynchronize", self.handle)


def _call(name: str, *arguments: object) -> list[Any]:
    try:
        result, *values = getattr(cuda_bindings("driver"), name)(*arguments)
    except (RuntimeError, OSError) as problem:  # the library is loaded at the first call
        reason = str(problem).partition("\n")[0][:200]
        cause = f"there is no GPU: NVIDIA's driver is missing or too old ({reason})"
        raise KernelUnavailable(cause, REMEDY) from None
    if result:
        raise DriverError(name, result.name)
    return list(values)
