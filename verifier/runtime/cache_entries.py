"""The compile cache's folder, which holds JAX's programs and the fused kernels.

An entry is a SHA-256 of its name and content, and then the content. Entries appear atomically, so runs can
share the folder. A damaged entry counts as absent, and whatever else goes wrong here costs only time.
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
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "verifier")
    return Path(chosen or usual)


def own_folder() -> Path | None:
    """Gives the cache's folder, unless someone else can write to it: its entries are code that we run."""
    with suppress(OSError):
        if folder := cache_folder():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o002):
                return folder
    return None


def entry_path(key: object, ending: str) -> Path | None:
    """Gives None if there is no cache. The `repr` of `key` must hold all that decides the content."""
    folder = own_folder()
    return folder and folder / (hashlib.sha256(repr(key).encode()).hexdigest() + ending)


def read_entry(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        data = path.read_bytes()
    except OSError:
        return None
    seal, content = data[:32], data[32:]
    if seal != _seal(path, content):
        return None
    with suppress(OSError):
        path.touch()  # which marks it as lately used
    return content


def write_entry(path: Path | None, content: bytes) -> None:
    if path is None:
        return
    with suppress(VerifierError, OSError):
        with atomic_file(path) as stream:
            stream.write(_seal(path, content) + content)
        entries = {entry: entry.stat() for entry in path.parent.iterdir() if entry.suffix in _ENDINGS}
        total = 0
        for entry in sorted(entries, key=lambda entry: -entries[entry].st_mtime):
            total += entries[entry].st_size
            if total > _MOST_BYTES:  # the longest unused are deleted
                entry.unlink()


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


@cache
def processor() -> str:
    """Describes the processor, for the keys of machine code: unlike nodes of a cluster may share a cache."""
    features = ""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        features = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.machine() + (features or platform.node())
