"""Shards that were begun while JAX started give the report that they would have given later."""

import threading

import pytest
from samples import comparable

import verifier
from verifier.checking import read_ahead, shard_checks, shards
from verifier.jobs.batch import api as batch

ROWS = 300


def lines(rows, bad=None):
    texts = [f'{{"t": {row}, "conc": [{row}.5, {999 - row}.25, 0.25]}}\n' for row in range(rows)]
    if bad is not None:
        texts[rows - 7] = bad
    return "".join(texts)


@pytest.fixture
def folder(tmp_path):
    """Small files, several to a shard, and one that is cut into ranges."""
    files = {f"run_{number:02}.jsonl": lines(ROWS) for number in range(30)}
    files["run_02.jsonl"] = lines(ROWS, f'{{"t": {ROWS - 7}, "conc": [1001.0, -1.0, 0.5]}}\n')
    files["run_04.jsonl"] = lines(ROWS, "{broken\n")
    files["run_05.jsonl"] = lines(3000, "{broken\n")
    files["run_07.jsonl"] = '{"t": 0, "conc": [1.0]}\n'  # the checks do not fit it
    files["run_08.csv"] = "t,S,I,R\n0,1,2,3\n1,1,2,4\n"
    (tmp_path / "runs").mkdir()
    for name, text in files.items():
        (tmp_path / "runs" / name).write_text(text)
    return tmp_path / "runs"


@pytest.fixture
def slow_start(monkeypatch):
    """Small shards and chunks, and a backend that waits for reading ahead. Gives the chunks a shard."""
    for module in (shards, shard_checks):
        monkeypatch.setattr(module, "LARGEST_SHARD", 1 << 16)
    monkeypatch.setattr(shard_checks, "_ROWS_A_SHARD", 256)
    read, ended, choose = [], threading.Event(), batch.backend_for_files

    class Pool(read_ahead.ThreadPoolExecutor):
        def submit(self, work):
            future = super().submit(work)
            future.add_done_callback(lambda _: ended.set())
            return future

    def wait_and_choose(*arguments):
        assert ended.wait(60)
        read.extend(len(chunks) for chunks in held)
        return choose(*arguments)

    held, drained = [], read_ahead._taken_one_by_one
    monkeypatch.setattr(
        read_ahead, "_taken_one_by_one", lambda chunks: held.append(chunks) or drained(chunks)
    )
    monkeypatch.setattr(read_ahead, "ThreadPoolExecutor", Pool)
    monkeypatch.setattr(batch, "backend_for_files", wait_and_choose)
    return read


def check(folder, **options):
    return verifier.batch(folder, species=["S", "I", "R"], conserve="S+I+R", non_negative="*", **options)


@pytest.mark.parametrize("fail_fast", [False, True])
@pytest.mark.parametrize("chunks", [1, 5, 14, None])  # so it ends inside a shard or a range, or reads all
def test_the_report_is_the_same_wherever_reading_ahead_ends(folder, chunks, fail_fast, monkeypatch, request):
    expected = check(folder, backend="numpy", threads=1, fail_fast=fail_fast)
    read = request.getfixturevalue("slow_start")
    if chunks:
        monkeypatch.setattr(read_ahead, "MOST_BYTES", chunks * 3 * 264 * 8)
    found = check(folder, backend="cpu", threads=2, fail_fast=fail_fast)
    assert (sum(read) == chunks) if chunks else (sum(read) > 40)
    assert comparable(found) == comparable(expected) and found.backend == "cpu"
    assert {file.exit_code for file in found.files} >= {0, 2}


def test_a_failure_while_reading_ahead_is_raised(folder, slow_start, monkeypatch):
    def out_of_memory(_):
        raise MemoryError

    monkeypatch.setattr(shard_checks, "_rows_for_a_shard", out_of_memory)
    with pytest.raises(MemoryError):
        check(folder, backend="cpu", threads=2)
