"""Threads that stop, and clean up, when the caller is interrupted."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_cancelled() -> None:
    """Called from loops that wait: only the main thread hears Ctrl-C by itself."""
    if any(event.is_set() for event in getattr(_local, "cancelled", ())):
        raise KeyboardInterrupt


@contextmanager
def background(work: Callable[[], object]) -> Iterator[threading.Thread]:
    """`work` beside the block. When the block ends, it is cancelled and waited for."""
    cancelled = threading.Event()

    def run() -> None:
        _local.cancelled = (cancelled,)
        with suppress(KeyboardInterrupt):
            work()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield thread
    finally:
        cancelled.set()
        thread.join()


def parallel_map(work: Callable[[T], R], items: Sequence[T], jobs: int) -> list[R]:
    """`work` on each item. The first exception cancels the rest, and waits for them to end."""
    if jobs <= 1 or len(items) <= 1:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor, as_completed

    cancelled = threading.Event()
    events = (*getattr(_local, "cancelled", ()), cancelled)
    with ThreadPoolExecutor(
        jobs, initializer=setattr, initargs=(_local, "cancelled", events)
    ) as pool:
        try:
            futures = [pool.submit(work, item) for item in items]
            for future in as_completed(futures):
                future.result()
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
    return [future.result() for future in futures]
