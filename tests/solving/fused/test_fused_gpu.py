"""The fused engine's GPU device, through the real cuda-bindings, on a driver whose GPUs are the CPU."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_stand_in import driver_settings, stand_in_driver
from gpu_stand_in import stand_in
from samples import SIR, python, write

import verifier
from verifier.jobs.doctor import examination, installation
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.solving import engine_choice, known_solve
from verifier.solving.ensemble import EnsembleSolver
from verifier.solving.fused import gpu as fused_gpu
from verifier.solving.fused.device import KernelUnavailable, Stopped
from verifier.solving.fused.gpu import GpuDevice, open_gpu, working_gpus
from verifier.solving.fused.solver import FusedBackend, FusedSolver
from verifier.solving.interface import Settings, Task

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the test extra has NVRTC only for Linux")

WORKSPACE = 80_000  # bytes: about that of a warp, for the known solve's long chain
ON_GPU = {"backend": "gpu", "engine": "fused"}


@pytest.fixture
def driver():
    if driver_settings() is None:
        pytest.skip("this machine has a real driver, which test_gpu.py uses")
    with stand_in_driver() as settings:
        yield settings
        assert settings.held == 0


@pytest.fixture
def worth_a_gpu(monkeypatch):
    monkeypatch.setattr(engine_choice, "may_have_gpu", lambda: True)
    monkeypatch.setattr(engine_choice, "_WORTH_A_GPU", 0)


def unproven():
    fused_gpu.count_gpus()
    return GpuDevice([open_gpu(0)])


def decays(device, members=100, longest_step=np.inf):
    """x0 at t = 1, which is 1/e. The kernel is that of the known solve, so it is compiled once."""
    states, ones = 12, np.ones(members)
    times, no_breakpoints = np.broadcast_to(1.0, (1, members)), np.empty((0, members))
    initial, atol = np.ones((states, members)), np.full((states, members), 1e-9)
    task = Task(0 * ones, times, initial, 0 * ones[None], no_breakpoints, atol, longest_step * ones)
    solver = FusedSolver(known_solve._chain(states), Settings("stiff", 1e-7, 10**9), device, members)
    return solver.solve(task).states[:, 0, 0]


def assert_decays(found):
    np.testing.assert_allclose(found, np.exp(-1), rtol=1e-6)


def sweep(**options):
    gammas = {"gamma": np.linspace(-0.011, 0.2, 600)}
    return verifier.sweep(SIR, np.linspace(0, 60, 7), gammas, solver_rtol=1e-5, threads=2, **options)


def test_a_sweep_finds_what_the_cpu_finds_and_names_its_gpu(driver):
    on_gpu, on_cpu = sweep(**ON_GPU), sweep(backend="cpu")
    failing = [[one.member for one in report.members] for report in (on_gpu, on_cpu)]
    assert failing[0] == failing[1] and 0 < len(failing[0]) < 600
    assert (on_gpu.backend, on_gpu.provenance["device"], on_gpu.provenance["engine"]) == (
        "gpu",
        "stand-in",
        "fused",
    )


def test_the_known_solve_runs_once_in_a_process(driver):
    working_gpus(), working_gpus()
    assert driver.launches[0] == 2


@pytest.mark.parametrize(
    ("sound", "broken", "words"),
    [
        ("{ return name(x); }", "{ return name(x) * (1 + 1e-5); }", "Tsit5 is off by"),
        ("record[FAILURES] + 1", "record[FAILURES]", "did not find the negative member"),
        ("+ threadIdx.x)", "+ threadIdx.x % 16)", "Rodas5P is off|not solved|given as solved"),
    ],
)
@pytest.mark.slow
def test_a_gpu_that_gets_the_known_solve_wrong_is_refused(sound, broken, words, driver, monkeypatch):
    source = fused_gpu.kernel_source
    monkeypatch.setenv("VERIFIER_CACHE", "off")
    monkeypatch.setattr(fused_gpu, "kernel_source", lambda *given: source(*given).replace(sound, broken))
    with pytest.raises(KernelUnavailable, match=f"gpu:0 is unfit: it gets a known solve wrong.*({words})"):
        sweep(**ON_GPU)


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("gpus", 0, "CUDA_ERROR_NO_DEVICE"),
        ("version", 11_080, "the driver is for CUDA 11.*update the driver"),
        ("capability", 35, "sm_35.*cuda12"),
        ("faulty_mask", 1, "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("idle_mask", 1, "gave no result for 70 members"),
        ("memory", 1000, "ran out of memory.*--backend cpu"),
    ],
)
def test_a_gpu_that_cannot_run_is_an_error_or_under_auto_a_note(setting, value, words, driver, worth_a_gpu):
    setattr(driver, setting, value)
    with pytest.raises(KernelUnavailable, match=words) as error:
        sweep(**ON_GPU)
    report = sweep()
    assert (report.backend, report.exit_code, error.value.cause in " ".join(report.notes)) == ("cpu", 2, True)


def test_a_fault_in_the_middle_of_a_job_changes_the_engine(driver, monkeypatch):
    working_gpus()
    driver.faulty_mask = 1
    monkeypatch.setattr(engine_choice._EngineChooser, "diffrax", lambda _: NumpyBackend(""))
    solution = verifier.solve_ensemble(SIR, [0, 60], {"gamma": [0.1, 0.2]}, backend="gpu")
    assert (bool(solution), solution.backend) == (True, "numpy")


def test_under_auto_such_a_fault_moves_the_job_to_the_cpus_kernel(driver, worth_a_gpu):
    assert sweep().backend == "gpu"
    driver.faulty_mask = 1
    report = sweep()
    assert (report.backend, report.provenance["engine"], report.exit_code) == ("cpu", "fused", 2)
    assert any("the GPU failed" in note and "ILLEGAL_ADDRESS" in note for note in report.notes)


@pytest.mark.parametrize(
    ("plugin", "extra"), [("jax_cuda13_plugin", "cuda"), ("jax_cuda12_plugin", "cuda12")]
)
def test_without_the_library_a_job_says_which_extra_brings_it(plugin, extra, worth_a_gpu, monkeypatch):
    write(f"site/{plugin}-1.dist-info/METADATA", f"Name: {plugin}\nVersion: 1\n")
    monkeypatch.syspath_prepend("site")
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(KernelUnavailable, match=rf"needs cuda-bindings.*\[{extra}\]") as error:
        sweep(**ON_GPU)
    report = sweep()
    assert (report.backend, report.provenance["engine"], report.exit_code) == ("cpu", "fused", 2)
    assert any(error.value.message in note for note in report.notes)


@pytest.mark.slow
def test_without_the_library_a_gpu_that_was_asked_for_solves_with_diffrax(monkeypatch):
    asked = []
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    monkeypatch.setattr(engine_choice, "choose_backend", lambda name: asked.append(name) or stand_in(1 << 26))
    report = sweep(backend="gpu")
    assert (asked, report.provenance["engine"], report.exit_code) == (["gpu"], "diffrax", 2)
    assert any("a slower engine" in note and "needs cuda-bindings" in note for note in report.notes)


def test_a_gpu_with_no_memory_pools_works(driver):
    driver.has_pools = 0
    assert_decays(decays(working_gpus()))


def test_a_gpu_needs_no_jax():
    code = "import sys, verifier.solving.fused.gpu; sys.exit('jax' in sys.modules)"
    assert python("-c", code).returncode == 0


def test_the_grid_is_what_the_members_need_and_the_gpu_holds(driver):
    driver.multiprocessors = 2  # each holds four warps
    device = unproven()
    for members, blocks in ((1, 1), (33, 2), (300, 8)):
        assert_decays(decays(device, members))
        assert driver.last_blocks == blocks


@pytest.mark.parametrize(("memory", "hidden"), [(6 * WORKSPACE, 0), (100 * WORKSPACE, 97 * WORKSPACE)])
def test_little_memory_gives_fewer_threads_and_the_same_answer(memory, hidden, driver):
    device = unproven()
    expected = decays(device)
    assert driver.last_blocks == 4
    driver.memory, driver.hidden_use = memory, hidden
    np.testing.assert_array_equal(decays(device), expected)
    assert driver.last_blocks < 4


@pytest.mark.parametrize(("memory", "together"), [(1 << 30, True), (int(1.6 * WORKSPACE), False)])
def test_threads_share_a_gpu_or_wait_for_its_memory(memory, together, driver):
    device, driver.memory = unproven(), memory
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: decays(device, 32, 2e-3), range(3)):
            assert_decays(found)
    assert together or driver.most_running == 1


def test_sound_gpus_share_the_work_and_a_faulty_one_is_left_out(driver):
    driver.gpus, driver.faulty_mask = 3, 0b010
    device = working_gpus()
    backend = FusedBackend(device, "")
    assert (backend.accelerators, len(backend.notes), "gpu:1 is unfit" in backend.notes[0]) == (2, 1, True)
    assert_decays(decays(device))
    assert backend.device == "stand-in (gpu:0)"
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(decays, device, 1, 1e-9)
        until_running(driver)
        assert_decays(decays(device))
        backend.stop()
    assert (backend.device, type(endless.exception())) == ("stand-in (gpu:0, gpu:2)", Stopped)


def until_running(driver):
    for _ in range(6000):
        if driver.running:
            return
        time.sleep(0.01)


def test_ctrl_c_ends_a_kernel_that_would_run_for_hours(driver):
    def interrupt():
        until_running(driver)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    device = unproven()
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        decays(device, 40, 1e-9)
    assert driver.running == 0
    with pytest.raises(Stopped):
        decays(device)


def test_a_block_fills_the_gpu_unless_its_trajectories_would_fill_the_host(driver):
    driver.multiprocessors = 132
    options = {"backend": FusedBackend(unproven(), "")}
    solver = EnsembleSolver(verifier.load_model(SIR), ["S"], 10**7, 9, 1e-6, options)
    assert solver.block_size(40) == 132 * 512
    assert solver.block_size(10**5) * 10**5 * 8 < 300e6


def test_the_doctor_tries_each_gpu(driver, cli, monkeypatch):
    driver.gpus, driver.idle_mask = 2, 0b10
    monkeypatch.setattr(examination, "_on_platform", lambda _: [])
    run = cli("doctor", "--json", "--backend", "gpu")
    found = [
        (it["name"], one["name"], one["verdict"])
        for it in run.report["devices"][1:]
        for one in it["canaries"]
    ]
    assert found == [("fused:gpu:0", "known_solve", "pass"), ("fused:gpu:1", "known_solve", "error")]
    assert run.code == 1


@pytest.mark.parametrize(("has_extra", "code"), [(True, 1), (False, 0)])
def test_the_doctor_wants_the_gpu_to_start_only_with_the_extra(has_extra, code, driver, cli, monkeypatch):
    driver.gpus = 0
    monkeypatch.setattr(examination, "may_have_gpu", lambda: True)
    for others in ("_on_platform", "_on_backend", "_fused_on_cpu"):
        monkeypatch.setattr(examination, others, lambda _: ())
    monkeypatch.setattr(installation, "version_of", lambda name: has_extra or name == "cuda-bindings" or None)
    run = cli("doctor")
    assert (run.code, "CUDA_ERROR_NO_DEVICE" in run.out) == (code, True)
