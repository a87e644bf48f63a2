"""A member's result depends on nothing but the member, and is right for each compiler and processor."""

import math
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from kernel_process import run_in_process
from kernel_samples import FUSED, Device, equations
from scipy.integrate import solve_ivp

import verifier
from verifier.codegen.kernel_source import kernel_source
from verifier.solving.fused.cpu import FLAGS

# With a breakpoint, vector functions, a sum that is conserved, and a variable that can be NaN.
MODEL = equations(
    {"a": "back - forth", "b": "forth - back - exp(-c) * b", "c": "exp(-c) * b"},
    {"a": 1, "b": 0.1, "c": 0.2},
    {"k": 1, "on": 1, "q": 1},
    {"forth": "k * a", "back": "(t > on) * b ** 1.5", "root": "sqrt(q)"},
)
TIMES = np.linspace(0, 4, 11)


def members(count):
    """Their steps differ in number by far, so that lanes end at different times. Some are stiff."""
    random = np.random.default_rng(count)
    return {"k": 10 ** random.uniform(-2, 5, count), "on": random.uniform(-1, 5, count)}


def solved(given, **options):
    return verifier.solve_ensemble(MODEL, TIMES, given, variables="a,b,c", **options)


def test_a_members_bits_depend_on_neither_its_lane_nor_its_neighbours_nor_the_threads():
    given, order = members(300), np.random.default_rng(0).permutation(300)
    first = solved(given, threads=1, **FUSED)
    assert first
    assert first.solver.methods.keys() == {"Rodas5P", "Tsit5"}

    shuffled = {name: values[order] for name, values in given.items()}
    shuffled["k"][::5], shuffled["k"][1::25] = np.nan, -1e3
    kept = shuffled["k"] > 0
    second = solved(shuffled, threads=3, max_steps=5000, **FUSED)
    np.testing.assert_array_equal(second.values[kept], first.values[order[kept]])
    np.testing.assert_array_equal(second.steps[kept], first.steps[order[kept]])

    for member in range(5):
        alone = solved({name: values[[member]] for name, values in given.items()}, **Device("lanes").options)
        np.testing.assert_array_equal(alone.values[0], first.values[member])


def reference(k, on):
    def rates(t, y, is_on):
        a, b, c = y
        back = is_on * max(b, 0) ** 1.5
        return [back - k * a, k * a - back - math.exp(-c) * b, math.exp(-c) * b]

    on, options = np.clip(on, 1e-12, 4), {"dense_output": True, "rtol": 1e-11, "atol": 1e-14}
    before = solve_ivp(rates, (0, on), [1, 0.1, 0.2], "LSODA", args=(0,), **options)
    after = solve_ivp(rates, (on, 5), before.y[:, -1], "LSODA", args=(1,), **options)
    return np.where(on >= TIMES, before.sol(TIMES), after.sol(TIMES)).T


def assert_solves_and_checks(device):
    """One kernel for each method: the checks go with one and the trajectories with the other."""
    given = members(19)
    expected = list(map(reference, given["k"], given["on"]))
    found = solved(given, method="stiff", **device.options)
    np.testing.assert_allclose(found.values, expected, rtol=1e-6, atol=1e-10)

    # Any liberty with NaN, with subnormals or with the order of a sum changes one of these verdicts.
    given = {"q": [1, -1, 1, 1, 1, 1], "on": [1, 1, -5e-324, 1, 1, 1], "k": [1, 1, 1, np.nan, 1, 1]}
    given |= {"a": [1, 1, 1, 1, 1e-20, 1], "b": [0.1, 0.1, 0.1, 0.1, 1e-40, 0.1]}
    checks = {
        "non_negative": ["on"],
        "conserve": ["1e30*q + a - 1e30*root"],
        "floor": 0,
        "rtol": 0,
        "atol": 0.1,
    }
    report = verifier.sweep(MODEL, TIMES, given, method="explicit", **checks, **device.options)
    assert {one.member: {it.kind for it in one.findings} - {"drift"} for one in report.members} == {
        0: set(),
        1: {"non_finite"},
        2: {"negative"},
        3: {"solve_failed"},
        5: set(),
    }
    assert math.ulp(0.0) * 2 > 0


