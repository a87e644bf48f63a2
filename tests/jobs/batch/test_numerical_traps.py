"""Ways in which JAX and machine integers pass a wrong result."""

import math
import shutil
import subprocess

import numpy as np
import pytest
from samples import bundle, found, invariant, python, results, write

import verifier
from verifier.checking import shards


@pytest.mark.parametrize("nan", [math.nan, -math.nan])
@pytest.mark.parametrize("shape", [(3, 9000, 3), (2, 3, 5000), (5000, 2, 20)])
def test_nan_is_found_among_more_than_4096_values(shape, nan, backend):
    values = np.ones(shape)
    values[1, -1, 1] = nan
    report = verifier.check_arrays(
        np.arange(shape[1]), values, conserve="*", non_negative="*", backend=backend
    )
    places = [(finding.kind, finding.member, finding.index) for finding in report.files[0].findings]
    assert places == [(kind, 1, shape[1] - 1) for kind in ("non_finite", "negative", "drift")]
    assert report.files[0].max_abs_drift == math.inf


def test_nan_late_in_a_long_file(backend):
    rows = [[1.0, 2.0]] * 9000 + [[math.nan, 2.0]] + [[1.0, 2.0]] * 10
    assert found(verifier.batch(results(rows), backend=backend)) == [("non_finite", 9001), ("negative", 9001)]


def test_subnormals_are_not_zero(backend):
    assert found(verifier.batch(results([[1, -1e-310]]), backend=backend)) == [("negative", 1)]
    assert verifier.batch("run.jsonl", floor=2e-310, backend=backend)
    for rows in ([[0.0, 0.0], [1e-310, 0.0]], [[1e-310, 0.0], [0.0, 0.0]]):
        report = verifier.batch(results(rows), conserve="*", atol=0, backend=backend)
        assert (found(report), report.files[0].max_abs_drift) == ([("drift", 2)], 1e-310)


def test_a_subnormal_decides_a_tie(backend):
    report = verifier.batch(results([[1.0, 2**-53, 1e-310]]), conserve="*=1", atol=0, backend=backend)
    assert report.files[0].max_abs_drift == 2**-52


def test_float32_subnormal_in_a_jax_array(backend):
    import jax.numpy as jnp

    values = jnp.asarray(np.array([[1, -1e-40]], np.float32))
    assert verifier.check_arrays([0], values, backend=backend).files[0].any_neg


def test_counts_stay_int64_in_worker_threads(monkeypatch):
    monkeypatch.setattr(shards, "LARGEST_SHARD", 100)
    files = [results([[-4294967291, 1]], f"{n}.jsonl", "counts") for n in range(8)]
    report = verifier.batch(files, backend="cpu", threads=4)
    assert [file.minimum for file in report.files] == [-4294967291] * 8


def test_integer_sums_neither_wrap_nor_round(backend):
    report = verifier.batch(results([[2**62] * 4], key="counts"), conserve="*=0", atol=0, backend=backend)
    assert report.files[0].max_abs_drift == 2.0**64
    run = results([[2**60, 0], [2**60 + 1, 0]], key="counts")
    report = verifier.batch(run, species="A,B", conserve="0.5*A+B", atol=0, backend=backend)
    assert report.files[0].max_abs_drift == 0.5


def test_cancellation_does_not_hide_drift(backend):
    large = 1e16 + 2  # saved with all its digits, unlike 1e+16
    report = verifier.batch(results([[large, 1.0, -large]]), bundle(invariant(value=0.5)), backend=backend)
    assert (report.exit_code, report.files[0].max_abs_drift) == (2, 1)


def test_products_are_rounded_before_they_are_added(backend):
    values = np.random.default_rng(0).uniform(1, 2, (300, 1, 3))
    for member in values[:20]:
        total = math.fsum(member[0] * [0.1, -0.3, 0.7])
        conserve = f"0.1*S - 0.3*I + 0.7*R = {total!r}"
        assert verifier.check_arrays([0], member, conserve=conserve, atol=0, backend=backend)


def test_the_limit_itself_passes_and_the_next_double_fails(backend):
    run = results([[1.25, 0, 0]])
    assert verifier.batch(run, conserve="S=1", atol=0.25, backend=backend)
    assert not verifier.batch(run, conserve="S=1", atol=math.nextafter(0.25, 0), backend=backend)


def test_an_infinite_first_sum_sets_no_infinite_limit(backend):
    assert (
        verifier.batch(results([[math.inf], [1.0]]), conserve="*", backend=backend).checks[-1].failures == 2
    )


def test_ordinary_values_are_decided_by_the_jitted_kernels():
    rows = np.random.default_rng(0).dirichlet(np.ones(7), 500).tolist()
    report = verifier.batch(results(rows, counts=[1] * 7), conserve="*", non_negative="*", backend="cpu")
    assert (bool(report), report.provenance["device"]) == (True, "cpu")


def test_gpu_is_never_the_cpu_in_disguise(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda,cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = python("-m", "verifier", "batch", results([[1]]), "--backend", "gpu", text=True)
    assert (run.returncode, "no GPU" in run.stderr, "Traceback" in run.stderr) == (1, True, False)


def test_callers_jax_settings_are_left_alone():
    code = (
        "import os; before = dict(os.environ); import verifier; assert dict(os.environ) == before\n"
        "import jax; assert verifier.check_arrays([0], [[1.0]], backend='cpu')\n"
        "assert jax.numpy.ones(1).dtype == 'float32'"
    )
    run = python("-c", code)
    assert run.returncode == 0, run.stderr


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_process_that_flushes_subnormals_is_refused():
    source = write(
        "flush.c", "#include <xmmintrin.h>\nvoid flush(void) { _mm_setcsr(_mm_getcsr() | 0x8040); }"
    )
    if subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", "flush.so"], capture_output=True).returncode:
        pytest.skip("needs x86")
    code = "import ctypes, verifier; ctypes.CDLL('./flush.so').flush(); verifier.batch('run.jsonl')"
    results([[-1e-310]])
    assert "reads subnormal numbers as zero" in python("-c", code, text=True).stderr
