"""A model's file and those that it includes.

libsbml keeps an element's line through flattening, but not its file. So the files are given to it with
their lines numbered on from one to the next, and a line then tells the file too.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import libsbml

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.ir.blocks import Origin
from verifier.models.sbml.markup import Link, Markup

Element: TypeAlias = Any  # one of libsbml's objects


class Sources:
    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.files = [Markup(path, data)]
        self.targets: list[list[int]] = []  # for each file, the file that each of its links names
        self.lines_before = [0]
        numbers = {os.path.realpath(path): 0}
        for file in self.files:  # it grows
            self.targets.append([])
            self.lines_before.append(self.lines_before[-1] + file.lines)
            for link in file.links:
                target = _local_path(file.path, link)
                number = numbers.setdefault(os.path.realpath(target), len(self.files))
                if number == len(self.files):
                    self.files.append(Markup(target, _read(target, file.path, link)))
                self.targets[-1].append(number)

    def place(self, line: int) -> tuple[str, int | None]:
        """The file and its own line, for a line as libsbml gives it."""
        if not 0 < line <= self.lines_before[-1]:
            return self.path, None
        number = bisect_left(self.lines_before, line) - 1
        return self.files[number].path, line - self.lines_before[number]

    def origin(self, element: Element, text: str) -> Origin:
        path, line = self.place(element.getLine())
        # Only expat gives an element's start, from 0. The first line has our XML declaration before it.
        is_known = line is not None and line > 1 and libsbml.isLibSBMLCompiledWith("expat")
        return Origin(text, path, line, element.getColumn() + 1 if is_known else None)

    def error(self, element: Element, cause: str, remedy: str) -> VerifierError:
        path, line = self.place(element.getLine())
        return VerifierError(cause, remedy, path=path, line=line)


def _local_path(beside: str, link: Link) -> str:
    source = re.sub(r"\Afile:(//(localhost)?(?=/))?", "", link.source.strip(), flags=re.IGNORECASE)
    if re.match(r"[A-Za-z][\w+.-]+:|//|\\\\", source):
        raise VerifierError(
            f"the external model {quoted(link.source)} is not a local file",
            "save it beside this one, and give its file name as the source",
            path=beside,
            line=link.line,
        )
    as_written, unescaped = (
        os.path.join(os.path.dirname(beside), name) for name in (source, unquote(source))
    )
    return unescaped if os.path.exists(unescaped) else as_written


def _read(path: str, including: str, link: Link) -> bytes:
    try:
        if os.path.isfile(path):
            return Path(path).read_bytes()
        reason = "there is no such file"
    except OSError as problem:
        reason = problem.strerror or str(problem)
    raise VerifierError(
        f"cannot read the external model {quoted(link.source)}: {reason}",
        "give its path from this file's folder",
        path=including,
        line=link.line,
    )
