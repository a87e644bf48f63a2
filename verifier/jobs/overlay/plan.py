"""An overlay's settings as plain data, from which this machine or a worker sets up the audit."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

from verifier.checking.estimate import backend_for_files
from verifier.checking.shard_checks import expectation
from verifier.checks.spec import CheckSet
from verifier.compare.member_settings import MemberSettings
from verifier.compare.rules import Rules
from verifier.compare.runs import RunReader
from verifier.jobs.overlay.file_references import FileReferences
from verifier.jobs.overlay.model_references import ModelReferences
from verifier.jobs.overlay.reference_files import ReferenceFiles
from verifier.jobs.overlay.shard_audit import ShardAuditor
from verifier.results.snapshot_line import every_name
from verifier.runtime.numpy_backend import NumpyBackend
from verifier.runtime.stamps import Sent, as_seen_here
from verifier.solving.engine_choice import backend_for_solves
from verifier.solving.ensemble import SolverOptions
from verifier.solving.model_identity import PortableModel, identity

_BYTES_A_MEMBER = 1 << 14  # to guess how many members a large file holds


@dataclass(frozen=True)
class Solves:
    model: PortableModel
    settings: MemberSettings
    t_start: float | None


@dataclass(frozen=True)
class Plan:
    checks: CheckSet
    species: tuple[str, ...] | None  # as the user gave them
    time_name: str | None
    rules: Rules
    references: ReferenceFiles | Solves
    options: SolverOptions
    files: int
    size: int  # of them all, in bytes

    def deciding(self) -> object:
        """All that decides a file's result, apart from that file and its reference file."""
        options = sorted(item for item in self.options.items() if item[0] != "threads")
        common = "overlay", self.checks, self.species, self.time_name, self.rules, options
        if isinstance(solves := self.references, Solves):
            return common, identity(solves.model.model), solves.settings.deciding(), solves.t_start
        return common

    def start(self, threads: int, references_sent: dict[int, Sent] | None = None) -> ShardAuditor:
        checks, rules, asked = self.checks, self.rules, self.options.get("backend", "auto")
        expected = replace(expectation(checks, self.time_name), species=self.species)
        if rules.bitwise:
            expected = replace(expected, is_summed=every_name)
        if isinstance(source := self.references, ReferenceFiles):
            if references_sent is not None:
                source = copy(source)
                source.sources = as_seen_here(references_sent)
            backend = backend_for_files(asked, self.size, [checks], threads)
            unstamped = replace(expected, model_hash=None, digest=None, needed_hashes=())
            reader = RunReader(replace(checks, checks=checks.checks[:2]), unstamped, NumpyBackend(""))
            with backend.scope():
                references = FileReferences(source, reader, rules)
            return ShardAuditor(RunReader(checks, expected, backend), references, rules, backend, backend)
        model = source.model.model
        is_large = self.size > self.files * 16 * _BYTES_A_MEMBER
        count = self.size // _BYTES_A_MEMBER if is_large else self.files
        backend = backend_for_solves(asked, self.options.get("engine", "auto"), model, 2 * count, threads)
        comparer = NumpyBackend("") if asked == "auto" and not backend.accelerators else backend
        order = expected.order or tuple(one.name for one in model.species) or model.default_outputs
        expected = replace(
            expected, order=order, model_hash=expected.model_hash or model.hash, wants_params=True
        )
        solves = ModelReferences(model, source.settings, source.t_start, rules, self.options, count, backend)
        reader = RunReader(replace(checks, order=order), expected, comparer)
        return ShardAuditor(reader, solves, rules, comparer, backend)
