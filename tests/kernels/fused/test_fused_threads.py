"""The text that NVRTC gets, run on the CPU under AddressSanitizer and UBSan, against the CPU's own kernel."""

import os
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cuda_stand_in import built, for_the_cpu
from gpu_models import CASES, cascade, hill, tangle
from kernel_process import run_in_process

import verifier
from verifier.codegen.kernel_source import kernel_source
from verifier.solving import ensemble
from verifier.solving.fused.cpu import CpuDevice
from verifier.solving.fused.solver import FusedBackend

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs g++ and its sanitizers")

MEMBERS = 77  # more than two warps


@cache
def program(source):
    return built(
        for_the_cpu(source), "-DPROGRAM", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    )


class Threads:
    """A device, and its one kernel of the moment."""

    platform, name, accelerators, notes, lanes = "gpu", "sanitized", 0, (), 1

    def __init__(self, warps, edit=str):
        self.warps, self.edit, self.sources = warps, edit, []

    def layout(self, members):
        return "threads"

    def members_per_call(self, layout):
        return MEMBERS

    def stop(self):
        pass

    def kernel(self, model, choice):
        self.sources.append(self.edit(kernel_source(model, choice)))
        return self

    def run(self, job, inputs, outputs):
        Path("program").write_bytes(program(self.sources[-1]))
        Path("program").chmod(0o700)
        settings = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"}
        run_in_process(["./program", str(self.warps)], job, inputs, outputs, env=settings)


def on(device):
    return {"backend": FusedBackend(device, "as asked"), "threads": 1}


def solved(case, device, **options):
    members = case.members(MEMBERS)
    members[case.setting][40] = np.nan
    return verifier.solve_ensemble(case.model, case.times(11), members, **options, **on(device))


def assert_alike(found, expected):
    """The two fuse other products with sums, so their steps may differ."""
    assert found.success.tolist() == expected.success.tolist() == [member != 40 for member in range(MEMBERS)]
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-6, atol=1e-9)


def test_threads_give_the_lanes_trajectories_whatever_the_grid():
    case, devices = hill()._replace(end=1.5), [Threads(warps) for warps in (1, 2, 5)]
    first, *others = (solved(case, device, method="explicit", solver_rtol=1e-7) for device in devices)
    assert "#define INTERLEAVED" not in devices[0].sources[0]
    assert_alike(first, solved(case, CpuDevice(), method="explicit", solver_rtol=1e-7))
    for other in others:
        np.testing.assert_array_equal(other.values, first.values)


@pytest.mark.slow
def test_threads_factorise_a_dense_tail_and_keep_the_chosen_variables(monkeypatch):
    monkeypatch.setattr(ensemble, "_VALUES_A_BLOCK", 1)  # from which size the kernel computes the variables
    case, devices = tangle(20), [Threads(1), Threads(2)]
    options = {"method": "stiff", "variables": ["S7", "k", "S2"], "solver_rtol": 1e-7}
    first, second = (solved(case, device, **options) for device in devices)
    [source] = devices[0].sources  # a wrong LU would have called for the kernel that pivots
    sizes = {name: int(size) for name, size in re.findall(r"#define (\w+) (\d+)\n", source)}
    assert (sizes["INTERLEAVED"], sizes["KEPT"]) == (32, 3) and sizes["DENSE"] and sizes["SPARSE_STEPS"]
    assert_alike(first, solved(case, CpuDevice(), **options))
    np.testing.assert_array_equal(second.values, first.values)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [("robertson", "stiff"), ("33 states", "explicit")])
def test_threads_find_what_the_lanes_find(name, method):
    case = CASES[name]()
    first, second = verifier.load_model(case.model).states[:2]
    members = case.members(MEMBERS) | {first: np.where(np.arange(MEMBERS) % 25 == 9, -1e-3, 1.0)}
    options = {"non_negative": "*", "conserve": ["*", f"{first} + {second}"], "method": method}
    found, expected = (
        verifier.sweep(case.model, case.times(7) / 100, members, **options, **on(device))
        for device in (Threads(2), CpuDevice())
    )

    def findings(report):
        return [(one.member, it.kind, it.severity, it.line) for one in report.members for it in one.findings]

    assert findings(found) == findings(expected)
    assert len({kind for _, kind, _, _ in findings(found)}) == 2


@pytest.mark.slow
def test_threads_pivot():
    def every_pivot_is_bad(source):
        return source.replace("every(BAD_PIVOT), status", "every(BAD_PIVOT), PIVOTS ? status : BAD_PIVOT")

    case, device = cascade(1)._replace(end=0.01), Threads(2, every_pivot_is_bad)
    found = solved(case, device, method="stiff")
    assert ["#define PIVOTS 1" in source for source in device.sources] == [False, True]
    assert_alike(found, solved(case, CpuDevice(), method="stiff"))


@pytest.mark.slow
def test_threads_compare_as_the_lanes_do():
    case, rates = CASES["33 states"](), np.linspace(0.5, 2, 5)
    for number, rate in enumerate(rates * [1, 1, 1.01, 1, 1]):
        verifier.solve(case.model, case.times(9), set={"k": rate}, backend="cpu").save(f"{number}.csv")
    Path("members.txt").write_text("file,k\n" + "".join(f"{n}.csv,{k}\n" for n, k in enumerate(rates)))
    device = Threads(2)
    report = verifier.overlay("*.csv", model=case.model, members="members.txt", **on(device))
    assert [file.verdict for file in report.files] == ["pass", "pass", "fail", "pass", "pass"]
    assert "#define COMPARED" in device.sources[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "broken", "complaint"),
    [
        ("member >= job->members", "member > job->members", "heap-buffer-overflow"),
        ("__syncwarp(WHOLE_WARP);", "if (threadIdx.x) __syncwarp(WHOLE_WARP);", "different votes"),
    ],
)
def test_a_planted_fault_is_seen(sound, broken, complaint):
    with pytest.raises(AssertionError, match=complaint):
        solved(CASES["sir"](), Threads(1, lambda source: source.replace(sound, broken)), method="explicit")
