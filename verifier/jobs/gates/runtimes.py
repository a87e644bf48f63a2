"""Which runtimes really run, and whether they are the pinned ones and the baseline's."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import NamedTuple

from verifier.base.errors import VerifierError
from verifier.jobs.gates.commands import program_of, run_command
from verifier.jobs.gates.spec import SOLVER_RUNTIMES, Gate, ResultSource, Runtime

_VERSION = re.compile(r"\d+(?:\.\d+)+(?:[-+.]?\w+)*")
_VERSION_IN_NAME = re.compile(r"(?:-?\d+(?:\.\d+)+|-\d+|(?<=python)\d)$")
_MOST_CHARACTERS = 300
NUMPY_DEVICE = "cpu (numpy)"


class Found(NamedTuple):
    version: str
    path: str | None = None  # of a command's program, with links resolved


class _Launch(NamedTuple):
    words: str
    family: str  # the program's name, less a version
    installation: tuple[str, ...]


def has_version(output: str, pin: str) -> bool:
    """As a whole: 1.12.7 is not in 1.12.70, 11.12.7, 1.12.7.1 or 1.12.7-rc1."""
    return re.search(rf"(?<!\d)(?<!\d\.){re.escape(pin)}(?![-+.]?\w)", output) is not None


def probe(gate: Gate, side: ResultSource, for_baseline: bool) -> dict[str, Found]:
    """Asks each runtime that has a command."""
    asked = [one for one in gate.runtimes if one.command and (for_baseline or not one.baseline_only)]
    found = {runtime.name: _probe(gate, side, runtime) for runtime in asked}
    if side.run and asked:
        _refuse_namesake(gate, side.run, asked)
    return found


def solver_runtimes(backend: str, traced: bool) -> dict[str, Found]:
    """What a solve on this backend runs on. A function that JAX traces runs in JAX on any backend."""
    names = ("numpy", "scipy", *["jax"] * traced) if backend == "numpy" else ("jax", "diffrax")
    device = NUMPY_DEVICE if backend == "numpy" else backend
    if backend == "gpu":
        device += f" ({import_module('jax').local_devices(backend='gpu')[0].device_kind})"
    return {name: Found(import_module(name).__version__) for name in names} | {"device": Found(device)}


def off_pin(gate: Gate, found: Mapping[str, Found], side: ResultSource, for_baseline: bool) -> Iterator[str]:
    for runtime in gate.runtimes:
        applies = (runtime.command or side.problem) and (for_baseline or not runtime.baseline_only)
        if applies and runtime.pin is not None and not _is_pinned(found.get(runtime.name), runtime):
            yield f"{_described(runtime.name, found.get(runtime.name))}, but the pin is {runtime.pin}"


def skews(gate: Gate, recorded: Mapping[str, Found], found: Mapping[str, Found]) -> Iterator[str]:
    """How the baseline's runtimes differ from the pinned ones, and from those that ran on both sides."""
    by_name = {runtime.name: runtime for runtime in gate.runtimes}
    solved = "device" in recorded
    for name in dict.fromkeys([*by_name, *recorded]):
        runtime, then, now = by_name.get(name), recorded.get(name), found.get(name)
        how = f"under {_described(name, then)}" if then else f"with no record of {name}"
        made = f"the baseline was made {how}"
        if runtime is not None and runtime.pin is not None:
            if (runtime.command or solved) and not _is_pinned(then, runtime):
                yield f"{made}, but the pin is {runtime.pin}"
        elif then is None or (now is not None and now.version != then.version):
            yield made + (f", and this run under {_described(name, now)}" if now else "")
        elif runtime is None and (name not in SOLVER_RUNTIMES or then.path):
            yield f"{made}, which the gate no longer asks about"


def moves(recorded: Mapping[str, Found], found: Mapping[str, Found]) -> Iterator[str]:
    """One version at two paths is no skew: machines differ in where they install things."""
    for name, then in recorded.items():
        if (now := found.get(name)) and now.version == then.version and now.path != then.path:
            yield f"{name} {now.version} is at {now.path}, and was at {then.path} for the baseline"


def _probe(gate: Gate, side: ResultSource, runtime: Runtime) -> Found:
    try:
        program = program_of(runtime.command, gate.folder)
        out, err = run_command(runtime.command, gate.folder, side.timeout)
    except VerifierError as error:
        error.cause = f"cannot tell the version of {runtime.name}: {error.cause}"
        raise
    path = os.path.realpath(program)
    # A launcher may mention other versions on stderr, and some programs print theirs only there.
    output = " ".join((out if re.search(r"\d", out) or not err.strip() else err).split())
    if not output:
        raise VerifierError(
            f"the command of the runtime {runtime.name} printed nothing", "make it print a version"
        )
    if runtime.pin is None:
        return Found(_shortened(output), path)
    if has_version(output, runtime.pin):
        return Found(runtime.pin, path)
    return Found(match[0] if (match := _VERSION.search(output)) else _shortened(output), path)


def _refuse_namesake(gate: Gate, run: Sequence[str], asked: Sequence[Runtime]) -> None:
    """Or one installation would answer for the version, and another do the work."""
    started = _launch(run, gate.folder)
    launches = {runtime.name: _launch(runtime.command, gate.folder) for runtime in asked}
    if any(one.installation == started.installation for one in launches.values()):
        return
    for name, one in launches.items():
        if one.family == started.family:
            cause = f"run starts {started.words}, but the runtime {name} is {one.words}"
            raise VerifierError(cause, "name the same program in both")


def _launch(command: Sequence[str], folder: str) -> _Launch:
    program = program_of(command, folder)
    channel = [word for word in command[1:2] if word.startswith("+")]  # as juliaup and rustup take one
    # Virtual environments link to one Python, and each has its own libraries.
    prefix = os.path.dirname(os.path.realpath(os.path.dirname(program)))
    environment = [prefix] * os.path.isfile(os.path.join(prefix, "pyvenv.cfg"))
    family = _VERSION_IN_NAME.sub("", os.path.basename(program))
    return _Launch(" ".join([program, *channel]), family, (os.path.realpath(program), *environment, *channel))


def _shortened(output: str) -> str:
    if len(output) <= _MOST_CHARACTERS:
        return output
    return f"{output[:_MOST_CHARACTERS]}... ({hashlib.sha256(output.encode()).hexdigest()[:16]})"


def _is_pinned(found: Found | None, runtime: Runtime) -> bool:
    return found is not None and found.version == runtime.pin


def _described(name: str, found: Found | None) -> str:
    if found is None:
        return f"no {name}"
    return f"{name} {found.version}" + (f" ({found.path})" if found.path else "")
