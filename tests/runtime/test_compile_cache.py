import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import network, reaction

# Six states, so that the stiff solver calls LAPACK, whose routines a fresh process has not bound.
PROGRAM = """
import json, sys, verifier
from verifier.runtime import compile_cache
times, options = [0, 1], {"backend": "cpu", "engine": "diffrax", "method": "stiff"}
options["solver_rtol"] = float(sys.argv[1])
value = verifier.solve("model.json", times, set={"k": float(sys.argv[2])}, **options)["A"][-1]
assert verifier.check_arrays([0], [[1.0]], backend="cpu")
print(json.dumps([compile_cache.compilations, "diffrax" in sys.modules, value]))
"""


def model(order):
    network(dict.fromkeys("ABCDEF", 1), {"k": 1}, reaction({"A": order}, {"A": order - 1}, "k"))


def start(rtol=1e-10, k=1):
    command = [sys.executable, "-c", PROGRAM, str(rtol), str(k)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "VERIFIER_CACHE": "cache"})


def outcome(process):
    return json.loads(process.communicate(timeout=300)[0])


@pytest.mark.slow
def test_cache_is_shared_reused_repaired_and_keyed_on_the_equations():
    model(2)
    for compiled, _, value in map(outcome, [start(), start()]):
        assert (compiled <= 3, value) == (True, pytest.approx(1 / 2))
    assert outcome(start(1e-9, 3)) == [0, False, pytest.approx(1 / 4)]

    entries = sorted(Path("cache").iterdir(), key=lambda entry: entry.stat().st_size)
    assert len(entries) == 3
    data = bytearray(entries[-1].read_bytes())
    data[len(data) // 2] ^= 1
    entries[-1].write_bytes(data)
    entries[0].write_bytes(entries[1].read_bytes())  # whole, but another program
    assert outcome(start()) == [2, True, pytest.approx(1 / 2)]

    model(3)
    assert outcome(start()) == [1, True, pytest.approx(3**-0.5)]


def test_a_cache_that_cannot_be_written_costs_only_time():
    model(2)
    Path("cache").touch()
    assert outcome(start())[2] == pytest.approx(1 / 2)
