"""What only a GPU can show. Without one these skip; `scripts/gpu` sets VERIFIER_GPU to change that.

`required`: a missing GPU is a failure. `rehearse`: the CPU stands in, with a GPU's shapes and programs.
"""

import os
from functools import cache, partial

import jax
import numpy as np
import pytest
from gpu_models import CASES, check_jobs, halt_condition, trajectories
from gpu_stand_in import in_process_of_its_own, stand_in
from samples import ROBERTSON, SIR, comparable, write

import verifier
from verifier.jax_start import jax_settings
from verifier.jobs.doctor.examination import examine_device
from verifier.runtime.backend import choose_backend, may_have_gpu
from verifier.runtime.memory import free_bytes
from verifier.tiers.canary import bitwise_method, exact_function
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.program import Program
from verifier.tiers.tier import States
from verifier_kernels.kinetics.block_lu import factorise

MODE = os.environ.get("VERIFIER_GPU")
REHEARSAL = MODE == "rehearse"
KIND, MEMBERS = ("cpu", 40) if REHEARSAL else ("gpu", 3000)
only_for_real = pytest.mark.skipif(REHEARSAL, reason="the CPU cannot stand in for this")


@cache
def why_there_is_none():
    if not may_have_gpu() and MODE != "required":
        return "no GPU: this machine has no driver for one, or it is hidden"
    try:
        choose_backend("gpu")
    except verifier.VerifierError as error:
        return error.cause
    return None


@pytest.fixture(autouse=True)
def gpu():
    """Makes a backend for one job."""
    if REHEARSAL:
        return stand_in
    if reason := why_there_is_none():
        (pytest.fail if MODE == "required" else pytest.skip)(reason)
    return lambda: choose_backend("gpu")


def assert_close(found, expected, share):
    """To a share of each variable's peak."""
    assert (abs(found - expected) <= share * abs(expected).max(axis=1, keepdims=True) + 1e-13).all()


def test_every_canary_holds_on_every_gpu(gpu):
    for device in gpu().pool.devices:
        assert [one for one in examine_device(device).canaries if one.problem] == []


@pytest.mark.parametrize("width", [3, 53])
@pytest.mark.parametrize("job", ["files", "counts", "arrays", "overlay", "bitwise"])
def test_checks_give_numpys_report_to_the_bit(job, width, gpu):
    run = check_jobs(width)[job]
    report = run(gpu())
    assert (report.backend, report.exit_code) == (KIND, 2)
    assert comparable(report) == comparable(run("numpy"))


def test_a_full_chunk_gives_the_same_report_each_time(gpu):
    """Many rows meet in each of a scatter's atomic operations."""
    rows = trajectories(3, members=4, times=100 * MEMBERS).reshape(-1, 3)
    np.savez("run.npz", t=np.arange(len(rows)), conc=rows)
    reports = [verifier.batch("run.npz", conserve="*", backend=one) for one in (gpu(), gpu(), "numpy")]
    assert reports[0].summary.snapshots == len(rows)
    assert comparable(reports[0]) == comparable(reports[1]) == comparable(reports[2])


def test_a_callers_array_is_checked_where_it_lies(gpu):
    values, backend = trajectories(3), gpu()
    device = backend.pool.devices[-1].handle
    with jax_settings(device):
        placed = jax.device_put(values, device)
    options = {"times": np.arange(values.shape[1]), "conserve": "*", "chunk_rows": 2000}
    report = verifier.check_arrays(conc=placed, backend=backend, **options)
    assert comparable(report) == comparable(verifier.check_arrays(conc=values, backend="numpy", **options))
    assert list(backend.pool.work()) == [device]


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, "stiff") for name in reversed(CASES) if name != "sir"]  # the longest to compile come first
    + [(name, "explicit") for name in ("sir", "function", "operations", "loop")],
)
def test_solves_agree_with_scipy(name, method, gpu):
    case = CASES[name]()
    is_slow = REHEARSAL and name == "gri"  # a GPU's lanes of it would take the CPU minutes
    members, backend = (case.members(4), stand_in(1 << 26)) if is_slow else (case.members(MEMBERS), gpu())
    solve = partial(verifier.solve_ensemble, case.model, case.times(21), set=case.fixed)
    found = solve(members, method=method, backend=backend, solver_rtol=1e-9)
    assert (bool(found), found.backend) == (True, KIND)
    expected = solve(case.members(2), backend="numpy", solver_rtol=1e-11)
    assert_close(found.values[[0, -1]], expected.values, 1e-5)


@pytest.mark.parametrize("size", [54, 161])
def test_a_mechanisms_linear_solver_pivots_where_it_must(size, gpu):
    """Needs no Cantera, which the GPU's machine may lack."""
    random = np.random.default_rng(0)
    matrices, right = (
        random.normal(size=(32, size, size)) + size * np.eye(size),
        random.normal(size=(size, 32)),
    )
    matrices[3] = matrices[3, ::-1]
    matrices[3, 0, 0] = 0
    with gpu().scope():
        found = np.asarray(jax.jit(lambda a, b: factorise(a)(b))(matrices, right))
    np.testing.assert_allclose(np.einsum("lij,jl->il", matrices, found), right, atol=1e-10)


