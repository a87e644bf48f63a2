"""The child process of `veribiota_checks_init`: a bundle comes in, and its tables go back.

Both travel on the socket that is standard input, in the layouts of native/tables.h.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator

from verifier.base.errors import VerifierError
from verifier.base.wording import printable
from verifier.checks.bundle import parse_bundle
from verifier.live.tables import ARRAYS, InvariantBaseline, Sum, Tables, tables_of
from verifier.signing.keys import parse_key_set
from verifier.signing.trust import SigMode, Trust

VERSION = 1  # TABLES_VERSION in tables.h: raise both when a layout changes
SMALL_WIDTH = 4

_LARGEST_WHOLE = 2**126  # so that a difference fits 128 bits
_FREE = -1.0  # the floor of a column that may be negative


def serve() -> None:
    with open(0, "rb", closefd=False) as request, open(0, "wb", closefd=False) as reply:
        try:
            version, mode, jwks_size, checks_size = struct.unpack("=4q", request.read(32))
            if version != VERSION:
                raise VerifierError("this library is from another release", "run `verifier library` again")
            jwks, checks = request.read(jwks_size), request.read(checks_size)
            keys = parse_key_set(jwks) if jwks else None
            bundle = parse_bundle(checks, None, Trust(SigMode.of(mode), keys))
            data = packed(tables_of(bundle))
            for note in bundle.caveats:
                _tell(f"note: {note}")
        except VerifierError as error:
            _tell(f"{error}{'' if error.line is None else f' (line {error.line})'}")
            data = b""
        reply.write(struct.pack("=q", len(data)) + data)


def _tell(text: str) -> None:
    if sys.stderr is not None:
        print(printable(f"veribiota_checks_init: {text}"), file=sys.stderr, flush=True)


def packed(tables: Tables) -> bytes:
    return b"".join(_parts(tables))


def _parts(tables: Tables) -> Iterator[bytes]:
    sums = tables.sums
    terms = sum(len(one.columns) for one in sums)
    yield struct.pack("=4q", len(tables.order or ()), tables.least_width, len(sums), terms)
    for array in ARRAYS:
        for alone in (False, True):
            floors = [_FREE if floor is None else floor for floor in tables.floors[array, alone]]
            yield struct.pack(f"={len(floors)}d", *floors)
    first = 0
    for one in sums:
        yield _sum(one, first)
        first += len(one.columns)
    for one in sums:
        yield _baseline(one.baseline(one.stated or 0.0)) * len(ARRAYS)
    for one in sums:
        yield from (struct.pack("=qdq", *term) for term in _terms(one))


def _terms(one: Sum) -> Iterator[tuple[int, float, int]]:
    return zip(one.columns, one.weights, one.whole_weights or [0] * len(one.columns), strict=True)


def _sum(one: Sum, first_term: int) -> bytes:
    weights, whole_weights = [0.0] * SMALL_WIDTH, [0] * SMALL_WIDTH
    for column, weight, whole in _terms(one):
        if column < SMALL_WIDTH:
            weights[column], whole_weights[column] = weight, whole
    return struct.pack(
        f"=2q5?3x3d{SMALL_WIDTH}d{SMALL_WIDTH}q",
        *(first_term, len(one.columns)),
        *(array in one.arrays for array in ARRAYS),
        *(one.strict, one.stated is None, one.whole_weights is not None),
        *(1 / one.scale, one.tolerance.rtol, one.tolerance.atol),
        *weights,
        *whole_weights,
    )


def _baseline(baseline: InvariantBaseline) -> bytes:
    whole, beyond = (baseline.whole, 0.0) if abs(baseline.whole) < _LARGEST_WHOLE else (0, baseline.whole)
    return struct.pack(
        "=4dQq", baseline.value, baseline.limit, baseline.fraction, beyond, whole % 2**64, whole >> 64
    )
