"""How coarsely a file's numbers were rounded when it was saved. Only a file that failed gets this look."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

import numpy as np

from verifier.base.errors import VerifierError
from verifier.results.blocks import LineBuffer
from verifier.results.inputs import InputFile
from verifier.results.reader import FilePiece, Reader
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Chunk, Form
from verifier_kernels.ops import Array

FEWEST_DIGITS = 6  # short numbers may be exact, and no common writer keeps fewer
FULL_DIGITS = 16
_FLOAT32_DIGITS = 9  # tell any two apart

_JSON_NOT_DATA = re.compile(rb'"params"\s*:\s*\{[^{}]*\}|"counts"\s*:\s*\[[^].]*\]|"(?:[^"\\\n]|\\.)*"')
_REMARKS = re.compile(rb"^[ \t]*(?:#|%|//).*", re.M)


@dataclass(frozen=True)
class Rounding:
    digits: int | None = None  # significant ones
    decimals: int | None = None  # where the writer keeps a fixed number of them
    float32: bool = False
    keeps_integers: bool = True  # a column of whole numbers is exact; not so where `1.23457e+06` occurs

    def error(self, values: Array) -> Array:
        """A bound on each value's absolute rounding error; 0 for values that are not finite."""
        values = np.asarray(values, np.float64)
        finite = np.isfinite(values)
        size = np.where(finite, abs(values), 0.0)
        error = np.zeros(size.shape)
        with np.errstate(all="ignore"):
            if self.digits is not None:
                error = 0.5 * 10.0 ** (np.floor(np.log10(size)) + 1 - self.digits)
            if self.decimals is not None:
                error = np.maximum(error, 0.5 * 10.0**-self.decimals)
            if self.float32:  # half a step, and the way from the float32 to its text
                single = np.minimum(size, 3.4e38).astype(np.float32)
                error = np.maximum(error, 0.5 * np.spacing(single).astype(np.float64) + abs(single - size))
        return np.where(finite, error, 0.0)

    def __str__(self) -> str:
        if self.float32:
            return "float32 precision"
        return f"{self.digits} significant digits" if self.decimals is None else f"{self.decimals} decimals"


