"""Users' values inside messages: short, and harmless on a terminal or in XML."""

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
    return text if len(text) <= most else text[: most - 3] + "..."


def listed(names: Collection[str], most: int = 8) -> str:
    shown = ", ".join(name if len(name) <= 80 else name[:77] + "..." for name in islice(names, most))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def exact(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(number).removesuffix(".0")


def printable(text: str) -> str:
    """Control characters, direction marks and lone surrogates as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def split_names(text: str) -> list[str]:
    """At commas outside brackets: `m[1,2]` is one name."""
    return [name.strip() for name in re.findall(r"(?:\[[^][]*\]|\([^()]*\)|[^,])+", text)]


def nearest(name: str, names: Collection[str]) -> list[str]:
    """`names`, with those that look most like `name` first."""
    import difflib

    return list(dict.fromkeys([*difflib.get_close_matches(name, list(names), 4, 0.5), *names]))
