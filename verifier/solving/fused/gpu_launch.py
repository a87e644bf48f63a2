"""One call of a fused kernel on one GPU: its memory, its grid, and the wait that Ctrl-C ends."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from verifier.codegen.kernel_source import WARP
from verifier.solving.fused.cuda_driver import REMEDY, Gpu, Module, Stream
from verifier.solving.fused.device import KernelUnavailable, Stopped
from verifier_kernels.ops import Array

_ALIGNMENT = 256  # bytes, which a warp reads at once
_SHARE_OF_FREE = 0.5  # of the GPU's memory, for one call; other threads and other programs need some too
# A wait looks at the stream after a share of the time that has passed, within these seconds.
_SHARE_A_LOOK, _LEAST_PAUSE, _MOST_PAUSE = 0.02, 1e-4, 0.02
_NAN_BYTE = 0xFF


class LoadedKernel:
    """Its grid is of blocks of one warp, each of which takes members until none is left: see entry.h."""

    def __init__(self, gpu: Gpu, cubin: bytes) -> None:
        self.gpu = gpu
        with gpu.stream() as stream:
            self.module = Module(cubin, "solve")
            self.bytes_a_warp = self.module.integer("bytes_a_warp", stream)
            self.most_warps = gpu.multiprocessors * max(self.module.blocks_a_multiprocessor(WARP), 1)


class Launch:
    def __init__(self, kernel: LoadedKernel, stream: Stream, stopped: threading.Event) -> None:
        self._kernel, self._gpu, self._stream, self._stopped = kernel, kernel.gpu, stream, stopped

    def run(self, job: Array, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> float:
        """As Kernel.run. Gives the seconds for which it waited for the kernel."""
        inputs = {**inputs, "taken": np.zeros(1, np.int64), "stop": np.zeros(1, np.int64)}
        arrays = {**inputs, **outputs}
        sizes = (-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays.values())
        *offsets, array_bytes = accumulate(sizes, initial=0)
        first, warps = self._allocate(array_bytes, int(job["members"]))
        has_ended = False
        try:
            for name, offset in zip(arrays, offsets, strict=True):
                job[name] = first + offset
            for name, array in inputs.items():
                self._stream.upload(int(job[name]), array)
            for name, array in outputs.items():  # so that what the kernel does not write cannot pass
                self._stream.fill(int(job[name]), _NAN_BYTE, array.nbytes)
            seconds = self._solve(job, first + array_bytes, warps)
            for name, array in outputs.items():
                self._stream.download(array, int(job[name]))
            self._stream.wait()
            has_ended = True
        finally:
            self._gpu.free(first, self._stream, wait=has_ended or self._stopped.is_set())
        if missed := int(np.isnan(outputs["endings"][0]).sum()):
            raise KernelUnavailable(f"{self._gpu.label} gave no result for {missed:,} members", REMEDY)
        return seconds

    def _allocate(self, array_bytes: int, members: int) -> tuple[int, int]:
        """The address of room for the arrays and then the workspaces, and for how many warps that is."""
        each = self._kernel.bytes_a_warp
        warps = min(self._kernel.most_warps, max(-(-members // WARP), 1))
        if each:
            room = int(_SHARE_OF_FREE * self._gpu.free_bytes()) - array_bytes
            warps = max(min(warps, room // each), 1)
        while not self._stopped.is_set():
            others_hold_some = self._gpu.allocations > 0
            size = array_bytes + warps * each
            if (address := self._gpu.allocate(size, self._stream)) is not None:
                return address, warps
            if each and warps > 1:
                warps //= 2
            elif others_hold_some or self._gpu.allocations:
                time.sleep(_MOST_PAUSE)
            else:
                raise KernelUnavailable(
                    f"{self._gpu.label} ran out of memory: it has no room for {size / 1e6:,.1f} MB",
                    "free its memory, or use --backend cpu",
                )
        raise Stopped

    def _solve(self, job: Array, workspaces: int, warps: int) -> float:
        self._stream.fill(workspaces, 0, warps * self._kernel.bytes_a_warp)
        began = time.perf_counter()
        try:
            self._stream.launch(self._kernel.module, warps, WARP, [job, np.array(workspaces, np.uint64)])
            self._wait(int(job["stop"]), began)
        except KernelUnavailable:
            raise
        except BaseException:  # Ctrl-C, in the main thread
            self._stopped.set()
            self._wait(int(job["stop"]), began)
            raise
        if self._stopped.is_set():
            raise Stopped
        return time.perf_counter() - began

    def _wait(self, stop_flag: int, began: float) -> None:
        while not self._stream.is_done():
            if self._stopped.is_set():  # each time, since the flag's first value may still be on its way
                self._gpu.side_stream.upload(stop_flag, np.ones(1, np.int64))
                self._gpu.side_stream.wait()
            time.sleep(min(max(_SHARE_A_LOOK * (time.perf_counter() - began), _LEAST_PAUSE), _MOST_PAUSE))
