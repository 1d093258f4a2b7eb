"""Sharing out the time and the cores, and saying what is going on."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tvmrepro.parallel import parallel_map
from tvmrepro.progress import Board, Notice, Notify, Progress, activity_of
from tvmrepro.units import format_duration

_LEAST_SHARE = 30.0
"""With less, every case would be begun and none finished."""
_WORTH_ANOTHER_TRY = 1.5


@dataclass(frozen=True)
class Turn:
    name: str
    seconds: float
    cores: Callable[[], int]
    notify: Notify


class Schedule:
    def __init__(self, seconds: float, case_seconds: float, jobs: int, notify: Notify) -> None:
        self._ends = time.monotonic() + seconds
        self._case_seconds, self.jobs, self._notify = case_seconds, jobs, notify
        self._spent: dict[str, float] = defaultdict(float)
        self._doing: dict[str, str] = {}
        self._lock = threading.Lock()

    @property
    def left(self) -> float:
        return max(0.0, self._ends - time.monotonic())

    def take_turns(
        self,
        title: str,
        names: Sequence[str],
        work: Callable[[Turn], bool],
        *,
        alone: bool = False,
        capped: bool = True,
    ) -> None:
        """`work` says whether it finished. If not, it has a second turn when more time is spare.

        Each name gets a turn, if only of no time. Unless `capped`, a case's limit does not apply.
        """
        had = dict.fromkeys(names, 0.0)
        finished: set[str] = set()
        unbegun: set[str] = set()
        width = 1 if alone else self.jobs

        def allowed(name: str, waiting: int) -> float:
            left = self.left
            share = max(left * width / waiting, min(_LEAST_SHARE, left / 2))
            own = max(0.0, self._case_seconds - self._spent[name]) if capped else left
            return min(share, left, own)

        def cores() -> int:
            """The last few cases get those that the others have left."""
            return max(1, self.jobs // max(1, min(width, len(unbegun) + len(self._doing))))

        def take(place: tuple[str, int]) -> None:
            name, waiting = place
            seconds, started = allowed(name, waiting), time.monotonic()
            with self._lock:
                unbegun.discard(name)
                self._doing[name] = "Starting"

            def tell(text: str) -> None:
                self._tell(name, text, f"{title}: {len(finished)} of {len(names)} done")

            try:
                if work(Turn(name, seconds, cores, tell)):
                    finished.add(name)
            finally:
                with self._lock:
                    del self._doing[name]
            had[name] = seconds
            self._spent[name] += time.monotonic() - started

        pending = list(names)
        while pending:
            unbegun.update(pending)
            parallel_map(take, [(x, len(pending) - i) for i, x in enumerate(pending)], width)
            cut = [name for name in pending if name not in finished]
            pending = [x for x in cut if allowed(x, len(cut)) > had[x] * _WORTH_ANOTHER_TRY + 1]

    def _tell(self, name: str, text: str, count: str) -> None:
        with self._lock:
            if name not in self._doing:  # Its turn is over, and it has been left behind.
                return
            if isinstance(text, Notice):
                self._notify(Notice(f"{name}: {text}"))
                return
            self._doing[name] = text
            # A log gets one line for "Reducing: 9 lines" and all its successors.
            activity = activity_of(text).partition(":")[0] if isinstance(text, Progress) else text
            board = Board(f"{name}: {activity}", count)
            lines = (f"  {each}: {doing}" for each, doing in self._doing.items())
            board.lines = (f"{count}, {format_duration(self.left)} left", *lines)
            self._notify(board)
