"""The batch checks on NumPy or JAX arrays that are already in memory."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from verifier.base.atomic import PathLike
from verifier.base.errors import VerifierError
from verifier.base.provenance import provenance
from verifier.base.tally import FileTally
from verifier.base.wording import listed
from verifier.checking.array_ensemble import PATH, Ensemble
from verifier.checking.estimate import MOST_CHUNK_ROWS, backend_for_values
from verifier.checks.binding import BoundChecks
from verifier.checks.bundle import load_bundle
from verifier.checks.options import CheckOptions, assemble, normalise, trust_of
from verifier.report.model import Report
from verifier.report.reporter import Reporter
from verifier.results.snapshots import Layout
from verifier.runtime.backend import Backend, BackendName, Trajectories, rows_per_chunk
from verifier.runtime.threads import ordered_map, positive_count, thread_count
from verifier_kernels.arrays import Array, Floats, HostArray

_CHUNKS_A_JITTED_CALL = 4  # on the CPU, the Python around a call takes as long as checking one chunk


def check_arrays(
    times: ArrayLike,
    conc: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    checks: PathLike | None = None,
    backend: BackendName = "auto",
    threads: int | None = None,
    chunk_rows: int | None = None,
    **options: Unpack[CheckOptions],
) -> Report:
    """Check `conc`, `counts` or both, each (times, species) or (members, times, species).

    `times` is (times,), or (members, times) where members have their own. The report has one entry in
    `files`; a finding's `member` and `index` are its place on the first two axes.
    """
    began = time.perf_counter()
    threads = thread_count(threads)
    chunk_rows = positive_count(chunk_rows, "chunk_rows", MOST_CHUNK_ROWS)
    options = normalise(options)
    trust = trust_of(options)
    check_set = assemble(None if checks is None else load_bundle(checks, trust), options)
    if check_set.bundle.needed_hashes:
        cause = "arrays do not name the model and the checks that they were made under"
        raise VerifierError(cause, "use signed-soft")
    named = {"conc": conc, "counts": counts}
    given = {name: _numbers(array, name) for name, array in named.items() if array is not None}
    chosen = backend_for_values(backend, sum(array.size for array in given.values()), check_set, threads)
    with chosen.scope():
        arrays, member_times = _shaped(given, np.asarray(_numbers(times, "times")), chosen)
    members, length, width = next(iter(arrays.values())).shape
    if check_set.order is not None and width != len(check_set.order):
        cause = f"the arrays have {width} species, but the order is {listed(check_set.order)}"
        raise VerifierError(cause, "put species on the last axis, and name them with species=")
    ensemble = Ensemble(member_times, arrays, BoundChecks(check_set, Layout(width)), chosen)
    found = FileTally(members * length, members)
    rows = rows_per_chunk(chosen, width, chunk_rows)
    if chosen.name == "cpu" and not chosen.accelerators and chunk_rows is None:
        rows *= _CHUNKS_A_JITTED_CALL
    for part in ordered_map(ensemble.check, ensemble.blocks(rows), threads):
        found.absorb(part)
    reporter = Reporter(check_set, length)
    report = reporter.file(PATH, found)
    notes = list(check_set.notes)
    if reporter.unsigned_files:
        notes.append("no sign was checked; give non_negative=")
    seconds = time.perf_counter() - began
    return Report(
        files=(report,),
        checks=tuple(reporter.checks()),
        backend=chosen.name,
        backend_reason=chosen.reason,
        notes=(*notes, *chosen.notes),
        provenance={**provenance(), "device": chosen.device, "threads": threads, "seconds": seconds},
    )


def _numbers(given: Any, name: str) -> Array:
    """A 64-bit JAX array stays on its device. Others go to NumPy, which keeps subnormals when it widens."""
    jax = sys.modules.get("jax")
    if jax and isinstance(given, jax.Array) and given.dtype in (np.float64, np.int64):
        on_device: Array = given
        return on_device
    try:
        array = _from_lists(given, name) if isinstance(given, list | tuple) else np.asarray(given)
    except (TypeError, ValueError) as problem:
        raise VerifierError(f"{name} is not an array ({problem})", "give rows of equal length") from None
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        raise VerifierError(f"{name} has dtype {array.dtype}", "give integers or floats of at most 64 bits")
    if array.dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise VerifierError(f"{name} has a value beyond int64", "an unsigned count may have wrapped below 0")
    if np.ma.is_masked(given):  # a masked value is a missing one
        return np.where(np.ma.getmaskarray(given), np.nan, array)
    return array


def _from_lists(items: Sequence[Any], name: str) -> HostArray:
    """`np.asarray` would drop masks, take True for 1, and round large integers that stand beside a float."""
    parts = [item if type(item) is float else np.asarray(_numbers(item, name)) for item in items]
    array = np.asarray(parts)
    integers = (part for part in parts if isinstance(part, np.ndarray) and part.dtype.kind != "f")
    if array.dtype.kind == "f" and any((abs(part) > 2**53).any() for part in integers):
        raise VerifierError(f"{name} mixes floats with integers that float64 would round", "give one type")
    return array


def _shaped(
    given: dict[str, Array], times: HostArray, backend: Backend
) -> tuple[dict[str, Trajectories], Floats]:
    """The values as (members, times, species), and the times with a members axis too."""
    shapes = {array.shape for array in given.values()}
    if len(shapes) != 1 or len(shape := next(iter(shapes))) not in (2, 3) or 0 in shape:
        found = ", ".join(f"{name} is {array.shape}" for name, array in given.items())
        remedy = "give conc, counts or both as (times, species) or (members, times, species)"
        raise VerifierError(found or "there are no values", remedy)
    if times.shape not in (shape[-2:-1], shape[:-1]):
        raise VerifierError(f"times is {times.shape} for values of {shape}", "give a time for each snapshot")
    kept = {name: backend.keep(array) for name, array in given.items()}
    arrays = {name: array if array.ndim == 3 else np.asarray(array)[None] for name, array in kept.items()}
    return arrays, np.atleast_2d(times).astype(np.float64, copy=False)
