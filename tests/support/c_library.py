"""Compiles clients of libveribiota_checks, and calls it through ctypes."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CLIENTS = Path(__file__).parent / "clients"


def compiler(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return name


def compiled(name, *arguments, out="./client"):
    run = subprocess.run([compiler(name), *map(str, arguments), "-o", out], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return str(out)


class CSnapshot(ctypes.Structure):
    _fields_ = (
        ("t", ctypes.c_double),
        ("counts", ctypes.POINTER(ctypes.c_longlong)),
        ("counts_len", ctypes.c_size_t),
        ("conc", ctypes.POINTER(ctypes.c_double)),
        ("conc_len", ctypes.c_size_t),
    )


class COutcome(ctypes.Structure):
    _fields_ = (
        ("t", ctypes.c_double),
        ("any_neg", ctypes.c_bool),
        ("violated", ctypes.c_bool),
        ("max_abs_drift", ctypes.c_double),
        ("max_rel_drift", ctypes.c_double),
    )


def evaluate(library, t, counts=None, conc=None):
    """The return code, and the outcome as a tuple."""
    snapshot, outcome = CSnapshot(t), COutcome()
    if counts is not None:
        snapshot.counts, snapshot.counts_len = (ctypes.c_longlong * len(counts))(*counts), len(counts)
    if conc is not None:
        snapshot.conc, snapshot.conc_len = (ctypes.c_double * len(conc))(*conc), len(conc)
    code = library.veribiota_checks_eval(ctypes.byref(snapshot), ctypes.byref(outcome))
    return code, tuple(getattr(outcome, name) for name, _ in COutcome._fields_)
