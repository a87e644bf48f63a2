"""A TOML or JSON table read key by key, with each type checked and no key left over."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from verifier.base.errors import VerifierError
from verifier.base.tolerance import non_negative_number
from verifier.base.wording import listed, nearest, quoted


def is_number(value: object) -> bool:
    """A finite one."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1.79e308


class Fields:
    """Each reader gives None for a key that is absent. `line_of` finds a path of keys in the file."""

    def __init__(
        self,
        table: Mapping[str, Any],
        keys: tuple[str, ...] = (),
        line_of: Callable[[tuple[str, ...]], int | None] = lambda keys: None,
    ) -> None:
        self.given, self._keys, self._line_of = table, keys, line_of

    def __contains__(self, key: str) -> bool:
        return key in self.given

    def error(self, cause: str, remedy: str, *key: str) -> VerifierError:
        return VerifierError(cause, remedy, line=self._line_of((*self._keys, *key)))

    def name(self, *key: str) -> str:
        return ".".join((*self._keys, *key)) or "the gate"

    def allow(self, keys: Collection[str]) -> None:
        for key in self.given:
            if key not in keys:
                remedy = f"its keys here are {listed(nearest(key, keys), 30)}"
                raise self.error(f"{self.name()} has no key {quoted(key)}", remedy, key)

    def require(self, *keys: str) -> None:
        if missing := [key for key in keys if key not in self.given]:
            raise self.error(f"{self.name()} lacks {listed(missing)}", "add what is missing")

    def get(self, key: str, fits: Callable[[Any], object], remedy: str) -> Any:
        if key in self.given and not fits(self.given[key]):
            raise self.error(f"{self.name(key)} is {quoted(self.given[key])}", remedy, key)
        return self.given.get(key)

    def text(self, key: str) -> str | None:
        value: str | None = self.get(key, _is_text, "give text in quotes")
        return value

    def texts(self, key: str, remedy: str = 'give a list of texts, such as ["a", "b"]') -> tuple[str, ...]:
        return tuple(self.get(key, lambda value: _is_list(value, _is_text), remedy) or ())

    def command(self, key: str) -> tuple[str, ...]:
        def fits(value: Any) -> object:
            return _is_list(value, lambda word: word == "" or _is_text(word)) and value and value[0]

        return tuple(self.get(key, fits, 'give a list of texts, such as ["./solver", "out.csv"]') or ())

    def choice(self, key: str, choices: tuple[str, ...]) -> str | None:
        value: str | None = self.get(key, lambda value: value in choices, f"choose from {listed(choices)}")
        return value

    def flag(self, key: str) -> bool | None:
        value: bool | None = self.get(key, lambda value: isinstance(value, bool), "give true or false")
        return value

    def number(self, key: str) -> float | None:
        value = self.get(key, is_number, "give a finite number")
        return None if value is None else float(value)

    def limit(self, key: str) -> float | None:
        value = self.get(
            key, lambda value: is_number(value) and value >= 0, "give a finite number, 0 or more"
        )
        return None if value is None else non_negative_number(value, self.name(key))

    def count(self, key: str, least: int) -> int | None:
        value: int | None = self.get(
            key,
            lambda value: type(value) is int and least <= value <= 10**8,
            f"give a whole number from {least}",
        )
        return value

    def numbers(self, key: str, count: int | None = None) -> tuple[float, ...]:
        def fits(value: Any) -> bool:
            return _is_list(value, is_number) and len(value) == (count or len(value) or math.nan)

        return tuple(
            map(float, self.get(key, fits, f"give a list of {count or 'some'} finite numbers") or ())
        )

    def interval(self, key: str) -> tuple[float, float] | None:
        ends = self.numbers(key, 2)
        self.get(key, lambda _: ends[0] < ends[1], "give [from, to], ascending")
        return (ends[0], ends[1]) if ends else None

    def table(self, key: str) -> Fields:
        """Empty where it is absent."""
        table = self.get(key, lambda value: isinstance(value, dict), "give a table")
        return Fields(table or {}, (*self._keys, key), self._line_of)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _is_list(value: object, fits: Callable[[Any], object]) -> bool:
    return isinstance(value, list) and all(map(fits, value))
