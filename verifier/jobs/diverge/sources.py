"""What a user needs to write a tier, or to read an emitted one: the layout of its arrays, and its source."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from verifier.base.atomic import atomic_file
from verifier.base.errors import VerifierError, read_bytes
from verifier.tiers.other_version import OtherVersion
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import Tier

SCHEMA = "verifier.layout.v1"


def layout(program: TierProgram, out: Sequence[str]) -> str:
    entries = {"schema": SCHEMA, "y": program.model.states, "p": program.model.parameters, "out": out}
    return json.dumps(entries, indent=1) + "\n"


def save_sources(folder: str | os.PathLike[str], program: TierProgram, tiers: Sequence[Tier]) -> None:
    """Saves the tiers' emitted code. That of another version goes into the subfolder `against`."""
    files = {}
    for tier in tiers:
        own, below = program, ""
        if isinstance(tier, OtherVersion):
            own, below = tier.program, "against"
        if tier.source is not None:
            files[os.path.join(folder, below, tier.source.file_name)] = tier.source.text
            files[os.path.join(folder, below, "layout.json")] = layout(own, own.names)
    if not files:
        raise VerifierError("neither tier has emitted source to save", "choose python, numba or c")
    for path in files:
        if os.path.isfile(path) and not _is_ours(path):
            raise VerifierError("--save-source would overwrite this file", "name another folder", path=path)
    for path, text in files.items():
        with atomic_file(path) as stream:
            stream.write(text.encode())


def _is_ours(path: str) -> bool:
    try:
        head = read_bytes(path, 64)
    except VerifierError:
        return False
    return b"Emitted by verifier" in head or SCHEMA.encode() in head
