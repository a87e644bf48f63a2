import math
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import pytest
from samples import SIR, jsonl, results, write

from verifier.base.findings import Finding, Point
from verifier.base.verdict import ExitCode, Verdict
from verifier.report.axes import Linear, Logarithmic, time_axis
from verifier.report.gates import GateResult, QuantityResult, gates_report
from verifier.report.margins import Margins
from verifier.report.model import Report
from verifier.report.parts import CheckReport, FileReport, MemberReport, Trace

NAN, INF = math.nan, math.inf
ODD_NAME = "<i a='1' b=\"2\">&amp;\x1b\udcff\u202e"
ODD_NAME_SHOWN = "<i a='1' b=\"2\">&amp;\\x1b\\udcff\\u202e"


class Page(HTMLParser):
    """The page as a tree. Its tags must balance."""

    def __init__(self, path="out.html"):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self._tree, self._open = TreeBuilder(), []
        self.feed(self.source)
        assert not self._open
        self.root = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        self._open.append(tag)
        if tag == "meta":
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)

    def texts(self, query):
        return ["".join(element.itertext()) for element in self.root.findall(f".//{query}")]

    def curves(self, style):
        return [path.get("d") for path in self.root.findall(f".//div/svg//path[@class='{style}']")]


def page_of(files=(), checks=(), **more):
    files = tuple(files) or (FileReport("run.csv", ExitCode.PASS, 1, 1),)
    Report(files, tuple(checks), "numpy", "asked for", **more).write_html("out.html")
    return Page()


def failed(path, check="x", message="x is off", share=2.0, **more):
    finding = Finding("mismatch", "fail", check, message, check=check, line=2, **more)
    return FileReport(path, ExitCode.FAIL, 10, 1, findings=(finding,), share_of_limit=share)


def variable(name, failures=0, worst=None, **more):
    return CheckReport(name, "mismatch", True, None, 10, failures, failures, worst, worst, **more)


def trace(times, run, reference, limit, verdict=Verdict.FAIL, share=2.0):
    return Trace("run.csv", 0, "x", verdict, share, *map(tuple, (times, run, reference, limit)))


def test_batch_writes_a_page(cli):
    files = [results([[1, 1], [1, -1]], "a.jsonl"), results([[1, 1], [2, 0]], "b.jsonl"), "none.jsonl"]
    run = cli("batch", *files, "--species", "A,B", "--conserve", "A+B", "--html", "pages/out.html")
    page = Page("pages/out.html")
    assert (run.code, page.texts("h1")) == (2, ["FAIL 1 of 3 files failed, 1 could not be checked"])
    assert {"a.jsonl:2", "none.jsonl"} <= set(page.texts("td"))
    assert page.texts("rect/title") == ["1 file: up to 1e-08", "1 file: above 1e+04"]


def test_sweep_lists_members_with_their_parameters(cli):
    table = write("members.csv", "member,gamma\nok,0.1\nbad,-0.01\nlost,nan\n")
    write("verifier.toml", 'html = "out.html"')
    cli("sweep", SIR, "--members", table, "--t-end", 160, "--points", 5, "--backend", "numpy")
    page = Page()
    assert page.texts("h1") == ["FAIL 1 of 3 members failed, 1 inconclusive"]
    assert {"member bad", "gamma=-0.01", "member lost", "gamma=nan"} <= set(page.texts("td"))


def test_overlay_draws_the_run_that_fails(cli):
    reference = write("reference.csv", "t,x\n0,1\n1,2\n2,3\n")
    run = write("run.csv", "t,x\n0,1.000000001\n1,2.500000001\n2,3.000000001\n")
    assert cli("overlay", run, "--reference", reference, "--backend", "numpy", "--html", "out.html").code == 2
    page = Page()
    assert (page.texts("h1"), page.texts("h3")) == (["FAIL 1 of 1 file failed"], ["fail run.csv"])
    assert [outline[:5] for outline in page.curves("outside")] == ["M500 "]


def test_an_earlier_pass_is_replaced_when_the_run_cannot_start(cli):
    assert cli("batch", results([[1]]), "--html", "page").code == 0
    assert Page("page").texts("h1") == ["PASS 1 file passed"]
    assert cli("batch", results([[1]]), "--checks", "<none>.json", "--html", "page").code == 1
    assert (Page("page").texts("h1/b"), Page("page").texts("li")[0][:12]) == (["ERROR"], "<none>.json:")


