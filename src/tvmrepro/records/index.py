"""The stored runs of one script, for a process that asks about many scripts in turn."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from tvmrepro.errors import StoreError
from tvmrepro.records import runs
from tvmrepro.records.runs import Run
from tvmrepro.store import home


class _ScriptIndex:
    """A record never changes its script, so each is read once to learn which that is."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._placed: set[str] = set()
        self._ids: dict[str, list[str]] = defaultdict(list)

    def runs_of(self, script_hash: str, damaged: Callable[[StoreError], None]) -> list[Run]:
        with self._lock, suppress(FileNotFoundError, NotADirectoryError):
            for run_id in set(os.listdir(self._folder)) - self._placed:
                if run := self._read(run_id, damaged):
                    self._placed.add(run_id)
                    self._ids[run.script_hash].append(run_id)
        ids = sorted(self._ids.get(script_hash, ()), reverse=True)
        return [run for run_id in ids if (run := self._read(run_id, damaged))]

    def _read(self, run_id: str, damaged: Callable[[StoreError], None]) -> Run | None:
        path = self._folder / run_id / "run.json"
        try:
            # Without that file, it is still being written or has been deleted.
            return runs.read(run_id) if path.exists() else None
        except StoreError as error:
            damaged(error)
            return None


_index_at = cache(_ScriptIndex)


def runs_of(script_hash: str, damaged: Callable[[StoreError], None] = lambda _: None) -> list[Run]:
    """Newest first. Records that cannot be read go to `damaged`, whatever their script."""
    return _index_at(home.data() / "runs").runs_of(script_hash, damaged)
