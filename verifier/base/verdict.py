"""The verdicts, the exit codes, and which code gives which verdict."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, StrEnum


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    INCONCLUSIVE = "inconclusive"


class ExitCode(IntEnum):
    PASS = 0
    ERROR = 1
    FAIL = 2
    WRONG_DIGEST = 3
    MALFORMED_SIGNATURE = 4
    NO_SIGNATURE = 5
    INCONCLUSIVE = 6

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS[self]


# In order of precedence: a run exits with the first of these that any of its parts got.
_VERDICTS = {
    ExitCode.FAIL: Verdict.FAIL,
    ExitCode.WRONG_DIGEST: Verdict.FAIL,
    ExitCode.MALFORMED_SIGNATURE: Verdict.FAIL,
    ExitCode.NO_SIGNATURE: Verdict.FAIL,
    ExitCode.ERROR: Verdict.ERROR,
    ExitCode.INCONCLUSIVE: Verdict.INCONCLUSIVE,
    ExitCode.PASS: Verdict.PASS,
}


def overall(codes: Iterable[ExitCode]) -> ExitCode:
    """The exit code of a whole run. A run that checked nothing is an error, never a pass."""
    seen = set(codes)
    return next((code for code in _VERDICTS if code in seen), ExitCode.ERROR)
