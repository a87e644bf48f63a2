"""Puts users' values into messages, kept short and harmless on a terminal or in XML."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from itertools import islice


def quoted(value: object, most: int = 80) -> str:
    """A value as JSON would spell it, cut to `most` characters."""
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        text = f"a {type(value).__name__}"
    return _shortened(text, most)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def listed(names: Collection[str], most: int = 8) -> str:
    shown = ", ".join(_shortened(name, 80) for name in islice(names, most))
    if len(names) > most:
        return f"{shown} and {len(names) - most:,} more"
    return shown


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def exact(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(number).removesuffix(".0")


def printable(text: str) -> str:
    """Replace control characters, direction marks and lone surrogates by their escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def split_names(text: str) -> list[str]:
    """Split at the commas that are outside brackets, so that `m[1,2]` stays one name."""
    return [name.strip() for name in re.findall(r"(?:\[[^][]*\]|\([^()]*\)|[^,])+", text)]


def nearest(name: str, names: Collection[str]) -> list[str]:
    """`names`, with those that look most like `name` first."""
    import difflib

    return list(dict.fromkeys([*difflib.get_close_matches(name, list(names), n=4, cutoff=0.5), *names]))
