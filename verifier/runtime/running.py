"""What long jobs share: where their shards run, which are done already, and how they end when cut short."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from verifier.base.provenance import runtime

if TYPE_CHECKING:
    from verifier.runtime.backend import Backend
    from verifier.runtime.cluster import Cluster, Maker
    from verifier.runtime.journal import Journal

Resume: TypeAlias = bool | str | os.PathLike[str]
Result = TypeVar("Result")

DEFAULT_STATE = ".verifier-resume"


def abandonable(results: Generator[Result, None, None]) -> Generator[Result, None, None]:
    """Ctrl-C does not wait for the next one. That ends in the background, or when it is stopped."""
    from concurrent.futures import ThreadPoolExecutor

    pool, is_abandoned = ThreadPoolExecutor(1, "verifier"), False
    try:
        while (result := pool.submit(next, results, None).result()) is not None:
            yield result
    except KeyboardInterrupt:
        is_abandoned = True
        raise
    finally:
        pool.submit(results.close)
        pool.shutdown(wait=not is_abandoned)


def hearing_ctrl_c(results: Generator[Result, None, None], backend: Backend) -> Generator[Result, None, None]:
    """SciPy hears it by itself, in the caller's thread."""
    return results if backend.engine == "scipy" else abandonable(results)


class Finished:
    """The records of one job that still hold. With no journal there are none, and none are kept."""

    def __init__(self, runner: Runner, job: str, stamps: Mapping[str, str | None]) -> None:
        self._runner, self.job, self._stamps = runner, job, stamps
        self.records: dict[int, list[str]] = {}  # each with the names of its inputs
        self.names: set[str] = set()
        if runner.journal is None:
            return
        stale = []
        for number, then in runner.journal.records(job):
            if any(stamps.get(name, stamp) != stamp for name, stamp in then.items()):
                stale.append(number)
            elif then.keys() <= stamps.keys() and self.names.isdisjoint(then):
                self.records[number] = list(then)
                self.names.update(then)
        runner.journal.discard(stale)

    def load(self, number: int) -> Any:
        assert self._runner.journal is not None
        makers, value = self._runner.journal.load(self.job, number)
        self._runner.earlier_makers.update(dict.fromkeys(makers))
        return value

    def save(self, names: list[str], value: object) -> None:
        runner = self._runner
        stamps = {name: stamp for name in names if (stamp := self._stamps.get(name)) is not None}
        if runner.journal is not None and names and len(stamps) == len(names) and not runner.skew():
            runner.journal.save(self.job, stamps, (runner.makers(), value))


class Runner(ExitStack):
    def __init__(self, scheduler: str | None, resume: Resume) -> None:
        super().__init__()
        self.cluster: Cluster | None = None
        self.journal: Journal | None = None
        self.backend: Backend | None = None  # set by a job that computes here
        self.earlier_makers: dict[Maker, None] = {}
        self.resumed = 0  # files or members
        self.interrupted = False
        self.callback(self.stop_solving)
        try:
            if resume:
                from verifier.runtime import journal

                self.journal = journal.Journal(DEFAULT_STATE if resume is True else os.fspath(resume))
                self.callback(self.journal.close)
            if scheduler is not None:
                from verifier.runtime import cluster

                self.cluster = cluster.Cluster(scheduler)
                self.callback(self.cluster.close)
        except BaseException:
            self.close()
            raise

    def finished(self, job: object, stamps: Mapping[str, str | None]) -> Finished:
        """The text of `job` holds all that decides the results, apart from the inputs that have stamps."""
        if self.journal is None:
            return Finished(self, "", {})
        import hashlib

        computing = runtime() if self.cluster is None else self.cluster.usual_runtime
        return Finished(self, hashlib.sha256(ascii((job, computing)).encode()).hexdigest(), stamps)

    def settled(self, job: object, choice: int) -> int:
        """The choice that the job's first run made, so that later ones cut the work alike."""
        finished = self.finished((job, "choice"), {"choice": ""})
        if finished.records:
            assert self.journal is not None
            return int(self.journal.load(finished.job, *finished.records)[1])
        finished.save(["choice"], choice)
        return choice

    def stop_solving(self) -> None:
        if self.backend is not None:
            self.backend.stop()

    def commit(self) -> None:
        if self.journal is not None:
            self.journal.commit()

    @contextmanager
    def until_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True

    def skew(self) -> str | None:
        return None if self.cluster is None else self.cluster.skew()

    def makers(self) -> list[Maker]:
        if self.cluster is not None:
            return sorted(set(self.cluster.makers.values()))
        from verifier.runtime.cluster import Maker

        return [] if self.backend is None else [Maker.of(self.backend)]

    def origin(self) -> tuple[str, str, str]:
        """The backend, why it was chosen, and the devices that computed the results."""
        if self.backend is not None and not self.earlier_makers:
            return self.backend.name, self.backend.reason, self.backend.device
        makers = [*self.earlier_makers, *self.makers()]
        if not makers:
            return "none", "nothing was checked", "none"
        devices = sorted({one.device for one in makers} - {"none"})
        named = next((one for one in reversed(makers) if one.device != "none"), makers[-1])
        return named.backend, named.reason, "; ".join(devices) or "none"

    def engine(self) -> dict[str, str]:
        """For the provenance of a job that solves: the engines that computed the results, and why."""
        makers = [*self.earlier_makers, *self.makers()]
        return {
            "engine": "; ".join(sorted({one.engine for one in makers})) or "none",
            "engine_reason": makers[-1].engine_reason if makers else "nothing was solved",
        }
