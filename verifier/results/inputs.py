"""File arguments to a list of files: paths, folders, quoted globs, `@list.txt` and `-`."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from verifier.base.errors import VerifierError, unreadable
from verifier.base.text import decode
from verifier.base.wording import listed

STANDARD_INPUT = "-"
RESULT_ENDINGS = (".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".dat", ".npz", ".parquet", ".mat")
_ENDINGS = (*RESULT_ENDINGS, *(f"{ending}.gz" for ending in RESULT_ENDINGS))
_JSON_ENDINGS = (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz", ".json.gz")


class InputFile(NamedTuple):
    path: str
    size: int | None = None  # bytes; None for a pipe, which can be read only once
    error: VerifierError | None = None  # the argument named nothing readable
    root: str | None = None  # the folder argument that it was found under
    shown: str | None = None  # the path as the user gave it, where `path` was made absolute for a worker

    @property
    def name(self) -> str:
        return self.shown or self.path


def has_json_ending(path: str) -> bool:
    return path.lower().endswith(_JSON_ENDINGS)


def expand(arguments: Iterable[str | os.PathLike[str]], notes: list[str]) -> list[InputFile]:
    """An argument that names nothing becomes a source with an error, so the others are still checked."""
    sources: list[InputFile] = []
    for argument in [os.fspath(argument) for argument in arguments]:
        if argument == STANDARD_INPUT:
            if InputFile(argument) in sources:
                raise VerifierError("standard input can be read only once", "give - once")
            sources.append(InputFile(argument))
        elif argument.startswith("@") and not os.path.lexists(argument):
            sources.extend(_listed_in(argument[1:], notes))
        else:
            sources.extend(_named(argument, notes))
    if not sources:
        raise VerifierError("no results were given", "name at least one file")
    return sources


def _named(path: str, notes: list[str], root: str | None = None) -> Iterator[InputFile]:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as problem:
        if any(mark in path for mark in "*?[") and "\0" not in path and not os.path.lexists(path):
            yield from _matching(path, notes)
        else:
            yield InputFile(path, error=unreadable(path, problem))
        return
    if stat.S_ISDIR(status.st_mode):
        yield from _in_folder(path, notes)
    else:
        yield InputFile(path, status.st_size if stat.S_ISREG(status.st_mode) else None, None, root)


def _matching(pattern: str, notes: list[str]) -> Iterator[InputFile]:
    import glob

    matches = sorted(glob.glob(pattern, recursive=True))
    if not matches:
        yield _refused(pattern, "no file matches this pattern", "check it and the current folder")
    # With **, a folder and the files in it may both match.
    yield from {source.path: source for path in matches for source in _named(path, notes)}.values()


def _in_folder(folder: str, notes: list[str]) -> Iterator[InputFile]:
    problems: list[OSError] = []
    results: list[str] = []
    others: list[str] = []
    visited = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=problems.append, followlinks=True):
        for name in sorted(folders):
            real = os.path.realpath(os.path.join(parent, name))
            if name.startswith(".") or real in visited:
                folders.remove(name)
                others.append(os.path.join(parent, name, ""))
            visited.add(real)
        folders.sort()
        prefix = os.path.join(parent, "")
        for name in names:
            is_result, hidden = name.lower().endswith(_ENDINGS), name.startswith(".")
            if is_result or not (hidden or name == "checks.json"):
                (results if is_result and not hidden else others).append(prefix + name)
    if not all(map(has_json_ending, results)):
        from verifier.results.companions import companions

        if left_out := companions(results):
            notes.append(f"not read, being notes or tables without a time: {listed(sorted(left_out), 3)}")
            results = [path for path in results if path not in left_out]
    for problem in problems:
        yield InputFile(problem.filename, error=unreadable(problem.filename, problem))
    if not results and not problems:
        yield _refused(folder, f"this folder holds no {listed(RESULT_ENDINGS, 9)} file", "name the files")
    elif others:
        notes.append(f"not read, being hidden or of another kind: {listed(sorted(others), 3)}")
    for path in sorted(results):
        yield from _named(path, notes, folder)


def _listed_in(listing: str, notes: list[str]) -> Iterator[InputFile]:
    """A path or pattern a line, relative to the current folder, as `find` and `ls` print them."""
    try:
        with open(listing, "rb") as stream:
            lines = decode(stream.read()).replace("\r", "\n").split("\n")
    except OSError as problem:
        yield InputFile(listing, error=unreadable(listing, problem))
    except VerifierError as error:
        yield InputFile(listing, error=error.at(listing))
    else:
        paths = [line if os.path.lexists(line) else line.strip() for line in lines if line.strip()]
        if not paths:
            yield _refused(listing, "this list is empty", "write a path on each line")
        for path in paths:
            yield from _named(os.path.join(".", path) if path == STANDARD_INPUT else path, notes)


def _refused(path: str, cause: str, remedy: str) -> InputFile:
    return InputFile(path, error=VerifierError(cause, remedy, path=path))
