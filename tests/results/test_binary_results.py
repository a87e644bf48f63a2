"""NPZ, Parquet and Modelica results."""

import gzip
import random
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from read_back import read
from samples import found, python, write

import verifier
from verifier.results.writing import Header, Trajectory, trajectory_file

T = np.array([0.0, 1.0, 2.0])
GRID = np.arange(6.0).reshape(2, 3)


def npz(**arrays):
    np.savez("run.npz", **arrays)
    return "run.npz"


def parquet(**columns):
    pq.write_table(pa.table(columns), "run.parquet", row_group_size=2)
    return "run.parquet"


def modelica(transposed=True, order="<", precision="f8"):
    def matrix(name, array, code, flip=transposed):
        array = np.array(array, order + code)
        array = array.T if flip else array
        kind = {"f8": 0, "f4": 10, "i4": 20, "u1": 51}[code] + 1000 * (order == ">")
        header = struct.pack(order + "5i", kind, *array.shape, 0, len(name) + 1)
        return header + name.encode() + b"\0" + array.tobytes("F")

    def text(name, lines, **more):
        return matrix(name, [list(line.encode().ljust(12, b"\0")) for line in lines], "u1", **more)

    info = [[0, 1, 0, -1], [2, 2, 0, -1], [2, 2, 0, -1], [2, -2, 0, -1], [1, 2, 0, 0], [1, -2, 0, 0]]
    parts = [
        text("Aclass", ["Atrajectory", "1.1", "", "binTrans" if transposed else "binNormal"], flip=False),
        text("name", ["time", "h", "alias", "minus", "g", "up"]),
        text("description", [""] * 6),
        matrix("dataInfo", info, "i4"),
        matrix("data_1", [[0, 9.5], [2, 9.5]], precision),
        matrix("data_2", [[0, 5], [1, 4], [2, 1]], precision),
    ]
    return write("run.mat", b"".join(parts))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "npz"])
@pytest.mark.parametrize("members", [[], [4], ["a,b", "c"], [0, 1, 2]])
def test_our_own_files_read_back(ending, members):
    values = np.random.default_rng(0).random((len(members) or 1, 3, 2))
    with trajectory_file(f"out.{ending}", Header(T, ["T", "m[1,2]"], "sha256:aa", bool(members))) as add:
        for block, member in zip(values, members or [0], strict=True):
            add(Trajectory(block, member))
    table = read(f"out.{ending}")
    assert table.values == {"T": values[..., 0].ravel().tolist(), "m[1,2]": values[..., 1].ravel().tolist()}
    assert table.times == T.tolist() * len(values)
    assert table.members == [member for member in members or [None] for _ in T]


def test_npz_shapes():
    table = read(npz(x=GRID, t=T, k=[7, 8], seed=3))
    assert (table.values, table.members) == ({"x": [0, 1, 2, 3, 4, 5]}, [0, 0, 0, 1, 1, 1])
    assert table.lines == [1, 2, 3, 4, 5, 6]
    assert read(npz(t=T, y=GRID.T)).values == {0: [0, 1, 2], 1: [3, 4, 5]}
    assert read(npz(t=T, y=GRID), species=("a", "b")).values == {0: [0, 1, 2], 1: [3, 4, 5]}
    assert read(npz(t=T, y=GRID, names=["a", "b"])).values == {"a": [0, 1, 2], "b": [3, 4, 5]}
    assert read(npz(t=T, y=GRID[..., None])).values == {0: [0, 1, 2, 3, 4, 5]}
    assert read(npz(t=T, x=T, member=[5, 6, 5])).members == [5, 6, 5]
    padded = np.array([[0, 1, np.inf], [0, 1, 2]])
    assert read(npz(t=padded, x=padded)).lines == [1, 2, 4, 5, 6]


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": T}, "--time-column"),
        ({"t": T, "x": T[:2]}, "does not fit"),
        ({"t": T, "x": np.eye(3)}, "could be"),
        ({"t": T, "x": T * 1j}, "complex"),
        ({"t": T, "x": np.array([{}] * 3)}, "pickled"),
        ({"t": T, "x": np.array([0, 1, 2**53 + 1])}, "float64"),
        ({"t": T, "x": GRID, "member": [1]}, "labels"),
    ],
)
def test_npz_refusals(arrays, words):
    assert words in read(npz(**arrays)).error.message


def test_parquet():
    table = read(parquet(member=["a", "a", "b"], x=[1, 2, 3], time=T, on=[True, False, True], note=["u"] * 3))
    assert (table.values, table.members) == ({"x": [1, 2, 3], "on": [1, 0, 1]}, ["a", "a", "b"])
    assert read(parquet(t=T, conc=GRID.T.tolist())).values == {0: [0, 1, 2], 1: [3, 4, 5]}
    assert found(verifier.batch(parquet(t=T, x=[1, 2, None]))) == [("non_finite", 3)]
    assert read(parquet(t=T, conc=[[1], [2], [3, 4]])).error.line == 3
    assert read(parquet(t=T, x=T, y=["a", "-1", "b"])).error.line == 2
    assert read(parquet(t=T, x=T, member=[1, None, 1])).error.line == 2


@pytest.mark.parametrize("form", [(True, "<", "f8"), (False, "<", "f4"), (True, ">", "f8")])
def test_modelica_aliases_and_parameters(form):
    table = read(modelica(*form))
    assert table.times == [0, 1, 2]
    assert table.values == {
        "h": [5, 4, 1],
        "alias": [5, 4, 1],
        "minus": [-5, -4, -1],
        "g": [9.5] * 3,
        "up": [-9.5] * 3,
    }


@pytest.mark.parametrize("make", [modelica, lambda: npz(t=T, h=-T), lambda: parquet(t=T, h=-T)])
def test_packed_cut_and_damaged_files(make):
    content = Path(path := make()).read_bytes()
    assert read(write("packed", gzip.compress(content))).values == read(path).values
    for length in range(4, len(content), 13):
        assert verifier.batch(write("cut", content[:length])).exit_code == 1
    rng = random.Random(0)
    for _ in range(200):  # any verdict, but no crash
        place = rng.randrange(len(content))
        read(write("damaged", content[:place] + rng.randbytes(1) + content[place + 1 :]))


def test_standard_input():
    run = python(
        "-m", "verifier", "batch", "-", "--non-negative", "minus", input=Path(modelica()).read_bytes()
    )
    assert run.returncode == 2
