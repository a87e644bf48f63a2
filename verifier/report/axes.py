"""Axes for any finite numbers: where a value lies, from 0 to 1, and which values get a label."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Protocol

_LONGEST_LABEL = 8


class ChartAxis(Protocol):
    ticks: list[tuple[float, str]]  # places and labels
    remark: str  # for the title

    def place(self, value: float) -> float: ...


class Linear:
    """In decimals, whose ticks are round and whose spans neither overflow nor underflow."""

    def __init__(self, values: Iterable[float], padding: str = "0") -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = Decimal(min(finite)), Decimal(max(finite))
        room = (high - low) * Decimal(padding) if min(finite) < max(finite) else abs(low) / 10 or Decimal(1)
        low, high = low - room, high + room
        self._low, self._span = low, high - low
        unit = Decimal(1).scaleb((self._span / 6).adjusted())
        step = next(unit * factor for factor in (1, 2, 5, 10) if self._span <= 6 * unit * factor)
        marks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
        # Values that differ only in late digits are labelled by their distance from the first.
        crowded = self._span * 1000 < abs(low) and any(len(label(mark)) > _LONGEST_LABEL for mark in marks)
        offset = marks[0] if crowded else Decimal(0)
        self.remark = f" (add {label(offset)})" if offset else ""
        self.ticks = [(float((mark - low) / self._span), label(mark - offset)) for mark in marks]

    def place(self, value: float) -> float:
        return float((Decimal(value) - self._low) / self._span)


class Logarithmic:
    """Whole decades from `low` to `high`. With a `floor` label, all lesser values lie on a tick below."""

    remark = " (log scale)"

    def __init__(self, low: float, high: float, floor: str = "", most_ticks: int = 6) -> None:
        self._first = math.floor(math.log10(low))
        last = max(math.ceil(math.log10(high)), self._first + 1)
        step = math.ceil((last - self._first + 1) / most_ticks)
        self._low = self._first - (step if floor else 0)
        self._span = last - self._low
        self.ticks = [(0.0, floor)] * bool(floor) + [
            ((power - self._low) / self._span, label(Decimal(1).scaleb(power)))
            for power in range(self._first, last + 1, step)
        ]

    def place(self, value: float) -> float:
        return min(1.0, max(0.0, (math.log10(value) - self._low) / self._span)) if value > 0 else 0.0


def time_axis(times: Sequence[float]) -> ChartAxis:
    """Logarithmic where a linear axis would squeeze half of the times into its first twentieth."""
    distinct = sorted(set(times))
    positive = [time for time in distinct if time > 0]
    if (
        len(positive) >= 4
        and distinct[0] >= 0
        and positive[-1] >= 1000 * positive[0]
        and positive[(len(positive) - 1) // 2] < positive[-1] / 20
    ):
        return Logarithmic(positive[0], positive[-1], "0" * (distinct[0] == 0))
    return Linear(distinct)


def label(value: Decimal) -> str:
    if not value:
        return "0"
    value = value.normalize()
    return f"{value:,f}" if -3 <= value.adjusted() < 6 else f"{value:e}".replace("e+", "e")
