"""Inline SVG. Widths are percentages and only the curves are stretched, so text keeps its size on a phone."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from verifier.base.verdict import Verdict
from verifier.base.wording import counted
from verifier.report.axes import ChartAxis, Linear, Logarithmic, label, time_axis
from verifier.report.margins import EDGES
from verifier.report.markup import badge, share_text, text
from verifier.report.model import Trace

_UNITS = 999  # of a curve's coordinates, each way
_MOST_POINTS = 400
_NEGLIGIBLE = 1e-3  # of the least limit: smaller residuals would only stretch the axis


class _Sample(NamedTuple):
    t: float
    run: float
    reference: float
    limit: float

    @property
    def residual(self) -> float:
        return 0.0 if self.run == self.reference else abs(self.run - self.reference)

    @property
    def signs_differ(self) -> bool:
        """+0 and -0 leave no residual, but their bits differ."""
        return math.copysign(1, self.run) != math.copysign(1, self.reference)

    @property
    def share(self) -> float:
        if not self.residual:
            return 0.0
        return self.residual / self.limit if self.limit > 0 and math.isfinite(self.residual) else math.inf


class _Plot:
    def __init__(self, x: ChartAxis, y: ChartAxis) -> None:
        self._x, self._y = x, y
        self._paths: list[str] = []

    def line(self, style: str, points: Iterable[tuple[float, float]]) -> None:
        """Broken where a value is not finite. A point left alone becomes a dot."""
        runs = groupby(points, key=lambda point: math.isfinite(point[1]))
        pieces = [list(piece) for finite, piece in runs if finite]
        self._path(style, "".join(f"M{self._joined(piece)}" for piece in pieces if len(piece) > 1))
        if style == "run":
            self.dots("dots", [piece[0] for piece in pieces if len(set(piece)) == 1])
        else:
            self._path(
                style, "".join(f"M{self._joined(piece)}m-15 0h30" for piece in pieces if len(set(piece)) == 1)
            )

    def band(self, spans: Iterable[tuple[float, float, float]]) -> None:
        outline = ""
        for finite, group in groupby(spans, key=lambda span: all(map(math.isfinite, span))):
            if finite:
                piece = list(group)
                there, back = [(t, low) for t, low, _ in piece], [(t, high) for t, _, high in piece[::-1]]
                outline += f"M{self._joined(there + back)}z"
        self._path("band", outline)

    def dots(self, style: str, points: Iterable[tuple[float, float]]) -> None:
        places = (f"M{self._joined([point])}h0" for point in points if math.isfinite(point[1]))
        self._path(style, "".join(dict.fromkeys(places)))

    def gaps(self, times: Iterable[float]) -> None:
        places = (f"M{round(_UNITS * self._x.place(t))} 0v{_UNITS}" for t in times)
        self._path("gap", "".join(dict.fromkeys(places)))

    def svg(self, height: int, title: str, x_title: str = "") -> str:
        grid = "".join(
            f'<line class="grid" x1="{place:.2%}" x2="{place:.2%}" y2="100%"/>' for place, _ in self._x.ticks
        )
        curves = (
            f'<svg viewBox="0 0 {_UNITS} {_UNITS}" preserveAspectRatio="none" overflow="visible">'
            f"{''.join(self._paths)}</svg>"
        )
        below = _below([(place, name, "") for place, name in self._x.ticks], x_title + self._x.remark)
        body = grid + curves + below * bool(x_title)
        return _frame(height, title + self._y.remark, self._y.ticks, body, bool(x_title))

    def _joined(self, points: Iterable[tuple[float, float]]) -> str:
        places = [
            (round(_UNITS * self._x.place(t)), round(_UNITS * (1 - self._y.place(y)))) for t, y in points
        ]
        levels = [list(level) for _, level in groupby(places, key=lambda place: place[1])]
        ends = (place for level in levels for place in dict.fromkeys([level[0], max(level), level[-1]]))
        return " ".join(f"{x} {y}" for x, y in ends)

    def _path(self, style: str, outline: str) -> None:
        if outline:
            self._paths.append(f'<path class="{style}" d="{outline}"/>')


def trace_figure(trace: Trace, with_member: bool) -> str:
    """The run over its reference and the band, and below them the residual against the limit."""
    samples = [
        _Sample(*map(float, values))
        for values in zip(trace.times, trace.run, trace.reference, trace.limit, strict=True)
        if math.isfinite(values[0])
    ]
    x = time_axis([one.t for one in samples])
    samples = _thinned(samples, x)
    banded = any(one.limit > 0 for one in samples)
    # A pass may stray outside the band, where a tolerance in time allows it.
    suspects = [] if trace.verdict is Verdict.PASS else samples
    outside = [one for one in suspects if one.share > 1 or (not banded and one.signs_differ)]
    gaps = [one.t for one in outside if not math.isfinite(one.residual)]

    spans = [(one.t, one.reference - one.limit, one.reference + one.limit) for one in samples]
    extent = [value for one in samples for value in (one.run, one.reference)]
    values = _Plot(x, Linear([*extent, *(edge for span in spans for edge in span[1:])], "0.06"))
    values.band(spans if banded else ())
    values.gaps(gaps)
    values.line("run", [(one.t, one.run) for one in samples])
    values.line("reference", [(one.t, one.reference) for one in samples])

    residuals = _Plot(x, _residual_axis(samples))
    residuals.gaps(gaps)
    if banded:
        residuals.band([(one.t, 0.0, one.limit) for one in samples])
    residuals.line("limit", [(one.t, one.limit) for one in samples])
    residuals.line("run", [(one.t, one.residual) for one in samples])
    residuals.dots("outside", [(one.t, one.residual) for one in outside])

    keys = [("run", "M1 5h16", "run"), ("reference", "M1 5h16", "reference")]
    keys += [("band", "M0 0h18v10H0z", "tolerance") if banded else ("limit", "M1 5h16", "limit of 0")]
    keys += [("outside", "M3 5h0m6 0h0m6 0h0", "over the limit")] * (len(outside) > len(gaps))
    keys += [("gap", "M6 1v8m6 0v-8", "not finite")] * bool(gaps)
    legend = "".join(
        f'<span><svg width="18" height="10" aria-hidden="true"><path class="{style}" d="{outline}"/></svg>'
        f"{name}</span>"
        for style, outline, name in keys
    )
    member = f", member {text(trace.member, 60)}" * with_member
    share = share_text(trace.share_of_limit)
    return (
        f'<figure class="{trace.verdict}"><figcaption><h3>{badge(trace.verdict)} {text(trace.path)}{member}'
        f'</h3><p class="dim">{text(trace.variable, 80)}: {share}</p></figcaption>'
        f"{values.svg(140, text(trace.variable, 36))}{residuals.svg(90, '|run &minus; reference|', 'time')}"
        f'<p class="legend">{legend}</p></figure>\n'
    )


def _thinned(samples: list[_Sample], x: ChartAxis) -> list[_Sample]:
    """Each stretch of the axis keeps its extremes and its worst point, so that no spike is lost."""
    if len(samples) <= _MOST_POINTS:
        return samples
    stretches: dict[int, list[int]] = {}
    for index, one in enumerate(samples):
        stretches.setdefault(int(x.place(one.t) * _MOST_POINTS / 3), []).append(index)
    kept = {0, len(samples) - 1}
    for indices in stretches.values():
        kept.add(max(indices, key=lambda index: (samples[index].share, samples[index].residual)))
        kept.update(pick(indices, key=lambda index: samples[index].run) for pick in (min, max))
    return [samples[index] for index in sorted(kept)]


def _residual_axis(samples: list[_Sample]) -> ChartAxis:
    """Logarithmic: a relative limit may span many decades, and a miss may be many times the limit."""
    limits = [one.limit for one in samples if 0 < one.limit < math.inf]
    sizes = limits + [one.residual for one in samples if 0 < one.residual < math.inf]
    if not sizes:
        axis = Linear([0.0, 1.0])
        axis.ticks = axis.ticks[:1]
        return axis
    low = max(min(sizes), _NEGLIGIBLE * min(limits, default=0.0))
    return Logarithmic(low, max(sizes), "≈ 0" if low > min(sizes) else "0", most_ticks=4)


def histogram(counts: Sequence[int], noun: str) -> str:
    """The counts of `Margins`. Heights are logarithmic too, or one failure among many would vanish."""
    height, bins = 110, len(counts)
    top = math.log10(max(counts)) * 1.15 + 0.6

    def rise(count: int) -> float:
        return (math.log10(count) + 0.4) / top

    limit = EDGES.index(1) + 1
    edge = f"{limit / bins:.2%}"
    body = f'<rect class="beyond" x="{edge}" width="{1 - limit / bins:.2%}" height="100%"/>'
    for index, count in enumerate(counts):
        if count:
            tone, y = " fail" * (index >= limit), height * (1 - rise(count))
            body += (
                f'<rect class="bar{tone}" x="{(index + 0.08) / bins:.2%}" y="{y:.1f}" '
                f'width="{0.84 / bins:.2%}" height="{height - y:.1f}">'
                f"<title>{counted(count, noun)}: {_bin(index)}</title></rect>"
                f'<text class="count{" minor" * (count > 99)}" x="{(index + 0.5) / bins:.2%}" '
                f'y="{y - 4:.1f}" text-anchor="middle">{_short(count)}</text>'
            )
    body += (
        f'<line class="threshold" x1="{edge}" x2="{edge}" y1="-6" y2="100%"/>'
        f'<text class="alarm" x="{edge}" y="-10" text-anchor="middle">limit</text>'
    )
    marks = []
    for index in range(0, len(EDGES), 2):
        power = round(math.log10(EDGES[index]))
        name = "≤ " * (index == 0) + label(Decimal(1).scaleb(power))
        marks.append(((index + 1) / bins, name, "minor" if power % 4 else ""))
    body += _below(marks, "largest share of the limit (log scale)")
    decades = len(str(max(counts)))
    ticks = [(rise(10**power), f"{10**power:,}") for power in range(0, decades, 1 + decades // 7)]
    return f"<figure>{_frame(height, f'{noun}s (log scale)', ticks, body, True)}</figure>"


def _short(count: int) -> str:
    """No wider than a bar."""
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.3g}M"


def _bin(index: int) -> str:
    above = [f"above {EDGES[index - 1]:.3g}"] if index else []
    return ", ".join(above + [f"up to {edge:.3g}" for edge in EDGES[index : index + 1]])


def _below(marks: Iterable[tuple[float, str, str]], title: str) -> str:
    labels = "".join(
        f'<text class="{style}" x="{place:.2%}" y="100%" dy="16">{name}</text>'
        for place, name, style in marks
    )
    return f'<g text-anchor="middle">{labels}<text x="50%" y="100%" dy="32">{title}</text></g>'


def _frame(height: int, title: str, ticks: list[tuple[float, str]], body: str, labelled: bool) -> str:
    left = "".join(
        f'<line class="grid" x2="100%" y1="{1 - place:.2%}" y2="{1 - place:.2%}"/>'
        f'<text x="-7" y="{1 - place:.2%}" dy="4" text-anchor="end">{name}</text>'
        for place, name in ticks
    )
    return (
        f'<div class="plot{" labelled" * labelled}">'
        f'<svg width="100%" height="{height}" role="img" aria-label="{title}">'
        f'<text y="-10">{title}</text>{left}<line class="base" x2="100%" y1="100%" y2="100%"/>'
        f"{body}</svg></div>"
    )
