"""Opens the tier that a user names."""

from __future__ import annotations

import os
import re
import sys
from contextlib import redirect_stdout
from types import ModuleType
from typing import TypeAlias

import numpy as np

from verifier.base.errors import VerifierError, errors_in
from verifier.base.wording import listed, quoted
from verifier.models.loading import is_modelica_object
from verifier.runtime.foreign import ForeignCode
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.observer import Observer, PythonObserver, SharedLibrary, Workspace
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import Tier
from verifier_kernels.arrays import Floats

# The last is a System or a Kernel of the `modelica` package.
TierSource: TypeAlias = str | os.PathLike[str] | Observer | object

BUILT_IN = ("interpreter", "numpy", "python", "numba", "c", "cpu", "gpu", "cpu-optimised", "gpu-optimised")

_PYTHON = re.compile(r"(.+\.py)(?::([^:/]*))?", re.DOTALL)
_LIBRARY = re.compile(r"(.+\.(?:so(?:\.\d+)*|dylib|dll))(?::(\w+))?", re.DOTALL | re.ASCII)


def built_in_name(source: TierSource) -> str | None:
    if isinstance(source, str) and (name := source.replace("optimized", "optimised")) in BUILT_IN:
        return name
    return None


def table_path(source: TierSource) -> str | None:
    """The path of a tier that is a table of values, which is any file that is not code."""
    if not isinstance(source, str | os.PathLike) or built_in_name(source):
        return None
    path: str = os.fspath(source)
    if _PYTHON.fullmatch(path) or _LIBRARY.fullmatch(path) or path.lower().endswith(".fmu"):
        return None
    if path != "-" and not os.path.lexists(path):
        raise VerifierError(
            f"there is no tier or file {quoted(path, 200)}",
            f"choose {listed(BUILT_IN, 9)}, or give FILE.py:NAME, LIBRARY.so, MODEL.fmu or a table",
        )
    return path


def default_out_names(program: TierProgram) -> tuple[str, ...]:
    """The entries of `out`, for an observer that does not name its own."""
    if program.model.running.workspace is not None:  # the `modelica` package has an order of its own
        return program.model.variables
    return program.names


def open_tier(source: TierSource, program: TierProgram, w: Floats | None = None) -> Tier:
    """Opens any tier but a table. If `w` is given, it is an observer's workspace at every point."""
    if name := built_in_name(source):
        return _open_built_in(name, program)
    given = None if w is None else lambda t, y, p: w
    if is_modelica_object(source):
        from verifier.models.modelica import package_observer

        kernel = package_observer(source, program.model)
        tier = PythonObserver(kernel, "modelica", kernel.names, given or kernel.workspace)
        tier.detail = "a kernel of the modelica package"
        return tier
    workspace = given or program.model.running.workspace
    if callable(source):
        return _open_observer(source, getattr(source, "__name__", type(source).__name__), program, workspace)
    if not isinstance(source, str | os.PathLike):
        raise VerifierError(
            f"{quoted(source)} is no tier", "give a name, a path or an observer (t, y, p, w, out)"
        )
    path = os.fspath(source)
    if found := _LIBRARY.fullmatch(path):
        return SharedLibrary(found[1], found[2] or "observe", path, default_out_names(program), workspace)
    if found := _PYTHON.fullmatch(path):
        from verifier.models.function import import_callable

        environment = ForeignCode()
        with errors_in(found[1]), environment, redirect_stdout(sys.stderr):
            _, _, module, function = import_callable(
                f"{found[1]}:{found[2] or 'observe'}", "(t, y, p, w, out)"
            )
        return _open_observer(function, path, program, workspace, module=module, environment=environment)
    from verifier.tiers.fmu import Fmu

    return Fmu(path, program.model)


def _open_built_in(name: str, program: TierProgram) -> Tier:
    if name in ("interpreter", "numpy"):
        return Interpreter(program, name)
    if name in ("python", "numba"):
        from verifier.tiers.python_kernel import PythonKernel

        return PythonKernel(program, name)
    if name == "c":
        from verifier.tiers.c_kernel import CKernel

        return CKernel(program)
    from verifier.tiers.jitted import Jitted

    return Jitted(program, name)


def _open_observer(
    function: Observer,
    label: str,
    program: TierProgram,
    workspace: Workspace | None,
    *,
    module: ModuleType | None = None,
    environment: ForeignCode | None = None,
) -> Tier:
    """`variables` and `workspace` may be attributes of the function, or stand beside it in its file."""
    names = getattr(function, "variables", getattr(module, "variables", None))
    size = getattr(function, "workspace", getattr(module, "workspace", None))
    if names is None:
        names = default_out_names(program)
    if size is None:
        size = len(program.names)
    if not (isinstance(size, int | np.integer) and size >= 0):
        raise VerifierError(f"the workspace of the tier {label} is {quoted(size)}", "give the length of w")
    blank = np.zeros(size)
    return PythonObserver(function, label, names, workspace or (lambda t, y, p: blank), environment)
