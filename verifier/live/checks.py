"""Checks one snapshot at a time against a bundle, with the arithmetic of `batch` and without JAX."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from operator import mul
from typing import Any

from verifier.base.errors import VerifierError
from verifier.checks.bundle import parse_bundle
from verifier.live.snapshot import Outcome, Snapshot, SnapshotReader
from verifier.live.tables import BundleTables, InvariantBaseline, InvariantSum
from verifier.signing.keys import KeySet, parse_key_set
from verifier.signing.trust import SigMode, Trust, choose_mode
from verifier_kernels.summation import nearest_float

__all__ = ["Outcome", "RuntimeChecks", "SigMode", "Snapshot"]

# These two probe the thread's floating-point mode.
_SUBNORMAL = math.ulp(0.0)
_NEGLIGIBLE = 2.0**-60


class RuntimeChecks:
    """Call `preload_jwks` if the bundle is signed, then `load_checks`, then `evaluate` for each snapshot.

    Bad input raises `VerifierError`. With `"baseline": "initial"`, one object follows one run at a time.
    """

    def __init__(self) -> None:
        self._keys: KeySet | None = None
        self._run: _RunChecker | None = None

    def preload_jwks(self, jwks_json: str | bytes) -> None:
        """Takes the text of a key set for later calls of `load_checks`, in place of any earlier one."""
        self._keys = KeySet({"keys": []})  # if parsing fails, no signer is trusted
        self._keys = parse_key_set(_as_bytes(jwks_json, "jwks_json"))

    def load_checks(self, checks_json: str | bytes, mode: SigMode | str | int | None = None) -> None:
        """Takes the text of a bundle. If that fails, no checks are left loaded.

        `mode` defaults to `signed-soft` after `preload_jwks`, and otherwise to `unsigned`.
        """
        self._run = None
        mode = choose_mode(mode, has_keys=self._keys is not None)
        bundle = parse_bundle(_as_bytes(checks_json, "checks_json"), trust=Trust(mode, self._keys))
        for note in bundle.caveats:
            warnings.warn(note, stacklevel=2)
        self._run = _RunChecker(BundleTables(bundle))

    def evaluate(self, snapshot: Snapshot) -> Outcome:
        return (self._run or self._loaded()).evaluate(snapshot)

    def halt_condition(self, y0: Any = None) -> Callable[..., Any]:
        """A jittable `(t, y, ...)` that is true on a violation, for `diffrax.Event`. `y` is `conc`.

        `y0` is needed where a baseline is `"initial"`. It may be a tracer.
        """
        from verifier.live.jittable import halt_condition

        return halt_condition(self._loaded().tables, y0)

    def _loaded(self) -> _RunChecker:
        if self._run is None:
            raise VerifierError("no checks are loaded", "call load_checks first")
        return self._run


class _RunChecker:
    """Holds the baselines of the run in progress. A return to the first time starts a new member."""

    def __init__(self, tables: BundleTables) -> None:
        self.tables = tables
        self._reader = SnapshotReader(tables)
        self._follows_members = any(invariant.stated_baseline is None for invariant in tables.sums)
        self._first_time: float | None = None
        self._is_past_start = False
        self._targets: dict[str, list[tuple[InvariantSum, InvariantBaseline]]] = {}
        if not self._follows_members:
            self._take_baselines(conc=None, counts=None)

    def evaluate(self, snapshot: Snapshot) -> Outcome:
        if not (_SUBNORMAL * 2 > 0 and 1 + _NEGLIGIBLE == 1 - _NEGLIGIBLE):
            raise VerifierError(
                "this thread reads subnormal numbers as zero, or does not round to nearest",
                "a library built with -ffast-math does that; libveribiota_checks works in any mode",
            )
        t, conc, counts = self._reader.read(snapshot)
        if self._follows_members:
            if self._first_time is None or (t == self._first_time and self._is_past_start):
                self._take_baselines(conc, counts)
                self._first_time = t
            self._is_past_start = t > self._first_time
        any_neg = False
        violated = not math.isfinite(t)
        most = most_relative = 0.0
        for array, values in (("conc", conc), ("counts", counts)):
            if values is None:
                continue
            if not (all(map(math.isfinite, values)) and min(values) >= 0):
                any_neg |= self._has_negative(values, array, alone=conc is None or counts is None)
                violated |= any_neg or not all(map(math.isfinite, values))
            for invariant, baseline in self._targets[array]:
                drift = _drift(invariant, values, baseline)
                if drift > baseline.limit and invariant.strict:
                    violated = True
                if drift > most:
                    most = drift
                if 0 < (scale := abs(baseline.value)) < math.inf:
                    most_relative = max(most_relative, drift / scale)
                elif scale:  # the baseline is not finite
                    most_relative = math.inf
        return Outcome(t, any_neg, violated, most, most_relative)

    def _has_negative(self, values: Sequence[float], array: str, alone: bool) -> bool:
        floors = self.tables.floors[array, alone]
        if not self.tables.order:  # the one floor holds for every column
            floors *= len(values)
        pairs = zip(values, floors, strict=True)
        return any(floor is not None and not float(value) >= -floor for value, floor in pairs)

    def _take_baselines(self, conc: Sequence[float] | None, counts: Sequence[float] | None) -> None:
        """If a member's first snapshot lacks one of the arrays, the other one gives its baselines."""
        self._targets = {
            array: [
                (invariant, invariant.baseline(_exact_baseline(invariant, values or ())))
                for invariant in self.tables.sums
                if array in invariant.arrays
            ]
            for array, values in (("conc", conc or counts), ("counts", counts or conc))
        }


def _drift(invariant: InvariantSum, values: Sequence[Any], baseline: InvariantBaseline) -> float:
    terms = values
    if len(values) != len(invariant.columns):
        terms = [values[column] for column in invariant.columns]
    if type(values[0]) is int and invariant.whole_weights:
        whole: int = sum(map(mul, invariant.whole_weights, terms)) - baseline.whole
        drift = abs(whole - baseline.fraction) / invariant.scale
    else:
        drift = abs(_rounded_sum(invariant.weights, terms) - baseline.value)
    return drift if drift == drift else math.inf  # NaN counts as an infinite drift


def _exact_baseline(invariant: InvariantSum, values: Sequence[Any]) -> float | Fraction:
    if invariant.stated_baseline is not None:
        return invariant.stated_baseline
    terms = [values[column] for column in invariant.columns]
    if type(values[0]) is int and invariant.whole_weights:
        return Fraction(sum(map(mul, invariant.whole_weights, terms)), invariant.scale)
    return _rounded_sum(invariant.weights, terms)


def _rounded_sum(weights: Sequence[float], values: Sequence[float]) -> float:
    """The correctly rounded weighted sum, or NaN if a term is not finite."""
    try:
        total = math.fsum(map(mul, weights, values))
        return total if abs(total) < math.inf else math.nan
    except (OverflowError, ValueError):  # a partial sum overflowed, or infinities met
        terms = list(map(mul, weights, values))
        if not all(map(math.isfinite, terms)):
            return math.nan
        return nearest_float(sum(map(Fraction, terms)))


def _as_bytes(text: str | bytes, name: str) -> bytes:
    if isinstance(text, str):
        return text.encode(errors="surrogatepass")
    if not isinstance(text, bytes):
        raise VerifierError(f"{name} is a {type(text).__name__}", "give the file's bytes: path.read_bytes()")
    return text
