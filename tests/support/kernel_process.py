"""Runs a job on a fused kernel that was compiled as a program of its own."""

import subprocess

import numpy as np

from verifier.solving.fused.device import JOB


def run_in_process(command, job, inputs, outputs, env=None):
    """Sends the job, with each array's size in place of its address, and then the arrays. Fills `outputs`."""
    arrays = {**inputs, **outputs, "taken": np.zeros(1, np.int64), "stop": np.zeros(1, np.int64)}
    arrays = {name: arrays[name] for name in JOB.names if name in arrays}
    for name, array in arrays.items():
        job[name] = array.nbytes
    given = b"".join(array.tobytes() for array in (job, *arrays.values()))
    run = subprocess.run(command, input=given, capture_output=True, env=env)
    assert run.returncode == 0, run.stderr.decode()
    offset = 0
    for name, array in arrays.items():
        if name in outputs:
            array.flat = np.frombuffer(run.stdout, array.dtype, array.size, offset)
        offset += array.nbytes
