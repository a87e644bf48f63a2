"""A model's scalar code, emitted as Python, gives what the model's own evaluation gives."""

import numpy as np
import pytest
from gpu_models import CASES

import verifier
from verifier.codegen.emission import Section, parts
from verifier.codegen.python_dialect import HELPERS, PythonDialect
from verifier.codegen.unrolling import scalar_code
from verifier.ir.tape import Tape


def run_emitted(code, t, y, p):
    targets = [f"out[{row}]" for row in range(len(code.results))]
    bodies, scratch = parts([Section("all", code, targets)], PythonDialect())
    arrays = {"t": t, "y": y, "p": p, "s": np.empty(scratch), "out": np.empty(len(targets))}
    for body in bodies:  # each in a scope of its own, as functions are
        exec(HELPERS + "\n".join(body), dict(arrays))
    return arrays["out"]


@pytest.mark.parametrize("name", CASES)
def test_scalar_code_gives_the_rates(name):
    model = CASES[name]().model
    model = verifier.load_model(model) if isinstance(model, str) else model
    y, p = (values[:, 0] for values in model.start.resolve({}, np.zeros(1)))
    y = y + 1e-3
    code = scalar_code(model, model.rate_exprs)
    assert {node.op for node in code.nodes if not node.args} <= {"const", "t", "y", "p"}
    expected = Tape(model, model.rate_exprs).rates(np, np.float64(0.3), y, p)
    np.testing.assert_allclose(run_emitted(code, np.float64(0.3), y, p), expected, rtol=1e-9)
