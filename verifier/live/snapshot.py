"""What a simulator hands over, and what it gets back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from verifier.base.errors import VerifierError
from verifier.results import snapshot_line
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Layout

_FLOAT, _INT = {float}, {int}


class Snapshot(NamedTuple):
    """`counts`, `conc` or both, as sequences or 1-D arrays. None or an empty one is absent."""

    t: float
    counts: Any = None
    conc: Any = None


class Outcome(NamedTuple):
    t: float
    any_neg: bool
    violated: bool  # by a negative value, a non-finite one, or a strict invariant
    max_abs_drift: float
    max_rel_drift: float

    def __bool__(self) -> bool:
        """True only for a pass, as a report is. A bare tuple would always be true."""
        return not self.violated


class Rows:
    """Reads snapshots as the lines of one results file are read."""

    def __init__(self, species: tuple[str, ...] | None, order: tuple[str, ...] | None, least: int) -> None:
        self._expected = Expectation(species, order)
        self._width, self._least = len(order or ()), least

    def read(self, snapshot: Snapshot) -> tuple[float, Sequence[Any] | None, Sequence[Any] | None]:
        """The time, `conc` and `counts` in Python's own numbers."""
        t, counts, conc = snapshot.t, _listed(snapshot.counts), _listed(snapshot.conc)
        width = self._width
        if (
            type(t) is float
            and (conc or counts)
            and (conc is None or (len(conc) == width and {*map(type, conc)} == _FLOAT))
            and (counts is None or (len(counts) == width and _are_int64(counts)))
        ):
            return t, conc, counts
        if not (conc or counts):
            raise VerifierError("the snapshot has neither conc nor counts", "give one of them, or both")
        width = width or max(len(conc or counts or ()), self._least)
        fields = {
            "t": _plain(t),
            "conc": conc and list(map(_plain, conc)),
            "counts": counts and list(map(_plain, counts)),
        }
        row = snapshot_line.read(fields, Layout(width), self._expected)
        self._width = width
        return row.t, row.floats, row.counts


def _listed(values: Any) -> Sequence[Any] | None:
    if type(values) is list or values is None:
        return values or None
    values = _plain(values)
    if not isinstance(values, Sequence) or isinstance(values, str | bytes | bytearray):
        raise VerifierError(
            f"conc or counts is a {type(values).__name__}", "give a sequence or a 1-D array, in species order"
        )
    return values or None


def _plain(value: Any) -> Any:
    """NumPy's and JAX's arrays and scalars as lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def _are_int64(counts: Sequence[Any]) -> bool:
    return {*map(type, counts)} == _INT and min(counts) >= -(2**63) and max(counts) < 2**63
