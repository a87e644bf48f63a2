"""Files whose runs do not fit in memory."""

import tracemalloc

import numpy as np
import pytest
from ensembles import many_runs
from samples import comparable, write

import verifier
from verifier.compare import runs
from verifier.jobs.overlay import scheduling, shard_audit
from verifier.results import scanner


def ensemble(path, members, points, interleaved=False, wrong=()):
    member, t = np.divmod(np.arange(members * points), points)
    table = np.column_stack([member, t, *(member + k * t + 1e3 * np.isin(member, wrong) for k in (1, 2, 3))])
    rows = (table[t.argsort(kind="stable")] if interleaved else table).tolist()
    return write(path, "member,t,A,B,C\n" + "".join("%d,%d,%d,%d,%d\n" % tuple(row) for row in rows))  # noqa: UP031


@pytest.mark.parametrize("interleaved", [False, True])
def test_runs_that_were_set_aside_give_the_same_report(monkeypatch, interleaved):
    files = ensemble("run.csv", 30, 2500, interleaved, (3, 29)), ensemble("reference.csv", 31, 2500)
    whole = verifier.overlay(*files)
    monkeypatch.setattr(runs, "MOST_HELD", 1000)
    monkeypatch.setattr(shard_audit, "_POINTS_A_GROUP", 30_000)
    assert comparable(verifier.overlay(*files, threads=2)) == comparable(whole)
    assert {one.member for one in whole.files[0].failed_members} == {0, 3, 29}  # 0 reports that 30 is missing


def test_few_dense_references_are_in_memory_at_once(monkeypatch):
    for run in range(4):
        write(f"runs/{run}.csv", "t,A\n0,1\n999,1\n")
        write(f"references/{run}.csv", "t,A\n" + "".join(f"{t},1\n" for t in range(1000)))
    together, read = [], runs.RunReader.read
    monkeypatch.setattr(scheduling, "_BYTES_A_SHARD", 10_000)
    monkeypatch.setattr(
        runs.RunReader, "read", lambda self, some: together.append(len(some)) or read(self, some)
    )
    assert verifier.overlay("runs", "references", threads=1) and max(together) == 2


def test_quoted_decimal_commas_leave_the_delimiters_alone_without_the_scanner(monkeypatch):
    monkeypatch.setattr(scanner, "AVAILABLE", False)
    run = write("run.csv", 't,A,B\n0,"1,5",2\n1,2,3\n')
    assert verifier.overlay(run, write("reference.csv", "t,A,B\n0,1.5,2\n1,2,3\n"), bitwise=True)


@pytest.mark.slow
def test_memory_does_not_follow_the_size_of_a_file(monkeypatch):
    monkeypatch.setattr(runs, "MOST_HELD", 1000)
    monkeypatch.setattr(shard_audit, "_POINTS_A_GROUP", 3000)
    peaks = []
    for members in (100, 250):
        files = [ensemble(f"{name}.csv", members, 1000) for name in ("run", "reference")]
        tracemalloc.start()
        assert verifier.overlay(*files, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 3e6  # the added values are 12 MB


def test_solver_flags_beside_a_reference_file_get_a_note():
    many_runs(1)
    notes = [verifier.overlay("runs", "references", **more).notes for more in ({}, {"solver_rtol": 1e-9})]
    assert ["solver's flags" in "".join(own) for own in notes] == [False, True]
