"""JAX's compiled programs, kept in the compile cache so that a second run neither traces nor compiles."""

from __future__ import annotations

import os
import pickle
import re
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.experimental import serialize_executable

from verifier.base.provenance import source_digest
from verifier.runtime.cache_entries import entry_path, processor, read_entry, write_entry

Build: TypeAlias = Callable[[], Callable[..., Any]]  # makes the function to trace, if that is needed

FORMAT = 1
_MOST_IN_MEMORY = 256
# Whatever XLA_FLAGS says, sums are not reordered and NaN is not dropped.
_CPU_OPTIONS = {"xla_cpu_enable_fast_math": False}
_GPU_OPTIONS = {"xla_gpu_enable_fast_min_max": False, "xla_gpu_ftz": False}
# With vectors of 512 bits, jaxlib 0.10 and 0.11 give 0 for half of all arctangents. asin and acos use atan.
_NEEDS_NARROW_VECTORS = re.compile(r"hlo\.a(tan|sin|cos)")

_loaded: OrderedDict[object, jax.stages.Compiled] = OrderedDict()
_lock = threading.Lock()  # held while tracing, which imports modules, and while `_loaded` changes
_compiling: dict[jax.Device, threading.Lock] = {}  # each device needs its own program, and none need wait
compilations = 0  # by this process


def run_compiled(name: Hashable, build: Build, device: jax.Device, *arguments: object) -> Any:
    """Calls the function that `build` makes. For one version of our source, `name` must identify it.

    Only a string can do so in another process, so a program with any other name is not stored.
    """
    leaves, structure = jax.tree.flatten(arguments)
    signature = name, device, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    if (program := _loaded.get(signature)) is None:
        with _compiling.setdefault(device, threading.Lock()), jax.default_device(device):
            if (program := _loaded.get(signature)) is None:
                program = _program(signature, build, device, arguments)
                with _lock:
                    _loaded[signature] = program
                    if len(_loaded) > _MOST_IN_MEMORY:
                        _loaded.popitem(last=False)
    return program(*leaves)


def flat_program(function: Callable[..., Any], structure: jax.tree_util.PyTreeDef) -> jax.stages.Wrapped:
    """The program takes and gives flat tuples, so that loading it imports none of the code that made it."""
    return jax.jit(lambda *leaves: tuple(function(*jax.tree.unflatten(structure, leaves))))


def _program(
    signature: tuple[Hashable, ...], build: Build, device: jax.Device, arguments: Sequence[object]
) -> jax.stages.Compiled:
    global compilations
    key = signature, device.device_kind, device.client.platform_version, _environment()
    path = entry_path(key, ".xla") if isinstance(signature[0], str) else None
    if (stored := read_entry(path)) is not None and (program := _load(stored, device)) is not None:
        return program
    leaves, structure = jax.tree.flatten(arguments)
    with _lock:
        lowered = flat_program(build(), structure).lower(*leaves)
        compilations += 1
    text = lowered.as_text()
    program = lowered.compile(_options(device, text))
    if path:
        with suppress(Exception):  # a host callback in a user's function cannot be stored
            write_entry(path, pickle.dumps((serialize_executable.serialize(program), "lapack" in text)))
    return program


def _options(device: jax.Device, text: str) -> dict[str, Any]:
    if device.platform != "cpu":
        return _GPU_OPTIONS
    bits = 256 if _NEEDS_NARROW_VECTORS.search(text) else 512
    return {**_CPU_OPTIONS, "xla_cpu_prefer_vector_width": bits}


def _load(stored: bytes, device: jax.Device) -> jax.stages.Compiled | None:
    try:
        (code, takes, gives), needs_lapack = pickle.loads(stored)
        if needs_lapack:  # JAX binds LAPACK's routines when it first lowers one
            jax.jit(jax.lax.linalg.lu).lower(np.eye(2))
        program: jax.stages.Compiled = serialize_executable.deserialize_and_load(
            code, takes, gives, backend=device.client, execution_devices=[device]
        )
    except Exception:
        return None
    return program


@cache
def _environment() -> tuple[object, ...]:
    """Lists everything outside a program's own name and shapes that can change its machine code."""
    from importlib import metadata

    versions = [metadata.version(name) for name in ("jax", "jaxlib", "diffrax")]
    flags = sorted(item for item in os.environ.items() if item[0].startswith(("XLA_", "JAX_")))
    return FORMAT, source_digest(), processor(), versions, flags, sys.version_info[:2]
