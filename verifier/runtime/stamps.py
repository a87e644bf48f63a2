"""Whether a file is still the one that was checked, or the one that another machine sees."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from verifier.base.errors import VerifierError, unreadable
from verifier.results.inputs import InputFile

Sent: TypeAlias = tuple[InputFile, tuple[int, int] | None]  # with its size and time of writing

_SECOND = 10**9  # ns
_TICK = _SECOND // 50  # the clock that dates files is coarser than its unit


def stamp(source: InputFile) -> str | None:
    """It has the inode's change time, which no program can set back. None where a change could hide."""
    if source.size is None or source.error is not None:
        return None
    try:
        status = os.stat(source.path)
    except OSError:
        return None
    changed = status.st_ctime_ns
    # Another write in the same tick would leave the same stamp.
    if abs(time.time_ns() - changed) < (_TICK if changed % _SECOND else 2 * _SECOND):
        return None
    if status.st_size != source.size:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {changed}"


def names(sources: Iterable[InputFile]) -> list[str]:
    """One for each, though a path be given twice."""
    seen: Counter[str] = Counter()
    found = []
    for source in sources:
        found.append(f"{seen[source.path]} {source.path}")
        seen[source.path] += 1
    return found


def for_workers(sources: Mapping[int, InputFile]) -> dict[int, Sent]:
    """With absolute paths, since a worker has a current folder of its own."""
    here = os.getcwd()
    sent: dict[int, Sent] = {}
    for index, source in sources.items():
        written = None
        if source.error is None and source.size is None:
            error = VerifierError("workers cannot read a pipe", "save it as a file, or leave out --scheduler")
            source = source._replace(error=error.at(source.path))
        elif source.error is None:
            try:
                written = _written(source.path)
            except OSError as problem:
                source = source._replace(error=unreadable(source.path, problem))
        sent[index] = source._replace(path=os.path.join(here, source.path), shown=source.name), written
    return sent


def as_seen_here(sent: Mapping[int, Sent]) -> dict[int, InputFile]:
    """A worker with another file at that path must not pass it for the user's."""
    sources = {}
    for index, (source, written) in sent.items():
        try:
            cause = "another file" if written and written != _written(source.path) else None
        except OSError as problem:
            cause = f"no readable file ({problem.strerror})"
        if cause is not None:
            remedy = "keep finished results on storage that every worker has at the same path"
            source = source._replace(
                error=VerifierError(f"a worker sees {cause} there", remedy).at(source.name)
            )
        sources[index] = source
    return sources


def _written(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
