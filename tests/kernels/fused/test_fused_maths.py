"""The fused kernel's elementary functions, compiled for each vector width."""

import functools
import itertools
import platform
import shutil
import subprocess
from importlib import resources

import numpy as np
import pytest

HEADERS = ("lanes.h", "maths.h", "exponential.h")
FLAGS = "-O2 -ffp-contract=fast -fno-math-errno -fno-trapping-math -Wall -Wextra -Werror"
FLAGS += " -Wno-unused-function"  # the driver needs only part of lanes.h

ULP_LIMITS = {"exp": 1, "exp_inline": 1, "log": 1, "log10": 1, "pow": 2}
EXACT = ["sqrt", "floor", "ceil", "trunc", "rint", "sin", "cos", "tan", "asin", "acos", "atan", "sinh"]
EXACT += ["cosh", "tanh", "asinh", "acosh", "atanh", "log1p", "expm1", "cbrt", "erf", "tgamma"]
EXACT += ["atan2", "fmod"]
NAMES = [*ULP_LIMITS, *EXACT]
OF_TWO = {"pow", "atan2", "fmod"}

# Reads blocks of eight x and eight y. Writes eight results of the chosen function, then the C library's.
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static real ours(int function, real x, real y) { switch (function) { OURS } abort(); }
static double theirs(int function, double x, double y) { switch (function) { THEIRS } abort(); }

int main(int count, char **arguments) {
    int function = atoi(arguments[count - 1]);
    double in[2][8], out[2][8];
    while (fread(in, sizeof in, 1, stdin)) {
        for (int at = 0; at < 8; at += LANES) {
            real x, y;
            memcpy(&x, &in[0][at], sizeof x);
            memcpy(&y, &in[1][at], sizeof y);
            real result = ours(function, x, y);
            memcpy(&out[0][at], &result, sizeof result);
        }
        for (int at = 0; at < 8; at++) out[1][at] = theirs(function, in[0][at], in[1][at]);
        fwrite(out, sizeof out, 1, stdout);
    }
    return 0;
}
"""

# Stands in for AVX-512, which QEMU lacks, so that the table of the 8-lane exp is tested on any x86 machine.
WITHOUT_AVX512 = """
#include <math.h>
#define __AVX512DQ__ 1
#undef __AVX__
#undef __x86_64__
#define __builtin_ia32_cvtq2mask512(condition) ((void)(condition), 0)
#define __builtin_ia32_scalefpd512_mask(x, k, ...) \\
    ({ real y = x; for (int i = 0; i < 8; i++) y[i] = x[i] * exp2l(floor(k[i])); y; })