def test_a_sweep_finds_the_members_that_the_cpu_finds(gpu):
    members = {"gamma": np.linspace(-0.01, 0.2, MEMBERS), "S": np.full(MEMBERS, 999.0)}
    members["S"][7], members["gamma"][9] = np.nan, 1e7  # one cannot start, and one is stiff
    on_gpu, on_cpu = (
        verifier.sweep(SIR, np.linspace(0, 160, 21), members, variables=["R", "gamma"], backend=one, out=out)
        for one, out in ((gpu(), "gpu.npz"), ("cpu", "cpu.npz"))
    )
    verdicts = [[(one.member, one.verdict) for one in report.members] for report in (on_gpu, on_cpu)]
    assert verdicts[0] == verdicts[1] and {verdict for _, verdict in verdicts[0]} == {"fail", "inconclusive"}
    assert (on_gpu.backend, on_gpu.solver.methods["Rodas5P"] > 0) == (KIND, True)
    assert verifier.overlay("gpu.npz", "cpu.npz", rtol=1e-5, backend="numpy")


def test_an_overlay_finds_the_run_with_a_wrong_rate(gpu):
    times, rates = np.r_[0, np.logspace(-5, 2, 30)], np.linspace(0.02, 0.08, 12)
    for number, rate in enumerate(rates * np.where(np.arange(12) == 5, 1.01, 1)):
        verifier.solve(ROBERTSON, times, set={"k1": rate}, backend="numpy").save(f"{number:02}.csv")
    table = write("members.txt", "file,k1\n" + "".join(f"{n:02}.csv,{k}\n" for n, k in enumerate(rates)))
    report = verifier.overlay("*.csv", model=ROBERTSON, members=table, backend=gpu())
    assert [file.verdict for file in report.files] == ["pass"] * 5 + ["fail"] + ["pass"] * 6
    assert report.backend == KIND


@pytest.mark.parametrize("looped", [False, True])
def test_the_bitwise_tier_gives_the_interpreters_bits_through_an_iteration(looped, gpu):
    program, device = Program(CASES["loop"]().model), gpu().pool.devices[0].handle
    states = States(np.linspace(0, 1, 264), np.linspace(0.1, 2, 264)[None], np.array([[0.7]]))
    function = exact_function(program, device, bitwise_method(device, looped), looped)
    with jax_settings(device):
        [found] = function(states.t, states.y, states.p, np.zeros(264, np.int64))
    assert found.devices() == {device}
    np.testing.assert_array_equal(found, Interpreter(program).evaluate(states))


@pytest.mark.parametrize("width", [3, 53])
def test_the_halt_condition_sees_two_ulps_a_subnormal_and_a_nan(width, gpu):
    first = np.r_[0, np.random.default_rng(0).uniform(1, 2, width - 1)]
    states = np.tile(first, (8192, 1))
    states[1] = first[::-1]  # the same sum, in another order
    states[5000, 0], states[6000, 1] = -1e-310, np.nan
    states[7000, 1] += 20 * np.spacing(0.1 * first.sum())
    with gpu().scope():
        found = jax.jit(jax.vmap(halt_condition(first)))(np.zeros(8192), states)
    assert np.flatnonzero(found).tolist() == [5000, 6000, 7000]


IN_A_PROCESS = f"""
import json, jax, numpy as np, verifier
from gpu_stand_in import stand_in
from samples import ROBERTSON, SIR
from verifier.runtime import compile_cache
from verifier.runtime.backend import choose_backend
from verifier.runtime.devices import Device
from verifier.runtime.jax_backend import JaxBackend
backend = {"stand_in()" if REHEARSAL else "choose_backend('gpu')"}
handle = backend.pool.devices[0].handle
"""


def test_a_second_process_loads_the_stored_programs():
    code = """
from gpu_models import CASES
compile_cache.compilations = 0  # a GPU's trial is never stored
case = CASES["6 states"]()  # whose LU is a call into the device's library
report = verifier.sweep(case.model, case.times(9), case.members(9), method="stiff", backend=backend)
print(json.dumps([report.verdict, report.solver.steps, compile_cache.compilations]))
"""
    first, second = (in_process_of_its_own(IN_A_PROCESS + code, VERIFIER_CACHE="cache") for _ in range(2))
    assert (first[0], first[2] > 0, second) == ("pass", True, [*first[:2], 0])


@only_for_real
def test_a_small_job_takes_little_of_the_card():
    code = """
assert verifier.check_arrays([0], [[1.0]], backend=backend)
print(json.dumps(handle.memory_stats()))
"""
    memory = in_process_of_its_own(IN_A_PROCESS + code)
    assert memory["pool_bytes"] < memory["bytes_limit"] / 10


@only_for_real
def test_really_running_out_of_memory_halves_the_lanes(gpu):
    """JAX gets 1.5 GB, and the backend is told of more: 65,536 lanes need twice that."""
    code = """
backend = JaxBackend([Device(handle, memory=60 << 30)], "")
report = verifier.sweep(SIR, np.arange(201.0), vary={"beta": (2e-4, 4e-4)}, count=1 << 16, backend=backend)
print(json.dumps([report.verdict, report.backend, backend.notes]))
"""
    share = 1.5e9 / (free_bytes(gpu().pool.devices[0].handle) / 0.75)
    settings = {"XLA_CLIENT_MEM_FRACTION": f"{share:.4f}", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    verdict, backend, notes = in_process_of_its_own(IN_A_PROCESS + code, **settings)
    assert (verdict, backend, "ran out of memory" in " ".join(notes)) == ("pass", "gpu", True)


@only_for_real
def test_auto_takes_the_gpu_for_a_large_job_and_every_gpu_works(gpu):
    devices = {device.handle for device in gpu().pool.devices}
    backend = choose_backend("auto", numpy_seconds=1000, cpu_seconds=100)
    vary, count = {"beta": (2e-4, 4e-4)}, len(devices) << 17
    report = verifier.sweep(SIR, np.arange(201.0), vary=vary, count=count, backend=backend)
    assert (report.verdict, report.backend, backend.pool.work().keys() - {"numpy"}) == (
        "pass",
        "gpu",
        devices,
    )
