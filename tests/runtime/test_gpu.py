"""What only a GPU can show of JAX's side. Without one these skip: see real_gpu.py."""

import jax
import numpy as np
import pytest
from gpu_models import CASES, check_jobs, halt_condition, trajectories
from gpu_stand_in import in_process_of_its_own
from real_gpu import KIND, MEMBERS, REHEARSAL, jax_backends, only_for_real
from samples import SIR, comparable

import verifier
from verifier.ir.jax_start import jax_settings
from verifier.jobs.doctor.examination import examine_device
from verifier.runtime.backend import choose_backend
from verifier.runtime.memory import free_bytes
from verifier.tiers.canary import bitwise_method, exact_function
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import States
from verifier_kernels.ode.block_lu import factorise


@pytest.fixture(autouse=True)
def gpu():
    """Makes a backend for one job."""
    return jax_backends()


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


@pytest.mark.parametrize("looped", [False, True])
def test_the_bitwise_tier_gives_the_interpreters_bits_through_an_iteration(looped, gpu):
    program, device = TierProgram(CASES["loop"]().model), gpu().pool.devices[0].handle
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