def rounding_of(source: InputFile, expected: Expectation) -> Rounding | None:
    """None for full precision, for whole numbers, and for a pipe, which cannot be read again."""
    if source.size is None or source.error is not None:
        return None
    piece = FilePiece(0, source)
    expected = replace(expected, model_hash=None, digest=None, needed_hashes=())  # a reference has none
    spelling: _Spelling | None = None
    is_whole = is_float32 = True
    reader = Reader(expected, lambda layout: max(1, (1 << 16) // layout.width))
    try:
        for chunk in reader.chunks([piece]):
            spelling = spelling or _spelling(piece, int(chunk.lines[0]))
            values = _values(chunk)
            is_whole = is_whole and bool((values == np.rint(values)).all())
            is_float32 = is_float32 and _are_float32(values, spelling.digits)
            if not is_float32 and (not is_whole or spelling.digits >= FULL_DIGITS):
                break
    except VerifierError:
        return None
    if spelling is None or (is_whole and not spelling.may_round_integers):
        return None
    digits = spelling.digits if spelling.digits < FULL_DIGITS else None
    if digits is None and not is_float32:
        return None
    decimals = None if is_float32 else spelling.fixed_decimals
    return Rounding(digits, decimals, is_float32, not spelling.may_round_integers)


def _values(chunk: Chunk) -> Array:
    """The finite ones, without integer counts."""
    forms = chunk.forms[: chunk.rows]
    parts = [(Form.FLOATS, chunk.floats), (Form.FLOAT_COUNTS, chunk.counts.view(np.float64))]
    values = np.concatenate([cells[:, : chunk.rows][:, forms & int(form) != 0] for form, cells in parts], 1)
    return values[np.isfinite(values)]


def _are_float32(values: Array, digits: int) -> bool:
    if digits <= FEWEST_DIGITS:  # every such number is the shortest text of one, and is coarser
        return False
    with np.errstate(all="ignore"):
        single = values.astype(np.float32)
    off = abs(single - values)
    if not off.any() or (digits >= _FLOAT32_DIGITS and (off <= Rounding(digits).error(values)).all()):
        return True
    return digits <= _FLOAT32_DIGITS and all(
        (single[part].astype(str).astype(np.float64) == values[part]).all()
        for part in (slice(64), slice(64, None))
    )


@dataclass
class _Spelling:
    digits: int = FEWEST_DIGITS
    decimals: int = 0  # the most in any number without an exponent
    lengths: set[int] = field(default_factory=set)  # the digits of the numbers that have so many decimals
    has_exponents: bool = False  # beyond the tiny ones that pandas writes among fixed decimals
    has_positive_exponents: bool = False

    @property
    def may_round_integers(self) -> bool:
        """As `1.23457e+06` does."""
        return self.has_positive_exponents and self.digits < FULL_DIGITS

    @property
    def fixed_decimals(self) -> int | None:
        """They are fixed if large and small numbers end at the same one."""
        is_fixed = self.decimals >= FEWEST_DIGITS and len(self.lengths) > 1 and not self.has_exponents
        return self.decimals if is_fixed and self.digits in self.lengths else None

    def add(self, text: bytes, mark: str) -> None:
        codes = np.frombuffer(b"  " + text + b"\n\n\n\n", np.uint8)
        is_digit, is_mark = (codes >= ord("0")) & (codes <= ord("9")), codes == ord(mark)
        inside = is_digit | is_mark
        edges = (inside[1:] != inside[:-1]).nonzero()[0] + 1
        starts, stops = edges[::2], edges[1::2]
        # Digits after a letter belong to a name or an exponent.
        is_letter = ((codes | 0x20) >= ord("a")) & ((codes | 0x20) <= ord("z")) | (codes == ord("_"))
        signed = (codes[starts - 1] == ord("-")) | (codes[starts - 1] == ord("+"))
        kept = ~is_letter[starts - 1 - signed]
        starts, stops = starts[kept], stops[kept]
        if not len(starts):
            return
        first = np.minimum(_next(is_digit & (codes != ord("0")), starts), stops)
        point = np.minimum(_next(is_mark, starts), stops)
        digits = stops - first - ((first < point) & (point < stops))
        self.digits = max(self.digits, int(digits.max()))
        raised = ((codes[stops] | 0x20) == ord("e")) | ((codes[stops] | 0x20) == ord("d"))
        below = codes[stops + 1] == ord("-")
        tiny = below & is_digit[stops + 3] & (codes[stops + 2] != ord("0"))
        self.has_exponents |= bool((raised & ~tiny).any())
        self.has_positive_exponents |= bool((raised & ~below).any())
        decimals = np.where(raised, 0, stops - point - 1)
        if (most := int(decimals.max())) > self.decimals:
            self.decimals, self.lengths = most, set()
        self.lengths.update(np.bincount(digits[decimals == self.decimals], minlength=1)[1:].nonzero()[0] + 1)


def _next(flags: Array, starts: Array) -> Array:
    """The first flagged place from each start on."""
    places = np.append(flags.nonzero()[0], len(flags))
    return places[places.searchsorted(starts)]


def _spelling(piece: FilePiece, first_line: int) -> _Spelling:
    if piece.decimal_mark is None:
        return _Spelling(FULL_DIGITS + 1)
    spelling, buffer, above = _Spelling(), LineBuffer(), first_line - 1
    is_json: bool | None = None
    for end in buffer.whole_file(piece.source.path):
        *skipped, text = buffer.text(0, end).split(b"\n", above)
        above -= len(skipped)
        if is_json is None and text:
            is_json = text.lstrip(b"\xef\xbb\xbf \t\r").startswith(b"{")
        cut = text.find(b"\n", 2048) + 1  # full precision shows at once
        for part in (text[:cut], text[cut:]):
            spelling.add((_JSON_NOT_DATA if is_json else _REMARKS).sub(b" ", part), piece.decimal_mark)
            if spelling.digits >= FULL_DIGITS:
                return spelling
    return spelling
