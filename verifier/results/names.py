"""Variables' names: how two spellings match, and which column is the time."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from verifier.base.errors import VerifierError
from verifier.base.spelling import folded, match_names
from verifier.base.wording import listed, quoted

__all__ = ["column_number", "match_names", "species_columns", "time_candidates", "time_column", "unique"]

_TIME_WITH_UNIT = re.compile(r"(t|(?i:time)) ?(\([^()]*\)|\[[^][]*\]|/ ?\w+)")
_NAME_THE_TIME = "give its name, or its number from 1, with --time-column"


def column_number(time_name: str | None) -> int | None:
    """The place that `--time-column 3` means."""
    return int(time_name) - 1 if time_name and re.fullmatch(r"[1-9][0-9]{0,8}", time_name) else None


def time_candidates(names: Sequence[str], time_name: str | None) -> list[int]:
    if time_name is not None and column_number(time_name) is None:
        literal = [place for place, name in enumerate(names) if name == time_name]
        return literal or [place for place, name in enumerate(names) if folded(name) == folded(time_name)]
    plain = [place for place, name in enumerate(names) if folded(name) in ("t", "time")]
    return plain or [place for place, name in enumerate(names) if _TIME_WITH_UNIT.fullmatch(name)]


def time_column(names: Sequence[str], time_name: str | None) -> int:
    if (number := column_number(time_name)) is not None:
        if number >= len(names):
            raise VerifierError(f"there is no column {number + 1}", "correct --time-column")
        return number
    places = time_candidates(names, time_name)
    if not places:
        wanted = "t or time" if time_name is None else quoted(time_name)
        raise VerifierError(
            f"no column is named {wanted}: there are {listed([name for name in names if name])}",
            f"if one is the time, {_NAME_THE_TIME}",
        )
    leads = all(name in ("", "member") for name in names[: places[0]])
    if not leads and len({folded(names[place]) for place in places}) > 1:
        raise VerifierError(
            f"each of {listed([names[place] for place in places])} could be the time", _NAME_THE_TIME
        )
    return places[0]


def unique(names: Sequence[str], time_key: str) -> list[str]:
    """Repeats become `x#2`, `x#3`. The time column counts as the first of its name, however that is spelt."""
    seen = Counter[str]()
    taken = set(names)
    result = []
    for name in names:
        seen[name] += 1
        count = seen[name] + (folded(name) == folded(time_key))
        if count > 1:
            while f"{name}#{count}" in taken:
                count += 1
            name = f"{name}#{count}"
            taken.add(name)
        result.append(name)
    return result


def species_columns(species: Sequence[str], names: Sequence[str]) -> list[str]:
    """The file's name for each declared species."""
    matched = match_names(species, names)
    if missing := [name for name in species if name not in matched]:
        raise VerifierError(
            f"there is no column for {listed(missing)}", f"the variables are {listed(names) or 'none'}"
        )
    return [matched[name] for name in species]
