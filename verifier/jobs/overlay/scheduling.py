"""Cuts an overlay into shards, and gets each from the resume state, from threads or from a cluster."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from verifier.jobs.overlay.model_references import ModelReferences
from verifier.jobs.overlay.plan import Plan
from verifier.jobs.overlay.reference_files import ReferenceFiles
from verifier.jobs.overlay.shard_audit import AuditedFile, AuditedShard, ShardAuditor
from verifier.results.inputs import InputFile
from verifier.runtime.cluster import worker_threads
from verifier.runtime.running import Runner, abandonable
from verifier.runtime.stamps import Sent, as_seen_here, for_workers, names, stamp
from verifier.runtime.threads import ordered_map

_FILES_A_SHARD, _BYTES_A_SHARD = 512, 32 << 20  # a whole number of solver calls


def audited_shards(
    plan: Plan, sources: list[InputFile], runner: Runner, threads: int
) -> Generator[AuditedShard, None, None]:
    """Between them they have each source once."""
    if runner.journal is None:
        yield from _computed(plan, dict(enumerate(sources)), runner, threads)
        return
    name_of = names(sources)
    index_of = {name: index for index, name in enumerate(name_of)}
    finished = runner.finished(plan.deciding(), dict(zip(name_of, _stamps(plan, sources), strict=True)))
    for number, own in reversed(finished.records.items()):
        shard = finished.load(number)
        runner.resumed += len(own)
        yield replace(shard, files=dict(zip(map(index_of.get, own), shard.files.values(), strict=True)))
    rest = {index: source for index, source in enumerate(sources) if name_of[index] not in finished.names}
    with closing(_computed(plan, rest, runner, threads)) as shards:
        for shard in shards if rest else ():
            kept = {index: file for index, file in shard.files.items() if file.shares or not _has_error(file)}
            finished.save([name_of[index] for index in kept], replace(shard, files=kept))
            runner.commit()
            yield shard


def _has_error(file: AuditedFile) -> bool:
    """Its cause may be mended. If nothing of the file was compared, it left no trace in the tallies."""
    return file.error is not None or any(finding.severity == "error" for finding in file.findings)


def _stamps(plan: Plan, sources: list[InputFile]) -> Iterator[str | None]:
    """Each covers the file's reference too, or what finds its settings."""
    files = plan.references
    if not isinstance(files, ReferenceFiles):
        for source in sources:
            yield (own := stamp(source)) and f"{own} {files.settings.place_of(source.path)}"
        return
    theirs = {number: stamp(source) for number, source in files.sources.items()}
    for source in sources:
        own, number = stamp(source), files.number_for(source)
        if own and isinstance(number, int) and theirs[number]:
            yield f"{own} {theirs[number]} {files.sources[number].path}"
        else:
            yield None


def _computed(
    plan: Plan, sources: Mapping[int, InputFile], runner: Runner, threads: int
) -> Generator[AuditedShard, None, None]:
    if (cluster := runner.cluster) is not None:
        files = plan.references
        sent = for_workers(files.sources) if isinstance(files, ReferenceFiles) else None
        remote = map(for_workers, _shards(plan, sources, cluster.threads))
        yield from cluster.map(partial(plan.start, cluster.threads, sent), _audit_on_worker, remote)
        return
    auditor = plan.start(threads)
    runner.backend, threads = auditor.backend, 1 if auditor.is_serial else threads
    if isinstance(auditor.references, ModelReferences):
        runner.callback(auditor.references.stop)
    shards = list(_shards(plan, sources, threads))
    audit = partial(auditor.audit, threads=max(1, threads // len(shards)))
    results = ordered_map(audit, shards, threads, may_block=_has_pipe)
    hears_ctrl_c = auditor.backend.engine == "scipy" and min(threads, len(shards)) == 1
    yield from results if hears_ctrl_c or _has_pipe(sources) else abandonable(results)


def _has_pipe(sources: Mapping[int, InputFile]) -> bool:
    return any(one.size is None and one.error is None for one in sources.values())


def _audit_on_worker(auditor: ShardAuditor, files: dict[int, Sent]) -> AuditedShard:
    return auditor.audit(as_seen_here(files), 1 if auditor.is_serial else worker_threads())


def _shards(plan: Plan, sources: Mapping[int, InputFile], threads: int) -> Iterator[dict[int, InputFile]]:
    """A shard's references are in memory with it, and may be far denser than its runs."""
    reference = plan.references.bytes_a_run if isinstance(plan.references, ReferenceFiles) else 0
    most = min(_FILES_A_SHARD, -(-len(sources) // threads))
    shard: dict[int, InputFile] = {}
    size = 0
    for index, source in sources.items():
        shard[index], size = source, size + max(source.size or 0, reference)
        if len(shard) == most or size >= _BYTES_A_SHARD:
            yield shard
            shard, size = {}, 0
    yield from [shard] * bool(shard)
