import math

import pytest
from samples import comparable, found, jsonl, results, write

import verifier
from verifier.checking import shards


def run_of(*rows):
    return write(
        "run.jsonl",
        jsonl({"t": t, "conc": [x], **dict(zip(["member"], m, strict=False))} for t, x, *m in rows),
    )


@pytest.mark.parametrize("chunk_rows", [1, 2, None])
def test_returning_to_the_first_time_starts_a_member(chunk_rows):
    run = run_of((5, 1), (6, 1), (6, 1), (5, 2), (7, 2), (5, 3), (5, 4))
    [file] = verifier.batch(run, conserve="*", chunk_rows=chunk_rows).files
    assert (file.members, [(failed.member, failed.line) for failed in file.failed_members]) == (3, [(2, 7)])


@pytest.mark.parametrize("back_to", [1, -1])
def test_any_other_step_back_fails(back_to):
    assert found(verifier.batch(run_of((0, 1), (2, 1), (back_to, 1)))) == [("time_order", 3)]


@pytest.mark.parametrize("t", [math.nan, math.inf, None])
def test_time_must_be_finite(t):
    assert found(verifier.batch(run_of((0, 1), (t, 1)))) == [("non_finite", 2)]


def test_interleaved_members_keep_their_own_baselines_and_times(backend):
    run = run_of((0, 1, "a"), (0, 2, 7), (3, 1, "a"), (1, 2, 7.0), (4, 2, "a"), (2, 2, 7))
    report = verifier.batch(run, conserve="*", backend=backend)
    assert (report.summary.members, found(report)) == (2, [("drift", 5)])
    assert "member a" in str(report)


def test_a_named_member_cannot_start_again():
    assert found(verifier.batch(run_of((0, 1, "a"), (1, 1, "a"), (0, 1, "a")))) == [("time_order", 3)]


@pytest.mark.parametrize("threads", [1, 3])
def test_fail_fast_stops_at_the_same_line_however_the_work_is_cut(threads, monkeypatch):
    rows = [[1.0]] * 30 + [[2.0], [-9.0]] + [[1.0]] * 30
    files = [results(rows[:30], "a.jsonl"), results(rows, "b.jsonl"), results(rows, "c.jsonl")]
    report = verifier.batch(files, conserve="*", fail_fast=True)
    assert [(file.verdict, file.snapshots) for file in report.files] == [
        ("pass", 30),
        ("fail", 31),
        ("inconclusive", 0),
    ]
    assert (report.exit_code, report.files[1].max_abs_drift, report.files[1].complete) == (2, 1, False)
    monkeypatch.setattr(shards, "LARGEST_SHARD", 200)
    cut = verifier.batch(files, conserve="*", fail_fast=True, chunk_rows=7, threads=threads)
    assert comparable(cut) == comparable(report)


def test_a_large_file_is_cut_into_ranges_for_all_threads():
    from verifier.results.inputs import expand

    run = results([[1.0] * 50] * 20_000)
    assert len(shards.plan_shards(dict(enumerate(expand([run], []))), 4)) >= 4


def test_an_array_that_appears_late_gets_no_baseline_of_its_own():
    run = write("run.jsonl", jsonl([{"t": 0, "conc": [5, 5]}, {"t": 1, "counts": [1, 1]}]))
    assert verifier.batch(run, conserve="*").files[0].max_abs_drift == 8
