"""One member of one file, whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from verifier.results.inputs import InputFile
from verifier.results.snapshots import MemberLabel
from verifier_kernels.ops import Array


@dataclass(slots=True, eq=False)
class Run:
    source: InputFile
    index: int  # of the source
    member: MemberLabel
    names: tuple[str, ...]
    times: Array
    lines: Array
    values: Array  # (names, times)
    params: Mapping[str, Any]
