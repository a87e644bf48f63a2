"""What the parts of the HTML page share: users' text made harmless, numbers, and the style sheet."""

from __future__ import annotations

import html
import math

from verifier.base.wording import printable


def text(value: object, most: int = 160) -> str:
    """Safe in elements and attributes. Long text loses its middle, since paths differ at their ends."""
    shown = printable(str(value))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[-(most // 2) :]}"
    return html.escape(shown)


def number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:.{digits}g}"


def share_text(share: float) -> str:
    if not math.isfinite(share):
        return "beyond any limit"
    if share <= 1:
        return f"{100 * share:.3g}% of the limit"
    digits = next(digits for digits in range(3, 18) if f"{share:.{digits}g}" != "1")
    return f"{f'{share:,.0f}' if 100 <= share < 1e6 else number(share, digits)} times the limit"


def badge(style: str, word: str = "") -> str:
    return f'<span class="badge {style}">{word or style}</span>'


def section(title: str, body: str, lead: str = "") -> str:
    """Nothing where the body is empty."""
    lead = lead and f'<p class="dim">{lead}</p>'
    return body and f"<section><h2>{title}</h2>{lead}\n{body}</section>\n"


STYLE = """
:root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1c2128;--dim:#59636e;--rule:#dde2e8;
--grid:#eaedf1;--run:#1f66d1;--good:#177a3b;--bad:#c9252d;--unsure:#946200}
@media screen and (prefers-color-scheme:dark){:root{--page:#0e1218;--card:#171c24;--ink:#e4e9ef;--dim:#9aa5b1;
--rule:#313946;--grid:#252c37;--run:#62a5ff;--good:#4cc26d;--bad:#ff7b72;--unsure:#e0ac3c}}
*{box-sizing:border-box}
body{margin:0 auto;padding:20px 24px;max-width:1140px;background:var(--page);color:var(--ink);
font:14px/1.45 system-ui,-apple-system,"Segoe UI",Roboto,"Liberation Sans",sans-serif;overflow-wrap:anywhere}
h1,h2,h3,p,dl,dd,figure,ul{margin:0}
h1{font-size:21px;font-weight:600}h1 b{color:var(--tone);margin-right:8px}
h2{font-size:16px}h3{font-size:14px}
section,footer{margin-top:22px}section>:nth-child(2):not(p),section>p+*,.notes+table{margin-top:8px}
.pass{--tone:var(--good)}.fail,.error{--tone:var(--bad)}.warning,.inconclusive{--tone:var(--unsure)}
.unused{--tone:var(--dim)}
.dim,dt,small,footer,.more{color:var(--dim)}small,dt,footer,.legend{font-size:12px}
small{display:block;font-weight:400}
header,figure,table,.notes{background:var(--card);border:1px solid var(--rule);border-radius:8px}
header{padding:14px 20px;border-left:6px solid var(--tone);display:flex;flex-wrap:wrap;gap:10px 32px;
align-items:center;justify-content:space-between}
header dl{display:flex;flex-wrap:wrap;gap:6px 28px}header dd{font-size:18px;font-weight:600}
footer div{display:flex;gap:12px}footer dt{flex:0 0 5em}
.notes{padding:8px 14px 8px 30px}
.badge{color:var(--tone);border:1px solid;border-radius:4px;padding:1px 6px;font-size:11px;font-weight:700;
text-transform:uppercase;white-space:nowrap}
table{width:100%;border-spacing:0;font-variant-numeric:tabular-nums}
th,td{padding:7px 12px;text-align:left;vertical-align:baseline}
th{font-size:12px;color:var(--dim);font-weight:600;white-space:nowrap}
td{border-top:1px solid var(--grid)}tbody tr:first-child td{border-color:var(--rule)}
td:first-child{width:1%}.name{font-weight:600;min-width:9em}.number{text-align:right;white-space:nowrap}
figure{padding:12px 16px;min-width:0}
.traces{display:grid;gap:12px;grid-template-columns:repeat(auto-fit,minmax(min(100%,440px),1fr))}
.plot{padding:26px 14px 8px 56px}.plot.labelled{padding-bottom:40px}
.plot>svg{display:block;overflow:visible}
svg text{font-size:11px;fill:var(--dim)}svg .count{fill:var(--ink)}
svg path{fill:none;vector-effect:non-scaling-stroke;stroke-linejoin:round;stroke-linecap:round}
.grid{stroke:var(--grid)}.base{stroke:var(--dim)}
.run{stroke:var(--run);stroke-width:1.8}.reference{stroke:var(--ink);stroke-width:1.2;stroke-dasharray:4 4}
svg .band{fill:var(--good);fill-opacity:.16}.limit{stroke:var(--good);stroke-width:1.4}
.dots{stroke:var(--run);stroke-width:4}.outside{stroke:var(--tone);stroke-width:3.5}
.gap{stroke:var(--tone);stroke-width:3;opacity:.25}
.bar{fill:var(--tone,var(--run))}.beyond{fill:var(--bad);opacity:.07}
.threshold{stroke:var(--bad);stroke-width:1.4;stroke-dasharray:4 3}svg .alarm{fill:var(--bad);font-weight:700}
.legend{display:flex;flex-wrap:wrap;gap:0 14px;color:var(--dim)}.legend svg{margin-right:5px}
@media (max-width:1000px){th,td{padding:6px 8px}th,.number{white-space:normal;overflow-wrap:normal}
td[data-label]:last-child{min-width:11em}}
@media screen and (max-width:720px){body{padding:12px}figure{padding:10px}thead,td:empty,.minor{display:none}
table,tbody,tr,td{display:block}tr{padding:8px 12px}tbody+tbody,tr+tr{border-top:1px solid var(--rule)}
td,td:first-child,td.number{width:auto;padding:1px 0;border:0;text-align:left}
td[data-label]::before{content:attr(data-label) ": ";color:var(--dim)}}
@media print{body{background:none;padding:0;font-size:12px}figure,tr{break-inside:avoid}
h2,section>p{break-after:avoid}}
"""
