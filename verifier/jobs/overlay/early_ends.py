"""A model has no end time, but an ensemble in which nearly every run ends at the same time does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from verifier.base.findings import Finding
from verifier.base.wording import exact
from verifier.results.precision import COARSEST_ROUNDING

_FEWEST_RUNS, _NEARLY_ALL = 4, 0.75


def early_ends(ends: Mapping[int, Sequence[float]]) -> Iterator[tuple[int, Finding]]:
    """`ends` has, by file, the last time of each of its runs."""
    counts = Counter(end for own in ends.values() for end in own)
    if counts.total() < _FEWEST_RUNS:
        return
    [(usual, count)] = counts.most_common(1)
    for index, own in ends.items() if count >= _NEARLY_ALL * counts.total() else ():
        if (end := min(own, default=usual)) < usual - COARSEST_ROUNDING * abs(usual):
            message = (
                f"a run ends at t={exact(end)}, but {count:,} of {counts.total():,} end at t={exact(usual)}; "
                "if that is meant, give --window"
            )
            yield index, Finding("coverage", "inconclusive", "time", message, t=end)


def differing_ends(ends: Mapping[int, Sequence[float]]) -> list[str]:
    """A note, if they differ."""
    times = {end for own in ends.values() for end in own}
    if len(times) < 2:
        return []
    span = f"from t={exact(min(times))} to {exact(max(times))}"
    return [f"the runs end at different times, {span}; --window A:B requires a span of each"]
