"""Limits on time, memory and disk, and the one place that enforces them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import psutil

    from tvmrepro.process.quota import Quota

POLL_SECONDS = 0.05
# A longer gap between two looks means that tvmrepro was suspended, or the machine asleep.
_LONGEST_TICK = 1.0
# Listing a process's descendants reads all of /proc.
_CENSUS_SECONDS = 0.5

Limit = Literal["timeout", "memory", "disk", "processes"]


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    memory: int | None = None
    """Resident bytes, over the process and all that it starts."""
    disk: Quota | None = None


class Watch:
    """Looks at one process and its descendants. Time passes only while somebody is looking."""

    def __init__(
        self, find: Callable[[], int | None], limits: Limits, unmeasured: float = 0
    ) -> None:
        """`find` gives its id. Its memory is not looked at for the first `unmeasured` seconds."""
        self._unmeasured = unmeasured
        self._find = find
        self._limits = limits
        self._looked = time.monotonic()
        self._counted = 0.0
        self._family: list[psutil.Process] = []
        self._next_census = 0.0
        self.limit: Limit | None = None

    @property
    def seconds(self) -> float:
        return self._counted + min(time.monotonic() - self._looked, _LONGEST_TICK)

    def newly_exceeded(self) -> bool:
        """Call it every `POLL_SECONDS`, or more often. It is true once."""
        if time.monotonic() - self._looked < POLL_SECONDS:
            return False
        self._counted, self._looked = self.seconds, time.monotonic()
        if self.limit is not None:
            return False
        seconds, memory = self._limits.seconds, self._limits.memory
        if seconds is not None and self._counted > seconds:
            self.limit = "timeout"
        elif (disk := self._limits.disk) and disk.is_exceeded(each.pid for each in self._family):
            self.limit = "disk"
        elif memory is not None and self._counted >= self._unmeasured:
            over = all(self._resident(exact) > memory for exact in (False, True))
            self.limit = "memory" if over else None
        return self.limit is not None

    def _resident(self, exact: bool) -> int:
        """Unless `exact`, which is slow, pages that forks share are counted once for each."""
        import psutil

        if exact or self._counted >= self._next_census:
            self._next_census = self._counted + min(self._counted, _CENSUS_SECONDS)
            with suppress(psutil.Error):
                if (pid := self._find()) is not None:
                    root = psutil.Process(pid)
                    self._family = [root, *root.children(recursive=True)]
        total = 0
        for process in self._family:
            with suppress(psutil.Error):
                size = process.memory_info().rss
                with suppress(psutil.AccessDenied):  # A process can keep the details to itself.
                    size = getattr(process.memory_full_info(), "pss", size) if exact else size
                total += size
        return total


def machine_memory() -> int:
    """Physical memory, or the container's share of it."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
    return total