"""

# The compiler's command, and the macro that -march=native must define if this machine is to run the result.
TARGETS = {
    "native": ("gcc -std=gnu11 -march=native", None),
    "native-clang-c++": ("clang++ -x c++ -march=native", None),
    "one-lane": ("gcc -std=gnu11 -march=native -DONE_LANE", None),
    "avx2": ("gcc -std=gnu11 -march=x86-64 -mavx2 -mfma", "__AVX2__"),
    "eight-lanes": ("gcc -std=gnu11 -march=x86-64 -mavx2 -mfma -Wno-psabi", "__AVX2__"),
    "avx-clang": ("clang -std=gnu11 -march=x86-64 -mavx", "__AVX__"),
    "sse2-c++": ("g++ -x c++ -march=x86-64", "__SSE2__"),
    "aarch64": ("aarch64-linux-gnu-gcc -std=gnu11 -static", None),
}


def source():
    folder = resources.files("verifier_kernels.fused")
    ours, theirs = [], []
    for index, name in enumerate(NAMES):
        arguments = "(x, y)" if name in OF_TWO else "(x)"
        ours.append(f"case {index}: return lanes_{name}{arguments};")
        theirs.append(f"case {index}: return {name.removesuffix('_inline')}{arguments};")
    driver = DRIVER.replace("OURS", "\n".join(ours)).replace("THEIRS", "\n".join(theirs))
    return "".join((folder / name).read_text() for name in HEADERS) + driver


def native_macros(compiler):
    command = [compiler, "-march=native", "-dM", "-E", "-x", "c", "-"]
    return subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout.split()


def run(command, name, x, y=None):
    """Our results, and the C library's."""
    y = x if y is None else y
    blocks = np.stack([np.resize(values, (-(-len(x) // 8), 8)) for values in (x, y)], axis=1)
    command = [*command, str(NAMES.index(name))]
    output = subprocess.run(command, input=blocks.tobytes(), capture_output=True, check=True).stdout
    results = np.frombuffer(output).reshape(blocks.shape)
    return results[:, 0].ravel()[: len(x)], results[:, 1].ravel()[: len(x)]


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[] if name == "native" else pytest.mark.slow) for name in TARGETS],
)
def evaluate(request, tmp_path_factory):
    line, macro = TARGETS[request.param]
    compiler = line.split()[0]
    emulator = ["qemu-aarch64"] if request.param == "aarch64" else []
    for tool in (compiler, *emulator):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    if macro and macro not in native_macros(compiler):
        pytest.skip(f"this processor lacks {macro}")
    folder = tmp_path_factory.mktemp("maths")
    prelude = WITHOUT_AVX512 if request.param == "eight-lanes" else ""
    (folder / "driver.c").write_text(prelude + source())
    subprocess.run([*line.split(), *FLAGS.split(), "driver.c", "-o", "driver", "-lm"], cwd=folder, check=True)
    function = functools.partial(run, [*emulator, folder / "driver"])
    function.target = request.param
    return function


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_avx512_compiles_on_any_x86_machine(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    (tmp_path / "driver.c").write_text(source())
    subprocess.run(
        [compiler, "-march=skylake-avx512", *FLAGS.split(), "-c", "driver.c"], cwd=tmp_path, check=True
    )


def positive_doubles(rng, count):
    """Every exponent, the subnormals, the reduced range with its neighbours, and both sides of 1."""
    return np.concatenate(
        [
            rng.integers(1, 0x7FF << 52, count).view(np.float64),
            np.exp2(rng.uniform(-1074, -1020, count)),
            rng.uniform(0.3, 3, count),
            rng.uniform(0.68, 0.74, count),
            rng.uniform(1.25, 1.45, count),
            1 + rng.choice([-1, 1], count) * np.exp2(rng.uniform(-52, -2, count)),
        ]
    )


def samples(name, count=4000):
    rng = np.random.default_rng(1)
    if name.startswith("exp"):
        ranges = [(-746, 709.78), (-746, -707), (709, 709.78), (-40, 40), (-1, 1)]
        tiny = rng.choice([-1, 1], count) * np.exp2(rng.uniform(-70, 0, count))
        return (np.concatenate([tiny, *(rng.uniform(*limits, count) for limits in ranges)]),)
    x = positive_doubles(rng, count)
    if name != "pow":
        return (x,)
    # y log x over the whole range and at both its ends, then Hill terms with bases of either sign.
    products = [rng.uniform(*limits, len(x)) for limits in [(-746, 709.7), (-709, -690), (690, 709.7)]]
    hill = rng.choice([-1, 1], count) * np.exp2(rng.uniform(-80, 10, count))
    return (
        np.concatenate([x, x, x, hill]),
        np.concatenate([*(product / np.log(x) for product in products), rng.integers(-8, 9, count)]),
    )


def ulps(results, reference):
    exponent = np.maximum(np.frexp(reference)[1] - 53, -1074)
    return np.abs(np.ldexp(results - reference, -exponent))


@functools.cache
def long_double_reference(name):
    function = {"exp_inline": np.exp, "pow": np.power}.get(name) or getattr(np, name)
    return function(*(values.astype(np.longdouble) for values in samples(name)))


def special_values():
    sizes = [0.0, 5e-324, 1e-310, 2.0**-1022, 1e-300, 1e-20, 0.25, 0.5 - 2.0**-54, 0.5, 1 - 2.0**-53, 1.0]
    sizes += [1 + 2.0**-52, 1.5, 2.0, 2.5, 3.0, 4.0, 10.0, 709.782712893384, 709.7827128933841, 710.0]
    sizes += [745.1332191019411, 745.1332191019412, 746.0, 1023.0, 1024.0, 1074.0, 1076.0, 2.0**31 + 1]
    sizes += [2.0**51 + 0.5, 2.0**52 - 0.5, 2.0**52, 2.0**52 + 1, 2.0**53 - 1, 2.0**53, 2.0**53 + 2]
    sizes += [2.0**63, 1e300, np.finfo(float).max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)])


def special_arguments(name):
    if name in OF_TWO:
        return tuple(np.array(list(itertools.product(special_values(), repeat=2))).T)
    return (special_values(),)


def bits(values):
    """C leaves the sign and payload of a NaN open."""
    return np.where(np.isnan(values), np.nan, values).view(np.int64)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is too short for a reference")
@pytest.mark.parametrize("name", ULP_LIMITS)
def test_errors_are_within_their_limits(evaluate, name):
    ours, theirs = evaluate(name, *samples(name))
    if evaluate.target == "one-lane":  # as accurate as the C library is: glibc's log10 is 1.6 ULP off
        np.testing.assert_array_equal(bits(ours), bits(theirs))
        return
    errors = ulps(ours, long_double_reference(name))
    worst = np.argmax(errors)
    assert errors[worst] < ULP_LIMITS[name], [values[worst].hex() for values in samples(name)]


@pytest.mark.parametrize("name", ULP_LIMITS)
def test_special_values_agree_with_the_c_library(evaluate, name):
    arguments = special_arguments(name)
    ours, theirs = evaluate(name, *arguments)
    special = ~np.isfinite(theirs) | np.isin(theirs, [0, 1, -1])
    allowed = np.where(special, 0, ULP_LIMITS[name])
    wrong = np.abs(bits(ours).astype(object) - bits(theirs).astype(object)) > allowed
    assert np.column_stack([*arguments, ours, theirs])[wrong].tolist() == []


def test_the_other_functions_equal_the_c_library(evaluate):
    rng = np.random.default_rng(2)
    for name in EXACT:
        ordinary = [rng.uniform(-1, 1, 100), rng.uniform(-20, 20, 100), np.arange(-10, 10, 0.5)]
        arguments = [np.append(x, rng.permutation(np.concatenate(ordinary))) for x in special_arguments(name)]
        ours, theirs = evaluate(name, *arguments)
        np.testing.assert_array_equal(bits(ours), bits(theirs), err_msg=name)


@pytest.mark.parametrize("name", ULP_LIMITS)
def test_a_lane_does_not_depend_on_the_others(evaluate, name):
    arguments = [np.append(*pair) for pair in zip(samples(name, 100), special_arguments(name), strict=True)]
    order = np.random.default_rng(3).permutation(len(arguments[0]))
    in_order, _ = evaluate(name, *arguments)
    shuffled, _ = evaluate(name, *(values[order] for values in arguments))
    np.testing.assert_array_equal(bits(shuffled), bits(in_order[order]))


def test_log10_is_exact_at_powers_of_ten(evaluate):
    exponents = np.arange(-307, 309)
    ours, _ = evaluate("log10", np.array([float(f"1e{exponent}") for exponent in exponents]))
    np.testing.assert_array_equal(ours, exponents)


def test_small_whole_powers_are_exact(evaluate):
    """A model may compare or floor one, as in floor(2^n)."""
    pairs = [(x, y) for x in range(-12, 13) for y in range(13)]
    ours, _ = evaluate("pow", *np.array(pairs, dtype=float).T)
    assert ours.tolist() == [x**y for x, y in pairs]
