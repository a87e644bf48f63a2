"""Files as people save them read as clean ones do; damaged ones are refused at their line."""

import gzip
import json
import os

import pytest
from samples import DATA, comparable, found, jsonl, results, write

import verifier
from verifier.results import blocks, scanner

GOOD = '{"t": 0, "conc": [1, 2]}\n'
FLAT = '{"t": 0, "A": 1, "B": 2}\n'
LINES = [{"t": t, "conc": [1.5, 2.5 - t], "note": "µ"} for t in range(5)]
CLEAN = jsonl(LINES)


@pytest.fixture(autouse=True, params=[True, False], ids=["compiled", "python"])
def reader(request, monkeypatch):
    if request.param and not scanner.AVAILABLE:
        pytest.skip("the compiled scanner is not installed")
    monkeypatch.setattr(scanner, "AVAILABLE", request.param)


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "bom on each line": "".join("\ufeff" + line for line in CLEAN.splitlines(True)),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "trailing blank lines": CLEAN + "\n \t\r\n\n",
    "spaces": CLEAN.replace(",", " ,\t").replace("{", "  { ").replace("]", " ]").replace("\n", " \n"),
    "key order": jsonl(dict(reversed(line.items())) if line["t"] % 2 else line for line in LINES),
    "unescaped": CLEAN.replace("\\u00b5", "µ"),
    "escaped key": CLEAN.replace("conc", "\\u0063onc"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:70].encode()) + gzip.compress(CLEAN[70:].encode()),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "null for an absent array": jsonl({**line, "counts": None} for line in LINES),
}


@pytest.mark.parametrize("name", SAVED)
def test_reads_as_the_clean_file_does(name):
    first = write("first.jsonl", CLEAN)  # so that the scanner has met the layout
    clean = verifier.batch([first, write("run.jsonl", CLEAN)], conserve="*", non_negative="*")
    assert found(clean, 1) == [("drift", 2), ("negative", 4)]
    saved = verifier.batch([first, write("run.jsonl", SAVED[name])], conserve="*", non_negative="*")
    assert comparable(saved) == comparable(clean)


def test_blank_lines_count_as_lines():
    assert found(verifier.batch(write("run.jsonl", f'\n{GOOD}\n\n{{"t":1,"conc":[1,-1]}}'))) == [
        ("negative", 5)
    ]