@pytest.mark.parametrize("content", [jsonl([{"t": 0, "x": 1}]), "<?xml version='1.0'?><sbml/>"])
@pytest.mark.parametrize("more", [(), ("--junit", "run.jsonl")])
def test_data_is_never_overwritten(cli, content, more):
    assert cli("batch", "--html", write("data", content), results([[1]]), *more).code == 1
    assert Path("data").read_text() == content


def test_a_page_that_cannot_be_written_is_an_error(cli):
    assert cli("batch", results([[1]]), "--html", "run.jsonl/out.html").code == 1
    assert "same file" in cli("batch", results([[1]]), "--html", "out", "--junit", "./out").err


@pytest.mark.parametrize("swept", [False, True])
def test_names_stay_text_and_nothing_is_loaded(swept):
    name = ODD_NAME
    file = failed(name, name, name, detail=name, member=name)
    page = page_of(
        [file] * 11 + [FileReport(name, ExitCode.PASS, 2, 2)],
        [variable(name, 1, Point(name, 1, None, 0.0, name, name, 1.0, 0.5))],
        notes=(name,),
        provenance={"model": {"path": name}},
        members=(MemberReport(name, Verdict.FAIL, {name: 1.0}, file.findings),) * 11 * swept,
        _traces=(Trace(name, name, name, Verdict.FAIL, 2.0, (0, 1), (1, 2), (1, 1), (0.5, 0.5)),),
    )
    assert "<i " not in page.source
    assert all(line.isprintable() for line in page.source.split("\n"))
    for query in ("li", "td", "small", "h3", "dd"):
        assert any(ODD_NAME_SHOWN in shown for shown in page.texts(query)), query
    assert page.root.find(".//svg[@role]").get("aria-label") == page.texts("svg/text")[0]
    assert not re.search(r"<(script|link|img|iframe)|(src|href)=|url\(|@import|://", page.source)
    assert page.root.find(".//meta[@http-equiv]").get("content").startswith("default-src 'none'")


def test_names_stay_text_on_the_page_of_gates():
    name = ODD_NAME
    findings = failed(name, name, name, detail=name).findings
    drawn = (trace([0, 1], [1, 2], [1, 1], [0.5, 0.5]),)
    checks = (variable(name, 1, rtol=1.0, share_of_limit=2.0),)
    gate = GateResult(
        name,
        Verdict.FAIL,
        sentinel=None,
        source=name,
        quantities=(QuantityResult(name, Verdict.FAIL, "expect", 2.0, 1.0, 1.0, 0.5, 2.0),),
        findings=findings,
        notes=(name,),
        runtimes={name: name},
        overlay=Report((failed(name),), checks, "numpy", "asked for", _traces=drawn),
    )
    gates_report([gate], (), "auto", (name,), {}).write_html("out.html")
    page = Page()
    assert "<i " not in page.source
    assert all(line.isprintable() for line in page.source.split("\n"))
    assert page.texts("h2")[:2] == [f"fail {ODD_NAME_SHOWN}", f"Overlay of {ODD_NAME_SHOWN}"]
    for query in ("li", "td", "small", "p"):
        assert any(ODD_NAME_SHOWN in shown for shown in page.texts(query)), query


def test_the_page_stays_small_and_says_what_it_leaves_out():
    times = range(5000)
    noise = [math.sin(t * t) for t in times]
    page = page_of(
        [failed(f"{'folder/' * 20}{n}.csv", f"x{n % 100}") for n in range(100_000)],
        [variable(f"x{n}", failures=int(n == 999)) for n in range(1000)],
        notes=("a note",) * 1000,
        _traces=(trace(times, noise, noise[::-1], [0.1] * 5000),) * 50,
    )
    assert Path("out.html").stat().st_size < 200_000
    assert "x999" in page.texts("td")
    left_out = page.texts("td[@class='more']")
    assert left_out[0].startswith("998 more like this")
    assert left_out[-2].startswith("80,000 more findings of 80 other kinds")
    assert left_out[-1].startswith("950 more, 0 of them")


