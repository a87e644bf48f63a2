"""The JSON report: strict JSON, written a file at a time so that its size costs no memory."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from verifier.base.errors import VerifierError
from verifier.base.provenance import provenance
from verifier.report.model import FileReport, Report

SCHEMA = "verifier.report.v1"

_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})


def json_pieces(report: Report, **more: object) -> Iterator[str]:
    head = {
        "schema": SCHEMA,
        "verdict": report.verdict,
        "exit_code": report.exit_code,
        "incomplete": report.incomplete,
        "backend": report.backend,
        "backend_reason": report.backend_reason,
        "summary": report.summary,
        "notes": report.notes,
        "checks": report.checks,
        **({} if report.solver is None else {"solver": report.solver}),
        **report._own_keys(),
        **more,
    }
    yield _encode(plain(head))[:-1] + ', "files": ['
    for place, file in enumerate(report.files):
        yield (",\n" if place else "\n") + _file(file)
    if report._member_counts is not None:
        yield '\n], "members": ['
        for place, member in enumerate(report.members):
            yield (",\n" if place else "\n") + _encode(plain(member))
    yield f'\n], "provenance": {_encode(plain(report.provenance))}}}\n'


def _file(file: FileReport) -> str:
    if file.findings or file.exit_code or not file.complete or math.isinf(file.max_rel_drift):
        return _encode({"path": file.path, "verdict": file.verdict} | plain(file))
    # Most files pass, and then every number is finite. The encoder would take four times as long.
    return (
        f'{{"path": {_encode(file.path)}, "verdict": "pass", "exit_code": 0, "snapshots": {file.snapshots}, '
        f'"members": {file.members}, "complete": true, "any_neg": false, "violated": false, '
        f'"max_abs_drift": {file.max_abs_drift!r}, "max_rel_drift": {file.max_rel_drift!r}, '
        f'"minimum": {"null" if file.minimum is None else file.minimum}, '
        '"findings": [], "failed_members": [], '
        f'"share_of_limit": {"null" if file.share_of_limit is None else file.share_of_limit}}}'
    )


def error_pieces(error: VerifierError) -> Iterator[str]:
    """The report of a run that could not start."""
    report = Report((), (), "none", "nothing was checked", provenance=provenance())
    cause = {"message": error.message, "path": error.path, "line": error.line}
    return json_pieces(report, verdict=error.exit_code.verdict, exit_code=error.exit_code, error=cause)


def plain(value: Any) -> Any:
    """Report parts as JSON's types; non-finite numbers become "nan", "inf" and "-inf"."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        items = ((name, getattr(value, name)) for name in value.__dataclass_fields__)
        return {name: item if type(item) in _AS_THEY_ARE else plain(item) for name, item in items}
    if isinstance(value, str | int) or not isinstance(value, Mapping):
        return value
    return {key: plain(item) for key, item in value.items()}
