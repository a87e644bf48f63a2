"""The batch checks on NumPy or JAX arrays that are already in memory."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from verifier.checks.binding import BoundChecks
from verifier.checks.bundle import load_bundle
from verifier.checks.options import CheckOptions, assemble, normalised, trust_of
from verifier.errors import VerifierError
from verifier.jobs.batch import PathLike
from verifier.jobs.estimate import MOST_CHUNK_ROWS, backend_for_values
from verifier.jobs.evaluate import Segments, check_times, submit_checks
from verifier.jobs.findings import Reporter
from verifier.provenance import provenance
from verifier.report.model import Report
from verifier.runtime.backend import Backend, BackendName, rows_per_chunk
from verifier.runtime.threads import ordered_map, positive_count, thread_count
from verifier.snapshots import Layout, MemberLabel
from verifier.tally import FileTally
from verifier.wording import listed
from verifier_kernels.ops import Array

PATH = "<arrays>"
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
    options = normalised(options)
    trust = trust_of(options)
    check_set = assemble(None if checks is None else load_bundle(checks, trust), options)
    if check_set.bundle.needed_hashes:
        raise VerifierError(
            "arrays do not name the model and the checks that they were made under", "use signed-soft"
        )
    given = {
        name: _numbers(array, name)
        for name, array in (("conc", conc), ("counts", counts))
        if array is not None
    }
    chosen = backend_for_values(backend, sum(array.size for array in given.values()), check_set, threads)
    with chosen.scope():
        arrays, member_times = _shaped(given, np.asarray(_numbers(times, "times")), chosen)
    members, length, width = next(iter(arrays.values())).shape
    if check_set.order is not None and width != len(check_set.order):
        raise VerifierError(
            f"the arrays have {width} species, but the order is {listed(check_set.order)}",
            "put species on the last axis, and name them with species=",
        )
    ensemble = Ensemble(member_times, arrays, BoundChecks(check_set, Layout(width)), chosen)
    found = FileTally(members * length, members)
    rows = rows_per_chunk(chosen, width, chunk_rows)
    if chosen.name == "cpu" and not chosen.accelerators and chunk_rows is None:
        rows *= _CHUNKS_A_JITTED_CALL
    for part in ordered_map(ensemble.check, ensemble.blocks(rows), threads):
        found.absorb(part)
    reporter = Reporter(check_set, length)
    report = reporter.file(PATH, found)
    notes = (
        *check_set.notes,
        *["no sign was checked; give non_negative="] * reporter.unsigned_files,
        *chosen.notes,
    )
    run = {
        **provenance(),
        "device": chosen.device,
        "threads": threads,
        "seconds": time.perf_counter() - began,
    }
    return Report((report,), tuple(reporter.checks()), chosen.name, chosen.reason, notes, run)


@dataclass
class Ensemble:
    times: Array  # (members, times), or (1, times) for all
    arrays: dict[str, Array]  # (members, times, columns)
    checks: BoundChecks
    backend: Backend
    path: str = PATH
    numbers: Array = None  # of the members in a larger ensemble, whose `labels` are given too
    labels: Sequence[MemberLabel] | None = None
    shares: Array = None  # by member; see Segments

    def blocks(self, rows: int) -> list[tuple[range, range]]:
        """Whole members where they fit in `rows`, otherwise stretches of one."""
        members, length, _ = next(iter(self.arrays.values())).shape
        step = 1 << max((rows // length).bit_length() - 1, 0)  # JAX pads the members to a power of two
        return [
            (range(members)[first : first + step], range(length)[start : start + rows])
            for first in range(0, members, step)
            for start in range(0, length, rows)
        ]

    def check(self, block: tuple[range, range]) -> FileTally:
        members, steps = (slice(axis.start, axis.stop) for axis in block)
        tallies = defaultdict[int, FileTally](FileTally)
        times = self.times if len(self.times) == 1 else self.times[members]
        segments = self.segments(*block, times)
        previous = np.full((len(times), len(block[1])), np.nan)
        previous[:, steps.start == 0 :] = times[:, max(steps.start - 1, 0) : steps.stop - 1]
        shape = tuple(map(len, block))
        with self.backend.scope():
            own, before = (np.broadcast_to(array, shape).ravel() for array in (times[:, steps], previous))
            check_times(segments, own, before, "t", tallies)
            for name, array in self.arrays.items():
                batch = self.backend.dense(_widened(array[members, steps]))
                first_sums = {}
                if self.checks.from_first_snapshot:
                    first = _widened(np.asarray(array[members, 0])).T
                    first_sums = {
                        bound.number: bound.sum.sums(first) for bound in self.checks.from_first_snapshot
                    }
                alone = len(self.arrays) == 1
                for finish in submit_checks(segments, batch, name, alone, self.checks, first_sums):
                    finish(tallies)
        return tallies[0]

    def segments(self, members: range, steps: range, times: Array) -> Segments:
        length = len(steps)
        numbers = (
            np.arange(members.start, members.stop)
            if self.numbers is None
            else self.numbers[members.start : members.stop]
        )
        return Segments(
            np.arange(len(members)) * length,
            len(members) * length,
            np.zeros(len(members), np.int64),
            numbers.tolist(),
            members if self.labels is None else [self.labels[number] for number in numbers.tolist()],
            lambda rows: numbers[rows // length] * times.shape[1] + steps.start + rows % length,
            lambda rows: times[rows // length % len(times), steps.start + rows % length],
            lambda _: self.path,
            None if self.shares is None else self.shares[members.start : members.stop],
        )


def _numbers(given: Any, name: str) -> Array:
    """Stays on its device if it is a 64-bit JAX array. Others widen in NumPy, which keeps subnormals."""
    jax = sys.modules.get("jax")
    if jax and isinstance(given, jax.Array) and given.dtype in (np.float64, np.int64):
        return given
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


def _from_lists(items: Sequence[Any], name: str) -> Array:
    """`np.asarray` would drop masks, take True for 1, and round large integers that stand beside a float."""
    parts = [item if type(item) is float else np.asarray(_numbers(item, name)) for item in items]
    array = np.asarray(parts)
    integers = (part for part in parts if isinstance(part, np.ndarray) and part.dtype.kind != "f")
    if array.dtype.kind == "f" and any((abs(part) > 2**53).any() for part in integers):
        raise VerifierError(f"{name} mixes floats with integers that float64 would round", "give one type")
    return array


def _widened(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)
    return array


def _shaped(given: dict[str, Array], times: Array, backend: Backend) -> tuple[dict[str, Array], Array]:
    shapes = {array.shape for array in given.values()}
    if len(shapes) != 1 or len(shape := next(iter(shapes))) not in (2, 3) or 0 in shape:
        found = (
            ", ".join(f"{name} is {array.shape}" for name, array in given.items()) or "there are no values"
        )
        raise VerifierError(
            found, "give conc, counts or both as (times, species) or (members, times, species)"
        )
    if times.shape not in (shape[-2:-1], shape[:-1]):
        raise VerifierError(f"times is {times.shape} for values of {shape}", "give a time for each snapshot")
    given = {name: backend.held(array) for name, array in given.items()}
    arrays = {name: array if array.ndim == 3 else array[None] for name, array in given.items()}
    return arrays, np.atleast_2d(times).astype(np.float64, copy=False)
