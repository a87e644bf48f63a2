"""A model's file and the files that it includes.

libsbml keeps an element's line through flattening, but not its file. So each file's lines are numbered on
from where the previous file's end, and a line number then identifies the file too.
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
from verifier.models.sbml.markup import Edit, Link, Markup

Element: TypeAlias = Any  # one of libsbml's objects


class Sources:
    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.files = [Markup(path, data)]
        self.lines_before = [0]
        numbers = {os.path.realpath(path): 0}
        for file in self.files:  # the list grows as links are followed
            self.lines_before.append(self.lines_before[-1] + file.lines)
            for link in file.links:
                target = _local_path(file.path, link)
                number = numbers.setdefault(os.path.realpath(target), len(self.files))
                if number == len(self.files):
                    self.files.append(Markup(target, _read(target, file.path, link)))
                file.edits.append(Edit(link.start, link.end, f'"{number}.xml"'))  # the copy that libsbml gets

    def place(self, line: int) -> tuple[str, int | None]:
        """Turn a line number of libsbml's into a file and a line within that file."""
        if not 0 < line <= self.lines_before[-1]:
            return self.path, None
        number = bisect_left(self.lines_before, line) - 1
        return self.files[number].path, line - self.lines_before[number]

    def origin(self, element: Element, text: str) -> Origin:
        path, line = self.place(element.getLine())
        # Only expat gives the column, from 0, where an element starts. Our XML declaration shifts line 1.
        if line is not None and line > 1 and libsbml.isLibSBMLCompiledWith("expat"):
            return Origin(text, path, line, element.getColumn() + 1)
        return Origin(text, path, line)

    def error(self, element: Element, cause: str, remedy: str) -> VerifierError:
        path, line = self.place(element.getLine())
        return VerifierError(cause, remedy, path=path, line=line)


def _local_path(beside: str, link: Link) -> str:
    source = re.sub(r"\Afile:(//(localhost)?(?=/))?", "", link.source.strip(), flags=re.IGNORECASE)
    if re.match(r"[A-Za-z][\w+.-]+:|//|\\\\", source):
        cause = f"the external model {quoted(link.source)} is not a local file"
        remedy = "save it beside this one, and give its file name as the source"
        raise VerifierError(cause, remedy, path=beside, line=link.line)
    if os.path.exists(unescaped := os.path.join(os.path.dirname(beside), unquote(source))):
        return unescaped
    return os.path.join(os.path.dirname(beside), source)


def _read(path: str, including: str, link: Link) -> bytes:
    try:
        if os.path.isfile(path):
            return Path(path).read_bytes()
        reason = "there is no such file"
    except OSError as problem:
        reason = problem.strerror or str(problem)
    cause = f"cannot read the external model {quoted(link.source)}: {reason}"
    raise VerifierError(cause, "give its path from this file's folder", path=including, line=link.line)
