"""The GPU of the tests that need one. Without one they skip; `scripts/gpu` sets VERIFIER_GPU to change that.

`required`: a missing GPU is a failure. `rehearse`: the CPU stands in, with a GPU's shapes and programs.
"""

import os
from contextlib import contextmanager
from functools import cache

import pytest
from cuda_stand_in import stand_in_driver
from gpu_stand_in import stand_in

import verifier
from verifier.runtime.backend import choose_backend, may_have_gpu
from verifier.solving.fused.gpu import working_gpus

MODE = os.environ.get("VERIFIER_GPU")
REHEARSAL = MODE == "rehearse"
KIND, MEMBERS = ("cpu", 40) if REHEARSAL else ("gpu", 3000)
only_for_real = pytest.mark.skipif(REHEARSAL, reason="the CPU cannot stand in for this")


def jax_backends():
    """A function that makes a backend for one job."""
    if REHEARSAL:
        return stand_in
    _require(_jax_backend)
    return _jax_backend


@contextmanager
def fused_gpus():
    """Within it the fused engine has a GPU."""
    if REHEARSAL:
        with stand_in_driver():
            yield
    else:
        _require(working_gpus)
        yield


def _jax_backend():
    return choose_backend("gpu")


def _require(start):
    if reason := _why_it_cannot(start):
        (pytest.fail if MODE == "required" else pytest.skip)(reason)


@cache
def _why_it_cannot(start):
    if not may_have_gpu() and MODE != "required":
        return "no GPU: this machine has no driver for one, or it is hidden"
    try:
        start()
    except verifier.VerifierError as error:
        return error.cause
    return None
