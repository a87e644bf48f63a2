"""The tier `c`: the model is emitted as one C file, which is compiled and loaded."""

from __future__ import annotations

import ctypes
import shlex
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from verifier.base.errors import VerifierError
from verifier.codegen.c_dialect import HELPERS, CDialect
from verifier.codegen.emission import parts
from verifier.runtime.c_compiler import build_library, find_compiler, load_library
from verifier.tiers.program import TierProgram
from verifier.tiers.tier import EmittedCode, PointValues, States, Tier

_EXACT = ("-fno-fast-math", "-ffp-contract=off", "-fno-builtin")
_MOST_OPTIMISED = 4000  # operations; beyond that optimising takes longer than it saves

_HEAD = f"""// Emitted by verifier. layout.json names the entries of y, p and out.
// To keep the written order of operations, compile with {" ".join(_EXACT)}.

#include <math.h>
#include <stddef.h>

{HELPERS}"""
_SIGNATURE = (
    "double t, const double *restrict y, const double *restrict p, double *restrict s, double *restrict out"
)
_TAIL = """
void observe(double t, const double *y, const double *p, double *w, double *out) {{
    double s[{scratch}];
    (void)w;
{calls}
}}

// States lie on the last axis. p has a column for each, or one for all.
void observe_many(size_t count, const double *t, const double *y, const double *p, size_t p_count,
                  double *out) {{
    double own_y[{states} + 1], own_p[{parameters} + 1], own_out[{width}];
    for (size_t state = 0; state < count; state++) {{
        for (size_t row = 0; row < {states}; row++) own_y[row] = y[row * count + state];
        if (state < p_count)
            for (size_t row = 0; row < {parameters}; row++) own_p[row] = p[row * p_count + state];
        observe(t[state], own_y, own_p, NULL, own_out);
        for (size_t row = 0; row < {width}; row++) out[row * count + state] = own_out[row];
    }}
}}
"""


@lru_cache(maxsize=8)
def c_source(program: TierProgram) -> str:
    bodies, scratch = parts(program.sections, CDialect())
    functions = (
        f"\nstatic void part{number}({_SIGNATURE}) {{\n" + "".join(f"    {line}\n" for line in body) + "}\n"
        for number, body in enumerate(bodies)
    )
    tail = _TAIL.format(
        scratch=scratch,
        calls="\n".join(f"    part{number}(t, y, p, s, out);" for number in range(len(bodies))),
        states=len(program.model.states),
        parameters=len(program.model.parameters),
        width=len(program.names),
    )
    return _HEAD + "".join(functions) + tail


class CKernel(Tier):
    label = "c"
    is_built_in = True

    def __init__(self, program: TierProgram) -> None:
        self.names = program.names
        compiler = find_compiler("the tier c")
        level = "-O2" if program.size <= _MOST_OPTIMISED else "-O0"
        command = (*compiler, level, *_EXACT)
        self.detail = shlex.join(command)
        self.source = EmittedCode("kernel.c", c_source(program))
        self._observe_many = _compile(self.source.text, command)

    def evaluate(self, states: States) -> PointValues:
        t, y, p = (np.ascontiguousarray(array, np.float64) for array in (states.t, states.y, states.p))
        out = np.empty((len(self.names), len(t)))
        self._observe_many(len(t), t.ctypes.data, y.ctypes.data, p.ctypes.data, p.shape[1], out.ctypes.data)
        return out


@lru_cache(maxsize=8)
def _compile(text: str, command: tuple[str, ...]) -> Callable[..., None]:
    try:
        function = load_library(build_library(text, [*command, "-std=c99"])).observe_many
    except OSError as problem:
        raise VerifierError(f"the tier c cannot run: {problem}", "check CC and TMPDIR") from None
    address, size = ctypes.c_void_p, ctypes.c_size_t
    function.argtypes = size, address, address, address, size, address
    function.restype = None
    return function
