"""SBML Levels 2 and 3. libsbml parses and flattens a model, and this folder makes its equations."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor

from verifier.base.extras import missing_extra
from verifier.ir.model import Model
from verifier.models.loading import ModelRequest


def load(request: ModelRequest) -> Model:
    with missing_extra("libsbml", "sbml", "reading it"):
        # libsbml's import has bare `except` clauses, which in the main thread would swallow a Ctrl-C.
        if "libsbml" not in sys.modules:
            pool = ThreadPoolExecutor(1, "verifier")
            imported = pool.submit(__import__, "libsbml")
            pool.shutdown(wait=False)
            imported.result()
        from verifier.models.sbml.lowering import load_sbml

    return load_sbml(request.path, request.data, amounts=request.amounts)