def has(feature):
    info = Path("/proc/cpuinfo")
    return platform.machine() == "x86_64" and info.exists() and feature in info.read_text().split()


@pytest.mark.parametrize("layout", ["lanes", "one lane"])
def test_this_processor(layout):
    assert_solves_and_checks(Device(layout))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "feature", "layout"),
    [
        ("gcc -march=x86-64", "sse2", "lanes"),
        ("gcc -march=x86-64 -mavx2 -mfma", "avx2", "lanes"),
        ("clang", None, "lanes"),
        ("clang -Ofast", None, "one lane"),
        ("gcc -Ofast -ffinite-math-only -funsafe-math-optimizations", None, "lanes"),
    ],
)
def test_other_compilers_processors_and_flags(command, feature, layout, monkeypatch):
    if not shutil.which(command.split()[0]) or (feature and not has(feature)):
        pytest.skip(f"this machine cannot run what `{command}` makes")
    monkeypatch.setenv("CC", command)
    assert_solves_and_checks(Device(layout))


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")
def test_fast_math_in_cc_changes_no_bit(monkeypatch):
    def values(command):
        monkeypatch.setenv("CC", command)
        return solved(members(1), method="stiff", **FUSED).values

    np.testing.assert_array_equal(values("gcc -Ofast -ffast-math -freciprocal-math"), values("gcc"))


# Reads a Job that holds each array's size in place of its address, and then the arrays. Writes them back.
PROGRAM = """
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    static Workspace workspace __attribute__((aligned(64)));
    enum { FIRST = offsetof(Job, start) / 8, FIELDS = sizeof(Job) / 8 };
    size_t sizes[FIELDS], fields[FIELDS];
    fread(sizes, 8, FIELDS, stdin);
    for (int at = 0; at < FIELDS; at++) {
        fields[at] = at < FIRST ? sizes[at] : (size_t)malloc(sizes[at]);
        if (at >= FIRST) fread((void *)fields[at], 1, sizes[at], stdin);
    }
    Job job;
    memcpy(&job, fields, sizeof job);
    solve(&job, &workspace);
    for (int at = FIRST; at < FIELDS; at++) fwrite((void *)fields[at], 1, sizes[at], stdout);
}
"""


class Program(Device):
    """Runs the kernel in a process of its own."""

    def __init__(self, command, emulator, lanes, prelude=""):
        super().__init__("lanes")
        self._prelude = prelude
        self._command, self._emulator, self.lanes = command.split(), emulator, lanes

    def kernel(self, model, choice):
        Path("kernel.c").write_text(self._prelude + kernel_source(model, choice) + PROGRAM)
        subprocess.run([*self._command, *FLAGS, "-w", "kernel.c", "-o", "kernel", "-lm"], check=True)
        return self

    def run(self, job, inputs, outputs):
        run_in_process([*self._emulator, "./kernel"], job, inputs, outputs)


@pytest.mark.slow
def test_arm_under_an_emulator():
    if not all(map(shutil.which, ("aarch64-linux-gnu-gcc", "qemu-aarch64"))):
        pytest.skip("needs aarch64-linux-gnu-gcc and qemu-aarch64")
    assert_solves_and_checks(Program("aarch64-linux-gnu-gcc -O2 -static", ["qemu-aarch64"], 2))


# Stands in for the two instructions of AVX-512 that the kernel names.
EIGHT_LANES = """
#include <math.h>
#define __AVX512DQ__ 1
#undef __AVX__
#undef __x86_64__
#define __builtin_ia32_cvtq2mask512(condition) \\
    ({ unsigned all = 0; for (int i = 0; i < 8; i++) all |= ((condition)[i] < 0) << i; all; })
#define __builtin_ia32_scalefpd512_mask(x, k, ...) \\
    ({ real y = x; for (int i = 0; i < 8; i++) y[i] = x[i] * exp2l(floor(k[i])); y; })
"""


@pytest.mark.slow
def test_eight_lanes_under_the_sanitizers(monkeypatch):
    if not shutil.which("gcc") or not has("sse2"):
        pytest.skip("needs GCC on x86")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    command = "gcc -Wno-psabi -fsanitize=address,undefined -fno-sanitize-recover=all"
    assert_solves_and_checks(Program(command, [], 8, EIGHT_LANES))
