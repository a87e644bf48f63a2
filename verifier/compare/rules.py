"""What an overlay compares, and how closely."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.tolerance import non_negative_number
from verifier.base.wording import listed, quoted, split_names
from verifier.checks.patterns import has_wildcard, matching
from verifier.results.names import match_names
from verifier_kernels.ops import Array

DEFAULT_RTOL = 1e-4
DEFAULT_SHARE_OF_PEAK = 1e-6  # the default atol, over the reference's largest magnitude
_ROUNDING = 2e-12  # of a time; more than `time_slack` lets a run miss the window's end by


class Limits(NamedTuple):
    """A row for each variable, and one column."""

    rtol: Array
    atol: Array  # NaN where it follows the peak
    may_be_non_finite: Array

    def atols(self, peaks: Array) -> Array:
        return np.where(np.isnan(self.atol), DEFAULT_SHARE_OF_PEAK * peaks, self.atol)


@dataclass(frozen=True)
class Rules:
    variables: tuple[str, ...] | None
    rtol: dict[str, float]
    atol: dict[str, float]
    bitwise: bool
    window: tuple[float, float]
    time_tolerance: float
    allow_non_finite: tuple[str, ...]

    @classmethod
    def of(
        cls,
        variables: str | Iterable[str] | None,
        rtol: float | Mapping[str, float] | None,
        atol: float | Mapping[str, float] | None,
        bitwise: bool,
        window: tuple[float, float] | None,
        time_tolerance: float,
        allow_non_finite: str | Iterable[str],
    ) -> Rules:
        time_tolerance = non_negative_number(time_tolerance, "--time-tolerance")
        if bitwise and (rtol is not None or atol is not None or time_tolerance):
            raise VerifierError("--bitwise allows no tolerance", "drop it, or the tolerances")
        if window is not None and not (len(window) == 2 and window[0] <= window[1]):
            raise VerifierError(f"the window is {quoted(window)}", "give A:B with A <= B")
        if variables is not None and not (
            variables := tuple(split_names(variables) if isinstance(variables, str) else variables)
        ):
            raise VerifierError("--variables names nothing", "name some, or leave it out")
        return cls(
            variables,
            _by_pattern(rtol, "--rtol"),
            _by_pattern(atol, "--atol"),
            bitwise,
            window or (-math.inf, math.inf),
            time_tolerance,
            (allow_non_finite,) if isinstance(allow_non_finite, str) else tuple(allow_non_finite),
        )

    def chosen(self, available: Collection[str], owner: str) -> list[str]:
        """The variables to compare, by the reference's names."""
        names = list(available) if self.variables is None else []
        for pattern in self.variables or ():
            if not (matches := _matching(pattern, available)):
                raise VerifierError(
                    f"{owner} has no variable {quoted(pattern)}", f"it has {listed(available)}"
                )
            names += matches
        return list(dict.fromkeys(names))

    def wanted_among(self, names: Collection[str]) -> list[str]:
        return [name for pattern in self.variables or "*" for name in _matching(pattern, names)]

    def limits(self, names: Sequence[str]) -> Limits:
        columns = (
            self._spread(self.rtol, names, DEFAULT_RTOL),
            self._spread(self.atol, names, math.nan),
            self._spread(dict.fromkeys(self.allow_non_finite, 1.0), names, 0.0) > 0,
        )
        return Limits(*(column[:, None] for column in columns))

    def unused(self, compared: Collection[str]) -> list[str]:
        patterns = {*self.rtol, *self.atol, *self.allow_non_finite} - {"*"}
        return sorted(pattern for pattern in patterns if not _matching(pattern, compared))

    def inside(self, times: Array) -> slice:
        """A time that misses the window only by rounding is inside."""
        low, high = self.window
        low, high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
        return slice(int(times.searchsorted(low)), int(times.searchsorted(high, "right")))

    def _spread(self, given: Mapping[str, float], names: Sequence[str], default: float) -> Array:
        values = dict.fromkeys(names, default)
        for pattern, value in given.items():  # later patterns win
            values.update(dict.fromkeys(_matching(pattern, values), value))
        return np.array(list(values.values()), np.float64)


def _matching(pattern: str, names: Collection[str]) -> list[str]:
    return (
        matching(pattern, names)
        if has_wildcard(pattern)
        else list(match_names([pattern], list(names)).values())
    )


def _by_pattern(given: float | Mapping[str, float] | None, flag: str) -> dict[str, float]:
    pairs = () if given is None else given.items() if isinstance(given, Mapping) else [("*", given)]
    return {
        pattern: non_negative_number(value, flag)
        for pattern, value in sorted(pairs, key=lambda pair: pair[0] != "*")
    }
