"""Several devices, a GPU that does not start, and the record of what computed a result."""

from importlib.util import find_spec
from itertools import count

import jax
import numpy as np
import pytest
from gpu_stand_in import in_process_of_its_own, stand_in
from samples import SIR, comparable, results, write

import verifier
from verifier.checking import shard_checks
from verifier.runtime import backend as backends
from verifier.runtime import devices, jax_batch
from verifier.runtime.resident import Resident
from verifier.solving import jax_solver, known_solve
from verifier.solving.backends import solver_on
from verifier.solving.interface import Settings

HAS_PLUGINS = find_spec("jax_plugins") is not None
SEVERAL = """
import json, threading
from contextlib import contextmanager
import jax, numpy as np, verifier
from gpu_models import CASES, check_jobs
from verifier.checking import shards
from verifier.runtime.devices import Device
from verifier.runtime.jax_backend import JaxBackend

class Together(JaxBackend):
    # The first two threads wait for each other, so that neither can finish the job alone.
    def __init__(self, handles, as_gpus):
        super().__init__([Device(handle, as_gpus, 1 << 28) for handle in handles], "as asked")
        self.met, self.barrier = {threading.get_ident()}, threading.Barrier(len(handles))

    @contextmanager
    def scope(self):
        with super().scope():
            if threading.get_ident() not in self.met and len(self.met) < 3:
                self.met.add(threading.get_ident())
                self.barrier.wait(60)
            yield

shards.LARGEST_SHARD = 1 << 15
check_jobs(3)
case = CASES["sir"]()
members = {**case.members(600), "gamma": np.linspace(-0.01, 0.2, 600), "S": np.full(600, 999.0)}
members["S"][400] = np.nan
jobs = {
    "batch": lambda on: verifier.batch("runs", backend=on, threads=2, conserve="*", non_negative="*"),
    "overlay": lambda on: verifier.overlay("runs", "references", rtol=1e-6, backend=on, threads=2),
    "sweep": lambda on: verifier.sweep(case.model, case.times(9), members, backend=on, threads=2),
}
found = {}
for name, job in jobs.items():
    backends = [Together(handles, as_gpus=name == "sweep") for handles in (jax.devices()[:1], jax.devices())]
    one, both = (job(backend).to_dict() for backend in backends)
    devices = [report.pop("provenance")["device"] for report in (one, both)]
    work = sorted(handle.id for handle in backends[1].pool.work())
    found[name] = [one == both, both["verdict"], work, *devices]
plain = verifier.check_arrays([0], counts=[[1]], backend="cpu")
print(json.dumps([found, plain.provenance["device"]]))
"""

# JAX finds this as it does the CUDA plugin.
PLUGIN = """
import os
from jax._src import xla_bridge

def initialize():
    with open("seen.txt", "w") as seen:
        seen.write(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "unset"))
    if os.environ["BREAKS"] == "driver":
        raise RuntimeError("cuInit(0) failed: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH")

    def client():
        raise RuntimeError("no context: CUDA_ERROR_DEVICE_UNAVAILABLE")

    xla_bridge.register_backend_factory("rocm", client, priority=500, fail_quietly=False)
"""
AUTO = """
import json, os, verifier
from verifier.checking import estimate
from verifier.runtime import backend
backend._GPU_DRIVERS = (".",)
estimate._NUMPY_TERM, estimate._JAX_CPU_TERM = 1e6, 1e4  # a job that is worth a GPU
before = dict(os.environ)
reports = [verifier.check_arrays([0], [[-1.0]]) for _ in range(2)]
assert dict(os.environ) == before
print(json.dumps([[one.exit_code, one.backend, one.provenance["device"], one.notes] for one in reports]))
"""


@pytest.mark.slow
def test_two_devices_share_the_work_and_give_one_devices_report():
    flags = "--xla_force_host_platform_device_count=2"
    found, alone = in_process_of_its_own(SEVERAL, XLA_FLAGS=flags, JAX_PLATFORMS="cpu")
    expected = [True, "fail", [0, 1], "cpu", "cpu (cpu:0, cpu:1)"]
    assert found == dict.fromkeys(("batch", "overlay", "sweep"), expected)
    assert alone == "cpu (cpu:0)"  # what was used, and not what was there


