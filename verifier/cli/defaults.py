"""Reads `verifier.toml`, which has a table of flags for each command. Keys above the tables are for all."""

from __future__ import annotations

import tomllib

from verifier.base.errors import VerifierError, errors_in, read_bytes
from verifier.base.text import decode
from verifier.base.wording import quoted
from verifier.cli import COMMANDS

_SHARED_FLAGS = (
    "--backend",
    "--engine",
    "--threads",
    "--scheduler",
    "--json",
    "--junit",
    "--html",
    "--rtol",
    "--atol",
    "--bitwise",
    "--solver-rtol",
    "--solver-atol",
)


def default_arguments(path: str, command: str, flags: set[str], given: set[str]) -> list[str]:
    """The file's settings for `command` as arguments, less those in `given`."""
    try:
        with errors_in(path):
            document = tomllib.loads(decode(read_bytes(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as problem:
        raise VerifierError(f"invalid TOML: {problem}", "correct it", path=path) from None
    settings = {}
    for key, value in document.items():
        if _flag(key) in _SHARED_FLAGS:
            if _flag(key) in flags:
                settings[_flag(key)] = value
        elif key not in COMMANDS or not isinstance(value, dict):
            remedy = "put a command's flags under its name, as in [batch]"
            raise VerifierError(f"unknown table or key {quoted(key)}", remedy, path=path)
    for key, value in document.get(command, {}).items():
        if _flag(key) not in flags:
            raise VerifierError(f"[{command}] has no key {quoted(key)}", "use the name of a flag", path=path)
        settings[_flag(key)] = value
    return [text for flag, value in settings.items() if flag not in given for text in _arguments(flag, value)]


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _arguments(flag: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, dict):
        return [f"{flag}={name}={number}" for name, number in value.items()]
    if not isinstance(value, list):
        return [f"{flag}={value}"]
    if flag == "--species":
        return [f"{flag}={','.join(map(str, value))}"]
    return [f"{flag}={item}" for item in value]
