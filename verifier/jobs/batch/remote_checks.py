"""`ShardChecker`'s work on a cluster. A large file stays on one worker, since its ranges take turns."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from verifier.checking.shard_checks import FileOutcome, ShardChecker
from verifier.checking.shards import plan_shards
from verifier.checks.spec import CheckSet
from verifier.results.inputs import InputFile
from verifier.runtime.backend import Backend
from verifier.runtime.cluster import Cluster, worker_threads
from verifier.runtime.stamps import Sent, as_seen_here, for_workers


@dataclass
class RemoteChecker:
    checks: CheckSet
    sources: dict[int, InputFile]
    choose_backend: Callable[[], Backend]  # called on each worker
    cluster: Cluster
    chunk_rows: int | None
    fail_fast: bool
    time_name: str | None

    def outcomes(self, advance: Callable[[int], None]) -> Generator[FileOutcome, None, None]:
        shards = (
            for_workers({piece.index: piece.source for piece in shard.pieces})
            for shard in plan_shards(self.sources, self.cluster.threads)
            if shard.pieces[0].start == 0
        )
        start = partial(
            _Worker, self.checks, self.choose_backend, self.chunk_rows, self.fail_fast, self.time_name
        )
        with closing(self.cluster.map(start, _Worker.check, shards)) as results:
            for outcomes in results:
                yield from outcomes
                advance(sum(self.sources[outcome.index].size or 0 for outcome in outcomes))
                if self.fail_fast and outcomes[-1].stops:
                    return


class _Worker:
    def __init__(
        self,
        checks: CheckSet,
        choose_backend: Callable[[], Backend],
        chunk_rows: int | None,
        fail_fast: bool,
        time_name: str | None,
    ) -> None:
        self._checks, self._options = checks, (chunk_rows, fail_fast, time_name)
        self.backend = choose_backend()

    def check(self, files: dict[int, Sent]) -> list[FileOutcome]:
        threads = worker_threads() if len(files) == 1 else 1
        checker = ShardChecker(self._checks, as_seen_here(files), self.backend, threads, *self._options)
        return list(checker.outcomes(lambda size: None))