@pytest.mark.skipif(HAS_PLUGINS, reason="a real GPU plugin would start beside the broken one")
@pytest.mark.parametrize(
    ("breaks", "settings", "backend", "seen"),
    [
        ("driver", {}, "cpu", "false"),
        ("client", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "cpu", "true"),
        ("client", {"JAX_PLATFORMS": "rocm,cpu", "XLA_CLIENT_MEM_FRACTION": "0.5"}, "cpu", "unset"),
        ("client", {"JAX_PLATFORMS": "rocm"}, "numpy", "false"),
    ],
)
def test_a_gpu_that_does_not_start_gives_a_cpu_run_and_the_reason(
    breaks, settings, backend, seen, monkeypatch
):
    """Also that JAX is told not to seize the card while it starts, unless the user has said how much."""
    write("site/jax_plugins/broken/__init__.py", PLUGIN)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for code, name, device, notes in in_process_of_its_own(AUTO, path="site", BREAKS=breaks, **settings):
        assert (code, name, device) == (2, backend, "cpu")
        reason = "DRIVER_MISMATCH" if breaks == "driver" else "DEVICE_UNAVAILABLE"
        assert any("the GPU did not start" in note and reason in note for note in notes), notes
    with open("seen.txt") as stream:
        assert stream.read() == seen


@pytest.fixture
def listed_gpus(monkeypatch):
    """The CPU, listed as GPUs of which the first few cannot compile."""

    def install(number, broken):
        real, tries = devices.run_compiled, count()

        def run(*arguments):
            if next(tries) < broken:
                raise jax.errors.JaxRuntimeError("INTERNAL: libdevice not found\nand more")
            return real(*arguments)

        monkeypatch.setattr(backends, "may_have_gpu", lambda: True)
        monkeypatch.setattr(devices, "run_compiled", run)
        cpu = jax.devices("cpu")[:1]
        monkeypatch.setattr(devices, "local_devices", lambda kind: cpu * (number if kind == "gpu" else 1))

    return install


def test_a_gpu_that_is_listed_but_cannot_compile_is_passed_over(listed_gpus):
    listed_gpus(1, broken=2)
    chosen = backends.choose_backend("auto", 1000, 10)
    assert (chosen.name, "libdevice not found)" in chosen.notes[0]) == ("cpu", True)
    with pytest.raises(verifier.VerifierError, match="libdevice"):
        backends.choose_backend("gpu")


def test_one_broken_gpu_is_left_out_and_the_result_names_what_really_ran(listed_gpus):
    listed_gpus(2, broken=1)
    report = verifier.check_arrays([0], [[1.0]], backend="gpu")
    assert any(note.endswith("so it was left out") for note in report.notes)
    assert (report.backend, report.provenance["device"]) == ("cpu", "cpu")  # though a GPU was asked for


@pytest.mark.slow
def test_diffrax_solves_on_a_gpu_only_after_a_known_solve_came_out_right(monkeypatch):
    monkeypatch.setattr(jax_solver, "_wrong_known_solve", jax_solver._wrong_known_solve.__wrapped__)
    backend, exact = stand_in(), known_solve._exact
    backend.pool.devices[0].is_gpu = True
    assert solver_on(backend, verifier.load_model(SIR), Settings("auto", 1e-8, 10), 1, 2)
    assert backend.device == "none"
    monkeypatch.setattr(known_solve, "_exact", lambda states: exact(states) + 1e-6)
    with pytest.raises(verifier.VerifierError, match="cpu:0 is unfit: diffrax gets a known solve wrong"):
        verifier.solve(SIR, [0, 1], backend=backend)


def test_the_record_says_when_numpy_did_the_work():
    redone = verifier.batch(results([[1.0, 1e-310]]), conserve="*=1", backend="cpu")
    assert (redone.backend, redone.provenance["device"]) == ("cpu", "cpu and NumPy")
    assert "NumPy decided" in redone.backend_reason
    only = verifier.check_arrays([0], counts=[[2**62] * 4], conserve="*=0", atol=0, backend="cpu")
    assert "NumPy" in only.backend_reason
    unread = verifier.batch(write("empty.jsonl", ""), backend="cpu")
    assert unread.provenance["device"] == "none"


