"""Validates a tolerance that the user gave. The test itself is in `verifier_kernels.tolerance`."""

from __future__ import annotations

import numbers

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted


def non_negative_number(value: object, what: str) -> float:
    """Refuses NaN and infinity, since a limit must be able to fail; -0.0 becomes 0.0."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and not value < 0 and value < 1e308:
        return abs(float(value))
    raise VerifierError(f"{what} is {quoted(value)}", "give a finite number, 0 or more")
