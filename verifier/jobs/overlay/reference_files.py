"""Which file is a run's reference: one for all runs, or one of a folder, by name."""

from __future__ import annotations

import os
from collections.abc import Container

from verifier.base.errors import VerifierError
from verifier.base.wording import counted, listed
from verifier.results.inputs import InputFile, expand


class ReferenceFiles:
    def __init__(self, path: str) -> None:
        self._path = path
        self.sources = dict(enumerate(expand([path], [])))
        if failed := next((source.error for source in self.sources.values() if source.error), None):
            raise failed
        self.is_one_for_all = len(self.sources) == 1 and not os.path.isdir(path)
        size = sum(source.size or 0 for source in self.sources.values())
        self.bytes_a_run = 0 if self.is_one_for_all else size // len(self.sources)  # on average
        self._by_name: dict[str, list[int]] = {}
        for number, source in self.sources.items():
            below = source.path[len(source.root) :] if source.root else os.path.basename(source.path)
            self._by_name.setdefault(_without_ending(below.lstrip(os.sep)), []).append(number)

    def number_for(self, source: InputFile) -> int | VerifierError:
        """Of the reference whose path below its folder is the longest ending of the run's path."""
        if self.is_one_for_all:
            return 0
        parts = _without_ending(os.path.abspath(source.path)).split(os.sep)
        endings = (os.sep.join(parts[start:]) for start in range(len(parts)))
        matches = next(filter(None, map(self._by_name.get, endings)), [])
        if len(matches) > 1:
            name = os.path.basename(source.path)
            matches = [one for one in matches if os.path.basename(self.sources[one].path) == name] or matches
        if len(matches) != 1:
            cause = (
                f"{listed([self.sources[one].name for one in matches], 3)} all have its name"
                if matches
                else f"{self._path} has no file of its name"
            )
            return VerifierError(cause, "give each run one reference with the same name")
        return matches[0]

    def closing_notes(self, used: Container[object]) -> list[str]:
        unused = [source.name for source in self.sources.values() if source.name not in used]
        if self.is_one_for_all or not unused:
            return []
        return [f"{counted(len(unused), 'reference')} had no run: {listed(unused, 3)}"]


def _without_ending(path: str) -> str:
    return os.path.splitext(path.removesuffix(".gz"))[0]
