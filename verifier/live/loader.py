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
from verifier.live.tables import ARRAYS, BundleTables, InvariantBaseline, InvariantSum
from verifier.signing.keys import parse_key_set
from verifier.signing.trust import SigMode, Trust

VERSION = 1  # TABLES_VERSION in tables.h: raise both when a layout changes
SMALL_WIDTH = 4  # the weights of so many leading columns are also stored densely, for small models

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
            bundle = parse_bundle(checks, trust=Trust(SigMode.of(mode), keys))
            data = pack_tables(BundleTables(bundle))
            for note in bundle.caveats:
                _print_to_host(f"note: {note}")
        except VerifierError as error:
            where = "" if error.line is None else f" (line {error.line})"
            _print_to_host(f"{error}{where}")
            data = b""
        reply.write(struct.pack("=q", len(data)) + data)


def _print_to_host(text: str) -> None:
    if sys.stderr is not None:
        print(printable(f"veribiota_checks_init: {text}"), file=sys.stderr, flush=True)


def pack_tables(tables: BundleTables) -> bytes:
    """Lay out the header, floors, sums, baselines and terms, in the order that native/tables.h reads."""
    sums = tables.sums
    terms = [term for invariant in sums for term in _terms(invariant)]
    data = bytearray(struct.pack("=4q", len(tables.order or ()), tables.least_width, len(sums), len(terms)))
    for floors in tables.floors.values():
        for floor in floors:
            data += struct.pack("=d", _FREE if floor is None else floor)
    first_term = 0
    for invariant in sums:
        data += _pack_sum(invariant, first_term)
        first_term += len(invariant.columns)
    for invariant in sums:
        data += _pack_baseline(invariant.baseline(invariant.stated_baseline or 0.0)) * len(ARRAYS)
    return bytes(data) + b"".join(struct.pack("=qdq", *term) for term in terms)


def _terms(invariant: InvariantSum) -> Iterator[tuple[int, float, int]]:
    whole_weights = invariant.whole_weights or [0] * len(invariant.columns)
    return zip(invariant.columns, invariant.weights, whole_weights, strict=True)


def _pack_sum(invariant: InvariantSum, first_term: int) -> bytes:
    weights = [0.0] * SMALL_WIDTH
    whole_weights = [0] * SMALL_WIDTH
    for column, weight, whole in _terms(invariant):
        if column < SMALL_WIDTH:
            weights[column], whole_weights[column] = weight, whole
    in_arrays = [array in invariant.arrays for array in ARRAYS]
    is_initial = invariant.stated_baseline is None
    return (
        struct.pack("=2q", first_term, len(invariant.columns))
        + struct.pack("=5?3x", *in_arrays, invariant.strict, is_initial, invariant.whole_weights is not None)
        + struct.pack("=3d", 1 / invariant.scale, invariant.tolerance.rtol, invariant.tolerance.atol)
        + struct.pack(f"={SMALL_WIDTH}d{SMALL_WIDTH}q", *weights, *whole_weights)
    )


def _pack_baseline(baseline: InvariantBaseline) -> bytes:
    whole, beyond = baseline.whole, 0
    if abs(whole) >= _LARGEST_WHOLE:  # it does not fit the 128-bit integer, and travels as a double
        whole, beyond = 0, whole
    doubles = struct.pack("=4d", baseline.value, baseline.limit, baseline.fraction, beyond)
    return doubles + struct.pack("=Qq", whole % 2**64, whole >> 64)
