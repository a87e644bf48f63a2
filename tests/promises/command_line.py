"""Runs a module as `python -m` does, but in this process, which spares each command its imports."""

import gc
import io
import os
import runpy
import shlex
import signal
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib.util import find_spec
from typing import NamedTuple
from unittest.mock import patch


class Ended(NamedTuple):
    code: int
    out: str
    err: str


def run(command, module="verifier"):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        _process_settings_restored(),
        patch.object(sys, "argv", [module, *shlex.split(command)]),
        patch.dict(os.environ),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            runpy.run_path(_script(module), run_name="__main__")
        except SystemExit as ending:
            code = int(ending.code or 0)
    return Ended(code, out.getvalue(), err.getvalue())


def _script(module):
    """`run_module` cannot work with the loader that pytest gives a plugin's package."""
    spec = find_spec(module)
    return find_spec(f"{module}.__main__").origin if spec.submodule_search_locations else spec.origin


@contextmanager
def _process_settings_restored():
    """The program tunes the process, which it takes for its own."""
    handler, thresholds = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        gc.set_threshold(*thresholds)
        gc.unfreeze()
