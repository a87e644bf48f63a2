"""`verifier keygen`, `sign` and `verify checks`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from verifier.base import strict_json
from verifier.base.atomic import PathLike, atomic_file
from verifier.base.errors import VerifierError, errors_in
from verifier.base.text import decode
from verifier.base.wording import quoted
from verifier.checks.bundle import parse_bundle, read_bundle
from verifier.checks.options import assemble, normalise
from verifier.checks.spec import Bundle, Invariant
from verifier.signing.keys import KeySet, holds_private_key, key_entry, load_key_set, read_key_file
from verifier.signing.signature import sign_bundle
from verifier.signing.trust import ANY_BUNDLE, SigMode, Trust

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


def keygen(kid: str, key: PathLike, jwks: PathLike) -> dict[str, str]:
    """Write a new private key to `key`, and add its public half to the key set `jwks`, which may be new.

    Returns the key set's new entry. Neither a file at `key` nor an entry named `kid` is ever replaced.
    """
    _check_kid(kid)
    if os.path.realpath(key) == os.path.realpath(jwks):
        raise VerifierError("--key and --jwks name the same file", "name two files", path=os.fspath(key))
    with _folder_locked(os.path.dirname(os.path.realpath(jwks))):
        return _add_key(kid, key, jwks)


@contextmanager
def _folder_locked(folder: str) -> Iterator[None]:
    """Without a lock, two runs at once would each replace the key set, and one public key would be lost."""
    with ExitStack() as held:
        with suppress(ImportError, OSError):  # Windows and some network file systems have no such lock
            import fcntl

            os.makedirs(folder, exist_ok=True)
            handle = os.open(folder, os.O_RDONLY)
            held.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _add_key(kid: str, key: PathLike, jwks: PathLike) -> dict[str, str]:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    is_new = not os.path.exists(jwks) or (os.path.isfile(jwks) and not os.path.getsize(jwks))
    keys = KeySet({"keys": []}) if is_new else load_key_set(jwks)
    if kid in keys.kids:
        raise VerifierError(f"it has a key {quoted(kid)} already", "give another --kid", path=keys.name)
    private = Ed25519PrivateKey.generate()
    entry = key_entry(kid, private.public_key().public_bytes_raw())
    document = keys.document | {"keys": [*keys.document["keys"], entry]}
    _write_private(os.fspath(key), private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    try:
        with atomic_file(jwks) as stream:
            stream.write(json.dumps(document, indent=2).encode() + b"\n")
    except VerifierError:
        os.unlink(key)  # no key set knows it, and it would block the next try
        raise
    return entry


def sign(checks: PathLike, key: PathLike, kid: str, out: PathLike) -> str:
    """Write the bundle with a signature in place of any that it has. Returns the `checksDigest` of `out`."""
    _check_kid(kid)
    _refuse_to_replace_keys(os.fspath(out))
    private = _private_key(os.fspath(key))
    bundle, document = read_trusted_bundle(checks, ANY_BUNDLE)
    own_key = KeySet({"keys": [key_entry(kid, private.public_key().public_bytes_raw())]})
    with errors_in(bundle.path):
        data = sign_bundle(document, private, kid)
        digest = parse_bundle(data, None, Trust(SigMode.SIGNED_SOFT, own_key)).digest
    with atomic_file(out) as stream:
        stream.write(data)
    return str(digest)


def verify_checks(
    checks: PathLike, jwks: PathLike | None = None, sig_mode: SigMode | str = SigMode.SIGNED_SOFT
) -> dict[str, Any]:
    """The bundle, parsed, if it is to be trusted. Otherwise a `VerifierError` whose `exit_code` says why."""
    return read_trusted_bundle(checks, stated_trust(jwks, sig_mode))[1]


def stated_trust(jwks: PathLike | None, sig_mode: SigMode | str) -> Trust:
    """VeriBiota's scripts give a key set in every mode, so here `unsigned` may stand beside one."""
    mode = SigMode.of(sig_mode)
    return Trust.of(None, mode) if jwks is None else Trust(mode, load_key_set(jwks))


def read_trusted_bundle(checks: PathLike, trust: Trust) -> tuple[Bundle, dict[str, Any]]:
    """The bundle and its JSON document, from one reading of the file so that they cannot differ."""
    data = read_bundle(checks)
    with errors_in(os.fspath(checks)):
        bundle = parse_bundle(data, os.fspath(checks), trust)
        _refuse_unusable(bundle)
        return bundle, strict_json.loads(decode(data))


def _refuse_unusable(bundle: Bundle) -> None:
    """Refuses what no run could use. `--baseline initial` may still stand in for a baseline not stated."""
    if not bundle.checks:
        raise VerifierError("the bundle has no checks", "add one")
    checks = tuple(
        replace(one, baseline="initial") if isinstance(one, Invariant) and one.baseline_assumed else one
        for one in bundle.checks
    )
    assemble(replace(bundle, checks=checks), normalise({}))


def _check_kid(kid: str) -> None:
    if not isinstance(kid, str) or not kid or kid != kid.strip() or not kid.isprintable():
        raise VerifierError(f"--kid is {quoted(kid)}", "give a printable name, such as lab-2026")


def _write_private(path: str, data: bytes) -> None:
    created = False
    try:
        if not os.path.lexists(folder := os.path.dirname(os.path.abspath(path))):
            os.makedirs(folder, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            created = True
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
    except FileExistsError:
        cause = "it exists, and a key never replaces a file"
        raise VerifierError(cause, "name a new one", path=path) from None
    except OSError as problem:
        if created:
            os.unlink(path)
        cause = f"cannot write it: {problem.strerror}"
        raise VerifierError(cause, "check the folder and its permissions", path=path) from None


def _private_key(path: str) -> Ed25519PrivateKey:
    """No error quotes the file, since it may hold a secret."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    data, key = read_key_file(path), None
    try:
        with suppress(ValueError, UnsupportedAlgorithm, VerifierError):
            key = load_pem_private_key(decode(data).encode(), None)
    except TypeError:
        remedy = "decrypt it on the way in: --key <(openssl pkey -in KEY)"
        raise VerifierError("the key is encrypted", remedy, path=path) from None
    if not isinstance(key, Ed25519PrivateKey):
        remedy = "make one with `verifier keygen`"
        raise VerifierError("this is not an Ed25519 private key in PEM", remedy, path=path)
    return key


def _refuse_to_replace_keys(out: str) -> None:
    if os.path.isfile(out):
        text = decode(read_key_file(out), "replace").replace("\0", "")  # UTF-16 may have been appended
        if holds_private_key(text) or re.search(r'"kty"\s*:', text):
            raise VerifierError("--out would overwrite this key or key set", "name another file", path=out)