def test_one_failure_among_many_is_visible():
    page = page_of(_margins=Margins([1.0] * 99_999 + [1.0001]))
    passing, failing = (page.root.find(f".//rect[@class='{style}']") for style in ("bar", "bar fail"))
    limit = float(page.root.find(".//line[@class='threshold']").get("x1")[:-1])
    assert float(passing.get("x")[:-1]) < limit < float(failing.get("x")[:-1])
    assert float(failing.get("height")) >= 5


def test_a_share_that_is_no_number_is_over_the_limit():
    page = page_of([failed("a", share=NAN), failed("b", share=INF)], [variable("x", share_of_limit=NAN)])
    assert page.texts("rect/title") == ["2 files: above 1e+04"]


def test_nearly_is_not_rounded_to_exactly():
    page = page_of(checks=[variable("x", 1, share_of_limit=1.00001, coverage=0.99999)])
    assert {"1.00001 times the limit", "99.9%"} <= set(page.texts("td"))


ODD_TRACES = {
    "a single point": ([3], [1], [2], [0.1]),
    "constant": ([0, 1, 2], [5, 5, 5], [5, 5, 5], [0, 0, 0]),
    "zeros": ([0, 1], [0, 0], [0, 0], [0, 0]),
    "one time": ([1, 1, 1], [1, 2, 3], [1, 2, 2], [0.1] * 3),
    "an event": ([0, 1, 1, 2], [0, 0, 1, 1], [0, 0, 1.5, 1.5], [0.1] * 4),
    "not finite": (
        [0, 1, 2, NAN, 4, 5],
        [1, NAN, 2, 1, INF, -INF],
        [1, 1, 1, 1, INF, NAN],
        [0.1, NAN, INF] * 2,
    ),
    "huge": ([-1.7e308, 0, 1.7e308], [1.7e308, -1.7e308, 0], [-1.7e308, 1.7e308, 1], [1e308] * 3),
    "tiny": ([0, 5e-324, 1e-323], [0, 5e-324, 0], [5e-324, 0, 0], [5e-324] * 3),
    "one ULP": ([1e9, 1e9 + 1e-6], [1000.1, math.nextafter(1000.1, INF)], [1000.1] * 2, [0, 0]),
}


@pytest.mark.parametrize("name", ODD_TRACES)
def test_odd_series_are_drawn_inside_their_frames(name):
    page = page_of(_traces=(trace(*ODD_TRACES[name], share=NAN),))
    assert len(page.curves("run") + page.curves("dots")) >= 2
    for style in ("run", "dots", "reference", "band", "limit", "outside", "gap"):
        for outline in page.curves(style):
            numbers = re.split("[ Mhvz]", outline.replace("m-15", ""))
            assert all(0 <= int(number) <= 999 for number in numbers if number)


def test_a_nan_breaks_the_line_and_is_marked():
    page = page_of(_traces=(trace(range(5), [1, 1, NAN, 1, 1], [1] * 5, [0.1] * 5),))
    assert (page.curves("run")[0].count("M"), page.curves("gap")[0]) == (2, "M500 0v999")


def test_bitwise_marks_a_zero_of_the_other_sign():
    page = page_of(_traces=(trace([0, 1], [1, -0.0], [1, 0.0], [0, 0]),))
    assert (page.curves("band"), page.curves("outside")) == ([], ["M999 999h0"])


def test_thinning_keeps_a_lone_miss():
    run = [float(t) for t in range(10_000)]
    reference = [value + (value == 5003) for value in run]
    page = page_of(_traces=(trace(run, run, reference, [0.5] * len(run)),))
    assert [outline[:5] for outline in page.curves("outside")] == ["M500 "]


def test_time_is_logarithmic_only_where_the_times_are():
    decades = time_axis([0, *(10 ** (power / 4) for power in range(-16, 21))])
    assert (type(decades), decades.ticks[0]) == (Logarithmic, (0, "0"))
    assert type(time_axis([0, 1e-9, *range(1, 10_000)])) is Linear


def test_close_values_get_short_distinct_labels():
    axis = Linear([1000, 1000 + 4e-9])
    assert ([name for _, name in axis.ticks][:3], axis.remark) == (["0", "1e-9", "2e-9"], " (add 1,000)")
