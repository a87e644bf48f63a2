"""A file's columns to a layout, the same way for every format that has columns."""

from __future__ import annotations

from collections.abc import Sequence

from verifier.base.errors import VerifierError
from verifier.base.wording import counted, listed
from verifier.results.names import species_columns, unique
from verifier.results.snapshot_line import Expectation
from verifier.results.snapshots import Layout


def choose_columns(
    time_key: str, variables: Sequence[str], others: Sequence[str], labelled: bool, expected: Expectation
) -> tuple[Layout, list[int]]:
    """The layout, and the place in `variables` of each of its columns. `others` hold no numbers."""
    names = unique(variables, time_key)
    if not names:
        raise _no_variables()
    chosen = names if expected.species is None else species_columns(expected.species, names)
    place_of = {name: place for place, name in enumerate(names)}
    for name in () if expected.species is None else chosen:
        if f"{name}#2" in place_of and f"{name}#2" not in chosen:
            raise VerifierError(f"two columns are named {name}", "rename one")
    ignored = tuple(sorted({*names, *others} - set(chosen)))
    return Layout(len(chosen), time_key, tuple(chosen), labelled, ignored), [place_of[n] for n in chosen]


def unnamed_layout(
    width: int,
    time_key: str,
    expected: Expectation,
    *,
    time_place: int = 0,
    labelled: bool = False,
    ignored: Sequence[str] = (),
) -> Layout:
    if width < 1:
        raise _no_variables()
    if expected.order is not None and len(expected.order) != width:
        order = "the default order S, I, R" if expected.species is None else listed(expected.order)
        raise VerifierError(
            f"there are {counted(width, 'variable')}, expected {len(expected.order)} for {order}",
            "name each of them, in order, with --species",
        )
    return Layout(width, time_key, None, labelled, tuple(ignored), time_place)


def _no_variables() -> VerifierError:
    return VerifierError("there is no column of numbers beside the time", "save the variables too")
