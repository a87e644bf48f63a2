"""Signs bundles without the product's signer, so that each part can be made wrong."""

import base64
import hashlib
import json
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from samples import MODEL_HASH, invariant, positivity, write

KEY, OTHER_KEY = (Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32) for seed in (1, 2))
SCHEME = "veribiota-canon-v1"


def b64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def tag(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def entry(key=KEY, kid="lab", **more):
    return {"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": b64(key.public_key().public_bytes_raw()), **more}


def key_set(*entries, name="jwks.json"):
    return write(name, json.dumps({"keys": entries or [entry()]}))


def document(*checks, **more):
    return {"modelHash": MODEL_HASH, "checks": list(checks or (positivity(), invariant(baseline=10))), **more}


def signed(body=None, key=KEY, kid="lab", header=(), payload=None, **block):
    """The payload's layout is not the product's, as another signer's would not be."""
    body = body or document()
    payload = payload or (json.dumps(body, indent=1, separators=(",", ":\n"), sort_keys=True) + "\n").encode()
    if not isinstance(header, bytes):
        fields = {"alg": "EdDSA", "kid": kid, "typ": "JWT", "veribiotaCanon": SCHEME, **dict(header)}
        header = json.dumps(fields).encode()
    message = f"{b64(header)}.{b64(payload)}"
    signature = {
        "alg": "Ed25519",
        "kid": kid,
        "issuedAt": "2026-01-01T00:00:00Z",
        "payloadHash": tag(payload),
        "canonicalization": {"scheme": SCHEME, "newlineTerminated": True},
        "jws": f"{message}.{b64(key.sign(message.encode()))}",
    }
    return {**body, "signature": signature | block}


def saved(body, name="signed.json"):
    return write(name, json.dumps(body, indent=1))


def stamps(path="signed.json"):
    return {"modelHash": MODEL_HASH, "checksDigest": tag(Path(path).read_bytes())}
