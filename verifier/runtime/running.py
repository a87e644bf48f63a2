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


def in_background(results: Generator[Result, None, None]) -> Generator[Result, None, None]:
    """Computes each result in another thread, so that Ctrl-C need not wait for the one that is under way."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1, "verifier")
    is_abandoned = False
    try:
        while (result := pool.submit(next, results, None).result()) is not None:
            yield result
    except KeyboardInterrupt:
        is_abandoned = True
        raise
    finally:
        pool.submit(results.close)
        pool.shutdown(wait=not is_abandoned)


def interruptible(results: Generator[Result, None, None], backend: Backend) -> Generator[Result, None, None]:
    """Lets Ctrl-C interrupt a solver's results. SciPy needs no help, since it runs in the caller's thread."""
    return results if backend.engine == "scipy" else in_background(results)


class FinishedWork:
    """A job's records of earlier work whose inputs have not changed. Without a journal it keeps nothing."""

    def __init__(self, runner: Runner, job: str, stamps: Mapping[str, str | None]) -> None:
        self._runner, self.job, self._stamps = runner, job, stamps
        self.records: dict[int, list[str]] = {}  # the names of each record's inputs, by its number
        self.names: set[str] = set()  # all the inputs that are done
        if runner.journal is None:
            return
        stale = []
        for number, stored in runner.journal.records(job):
            if any(stamps.get(name, stamp) != stamp for name, stamp in stored.items()):
                stale.append(number)
            elif stored.keys() <= stamps.keys() and self.names.isdisjoint(stored):
                self.records[number] = list(stored)
                self.names.update(stored)
        runner.journal.discard(stale)

    def load(self, number: int) -> Any:
        assert self._runner.journal is not None
        makers, value = self._runner.journal.load(self.job, number)
        self._runner.earlier_makers.update(dict.fromkeys(makers))
        return value

    def save(self, names: list[str], value: object) -> None:
        """Keeps a result, unless one of its inputs has no stamp or the workers' versions differ."""
        runner = self._runner
        stamps = {name: stamp for name in names if (stamp := self._stamps.get(name)) is not None}
        are_all_stamped = 0 < len(names) == len(stamps)
        if runner.journal is not None and are_all_stamped and not runner.version_mismatch():
            runner.journal.save(self.job, stamps, (runner.makers(), value))


class Runner(ExitStack):
    """Holds a job's resume state, its cluster and its backend, and closes them when the job ends."""

    def __init__(self, scheduler: str | None, resume: Resume) -> None:
        super().__init__()
        self.cluster: Cluster | None = None
        self.journal: Journal | None = None
        self.backend: Backend | None = None  # set by a job that computes here
        self.earlier_makers: dict[Maker, None] = {}  # of the resumed results, as an ordered set
        self.resumed = 0  # how many files or members an earlier run had done
        self.interrupted = False
        self.callback(self.stop_solving)
        try:
            if resume:
                from verifier.runtime import journal

                path = DEFAULT_STATE if resume is True else os.fspath(resume)
                self.journal = journal.Journal(path)
                self.callback(self.journal.close)
            if scheduler is not None:
                from verifier.runtime import cluster

                self.cluster = cluster.Cluster(scheduler)
                self.callback(self.cluster.close)
        except BaseException:
            self.close()
            raise

    def finished(self, job: object, stamps: Mapping[str, str | None]) -> FinishedWork:
        """The `repr` of `job` must hold all that decides the results, apart from the inputs with stamps."""
        if self.journal is None:
            return FinishedWork(self, "", {})
        import hashlib

        versions = runtime() if self.cluster is None else self.cluster.usual_runtime
        return FinishedWork(self, hashlib.sha256(ascii((job, versions)).encode()).hexdigest(), stamps)

    def first_choice(self, job: object, choice: int) -> int:
        """Gives the choice that the job's first run made, so that later runs cut the work alike."""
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

    def version_mismatch(self) -> str | None:
        return None if self.cluster is None else self.cluster.version_mismatch()

    def makers(self) -> list[Maker]:
        if self.cluster is not None:
            return sorted(set(self.cluster.makers.values()))
        if self.backend is None:
            return []
        from verifier.runtime.cluster import Maker

        return [Maker.of(self.backend)]

    def origin(self) -> tuple[str, str, str]:
        """Names the backend, why it was chosen, and the devices that computed the results."""
        if self.backend is not None and not self.earlier_makers:
            return self.backend.name, self.backend.reason, self.backend.device
        makers = [*self.earlier_makers, *self.makers()]
        if not makers:
            return "none", "nothing was checked", "none"
        devices = sorted({one.device for one in makers} - {"none"})
        named = next((one for one in reversed(makers) if one.device != "none"), makers[-1])
        return named.backend, named.reason, "; ".join(devices) or "none"

    def engine(self) -> dict[str, str]:
        """Names the engines that computed the results, and why, for a report's provenance."""
        makers = [*self.earlier_makers, *self.makers()]
        if not makers:
            return {"engine": "none", "engine_reason": "nothing was solved"}
        engines = "; ".join(sorted({one.engine for one in makers}))
        return {"engine": engines, "engine_reason": makers[-1].engine_reason}
