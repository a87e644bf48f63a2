"""Matches spellings of one name, such as `[S]`, ` S` and `s`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from verifier.base.errors import VerifierError
from verifier.base.wording import listed, quoted


def folded(name: str) -> str:
    """Drop surrounding spaces, brackets and case. `T` keeps its case, since it is not the time `t`."""
    name = _bare(name)
    return name if name == "T" else name.casefold()


def _bare(name: str) -> str:
    name = name.strip()
    return name[1:-1].strip() if name.startswith("[") and name.endswith("]") else name


def match_names(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to itself if it is available, else to its only other spelling, if any."""
    asked = dict.fromkeys(wanted)
    offered = dict.fromkeys(available)
    matched = {name: name for name in asked if name in offered}
    # Case comes last, so that CO and Co find [CO] and [Co].
    for key in (_bare, folded):
        if len(matched) == len(asked):
            break
        taken = set(matched.values())
        free = defaultdict[str, list[str]](list)  # the available names that are left, by spelling
        claims = defaultdict[str, list[str]](list)  # the wanted names that are left, by spelling
        for name in offered:
            if name not in taken:
                free[key(name)].append(name)
        for name in asked:
            if name not in matched and key(name) in free:
                claims[key(name)].append(name)
        for spelling, names in claims.items():
            found = free[spelling]
            if len(found) > 1:
                raise VerifierError(
                    f"{quoted(names[0])} could be any of {listed(found)}", "spell it as the file does"
                )
            if len(names) > 1:
                raise VerifierError(
                    f"{quoted(found[0])} could be any of {listed(names)}", "spell them as the file does"
                )
            matched[names[0]] = found[0]
    return {name: matched[name] for name in asked if name in matched}
