"""Reads a job's first shards while JAX is being imported, which would leave all cores but one idle."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, takewhile

from verifier.checking.shards import Shard
from verifier.results.reader import Reader
from verifier.results.snapshots import Chunk
from verifier.runtime.numpy_backend import host_arithmetic

MOST_BYTES = 192 << 20  # of values that wait for JAX
# The import holds the GIL nearly all the time. The scanner takes files that fit its block without it.
BLOCK_BYTES = 4 << 20


@contextmanager
def reading_ahead(shards: list[Shard], new_reader: Callable[[], Reader], threads: int) -> Iterator[None]:
    """Until the block ends, `threads` read the first shards in order, and leave the result in `chunks`."""
    waiting = deque(takewhile(lambda shard: not shard.is_pipe, shards))  # Ctrl-C cannot reach a pipe here
    lock, stop = threading.Lock(), threading.Event()
    held = 0

    def take() -> Shard | None:
        with lock:
            return waiting.popleft() if waiting and not stop.is_set() else None

    def read() -> None:
        nonlocal held
        reader = new_reader()
        with host_arithmetic():
            while (shard := take()) is not None:
                done, rest = deque[Chunk](), reader.chunks(shard.pieces)
                shard.chunks = chain(_taken_one_by_one(done), rest)
                for chunk in rest:
                    done.append(chunk)
                    with lock:
                        held += chunk.floats.nbytes
                    if held >= MOST_BYTES:
                        stop.set()
                    if stop.is_set():  # the thread that checks this shard reads the rest
                        return

    with ThreadPoolExecutor(threads, "verifier") as pool:
        try:
            readers = [pool.submit(read) for _ in range(min(threads, len(waiting)))]
            yield
        finally:
            stop.set()
    for one in readers:
        one.result()


def _taken_one_by_one(chunks: deque[Chunk]) -> Iterator[Chunk]:
    """Removes each chunk as it yields it, so that its memory can be freed."""
    while chunks:
        yield chunks.popleft()
