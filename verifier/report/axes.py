"""Axes for any finite numbers: where a value lies, from 0 to 1, and which values get a label."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

_LONGEST_LABEL = 8


class Linear:
    """A linear axis. It computes in decimals, so ticks are round and spans cannot overflow or underflow."""

    ticks: list[tuple[float, str]]  # the place and the label of each
    remark = ""  # follows the axis's title

    def __init__(self, values: Iterable[float], padding: str = "0") -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = Decimal(min(finite)), Decimal(max(finite))
        room = (high - low) * Decimal(padding)
        if min(finite) == max(finite):
            room = abs(low) / 10 or Decimal(1)
        low, high = low - room, high + room
        self._low, self._span = low, high - low
        unit = Decimal(1).scaleb((self._span / 6).adjusted())
        step = next(unit * factor for factor in (1, 2, 5, 10) if self._span <= 6 * unit * factor)
        marks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
        # Values that differ only in late digits are labelled by their distance from the first.
        crowded = self._span * 1000 < abs(low) and any(len(label(mark)) > _LONGEST_LABEL for mark in marks)
        offset = Decimal(0)
        if crowded and marks[0]:
            offset = marks[0]
            self.remark = f" (add {label(offset)})"
        self.ticks = [(float((mark - low) / self._span), label(mark - offset)) for mark in marks]

    def place(self, value: float) -> float:
        return float((Decimal(value) - self._low) / self._span)


class Logarithmic:
    """An axis of whole decades from `low` to `high`. `floor` labels an extra tick for all lesser values."""

    remark = " (log scale)"

    def __init__(self, low: float, high: float, floor: str = "", most_ticks: int = 6) -> None:
        first = math.floor(math.log10(low))
        last = max(math.ceil(math.log10(high)), first + 1)
        step = math.ceil((last - first + 1) / most_ticks)
        self._low = first
        self.ticks: list[tuple[float, str]] = []
        if floor:
            self._low -= step
            self.ticks.append((0.0, floor))
        self._span = last - self._low
        for power in range(first, last + 1, step):
            self.ticks.append(((power - self._low) / self._span, label(Decimal(1).scaleb(power))))

    def place(self, value: float) -> float:
        if value > 0:
            return min(1.0, max(0.0, (math.log10(value) - self._low) / self._span))
        return 0.0


ChartAxis = Linear | Logarithmic


def time_axis(times: Sequence[float]) -> ChartAxis:
    """The axis is logarithmic if a linear one would squeeze half of the times into its first twentieth."""
    distinct = sorted(set(times))
    positive = [time for time in distinct if time > 0]
    if (
        len(positive) >= 4
        and distinct[0] >= 0
        and positive[-1] >= 1000 * positive[0]
        and positive[(len(positive) - 1) // 2] < positive[-1] / 20
    ):
        floor = "0" if distinct[0] == 0 else ""
        return Logarithmic(positive[0], positive[-1], floor)
    return Linear(distinct)


def label(value: Decimal) -> str:
    if not value:
        return "0"
    value = value.normalize()
    if -3 <= value.adjusted() < 6:
        return f"{value:,f}"
    return f"{value:e}".replace("e+", "e")
