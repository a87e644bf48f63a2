"""`verifier library`: compiles libveribiota_checks for this installation."""

from __future__ import annotations

import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError
from verifier.runtime.c_compiler import environment_words, find_compiler, run_compiler

SOURCES = Path(__file__).parent / "native"
HEADER = "veribiota_checks.h"
_ENDING = ".dylib" if sys.platform == "darwin" else ".so"
LIBRARY = f"libveribiota_checks{_ENDING}"
CRATE_LIBRARY = f"libbiosim_checks{_ENDING}"  # VeriBiota's name for it, which its adapters look for

# These follow CFLAGS, so that no setting there can change the arithmetic.
_FLAGS = ("-std=gnu11", "-O2", "-fno-fast-math", "-fno-unsafe-math-optimizations", "-ffp-contract=off")
_SHARED = ("-shared", "-fPIC", "-fvisibility=hidden", "-pthread")
_LOADER = (
    "import site, sys; sys.path[:0] = sys.argv[1:]; [site.addsitedir(one) for one in sys.argv[1:]]; "
    "from verifier.live.loader import serve; "
)


def build_library(folder: str, notes: list[str]) -> list[str]:
    """Return the paths that were written. Programs that have an older copy loaded keep running."""
    if os.name != "posix":
        raise VerifierError("the C library needs a POSIX system", "build and use it under WSL")
    _check_loader()
    with tempfile.TemporaryDirectory() as scratch:
        variables = map("=".join, _environment().items())
        Path(scratch, "installation.h").write_text(
            f"static char *const LOADER_COMMAND[] = {_c_strings(_command('serve()'))};\n"
            f"static char *const LOADER_ENVIRONMENT[] = {_c_strings(variables)};\n"
        )
        _compile(scratch)
        files = {LIBRARY: Path(scratch, LIBRARY).read_bytes(), HEADER: (SOURCES / HEADER).read_bytes()}
    paths = [os.path.join(folder, name) for name in files]
    for path, data in zip(paths, files.values(), strict=True):
        with atomic_file(path) as stream:
            stream.write(data)
    link = os.path.join(folder, CRATE_LIBRARY)
    try:
        if not (os.path.islink(link) and os.readlink(link) == LIBRARY):
            os.symlink(LIBRARY, link)
        paths.append(link)
    except OSError as problem:
        notes.append(f"{link} was not made a link to {LIBRARY}: {problem.strerror}")
    return paths


def _command(call: str) -> list[str]:
    """Python is started isolated, so that the host's folder and PYTHON* variables cannot choose its code."""
    folders = [os.path.abspath(one) for one in os.environ.get("PYTHONPATH", "").split(os.pathsep) if one]
    if site.getusersitepackages() in sys.path:
        folders.append(site.getusersitepackages())
    return [sys.executable, "-I", "-c", _LOADER + call, *folders]


def _environment() -> dict[str, str]:
    """Keep only what Python needs to start. The host's own LD_PRELOAD or library path could break it."""
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH") if name in os.environ}
    return kept | {"OPENBLAS_NUM_THREADS": "1"}


def _check_loader() -> None:
    run = subprocess.run(_command("import jwt"), env=_environment(), capture_output=True, check=False)
    if run.returncode:
        reason = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise VerifierError(
            f"{sys.executable} cannot load the package on its own ({reason})", "install the package with pip"
        )


def _compile(scratch: str) -> None:
    compiler = [*find_compiler("building the library"), *environment_words("CFLAGS"), *_FLAGS, *_SHARED]
    # Other threads may hold the library's tables and thread keys, so dlclose must leave it in place.
    linking = "-Wl,-z,nodelete"
    if sys.platform == "darwin":
        linking = f"-Wl,-install_name,@rpath/{LIBRARY}"
    sources = [str(path) for path in sorted(SOURCES.glob("*.c"))]
    run_compiler([*compiler, linking, f"-I{scratch}", *sources, "-lm", "-o", os.path.join(scratch, LIBRARY)])


def _c_strings(texts: Iterable[str]) -> str:
    """Every byte is escaped, so that no path can end its string."""
    literals = ('"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"' for text in texts)
    return "{" + ", ".join([*literals, "NULL"]) + "}"
