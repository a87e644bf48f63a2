"""Compiles fused kernels with NVRTC, and runs them on a GPU."""

from verifier.runtime.fused_cpu import CpuDevice
from verifier.runtime.fused_device import KernelUnavailable


class GpuDevice(CpuDevice):
    def __init__(self) -> None:
        raise KernelUnavailable("the fused engine has no launcher for GPUs", "use --engine diffrax")
