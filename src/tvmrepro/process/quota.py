"""How much disk a confined command has filled since it started."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_COUNT_SECONDS = 1.0
_LEAST_BYTES = 4096
"""An empty file takes an inode, and those run out too."""


class Quota:
    def __init__(self, most: int, folders: Iterable[Path]) -> None:
        self._most, self._folders = most, list(map(str, folders))
        self._started, self._counted = time.time() - 0.05, time.monotonic()
        self._used_at_start = self._used()

    def is_exceeded(self, pids: Iterable[int] = ()) -> bool:
        """Counting is slow, so it is done only now and then, or when the disk has filled enough."""
        filled = self._used() - self._used_at_start
        if filled <= self._most and time.monotonic() - self._counted < _COUNT_SECONDS:
            return False
        self._counted = time.monotonic()
        try:
            files = {about.st_ino: about for about in (*self._files(), *_deleted_but_open(pids))}
        except OSError:  # It has closed a folder to us, or made one too deep.
            return filled > self._most
        new = (about for about in files.values() if about.st_ctime >= self._started)
        return sum(max(about.st_blocks * 512, _LEAST_BYTES) for about in new) > self._most

    def _used(self) -> int:
        return shutil.disk_usage(self._folders[0]).used

    def _files(self) -> Iterator[os.stat_result]:
        pending = list(self._folders)
        while pending:
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                os.scandir(pending.pop()) as found,
            ):
                for entry in found:
                    with suppress(FileNotFoundError):
                        yield entry.stat(follow_symlinks=False)
                        pending += [entry.path] * entry.is_dir(follow_symlinks=False)


def _deleted_but_open(pids: Iterable[int]) -> Iterator[os.stat_result]:
    for pid in pids:
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for each in descriptors:
                with suppress(OSError):
                    if (about := each.stat()).st_nlink == 0:
                        yield about
