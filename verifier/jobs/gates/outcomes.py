"""Why a measurement or a gate stopped short of a comparison."""

from __future__ import annotations

import os

from verifier.base.errors import VerifierError, place
from verifier.base.findings import Finding, Severity


class Unmeasurable(VerifierError):
    """The results were read, but the quantity cannot be taken from them. `kind` is that of the finding."""

    def __init__(
        self, kind: str, cause: str, remedy: str = "", severity: Severity = "fail", line: int | None = None
    ) -> None:
        super().__init__(cause, remedy, line=line)
        self.kind = kind
        self.severity = severity


class CommandFailed(VerifierError):
    output = ""  # the last lines that the command printed


def finding_of(error: BaseException, name: str) -> Finding:
    """Turn any exception into a finding, so that one gate hides no other and `exit(0)` is no pass."""
    if isinstance(error, SystemExit):
        error = VerifierError("the model called exit()", "correct it")
    elif not isinstance(error, VerifierError):
        if os.environ.get("VERIFIER_DEBUG"):
            raise error
        cause = f"internal error ({type(error).__name__}: {error})"
        error = VerifierError(cause, "please report it; VERIFIER_DEBUG=1 shows where it arose")
    if isinstance(error, Unmeasurable):
        where = f" (line {error.line})" if error.line else ""
        return Finding(error.kind, error.severity, name, error.message + where, line=error.line)
    where = f"{place(error.path, error.line)}: " if error.path else ""
    output = error.output if isinstance(error, CommandFailed) else ""
    return Finding("error", "error", name, where + error.message, output, line=error.line)