def test_a_backend_whose_every_result_came_from_numpy_is_named_so():
    from verifier.jobs.doctor import kernel_canaries

    backend = backends.choose_backend("cpu")
    kernel_canaries._run(backend, np.full((3, 8192), 1e-310), kernel_canaries._COMPARISON)
    assert (backend.name, backend.device, "only NumPy" in backend.reason) == ("numpy", "cpu", True)


def test_a_gpu_has_its_next_work_before_the_thread_waits_for_the_last(monkeypatch):
    events, launch, fetch = [], jax_batch._launch, jax_batch.JaxBatch._fetch
    place = shard_checks.ShardChecker._place
    monkeypatch.setattr(jax_batch, "_launch", lambda *given: events.append("s") or launch(*given))
    monkeypatch.setattr(jax_batch.JaxBatch, "_fetch", lambda *given: events.append("w") or fetch(*given))
    monkeypatch.setattr(
        shard_checks.ShardChecker, "_place", lambda *given: events.append("R") or place(*given)
    )
    run = results([[1.0, 2.0]] * 29 + [[1.0, -2.0]])
    report = verifier.batch(run, backend=stand_in(), chunk_rows=10, threads=1)
    assert "".join(events) == "Rss" + "Rssww" * 2 + "ww"  # read, start two kernels, wait for two
    assert comparable(report) == comparable(verifier.batch(run, backend="numpy"))


@pytest.mark.slow
def test_only_tallies_and_a_few_snapshots_leave_the_device_and_nothing_else_is_compiled(monkeypatch):
    fetched, as_array = [], Resident.__array__
    monkeypatch.setattr(
        Resident, "__array__", lambda view, *_, **__: fetched.append(view.shape) or as_array(view)
    )
    arguments = SIR, np.arange(9.0)
    members = {"beta": np.linspace(2e-4, 4e-4, 200), "S": np.full(200, 999.0)}
    assert verifier.sweep(*arguments, members, backend=stand_in(), variables=["R", "gamma"])
    assert fetched and {times for _, times, _ in fetched} == {1}  # the first snapshots, for the baselines

    compiled = []

    def listen(event, *_, **__):
        compiled.extend([event] * ("backend_compile" in event))

    model = verifier.load_model(SIR)
    verifier.sweep(model, arguments[1], members, backend=stand_in(), variables=["R", "gamma"])
    members["S"][[3, 77]] = np.nan  # other shapes and offsets, for each of which indexing would compile
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        verifier.sweep(model, arguments[1], members, backend=stand_in(), variables=["R", "gamma"])
        assert not compiled
        jax.numpy.ones((7, 13))[3:]
        assert compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_a_view_of_states_on_a_device_indexes_as_numpy_does():
    values = np.random.default_rng(0).normal(size=(64, 12, 2))
    with jax.enable_x64(True):
        whole = Resident.of(jax.device_put(values))
    some = np.array([9, 2, 40, 41])
    view, expected = whole[some, 1:10], values[some, 1:10]
    for index in (
        2,
        slice(1, 3),
        np.array([3, 0]),
        (slice(None), 0),
        (slice(1, None), slice(2, 5)),
        slice(0),
    ):
        np.testing.assert_array_equal(np.asarray(view[index]), expected[index])
    np.testing.assert_array_equal(view.cells(np.array([3, 1]), np.array([0, 8])), expected[[3, 1], [0, 8]])
    for new in (whole[5:7], values[5:7]):
        merged = whole[some].assigned(np.array([2, 0]), new)
        np.testing.assert_array_equal(np.asarray(merged), values[[6, 2, 5, 41]])


@pytest.mark.slow
def test_fast_math_in_xla_flags_does_not_reach_the_kernels():
    code = (
        "from verifier.jobs.doctor.kernel_canaries import *; import json\n"
        "from verifier.runtime.backend import choose_backend\n"
        "print(json.dumps([one(choose_backend('cpu')) for one in (row_sums, real_device)]))"
    )
    assert in_process_of_its_own(code, XLA_FLAGS="--xla_cpu_enable_fast_math=true") == [None, None]
