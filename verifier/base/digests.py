"""The digest that names a bundle or a model in signatures and results."""

from __future__ import annotations

import hashlib


def sha256_tag(data: bytes) -> str:
    """The form of `checksDigest`, `payloadHash` and `modelHash`."""
    return "sha256:" + hashlib.sha256(data).hexdigest()
