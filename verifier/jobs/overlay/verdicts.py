"""A closer look at the pairs that the kernels did not pass: failure, or evidence that cannot decide?"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from verifier.base.findings import Finding, Point
from verifier.base.tally import Sample, Tally
from verifier.base.verdict import Verdict
from verifier.compare.comparison import PairGroup, VariableTally, ulps
from verifier.compare.pairing import Pair
from verifier.jobs.overlay.causes import likely_cause
from verifier.report.model import Trace
from verifier.results.precision import rounding_advice, rounding_of
from verifier.results.snapshot_line import Expectation
from verifier_kernels.ops import Array

_MOST_CAUSES = 4  # of one run's variables; finding one takes a search
_POINTS_DRAWN = 300


def explain(
    compared: PairGroup, place: int, expected: Expectation, tallies: Mapping[str, VariableTally]
) -> None:
    """Adds a finding to the pair for each variable that did not pass."""
    pair = compared.pairs[place]
    limits = [compared.limit(variable, place) for variable in range(len(pair.variables))]
    rounding, digits = (0.0, "") if compared.bitwise else _rounding(pair, expected)
    doubt = np.zeros(pair.values.shape) if pair.doubt is None else pair.doubt
    for count, variable in enumerate(np.flatnonzero(compared.failures[:, place]).tolist()):
        both = compared.sides(variable, place)
        residual = ulps(both) if compared.bitwise else abs(both[0] - both[1])
        allowed = limits[variable] + doubt[variable]
        wrong = ~(residual <= allowed + np.broadcast_to(rounding, doubt.shape)[variable]) | ~np.isfinite(
            both
        ).all(axis=0)
        severity: Literal["fail", "inconclusive"] = "fail" if wrong.any() else "inconclusive"
        missed = (
            wrong if wrong.any() else residual > limits[variable] - (0 if pair.original else doubt[variable])
        )
        first = compared.sample(variable, place, int(missed.argmax()))
        worst = compared.sample(variable, place, int(compared.worst_rows[variable, place]))
        kind, message = _message(first, compared.bitwise)
        if severity == "fail":
            cause = (
                likely_cause(pair, variable, limits, int(missed.argmax()))
                if count < _MOST_CAUSES and not compared.bitwise
                else ""
            )
        elif (residual > allowed).any():
            kind, cause = "too_few_digits", digits
        elif pair.original:
            kind, cause = (
                "coarse_reference",
                "interpolating the reference can explain that: give one on the run's times",
            )
        else:
            kind, cause = (
                "not_converged",
                "that is too close to the limit for the reference's own error to decide",
            )
        pair.findings.append(
            Finding(
                kind,
                severity,
                first.name,
                f"{message}; {cause}" if cause else message,
                _detail(first),
                check=first.name,
                line=first.line,
                t=first.t,
                member=first.member,
                value=first.value,
                limit=first.limit,
                failures=int(missed.sum()),
                worst=point(worst),
            )
        )
        if severity == "fail":
            tallies[first.name].tally.absorb(Tally(0, int(missed.sum()), first, worst))


def point(sample: Sample) -> Point:
    return Point(
        sample.path, sample.line, None, sample.t, sample.member, sample.name, sample.value, sample.limit
    )


def verdict_of(pair: Pair) -> Verdict:
    severities = {finding.severity for finding in pair.findings}
    return next(
        (
            verdict
            for verdict in (Verdict.FAIL, Verdict.ERROR, Verdict.INCONCLUSIVE)
            if verdict.value in severities
        ),
        Verdict.PASS,
    )


def trace(compared: PairGroup, place: int) -> Trace:
    """Of the pair's worst variable. Thinning keeps the worst point of each stretch."""
    pair, variable = compared.pairs[place], int(compared.shares[:, place].argmax())
    x, reference, limit = pair.values[variable], pair.reference[variable], compared.limit(variable, place)
    kept: slice | list[int] = slice(None)
    if len(x) > _POINTS_DRAWN:
        badness = np.nan_to_num(abs(x - reference) / np.maximum(limit, 1e-300), nan=np.inf)
        stretches = np.array_split(np.arange(len(x)), _POINTS_DRAWN)
        kept = sorted({0, len(x) - 1, *(int(stretch[badness[stretch].argmax()]) for stretch in stretches)})
    series = [tuple(array[kept].tolist()) for array in (pair.run.times[pair.rows], x, reference, limit)]
    share = float(compared.shares[variable, place])
    return Trace(
        pair.run.source.name, pair.run.member, pair.variables[variable], verdict_of(pair), share, *series
    )


def _rounding(pair: Pair, expected: Expectation) -> tuple[Array, str]:
    """How far the files' own digits may have moved each residual."""
    error, words = np.zeros(pair.values.shape), []
    times = pair.run.times[pair.rows]
    for run, values, whose in (
        (pair.run, pair.values, "the run's"),
        (pair.original, pair.reference, "the reference's"),
    ):
        if run is not None and (rounding := rounding_of(run.source, expected)) is not None:
            error += rounding.series_error(values)
            words.append(f"{whose} {rounding}")
            if pair.times_differ and len(times) > 1:
                error += rounding.error_from_times(times, pair.reference)
    return error, rounding_advice(words, "loosen --rtol")


def _detail(sample: Sample) -> str:
    return f"{sample.name} = {sample.total!r}, reference {sample.baseline!r}"


def _message(sample: Sample, bitwise: bool) -> tuple[str, str]:
    when = f"at t={sample.t:.10g}"
    for whose, value in (("", sample.total), ("the reference's ", sample.baseline)):
        if value is not None and not np.isfinite(value):
            return "non_finite", f"{whose}{sample.name} is {value} {when}"
    if bitwise:
        return (
            "mismatch",
            f"{sample.name} is {sample.value:,.0f} ULP{'s' * (sample.value != 1)} from the reference {when}",
        )
    return "mismatch", f"{sample.name} is off by {sample.value:.3g} {when} (limit {sample.limit:.3g})"
