"""The compile cache's folder, which holds JAX's programs and the fused kernels.

An entry is its own SHA-256, then its content. Entries appear atomically, so runs can share the folder. One
that is damaged counts as absent. Whatever goes wrong here costs only time.
"""

from __future__ import annotations

import hashlib
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError

_MOST_BYTES = 1 << 30
_ENDINGS = (".xla", ".kernel", ".sobol")


def cache_folder() -> Path | None:
    chosen = os.environ.get("VERIFIER_CACHE")
    if chosen == "off":
        return None
    return Path(
        chosen or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "verifier")
    )


def own_folder() -> Path | None:
    """Entries are code, so a folder that someone else can write is not used."""
    with suppress(OSError):
        if folder := cache_folder():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o002):
                return folder
    return None


def entry_path(key: object, ending: str) -> Path | None:
    """The text of `key` must hold all that decides the content. None if there is no cache."""
    folder = own_folder()
    return folder and folder / (hashlib.sha256(repr(key).encode()).hexdigest() + ending)


def read_entry(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        data = path.read_bytes()
    except OSError:
        return None
    if _seal(path, data[32:]) != data[:32]:
        return None
    with suppress(OSError):
        path.touch()
    return data[32:]


def write_entry(path: Path | None, content: bytes) -> None:
    if path is None:
        return
    with suppress(VerifierError, OSError):
        with atomic_file(path) as stream:
            stream.write(_seal(path, content) + content)
        ours = (entry for entry in path.parent.iterdir() if entry.suffix in _ENDINGS)
        total = 0
        for _, size, entry in sorted((-(status := it.stat()).st_mtime, status.st_size, it) for it in ours):
            if (total := total + size) > _MOST_BYTES:  # the longest unused go first
                entry.unlink()


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


@cache
def processor() -> str:
    """What machine code depends on. The nodes of a cluster may differ in it, and share one cache."""
    features = ""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.machine() + (features or platform.node())
