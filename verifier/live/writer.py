"""Writes results as JSONL, each line stamped with the model and the checks that it was made under."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Self, TextIO

from verifier.base.errors import VerifierError
from verifier.live.checks import RuntimeChecks
from verifier.live.snapshot import Snapshot, SnapshotReader


class ResultsWriter:
    """Writes to a path, which it replaces, or to a text stream, which it leaves open.

    Each line is flushed, so that a reader on a pipe sees it at once and a crash loses none.
    """

    def __init__(self, out: str | os.PathLike[str] | TextIO, checks: RuntimeChecks) -> None:
        tables = checks._loaded().tables
        self._reader = SnapshotReader(tables)
        self._stamps = {"modelHash": tables.bundle.model_hash, "checksDigest": tables.bundle.digest}
        self._encode = json.JSONEncoder(separators=(",", ":"), default=_array_as_list).encode
        self._path: str | None = None
        if not isinstance(out, str | os.PathLike):
            self._stream = out
            return
        self._path = os.fspath(out)
        try:
            os.makedirs(os.path.dirname(os.path.abspath(out)), exist_ok=True)
            self._stream = open(out, "w", encoding="utf-8", newline="\n")  # noqa: SIM115
        except OSError as problem:
            raise self._unwritable(problem) from None

    def write(
        self, snapshot: Snapshot, *, member: int | str | None = None, params: Mapping[str, Any] | None = None
    ) -> None:
        """Give `member` for every snapshot or for none. `overlay` reads `params` from a member's first."""
        t, conc, counts = self._reader.read(snapshot)
        fields = {"t": t, "conc": conc, "counts": counts, "member": member, "params": params and dict(params)}
        line = self._encode({key: value for key, value in fields.items() if value is not None} | self._stamps)
        try:
            self._stream.write(line + "\n")
            self._stream.flush()
        except OSError as problem:
            raise self._unwritable(problem) from problem

    def close(self) -> None:
        if self._path is not None:
            try:
                self._stream.close()
            except OSError as problem:
                raise self._unwritable(problem) from problem

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _unwritable(self, problem: OSError) -> VerifierError:
        remedy = "check the folder, its permissions and the space"
        if isinstance(problem, BrokenPipeError):
            remedy = "their reader has stopped"
        return VerifierError(
            f"cannot write the results: {problem.strerror or problem}", remedy, path=self._path
        )


def _array_as_list(value: object) -> object:
    if not hasattr(value, "tolist"):
        raise VerifierError(f"member or params holds a {type(value).__name__}", "give numbers or text")
    return value.tolist()
