"""Reads a JSON Web Key Set (RFC 7517) of Ed25519 keys (RFC 8037), refusing the weak keys that PyJWT takes."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass
from typing import Any, TypeAlias

from verifier.base import strict_json
from verifier.base.errors import VerifierError, errors_in, read_bytes
from verifier.base.text import decode
from verifier.base.verdict import ExitCode
from verifier.base.wording import listed, quoted

LARGEST_KEY_FILE = 4 << 20  # bytes

# The curve, from RFC 8032, section 5.1.
_P = 2**255 - 19
_D = -121665 * pow(121666, -1, _P) % _P
_GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493

_CurvePoint: TypeAlias = tuple[int, int, int]  # projective: X, Y, Z


class SignatureError(VerifierError):
    """The bundle cannot be trusted."""


class InvalidSignature(SignatureError):
    exit_code = ExitCode.FAIL


@dataclass(frozen=True)
class KeySet:
    document: dict[str, Any]
    name: str = "the key set"

    @property
    def kids(self) -> list[str]:
        return [entry["kid"] for entry in self.document["keys"] if isinstance(entry.get("kid"), str)]

    def public_key(self, kid: str) -> bytes:
        """Only the key that is asked for is validated, so the set may also hold keys for other uses."""
        entries = [entry for entry in self.document["keys"] if entry.get("kid") == kid]
        if not entries:
            raise InvalidSignature(
                f"it is signed by the key {quoted(kid)}, which is not in {self.name}",
                f"the keys there are: {listed(self.kids) or 'none'}",
            )
        if len(entries) > 1:
            raise InvalidSignature(f"{self.name} has {len(entries)} keys named {quoted(kid)}", "keep one")
        if flaw := _flaw(entries[0]):
            raise InvalidSignature(
                f"the key {quoted(kid)} in {self.name} {flaw}", "sign with a key from `verifier keygen`"
            )
        return _from_base64url(entries[0]["x"])


def load_key_set(path: str | os.PathLike[str]) -> KeySet:
    name = os.fspath(path)
    if name.lower().startswith(("http://", "https://")):
        raise VerifierError("a key set is never fetched", "save it, and give the local file", path=name)
    data = read_key_file(name)
    with errors_in(name):
        return parse_key_set(data, name)


def read_key_file(path: str) -> bytes:
    if holds_private_key(path):  # as with --key "$SECRET"; the usual error would print the secret
        raise VerifierError("a private key's text stands in place of a file name", "give the file's name")
    return read_bytes(path, LARGEST_KEY_FILE + 1)


def holds_private_key(text: str) -> bool:
    return "PRIVATE KEY-----" in text


def parse_key_set(data: bytes, name: str = "the key set") -> KeySet:
    remedy = 'give a JWKS, an object with a "keys" list, as `verifier keygen` writes'
    if len(data) > LARGEST_KEY_FILE:
        raise VerifierError(f"the key set is larger than {LARGEST_KEY_FILE >> 20} MiB", remedy)
    try:
        document = strict_json.loads(decode(data))
    except VerifierError as error:  # its message quotes the text, which may be a private key given by mistake
        raise VerifierError("the key set is not JSON with unique keys", remedy, line=error.line) from None
    keys = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(keys, list) or not all(isinstance(entry, dict) for entry in keys):
        raise VerifierError("this is not a key set", remedy)
    return KeySet(document, name)


def key_entry(kid: str, public_key: bytes) -> dict[str, str]:
    encoded = _to_base64url(public_key)
    return {"kty": "OKP", "crv": "Ed25519", "kid": kid, "use": "sig", "alg": "EdDSA", "x": encoded}


def _flaw(entry: dict[str, Any]) -> str | None:
    """Why this key must not verify signatures, or None if it may."""
    if (entry.get("kty"), entry.get("crv")) != ("OKP", "Ed25519"):
        return "is not an Ed25519 key"
    if "d" in entry:
        return "holds its private half, so whoever can read the set can sign"
    operations = entry.get("key_ops", ["verify"])
    if entry.get("use", "sig") != "sig" or not isinstance(operations, list) or "verify" not in operations:
        return "is not meant for verifying signatures"
    if entry.get("alg", "EdDSA") not in ("EdDSA", "Ed25519"):
        return f"is meant for the algorithm {quoted(entry['alg'])}"
    if len(raw := _from_base64url(entry.get("x"))) != 32:
        return 'has no "x" of 32 bytes in base64url'
    if not _generates_the_group(raw):
        return "is weak: it is not a point of the curve's large prime order"
    return None


def _to_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _from_base64url(text: object) -> bytes:
    """Return no bytes unless all of it is base64url. The standard decoder alone skips other characters."""
    if not isinstance(text, str):
        return b""
    try:
        data = base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return b""
    return data if _to_base64url(data) == text.rstrip("=") else b""


def _generates_the_group(raw: bytes) -> bool:
    """Every properly made key does. With a point of small order, one signature fits many payloads."""
    y = int.from_bytes(raw, "little") & (2**255 - 1)  # the top bit is x's sign, which leaves the order alone
    square = (y * y - 1) * pow(_D * y * y + 1, -1, _P) % _P
    x = pow(square, (_P + 3) // 8, _P)
    if x * x % _P != square:
        x = x * pow(2, (_P - 1) // 4, _P) % _P
    if y >= _P or x == 0 or x * x % _P != square:
        return False
    multiple = (0, 1, 1)
    for bit in f"{_GROUP_ORDER:b}":
        multiple = _add_points(multiple, multiple)
        if bit == "1":
            multiple = _add_points(multiple, (x, y, 1))
    return multiple[0] == 0 and multiple[1] == multiple[2]


def _add_points(left: _CurvePoint, right: _CurvePoint) -> _CurvePoint:
    """The Edwards addition law, with its denominators kept in Z."""
    (x1, y1, z1), (x2, y2, z2) = left, right
    z = z1 * z2 % _P
    cross = _D * x1 * x2 * y1 * y2 % _P
    above, below = z * z + cross, z * z - cross
    return z * below * (x1 * y2 + y1 * x2) % _P, z * above * (y1 * y2 + x1 * x2) % _P, above * below % _P
