"""The root folder of a sandbox, which all the forks in it share."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tvmrepro.process.scratch import remove_left


class Disturbed(Exception):
    """A fork may have seen what another wrote. Run it again: from now on they take turns."""


class Spoiled(Exception):
    """A fork has made a change that cannot be taken back."""


class SharedRoot:
    """Few scripts write there, so forks run together until one does."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._at_start: dict[Path, tuple[int, int]] = {}
        self._in_turns = False
        self._running = 0
        self._changed = threading.Condition()

    def note_start(self) -> None:
        self._at_start = self._state()

    @contextmanager
    def untouched(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not (self._in_turns and self._running))
            if alone := self._in_turns:
                self._restore()
            self._running += 1
        try:
            yield
            with self._changed:
                if not alone and self._state() != self._at_start:
                    self._in_turns = True
                    raise Disturbed
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def _restore(self) -> None:
        for path in self._state().keys() - self._at_start.keys():
            if path.parent in self._at_start:
                remove_left(path)
        now, then = (
            {path: (mode, 0 if stat.S_ISDIR(mode) else time) for path, (mode, time) in each.items()}
            for each in (self._state(), self._at_start)
        )
        if now != then:
            raise Spoiled

    def _state(self) -> dict[Path, tuple[int, int]]:
        found = {}
        with suppress(RecursionError):
            for top, folders, files in os.walk(self.folder):
                for path in (Path(top, name) for name in (".", *folders, *files)):
                    with suppress(OSError):
                        about = path.lstat()
                        semaphores = path == self.folder / "dev/shm"  # They come and go.
                        found[path] = (about.st_mode, 0 if semaphores else about.st_ctime_ns)
        return found
