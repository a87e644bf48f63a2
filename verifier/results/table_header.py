"""The lines above a table's first row: titles, comments and the header."""

from __future__ import annotations

import re
from typing import NamedTuple

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted
from verifier.results import cells
from verifier.results.cells import SPACES
from verifier.results.names import column_number, time_candidates

_MOST_TITLES = 100
_TIME_UNIT = re.compile(r"[(\[]?([mµunp]?s|secs?|seconds?|min|minutes?|h|hr|hours?|d|days?|years?)[)\]]?")


class Line(NamedTuple):
    number: int
    text: str


class Heading(NamedTuple):
    delimiter: str
    names: list[str] | None = None
    line: Line | None = None


class Preamble:
    """Takes lines until one is a row. Text above the rows needs a header, or it could be a damaged row."""

    def __init__(self, time_name: str | None) -> None:
        self._time_name = time_name
        self._delimiter: str | None = None
        self._remarks: list[Line] = []
        self._titles: list[Line] = []
        self._header: Line | None = None

    def is_row(self, line: Line) -> bool:
        text = line.text
        if cells.is_blank(text):
            return False
        if declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', text):
            self._delimiter = declared[1] if declared[1] in "\t;,|" else None
            return False
        if text.startswith("<") and not self._titles and self._header is None:
            raise VerifierError("this is XML or HTML, not results", "give the simulator's output")
        if (remark := cells.remark_of(text)) is not None and not self._has_hash_in_label(text):
            self._remarks = [*self._remarks[-_MOST_TITLES:], Line(line.number, remark)]
            return False
        try:
            found = self._names(text)
        except VerifierError:
            if self._header is not None:
                raise
            found = [text]
        numbers = sum(cells.number(cell) is not None for cell in cells.pulled_apart(found) if cell)
        names_time = len(found) > 1 and bool(time_candidates(found, self._time_name))
        if names_time and not (numbers and self._header and self._fits_header(found)):
            self._header = line
            return False
        if self._header is not None:
            return bool(numbers) or not self._is_units(found)
        if numbers >= max(2, sum(map(bool, found)) / 2) or (numbers and numbers == sum(map(bool, found))):
            return True
        if not any(character.isalpha() for character in text) and any(map(str.isdigit, text)):
            return True
        self._titles.append(line)
        if len(self._titles) > _MOST_TITLES:
            raise self.no_rows()
        return False

    def no_rows(self) -> VerifierError:
        if self._header is not None or not self._titles:
            line = self._header.number if self._header else 1
            return VerifierError("the file holds no snapshots", "write it again, or leave it out", line=line)
        return VerifierError(
            f"this is neither JSONL nor a table of numbers: {quoted(self._titles[0].text.strip(), 40)}",
            "give a header with a t or time column, then a row for each time",
            line=self._titles[0].number,
        )

    def heading(self, row: str) -> Heading:
        own = self._delimiter or cells.delimiter_of(row)
        if self._header is None and self._titles and column_number(self._time_name) is not None:
            for title in self._titles[:-1]:  # any of them may be the header, and those below it damaged rows
                if len(self._names(title.text)) == len(self._names(self._titles[-1].text)):
                    raise VerifierError(
                        "this could be a header or a damaged row",
                        "keep one header",
                        line=self._titles[-1].number,
                    )
        if header := self._header or (self._titles[-1] if self._titles else None):
            return self._under(header, row, own)
        width = len(_trimmed(cells.split(row, own)))
        untimed: Heading | None = None
        worded = [remark for remark in self._remarks if any(map(str.isalpha, remark.text))]
        for remark in reversed(worded):
            try:
                heading = self._under(remark, row, own)
            except VerifierError:
                continue
            names = _trimmed(heading.names or [])
            fits = len(names) in (width, len(_trimmed(cells.split(row, heading.delimiter))))
            delimited = cells.delimiter_of(remark.text) == own != SPACES
            is_prose = any(name.endswith(":") or "=" in name or _is_digits(name) for name in names)
            if time_candidates(names, self._time_name):
                if (fits and delimited) or (len(names) > 1 and (fits or delimited) and not is_prose):
                    return heading
            elif fits and len(names) > 1 and not is_prose and (delimited or remark is worded[-1]):
                untimed = untimed or heading  # its first column need not be the time, so the user must say
        return untimed or Heading(own)

    def _under(self, header: Line, row: str, own: str) -> Heading:
        names = self._names(header.text)
        delimiter = self._delimiter or cells.delimiter_of(header.text)
        if delimiter == own:
            return Heading(own, names, header)
        if own != SPACES and own in header.text and len(header_cells(header.text, own)) > len(names):
            return Heading(own, header_cells(header.text, own), header)
        fits = len(_trimmed(cells.split(row, delimiter))) == len(_trimmed(names))
        return Heading(delimiter if fits or len(cells.split(row, own)) < len(names) else own, names, header)

    def _names(self, text: str) -> list[str]:
        return header_cells(text, self._delimiter or cells.delimiter_of(text))

    def _fits_header(self, found: list[str]) -> bool:
        return self._header is not None and len(found) >= len(_trimmed(self._names(self._header.text)))

    def _has_hash_in_label(self, text: str) -> bool:
        if self._header is None:
            return False
        names = self._names(self._header.text)
        return 0 not in time_candidates(names, self._time_name) and is_labelled_row(
            text, cells.delimiter_of(self._header.text), len(_trimmed(names))
        )

    def _is_units(self, found: list[str]) -> bool:
        assert self._header is not None
        place = time_candidates(self._names(self._header.text), self._time_name)[0]
        return place < len(found) and _TIME_UNIT.fullmatch(found[place]) is not None


def header_cells(text: str, delimiter: str) -> list[str]:
    """An unquoted `m[1,2]` is one name, and so is `time [s]` among spaces."""
    names: list[str] = []
    for cell in cells.split(text, delimiter):
        last = names[-1] if names else ""
        if delimiter == "," and '"' not in text and last.count("[") > last.count("]"):
            names[-1] += "," + cell
        elif delimiter == SPACES and names and re.fullmatch(r"\(.*\)", cell):
            names[-1] += " " + cell
        elif delimiter == SPACES and names and cell[:1] == "[" and _TIME_UNIT.fullmatch(cell):
            return [name.strip() for name in re.findall(r"\S+(?: +[(\[][^])]*[])])?", text)]
        else:
            names.append(cell)
    return names


def is_labelled_row(text: str, delimiter: str, width: int) -> bool:
    """Whether what looks like a comment is a row whose first cell is a label such as `#3`."""
    if text.count('"') % 2:
        return False
    found = cells.split(text, delimiter)
    return len(found) >= width and any(cell and cells.number(cell) is not None for cell in found[1:])


def _trimmed(found: list[str]) -> list[str]:
    while found and not found[-1]:
        found = found[:-1]
    return found


def _is_digits(cell: str) -> bool:
    return cell[:1].isdigit() and cells.number(cell) is not None
