"""Tolerances as the user gives them. A deviation passes if it is at most `atol + rtol * |reference|`."""

from __future__ import annotations

import math
import numbers
import struct
from dataclasses import dataclass
from typing import Any

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0.0
    atol: float = 0.0

    def limit(self, reference: Any) -> Any:
        """The largest deviation that passes, for one reference value or an array of them."""
        return self.atol + self.rtol * abs(reference)


def non_negative_number(value: object, what: str) -> float:
    """Refuses NaN and infinity, since a limit must be able to fail; -0.0 becomes 0.0."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and not value < 0 and value < 1e308:
        return abs(float(value))
    raise VerifierError(f"{what} is {quoted(value)}", "give a finite number, 0 or more")


def ulps_between(left: float, right: float) -> float:
    """How many doubles apart two numbers are, -0 being one below +0; infinite if either is not finite."""
    if not (math.isfinite(left) and math.isfinite(right)):
        return math.inf
    return abs(_rank(left) - _rank(right))


def _rank(number: float) -> int:
    magnitude: int = struct.unpack("<q", struct.pack("<d", abs(number)))[0]
    return -magnitude - 1 if math.copysign(1, number) < 0 else magnitude
