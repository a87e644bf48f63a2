"""The snapshot that a simulator hands over, and the outcome that it gets back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from verifier.base.errors import VerifierError
from verifier.live.tables import BundleTables
from verifier.results import snapshot_line
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Layout

_FLOAT, _INT = {float}, {int}


class Snapshot(NamedTuple):
    """Give `counts`, `conc` or both, as sequences or 1-D arrays. An empty one counts as not given."""

    t: float
    counts: Any = None
    conc: Any = None


class Outcome(NamedTuple):
    t: float
    any_neg: bool
    violated: bool  # a value is negative or not finite, or a strict invariant drifted too far
    max_abs_drift: float
    max_rel_drift: float

    def __bool__(self) -> bool:
        """True only for a pass, as a report is. A bare tuple would always be true."""
        return not self.violated


class SnapshotReader:
    """Validates snapshots by the same rules as the lines of one results file."""

    def __init__(self, tables: BundleTables) -> None:
        self._expected = Expectation(tables.bundle.species, tables.order)
        self._width = len(tables.order or ())  # if this is 0, the first snapshot sets it
        self._least_width = tables.least_width

    def read(self, snapshot: Snapshot) -> tuple[float, Sequence[Any] | None, Sequence[Any] | None]:
        """Return the time, `conc` and `counts` as Python's own numbers."""
        t, counts, conc = snapshot.t, _as_sequence(snapshot.counts), _as_sequence(snapshot.conc)
        width = self._width
        if (
            type(t) is float
            and (conc or counts)
            and (conc is None or (len(conc) == width and {*map(type, conc)} == _FLOAT))
            and (counts is None or (len(counts) == width and _are_int64(counts)))
        ):
            return t, conc, counts  # the usual case needs no conversion
        if not (conc or counts):
            raise VerifierError("the snapshot has neither conc nor counts", "give one of them, or both")
        width = width or max(len(conc or counts or ()), self._least_width)
        fields = {
            "t": _to_python(t),
            "conc": conc and list(map(_to_python, conc)),
            "counts": counts and list(map(_to_python, counts)),
        }
        row = snapshot_line.read(fields, Layout(width), self._expected)
        self._width = width
        return row.t, row.floats, row.counts


def _as_sequence(values: Any) -> Sequence[Any] | None:
    if type(values) is list or values is None:
        return values or None
    values = _to_python(values)
    if not isinstance(values, Sequence) or isinstance(values, str | bytes | bytearray):
        raise VerifierError(
            f"conc or counts is a {type(values).__name__}", "give a sequence or a 1-D array, in species order"
        )
    return values or None


def _to_python(value: Any) -> Any:
    """Turn NumPy's and JAX's arrays and scalars into lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def _are_int64(counts: Sequence[Any]) -> bool:
    return {*map(type, counts)} == _INT and min(counts) >= -(2**63) and max(counts) < 2**63
