"""The digest that ties a signature to a bundle, and a result to its checks."""

from __future__ import annotations

import hashlib


def sha256_tag(data: bytes) -> str:
    """The form of `checksDigest` and `payloadHash`."""
    return "sha256:" + hashlib.sha256(data).hexdigest()
