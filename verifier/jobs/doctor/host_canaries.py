"""Canaries for the traps that lie in the process and its libraries, whichever device computes."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable
from pathlib import Path

from verifier.base.verdict import Verdict
from verifier.jobs.batch.api import batch
from verifier.signing.keys import InvalidSignature, KeySet, key_entry

# Lines that a lenient JSON reader accepts. Each comes third in its file, so the compiled reader meets it.
_COERCED = {
    "a negative fraction among counts": '{"t":2,"counts":[1,-0.4]}',
    "true for a number": '{"t":2,"counts":[1,true]}',
    "null for a number": '{"t":2,"counts":[1,null]}',
    "a key given twice": '{"t":2,"counts":[1,-1],"counts":[1,1]}',
    "two objects on a line": '{"t":2,"counts":[1,1]}{"t":3,"counts":[1,1]}',
    "an array that is first seen late": '{"t":2,"counts":[1,1],"conc":[1,-1]}',
}


def fast_math() -> str | None:
    if math.ulp(0.0) * 2 > 0:
        return None
    return "this process reads subnormal numbers as zero: a library built with -ffast-math was loaded"


def json_coercion() -> str | None:
    lines = ['{"t":2,"counts":[1,1]}', *_COERCED.values()]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jsonl") for number in range(len(lines))]
        for path, line in zip(paths, lines, strict=True):
            path.write_text(f'{{"t":0,"counts":[1,1]}}\n{{"t":1,"counts":[1,1]}}\n{line}\n')
        sound, *bad = batch(paths, species="A,B", non_negative="*", backend="numpy").files
    if sound.verdict is not Verdict.PASS:
        return "a sound file did not pass"
    passed = [what for what, file in zip(_COERCED, bad, strict=True) if file.verdict is Verdict.PASS]
    return f"a file passed with {passed[0]}" if passed else None


def weak_key() -> str | None:
    try:
        KeySet({"keys": [key_entry("zero", bytes(32))]}).public_key("zero")
    except InvalidSignature:
        return None
    return "a key of all zeros was accepted"


CANARIES: tuple[Callable[[], str | None], ...] = (fast_math, json_coercion, weak_key)
