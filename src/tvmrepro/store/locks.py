"""Locks that the kernel drops when their holder dies, so that none is ever stale."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Callable
from pathlib import Path

from tvmrepro.parallel import check_cancelled


class Lock:
    """A reader-writer lock on `path`, kept beside it so that `path` itself can be deleted."""

    def __init__(self, path: Path) -> None:
        self.subject = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.with_name(f".{path.name}.lock").open("ab")

    def try_acquire(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self._file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def acquire(self, *, shared: bool = False, waiting: Callable[[], None] | None = None) -> Lock:
        while not self.try_acquire(shared=shared):
            if waiting is not None:
                waiting()
                waiting = None
            check_cancelled()
            time.sleep(0.05)
        return self

    def release(self) -> None:
        self._file.close()

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.release()
