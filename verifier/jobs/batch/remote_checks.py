"""Does `ShardChecker`'s work on a cluster. A large file stays on one worker, since its ranges take turns."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from verifier.checking.shard_checks import FileOutcome, ReadingOptions, ShardChecker
from verifier.checking.shards import plan_shards
from verifier.checks.spec import CheckSet
from verifier.results.inputs import InputFile
from verifier.runtime.backend import Backend
from verifier.runtime.cluster import Cluster, worker_threads
from verifier.runtime.stamps import SentFile, as_seen_here, for_workers


@dataclass
class RemoteChecker:
    checks: CheckSet
    sources: dict[int, InputFile]
    choose_backend: Callable[[], Backend]  # called on each worker
    cluster: Cluster
    options: ReadingOptions

    def outcomes(self, advance: Callable[[int], None]) -> Generator[FileOutcome, None, None]:
        shards = (
            for_workers({piece.index: piece.source for piece in shard.pieces})
            for shard in plan_shards(self.sources, self.cluster.threads)
            if shard.pieces[0].start == 0
        )
        start = partial(_CheckingWorker, self.checks, self.choose_backend, self.options)
        with closing(self.cluster.map(start, _CheckingWorker.check, shards)) as results:
            for outcomes in results:
                yield from outcomes
                advance(sum(self.sources[outcome.index].size or 0 for outcome in outcomes))
                if self.options.fail_fast and outcomes[-1].stops:
                    return


class _CheckingWorker:
    def __init__(self, checks: CheckSet, choose: Callable[[], Backend], options: ReadingOptions) -> None:
        self._checks, self._options = checks, options
        self.backend = choose()

    def check(self, files: dict[int, SentFile]) -> list[FileOutcome]:
        threads = worker_threads() if len(files) == 1 else 1
        checker = ShardChecker(self._checks, as_seen_here(files), self.backend, threads, self._options)
        return list(checker.outcomes(lambda size: None))
