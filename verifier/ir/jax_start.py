"""Starts JAX's devices: without seizing a card's memory, and so that a broken GPU leaves the CPU usable.

JAX starts all its platforms at once, on first use. So call something here before the first array is made.
"""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import jax

from verifier.base.errors import VerifierError
from verifier.base.extras import install_remedy

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_MEMORY_SETTINGS = (
    _PREALLOCATE,
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
)
_lock = threading.Lock()


def local_devices(platform: str) -> list[jax.Device]:
    """Returns this process's devices for "cpu" or "gpu": at least one, and never one of the other kind."""
    trouble = start_jax()
    try:
        devices: list[jax.Device] = jax.local_devices(backend=platform)
    except (RuntimeError, AssertionError) as problem:
        if not trouble and (chosen := jax.config.values["jax_platforms"]):
            trouble = f"JAX_PLATFORMS is {chosen}, and none came"
        cause = f"JAX has no {platform.upper()} to run on ({trouble or first_line(problem)})"
        remedy = f"see `verifier doctor`, or choose another --backend; for a GPU, {install_remedy('cuda')}"
        raise VerifierError(cause, remedy) from None
    if any((device.platform == "cpu") != (platform == "cpu") for device in devices):
        raise VerifierError(f"JAX gave a {devices[0].platform} for {platform}", "check JAX_PLATFORMS")
    return devices


@cache
def host_device() -> jax.Device | None:
    """Returns the CPU as a default device for small work, or None where JAX may not use the CPU."""
    with suppress(VerifierError):
        return local_devices("cpu")[0]
    return None


@contextmanager
def jax_settings(handle: jax.Device | None) -> Iterator[None]:
    """Applies the settings that our numbers rely on. They hold for this thread only, until the block ends."""
    with (
        jax.enable_x64(True),
        jax.default_device(handle),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
    ):
        yield


def start_jax() -> str | None:
    """Starts JAX, and returns why a platform failed if one did. JAX says that only once, so it is kept."""
    with _lock:
        return _start()


def first_line(problem: BaseException) -> str:
    return str(problem).strip().partition("\n")[0][:300] or type(problem).__name__


@cache
def _start() -> str | None:
    with _memory_on_demand(), _plugin_errors() as logged:
        try:
            jax.local_devices()
        except (RuntimeError, AssertionError, ValueError) as problem:
            logged.append(first_line(problem) if str(problem) else "no platform in JAX_PLATFORMS is here")
            _start_cpu_alone()
    return next(iter(logged), None)


def _start_cpu_alone() -> None:
    """Under `JAX_PLATFORMS=cuda,cpu` a failure of the first keeps JAX from trying the second."""
    chosen = jax.config.values["jax_platforms"]
    if chosen and "cpu" in chosen.split(","):
        jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
        try:
            with suppress(RuntimeError):
                jax.local_devices()
        finally:
            jax.config.update("jax_platforms", chosen)  # type: ignore[no-untyped-call]


@contextmanager
def _memory_on_demand() -> Iterator[None]:
    """JAX would take three quarters of each card. It reads this setting only while it starts."""
    before = os.environ.get(_PREALLOCATE)
    if not any(os.environ.get(name) for name in _MEMORY_SETTINGS):
        os.environ[_PREALLOCATE] = "false"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_PREALLOCATE, None)
        else:
            os.environ[_PREALLOCATE] = before


@contextmanager
def _plugin_errors() -> Iterator[list[str]]:
    """Collects why plugins could not load their drivers. JAX would only log that, with a traceback."""
    reasons: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1] is not None:
            reasons.append(first_line(record.exc_info[1]))
        return not record.exc_info

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(keep)
    try:
        yield reasons
    finally:
        logger.removeFilter(keep)
