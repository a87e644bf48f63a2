from pathlib import Path

import numpy as np
import pytest
from samples import ROOT

import verifier
from verifier.ir.tape import Tape

# A submodule, because the folder tests/models/modelica can pass for the package itself.
pytest.importorskip("modelica.sim", reason="needs the modelica extra, and Python 3.12 or later")

CONFIGS = ROOT / "configs"
PARTS = (CONFIGS / "circuit.mo").read_text() + "\n"


def load(text, name="M"):
    """A text without `end M;` is the body of that model."""
    Path("m.mo").write_text(text if "end M;" in text else f"model M\n{text}\nend M;\n")
    return verifier.load_model(f"m.mo:{name}" if name else "m.mo")


def circuit(body):
    return load(f"{PARTS}model M import Circuit.*; {body} end M;")


def at_start(model, t=0.0, **given):
    """Every variable, by name."""
    times = np.array([t])
    y, p = model.start.resolve({name: np.array([float(value)]) for name, value in given.items()}, times)
    with np.errstate(all="ignore"):
        values = Tape(model, list(model.outputs.values()))(np, times, y, p)
    return {name: float(np.ravel(value)[0]) for name, value in zip(model.outputs, values, strict=True)}


def built(text):
    """The package's own system."""
    from modelica.lang import parse
    from modelica.sim import causalize, flatten

    text = text if "end M;" in text else f"model M\n{text}\nend M;\n"
    return causalize(flatten([parse(text, "m.mo")], "M"))
