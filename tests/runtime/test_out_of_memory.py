"""A device that runs out of memory gets half as much, and the answer stays the same."""

import jax
import numpy as np
import pytest
from gpu_models import CASES, check_jobs
from gpu_stand_in import H100, stand_in
from samples import SIR, comparable

import verifier
from verifier import VerifierError
from verifier.checks.weighted_sum import KernelCall
from verifier.runtime import compile_cache, jax_batch, resident
from verifier.runtime.backend import rows_per_chunk
from verifier.runtime.memory import free_bytes, unless_out_of_memory
from verifier.runtime.numpy_backend import NumpyBatch
from verifier.solving import jax_solver
from verifier.solving.backends import solver_on
from verifier.solving.interface import Settings
from verifier_kernels import checks

FULL = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1073741824 bytes."


class Poisoned:
    """An output whose failure shows only when it is read, as a GPU's may."""

    def __array__(self, *_, **__):
        raise jax.errors.JaxRuntimeError(FULL)

    __bool__ = __array__

    def copy_to_host_async(self):
        pass


@pytest.fixture
def room_for(monkeypatch):
    """Makes a module's programs fail above a size: values for a check, lanes for a solve. Gives each size."""

    def limit(module, most, late=False):
        sizes = []

        def run(name, build, device, *arguments):
            sizes.append(len(arguments[0].start) if module is jax_solver else arguments[0].size)
            if sizes[-1] <= most:
                return compile_cache.run_compiled(name, build, device, *arguments)
            if late:
                return (Poisoned(),) * (6 if module is jax_solver else 5)
            raise jax.errors.JaxRuntimeError(FULL)

        monkeypatch.setattr(module, "run_compiled", run)
        return sizes

    return limit


def test_the_real_error_is_recognised_and_no_other_is_swallowed():
    assert unless_out_of_memory(lambda: jax.numpy.zeros(2**50, "uint8").block_until_ready()) is None
    with pytest.raises(RuntimeError, match="illegal"):
        unless_out_of_memory(lambda: (_ for _ in ()).throw(RuntimeError("INTERNAL: an illegal address")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "late"),
    [("files", False), ("arrays", True), ("overlay", False), ("bitwise", True)],
)
def test_checks_and_comparisons_give_the_same_report_in_pieces(job, late, room_for):
    run, backend = check_jobs(3)[job], stand_in(1 << 26)
    sizes = room_for(jax_batch, 1536, late)
    report = run(backend)
    assert comparable(report) == comparable(run("numpy")) and report.exit_code == 2
    assert max(sizes) > 1536 and sizes[-1] <= 1536
    assert (report.backend, "cpu:0 ran out of memory" in " ".join(report.notes)) == ("cpu", True)


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_inside_a_member_moves_neither_its_first_failure_nor_its_worst(seed, room_for):
    random = np.random.default_rng(seed)
    values = random.choice([1.0, -1.0, -2.0], (1, 1000), p=[0.98, 0.01, 0.01])  # so there are ties
    starts = np.unique([0, 64, *random.integers(0, 1000, 6)])
    call = KernelCall(checks.positivity, (random.choice([0.0, 1.0], len(starts)),), (None,))
    room_for(jax_batch, 64)
    with (backend := stand_in()).scope():
        found = backend.ragged(values, starts, 1024).run(call)
    expected = NumpyBatch(values, starts).run(call)
    for field in ("failures", "worst", "worst_row"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    failed = expected.failures > 0
    np.testing.assert_array_equal(found.first_row[failed], expected.first_row[failed])


@pytest.mark.slow
def test_later_chunks_start_small(room_for):
    run, backend = check_jobs(3)["files"], stand_in(1 << 26)
    before, sizes = rows_per_chunk(backend, 3, None), room_for(jax_batch, 1536)
    run(backend)
    sizes.clear()
    assert comparable(run(backend)) == comparable(run("numpy"))
    assert max(sizes) <= 1536 and rows_per_chunk(backend, 3, None) < before / 4


def test_a_chunk_that_cannot_shrink_is_a_clear_error(room_for, cli):
    check_jobs(3)
    room_for(jax_batch, 10)
    run = cli("batch", "runs", "--backend", "cpu")
    assert (run.code, "Traceback" in run.err) == (1, False)
    assert "cpu:0 is out of memory, even for" in run.err and "--backend numpy" in run.err


@pytest.mark.parametrize("late", [False, True])
def test_solves_halve_their_lanes_and_keep_to_that(late, room_for):
    case, backend = CASES["sir"](), stand_in()
    members = {**case.members(700), "S": np.full(700, 999.0)}
    members["S"][5] = np.nan
    arguments = case.model, case.times(9), members
    expected = verifier.solve_ensemble(*arguments, backend=stand_in(1 << 28))
    sizes = room_for(jax_solver, 256, late)
    found = verifier.solve_ensemble(*arguments, backend=backend)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-9)
    assert (sizes[:2], set(sizes[2:]), list(found.reasons)) == ([1024, 512], {256}, [5])
    assert found.notes == ("cpu:0 ran out of memory, so it took less at a time",)
    sizes.clear()
    assert verifier.sweep(*arguments, backend=backend).summary.inconclusive_members == 1
    assert set(sizes) == {256}


def test_a_solve_that_cannot_shrink_is_a_clear_error_and_never_a_pass(room_for):
    sizes = room_for(jax_solver, 0)
    with pytest.raises(VerifierError, match="out of memory, even for one member's solve"):
        verifier.sweep(SIR, [0, 1], {"beta": [3e-4, 4e-4]}, backend=stand_in())
    assert sizes == [256, 128, 64, 32, 16, 8, 4, 2, 1]


@pytest.mark.slow
def test_states_come_to_the_host_when_there_is_no_room_to_work_on_them(room_for):
    members = {"beta": np.linspace(2e-4, 4e-4, 20), "gamma": np.linspace(-0.1, 0.1, 20)}
    arguments, options = (SIR, np.arange(9.0), members), {"variables": ["R", "gamma"]}
    expected = comparable(verifier.sweep(*arguments, backend=stand_in(), **options))
    sizes = room_for(resident, 0)
    assert comparable(verifier.sweep(*arguments, backend=stand_in(), **options)) == expected
    assert sizes and expected["verdict"] == "fail"
    assert verifier.sweep(*arguments, backend=stand_in()).summary.failed_members == 10


def test_sizes_follow_the_free_memory():
    model = verifier.load_model(SIR)

    def sizes(memory):
        backend = stand_in(memory)
        solver = solver_on(backend, model, Settings("auto", 1e-8, 10), 10**6, 201)
        return backend.cells_per_chunk, solver.members_per_call

    assert [sizes(H100), sizes(4 << 30), sizes(1 << 28)] == [
        (1 << 22, 65536),
        (1 << 20, 4096),
        (1 << 16, 256),
    ]


@pytest.mark.parametrize(
    ("statistics", "free"), [({"bytes_limit": 900, "bytes_in_use": 200}, 700), (None, 4 << 30), ({}, 4 << 30)]
)
def test_free_memory_is_what_jax_may_still_take(statistics, free):
    assert free_bytes(type("Card", (), {"memory_stats": lambda _: statistics})()) == free