@pytest.mark.parametrize(
    ("start", "line", "cause"),
    [
        (GOOD, '{"t": 1, "conc": [1, 2', "cut off"),
        (GOOD, '{"t": 1, "conc": [1, 2], "modelH', "cut off"),
        (GOOD, '{"t": 1, "conc": [1]}', "1 value, expected 2"),
        (GOOD, '{"t": 1, "conc": [1, "2"]}', "not a number"),
        (GOOD, '{"t": 1, "conc": [1, true]}', "not a number"),
        (GOOD, '{"t": 1, "conc": [1, [2]]}', "not a number"),
        (GOOD, '{"t": 1, "counts": [1, false]}', "not a number"),
        (GOOD, '{"t": 1, "counts": [1, 9223372036854775808]}', "64 bits"),
        (GOOD, '{"t": 1, "counts": [0.5, 9007199254740993]}', "cannot hold"),
        (GOOD, '{"t": "1", "conc": [1, 2]}', "not a number"),
        (GOOD, '{"t": 1, "conc": [-1, 2], "conc": [1, 2]}', "duplicate key"),
        (GOOD, '{"t": 1, "conc": [-1, 2], "\\u0063onc": [1, 2]}', "duplicate key"),
        (GOOD, GOOD.strip() + GOOD.strip(), "more text"),
        (GOOD, '{"t": 1}', "neither"),
        (GOOD, '{"conc": [1, 2]}', '"t"'),
        (GOOD, "[1, 2]", "not a JSON object"),
        (GOOD, '{"t": 1, "conc": [nan, 2]}', "spelt NaN"),
        (GOOD, '{"t": 1, "conc": [1, 2], "member": 1}', "some lines"),
        (GOOD, '{"t": 1, "conc": [1, 2], "modelHash": 7}', "modelHash"),
        (GOOD, '{"t": 1, "conc": [1, 2], "x": ' + "[" * 10**6 + "}", "nested more than 64"),
        (GOOD, '{"t": 1, "conc": [1, ' + "9" * 10**6 + "]}", "digits"),
        (GOOD, "\0" * 100, "not a JSON object"),
        (GOOD, '{"t": 1, "conc": [1, 2], "x": "\udcff"}', "UTF-8"),
        (FLAT, '{"t": 1, "A": 1}', "no value for B"),
        (FLAT, '{"t": 1, "A": 1, "B": 2, "C": -1}', "C is -1"),
        (FLAT, '{"t": 1, "A": 1, "B": true}', "not a number"),
        (FLAT, '{"t": 1, "A": 1, "B": 2, "C": "-1.0D-03"}', "string"),
        (FLAT, '{"t": 1, "A": 1, "B": 2, "conc": [-1]}', "array"),
        ("\n", '{"t": 0, "step": 1, "concs": [-1, 2]}', "neither"),
        ("\n", '{"t": 0, "A": 1, "B": "-2"}', "string"),
        ("\n", '{"T": 300, "A": 1}', "no time"),
        ("\n", '{"t": 0, "conc": []}', "empty"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_damage_is_an_error_at_its_line_and_other_files_are_checked(start, line, cause):
    bad = write("bad.jsonl", (start * 2 + line + "\n" + start).encode(errors="surrogateescape"))
    report = verifier.batch([write("a.jsonl", GOOD), bad, write("b.jsonl", GOOD)])
    assert [file.verdict for file in report.files] == ["pass", "error", "pass"]
    [finding] = report.files[1].findings
    assert (report.exit_code, finding.line, report.files[1].complete) == (1, 3, False)
    assert cause in finding.message


@pytest.mark.parametrize("content", [b"", b"\n \n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_file_without_snapshots_is_an_error(content):
    report = verifier.batch([write("a.jsonl", GOOD), write("empty.jsonl", content)])
    assert (report.exit_code, found(report, 1)) == (1, [("error", 1)])


def test_failure_before_a_cut_line_is_kept():
    report = verifier.batch(write("run.jsonl", '{"t":0,"conc":[-1]}\n{"t":1,"co'))
    assert (report.exit_code, found(report)) == (2, [("negative", 1), ("error", 2)])


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-4], lambda data: data[:-8] + bytes(8), lambda d: d + b"x?"]
)
def test_damaged_gzip_never_passes(damage):
    report = verifier.batch(write("run.jsonl.gz", damage(gzip.compress(GOOD.encode() * 100))))
    assert report.exit_code == 1
    assert "gzip" in report.files[0].findings[0].message


@pytest.mark.parametrize(("extra", "verdict"), [(0, "pass"), (1, "error")])
def test_line_length_limit(extra, verdict):
    line = GOOD.strip().ljust(blocks.LONGEST_LINE + extra)
    [file] = verifier.batch(write("run.jsonl", f"{GOOD}{line}\n{GOOD}")).files
    assert (file.verdict, file.snapshots) == (verdict, 1 if extra else 3)


@pytest.mark.parametrize(
    "argument", ["none.jsonl", "none*.jsonl", "empty", "@none.txt", "@blank.txt", "a\0b"]
)
def test_argument_that_names_nothing(argument):
    os.mkdir("empty")
    write("blank.txt", "\n")
    report = verifier.batch([argument, results([[1]])])
    assert [file.verdict for file in report.files] == ["error", "pass"]


def test_folders_globs_and_lists():
    names = [results([[1]], name) for name in ("r/a.jsonl", "r/b[1].jsonl", "r/deep/c.ndjson")]
    write("r/table.xyz", "t,x")
    write("list.txt", "\ufeffr/b[1].jsonl\r\n\r\n r/deep \r\n")

    def paths(argument):
        return [file.path for file in verifier.batch(argument).files]

    assert (paths("r"), paths("r/*.jsonl"), paths("@list.txt")) == (names, names[:2], names[1:])
    assert "not read, being hidden or of another kind: r/table.xyz" in verifier.batch("r").notes


@pytest.mark.parametrize(
    ("name", "line"),
    [("python_json_nonfinite", 2), ("pandas_small_nonfinite", 3), ("polars_nonfinite", 2)],
)
def test_non_finite_values_as_tools_write_them(name, line):
    assert found(verifier.batch(DATA / f"saved-by-tools/{name}.jsonl"))[0] == ("non_finite", line)


def test_flat_keys_as_pandas_writes_them():
    path = DATA / "saved-by-tools/pandas_lines.jsonl"
    report = verifier.batch(path, conserve="S+I+R=1000")
    assert (report.verdict, report.summary.snapshots) == ("pass", len(path.read_text().splitlines()))


def test_declared_species_leave_other_flat_keys_alone():
    run = write("run.jsonl", json.dumps({"t": 0, "A": 1, "B": 2, "seed": -7, "id": "007", "x": [1]}))
    assert verifier.batch(run, species="B,A", conserve="*=3", non_negative="*")


def test_missing_scanner_is_said():
    assert (scanner.MISSING_NOTE in verifier.batch(results([[1]])).notes) is not scanner.AVAILABLE


def test_a_large_flat_integer_is_refused_only_where_it_is_summed():
    run = write("run.jsonl", FLAT + '{"t": 1, "A": 1, "B": 9007199254740993}')
    assert verifier.batch(run, conserve="A")
    assert found(verifier.batch(run, conserve="*")) == [("error", 2)]


def test_recursive_glob_reads_the_folders_that_it_matches():
    names = [results([[1]], "r/x/run_1.jsonl"), results([[-1]], "r/x/run_2/out.jsonl")]
    for pattern in ("r/**/run_*", "r/**"):
        assert [file.path for file in verifier.batch(pattern).files] == names
