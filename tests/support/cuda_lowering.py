"""Lowers for CUDA whatever a job would compile, and says what in it could not run there as we need."""

import re
from collections import OrderedDict

import jax
import numpy as np

from verifier.runtime import compile_cache
from verifier.solving.jax_solver import EXPLICIT, STIFF
from verifier_kernels.ode import Status

# Libraries that run on the card. Others, such as the "hybrid" eigensolver, call LAPACK on the host.
_ON_THE_CARD = re.compile(r"cusolver_\w+|cublas_\w+|cu_lu_pivots_to_permutation|Sharding")
_FLOAT_SCATTER = re.compile(r'"stablehlo.scatter"(?!.*unique_indices = true).*\n.*f64.*\n.*stablehlo.add')


class Enough(Exception):
    pass


def exported(jitted, *arguments):
    """Raises for a host callback, and for a primitive that CUDA has no lowering for."""
    with jax.enable_x64(True):
        return jax.export.export(jitted, platforms=["cuda"])(*arguments)


def faults(program, scatters=False):
    """`scatters` allows additions that a GPU does in any order, so that their rounding varies."""
    text = re.sub(r"(?m)^#loc.*\n| loc\(.*", "", program.mlir_module())
    calls = set(re.findall(r'custom_call @"?([\w.]+)', text))
    found = [f"calls {name}" for name in sorted(calls) if not _ON_THE_CARD.fullmatch(name)]
    found += sorted(set(re.findall(r"(?<=[x<])(?:b?f16|t?f32|f8\w+)(?=>)", text)))
    found += ["talks to the host"] * bool(re.search(r"stablehlo\.(send|recv|infeed|outfeed)", text))
    return found + ["adds floats by scatter"] * bool(not scatters and _FLOAT_SCATTER.search(text))


def source_files(program):
    return set(re.findall(r'loc\("([^"]+\.py)"', program.mlir_module()))


class Lowerings:
    """While `patch` holds, nothing is compiled: each program is exported, and then finds nothing wrong."""

    def __init__(self, patch):
        self.programs, self.last = [], None  # with its name and arguments; the name to stop at
        patch.setattr(compile_cache, "_loaded", OrderedDict())
        patch.setattr(compile_cache, "_program", self._export)

    def _export(self, signature, build, device, arguments):
        leaves, structure = jax.tree.flatten(arguments)
        name = signature[0] if isinstance(signature[0], str) else signature[0][0]
        name = name.split()[0]
        program = exported(compile_cache.flat_program(build(), structure), *leaves)
        self.programs.append((name, program))
        if name == self.last:
            raise Enough

        def blank(*_):
            arrays = [np.zeros(one.shape, one.dtype) for one in program.out_avals]
            if name in (EXPLICIT, STIFF):
                arrays[1][:] = Status.DONE
            return tuple(jax.device_put(array, device) for array in arrays)

        return blank
