"""Threads that stop, and clean up, when the caller is interrupted."""

from __future__ import annotations

import importlib
import math
import os
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()
_wanted: set[str] = set()

# Before Python 3.12, a second thread can see sysconfig's table while the first is filling it.
sysconfig.get_config_vars()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class TimeIsUp(KeyboardInterrupt):
    """A `deadline` has passed. It unwinds as Ctrl-C does, so nothing takes it for a verdict."""


def check_cancelled() -> None:
    """Called from loops that wait: only the main thread hears Ctrl-C by itself."""
    if any(event.is_set() for event in getattr(_local, "cancelled", ())):
        raise KeyboardInterrupt
    if seconds_left() <= 0:
        raise TimeIsUp


def seconds_left() -> float:
    """Until the nearest `deadline`."""
    return float(getattr(_local, "ends", math.inf)) - time.monotonic()


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """After so long, whatever waits in the block, or in its `parallel_map`, raises `TimeIsUp`."""
    outer = getattr(_local, "ends", math.inf)
    _local.ends = min(outer, time.monotonic() + seconds)
    try:
        yield
    finally:
        _local.ends = outer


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


def import_meanwhile(module: str) -> None:
    """Have what is needed after a run loaded while TVM loads, and not before the run starts."""
    if module not in sys.modules:
        _wanted.add(module)


def import_wanted() -> None:
    """For a thread that has nothing to do but wait for a process."""
    with suppress(KeyError):
        importlib.import_module(_wanted.pop())


def unless_cancelled(work: Callable[[], R], grace: float = 0.0) -> R:
    """For `work` that may not stop when it is told to. After `grace` seconds it is left behind.

    It hears of Ctrl-C, and not of the caller's `deadline`.
    """
    from concurrent.futures import Future, wait

    future: Future[R] = Future()
    cancelled = threading.Event()

    def run() -> None:
        _local.cancelled = (cancelled,)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not wait([future], timeout=0.25).done:
            check_cancelled()
    except KeyboardInterrupt:
        cancelled.set()
        wait([future], timeout=grace)
        raise
    return future.result()


def parallel_map(work: Callable[[T], R], items: Sequence[T], jobs: int) -> list[R]:
    """`work` on each item. The first exception cancels the rest, and waits for them to end."""
    if jobs <= 1 or len(items) <= 1:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor, as_completed

    cancelled = threading.Event()
    inherited = vars(_local) | {"cancelled": (*getattr(_local, "cancelled", ()), cancelled)}
    with ThreadPoolExecutor(jobs, initializer=lambda: vars(_local).update(inherited)) as pool:
        try:
            futures = [pool.submit(work, item) for item in items]
            for future in as_completed(futures):
                future.result()
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
    return [future.result() for future in futures]
