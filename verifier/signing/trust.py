"""Decides whose bundles are accepted, from the signature mode and the key set."""

from __future__ import annotations

import os
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted

if TYPE_CHECKING:
    from verifier.signing.keys import KeySet


class SigMode(IntEnum):
    """How much must be signed. The numbers are those of the C ABI."""

    UNSIGNED = 0
    SIGNED_SOFT = 1  # the bundle must carry a valid signature
    SIGNED_ENFORCED = 2  # besides, each line of results must name the model and the bundle

    @classmethod
    def of(cls, mode: object) -> SigMode:
        """Find a mode by its number or name, such as `signed-soft`. Case, `-` and `_` are ignored."""
        for known in cls:
            if isinstance(mode, str):
                if mode.strip().upper().replace("-", "").replace("_", "") == known.name.replace("_", ""):
                    return known
            elif isinstance(mode, int) and not isinstance(mode, bool) and mode == known:
                return known
        raise VerifierError(
            f"the signature mode is {quoted(mode)}",
            "give unsigned (0), signed-soft (1) or signed-enforced (2)",
        )


def choose_mode(given: object, *, has_keys: bool) -> SigMode:
    """If no mode is given, a key set means `signed-soft`, and none means `unsigned`."""
    if given is not None:
        return SigMode.of(given)
    return SigMode.SIGNED_SOFT if has_keys else SigMode.UNSIGNED


@dataclass(frozen=True)
class Trust:
    """With keys and the mode `unsigned`, no signature is needed, but one that is there must be valid."""

    mode: SigMode = SigMode.UNSIGNED
    keys: KeySet | None = None

    def __post_init__(self) -> None:
        if self.mode and self.keys is None:
            raise VerifierError("a signed mode needs the signers' public keys", "give their key set (JWKS)")

    @classmethod
    def of(cls, jwks: str | os.PathLike[str] | None, sig_mode: SigMode | str | int | None) -> Trust:
        """Read `--jwks` and `--sig-mode`."""
        mode = choose_mode(sig_mode, has_keys=jwks is not None)
        if jwks is None:
            if mode:
                raise VerifierError("a signed mode needs the signers' public keys", "give --jwks")
            return cls()
        if not mode:
            raise VerifierError("--sig-mode unsigned would leave --jwks without effect", "drop one of them")
        from verifier.signing.keys import load_key_set

        return cls(mode, load_key_set(jwks))


ANY_BUNDLE = Trust()
