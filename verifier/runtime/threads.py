"""Spreads work over threads. Results come in order, and few of them wait in memory."""

from __future__ import annotations

import numbers
import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TypeVar

from verifier.base.errors import VerifierError
from verifier.base.wording import quoted

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_DEFAULT_THREADS = 16  # beyond that the interpreter's lock is the limit, and each thread holds buffers


def thread_count(asked: int | None) -> int:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):  # the process may be confined to some of them
        cores = len(os.sched_getaffinity(0))
    return positive_count(asked, "--threads", 1024) or min(cores, _MOST_DEFAULT_THREADS)


def positive_count(asked: object, flag: str, most: int) -> int | None:
    if asked is None:
        return None
    if not isinstance(asked, numbers.Integral) or not 1 <= int(asked) <= most:
        raise VerifierError(f"{flag} is {quoted(asked)}", f"give a whole number from 1 to {most:,}")
    return int(asked)


def ordered_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    *,
    may_block: Callable[[Item], bool] = lambda item: False,
    on_exit: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Yields `work(item)` for each item. Items start in order, so one may safely wait for an earlier one.

    An item that may block runs in the calling thread, where Ctrl-C reaches it. `on_exit` tells running items
    to stop before they are waited for.
    """
    if threads == 1 or len(items) == 1:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads, "verifier")
    waiting: deque[Callable[[], Result]] = deque()
    try:
        for item in items:
            if may_block(item):
                waiting.append(partial(work, item))
            else:
                waiting.append(pool.submit(work, item).result)
            if len(waiting) > 4 * threads:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)
