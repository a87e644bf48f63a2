"""The CPU in a GPU's place: the same shapes, lanes, transfers and programs, with a memory of our choosing."""

import json
import os

import jax
from samples import SUPPORT, python

from verifier.runtime.devices import Device
from verifier.runtime.jax_backend import JaxBackend

H100 = 60 << 30  # what JAX may take of its 80 GB


def stand_in(memory=H100):
    devices = [Device(handle, accelerated=True, memory=memory) for handle in jax.devices("cpu")]
    return JaxBackend(devices, "as asked")


def in_process_of_its_own(code, path=SUPPORT, **settings):
    """The JSON that it prints. JAX's memory and platforms are set only by `settings`."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("XLA_PYTHON", "XLA_CLIENT", "JAX_PLATFORM"))
    }
    folders = os.pathsep.join(filter(None, [str(path), os.environ.get("PYTHONPATH")]))
    run = python("-c", code, env={**kept, "PYTHONPATH": folders, **settings}, text=True)
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr
    return json.loads(run.stdout)
