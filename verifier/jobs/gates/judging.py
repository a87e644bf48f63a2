"""Holds each quantity to its reference."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from verifier.base.errors import VerifierError
from verifier.base.findings import Finding
from verifier.base.tolerance import Tolerance, ulps_between
from verifier.base.verdict import Verdict
from verifier.base.wording import counted, exact
from verifier.jobs.gates.exact_reference import ExactReference
from verifier.jobs.gates.measuring import Measurer
from verifier.jobs.gates.outcomes import Severity, Unmeasurable, finding_of
from verifier.jobs.gates.reductions import Measured
from verifier.jobs.gates.results import Results
from verifier.jobs.gates.spec import Gate, Quantity
from verifier.report.gates import QuantityResult

_WHOSE = {"baseline": "the baseline's", "expect": "the stated", "exact": "the exact"}

Judged = tuple[QuantityResult, Finding | None]


def unchecked(quantity: Quantity, verdict: Verdict) -> QuantityResult:
    return QuantityResult(quantity.name, verdict, quantity.reference, expected=quantity.expect)


class Judge:
    def __init__(self, gate: Gate, results: Results, baseline: Mapping[str, Measured]) -> None:
        self._results, self._baseline = results, baseline
        self._exact = ExactReference(gate, results)

    def judge(self, quantity: Quantity) -> Judged:
        try:
            return self._judge(quantity)
        except VerifierError as error:
            finding = finding_of(error, quantity.name)
            finding = replace(finding, check=quantity.name, message=f"{quantity.name}: {finding.message}")
            return unchecked(quantity, Verdict(finding.severity)), finding

    def _judge(self, quantity: Quantity) -> Judged:
        truth = None if quantity.exact is None else self._exact.of(quantity)
        field = truth if isinstance(truth, Results) else None
        value = Measurer(quantity, self._results).measure(field).value
        if quantity.reference == "bounds":
            result, message = _bounded(quantity, value)
            doubt = 0.0
        else:
            expected, scale = self._expected(quantity, truth)
            result, message = _compared(quantity, value, expected.value, scale)
            doubt = expected.doubt
        if result.verdict is Verdict.PASS:
            return result, None
        assert result.deviation is not None and result.limit is not None
        kind = "mismatch"
        severity: Severity = "fail"
        if result.ulps is None:
            own = Measurer(quantity, self._results, doubting=True).measure(field).doubt
            if own + doubt > 0 and result.deviation <= result.limit + own + doubt:
                whose = [f"the run's {self._results.rounding()}"] * (own > 0) + ["the baseline's digits"] * (
                    doubt > 0
                )
                kind, severity = "too_few_digits", "inconclusive"
                message += (
                    f"; {' and '.join(whose)} can explain that: save more digits, or loosen the tolerance"
                )
        if severity == "fail" and truth is not None and result.ulps is None:
            message += self._exact.hint(quantity)
        finding = Finding(
            kind,
            severity,
            quantity.name,
            message,
            "",
            quantity.name,
            value=result.deviation,
            limit=result.limit,
        )
        return replace(result, verdict=Verdict(severity)), finding

    def _expected(self, quantity: Quantity, truth: float | Results | None) -> tuple[Measured, float]:
        """And the size that `rtol` is relative to."""
        if quantity.expect is not None:
            expected = Measured(quantity.expect)
        elif truth is None:
            expected = self._baseline[quantity.name]
        elif not isinstance(truth, Results):
            expected = Measured(truth)
        elif quantity.kind == "error":
            return Measured(0.0), Measurer(quantity, truth).size()
        else:
            try:
                expected = Measurer(quantity, truth).measure()
            except Unmeasurable as problem:
                raise VerifierError(
                    f"in the exact solution, {problem.cause}", "correct the quantity"
                ) from None
        return expected, expected.value


def _compared(quantity: Quantity, value: float, expected: float, scale: float) -> tuple[QuantityResult, str]:
    deviation, ulps = abs(value - expected), None
    if quantity.bitwise:
        ulps = int(ulps_between(value, expected))
        limit, holds = 0.0, ulps == 0
        apart = counted(ulps, "ULP")
    else:
        limit = Tolerance(quantity.rtol, quantity.atol).limit(scale)
        holds = deviation <= limit and math.isfinite(deviation)
        relative = f" ({(value - expected) / abs(expected):+.3g} relative)" if expected else ""
        apart = f"{deviation:.3g}{relative}"
    message = (
        f"{quantity.name} is {exact(value)}, {apart} from {_WHOSE[quantity.reference]} {exact(expected)}"
    )
    if quantity.kind == "error" and quantity.expect is None:
        message = (
            f"{quantity.name}: the {quantity.options['norm']} error of {quantity.variable} is {value:.3g}"
        )
    share = 0.0 if holds and not deviation else deviation / limit if limit else math.inf
    verdict = Verdict.PASS if holds else Verdict.FAIL
    result = QuantityResult(
        quantity.name, verdict, quantity.reference, value, expected, deviation, limit, share, ulps
    )
    return result, message + ("" if quantity.bitwise else f"; the limit is {limit:.3g}")


def _bounded(quantity: Quantity, value: float) -> tuple[QuantityResult, str]:
    """`expected` is the nearer bound, and the deviation is how far the value is beyond it."""
    sides = [(quantity.above, "above", 1), (quantity.below, "below", -1)]
    room, bound, word = min(
        (sign * (value - bound), bound, word) for bound, word, sign in sides if bound is not None
    )
    verdict = Verdict.PASS if room > 0 else Verdict.FAIL
    result = QuantityResult(quantity.name, verdict, "bounds", value, bound, max(0.0, -room), 0.0)
    return result, f"{quantity.name} is {exact(value)}, which is not {word} {exact(bound)}"
