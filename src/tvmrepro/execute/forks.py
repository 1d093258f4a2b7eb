"""Executions that skip `import tvm`, as forks of a process that has done it already."""

from __future__ import annotations

import itertools
import json
import math
import os
import queue
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from tvmrepro.errors import TvmreproError
from tvmrepro.execute import execution
from tvmrepro.execute.case import Case
from tvmrepro.execute.guard import Guard, Kind, with_best_guard
from tvmrepro.execute.shared_root import Disturbed, SharedRoot, Spoiled
from tvmrepro.execute.tests import Execution, TestEvent, execute_all
from tvmrepro.guest.forks import MARK
from tvmrepro.parallel import background, check_cancelled
from tvmrepro.process.launcher import Finished
from tvmrepro.process.limits import POLL_SECONDS, Limits, Watch, machine_memory
from tvmrepro.process.scratch import open_left, read_left, remove, remove_left, scratch_folder
from tvmrepro.verdict.model import Outcome

DIRTY_HEAP = {"MALLOC_PERTURB_": "128"}
"""For a server. glibc then fills new memory with what is huge or NaN in every type, so that a
result which was never written is not right by luck."""
_NEWS = re.compile(rf"{MARK} (?:ready|started|ended) (\d{{1,9}}) (-?\d{{1,9}})".encode())
_IMPORT = re.compile(
    r"(?m)^[ \t]*(?:import|from)[ \t]+((?:tvm|tvm_ffi|numpy|pytest)\b[\w.]*)(?: import ([\w, ]+))?"
)
# Most forks end sooner, and finding one's processes would cost a fifth of what it does.
_UNMEASURED_SECONDS = 0.25
_START_SECONDS = 120
_KILL_SECONDS = 20
_LOG_BYTES = 256 * 1024
_MAX_LOG_BYTES = 64 * 2**20


class _NeedsFreshProcess(Exception):
    pass


class _ServerLost(_NeedsFreshProcess):
    pass


class Forks:
    """Several threads may execute at once. Should the server die, fresh processes take over."""

    def __init__(self, case: Case, outer: Path, scratch: Path) -> None:
        """A confined script can change all of `scratch` at any time, and no more of `outer`."""
        self._case = case
        self._outer, self._scratch = outer, scratch
        self._find_server: Callable[[], int | None] = lambda: None
        self._numbers = itertools.count()
        self._news: dict[int, queue.SimpleQueue[int]] = {}
        self._unread = b""
        self._lost, self._ready = threading.Event(), threading.Event()
        self._root = SharedRoot(outer / "root")
        self.shared = scratch / "shared"
        """What `new_path` names. A case must be `sharing` it."""
        self.shared.mkdir()
        os.mkfifo(scratch / "orders", 0o600)
        self._orders = os.open(scratch / "orders", os.O_RDWR | os.O_NONBLOCK)

    def new_path(self) -> Path:
        """A name that is free, and is deleted with the server."""
        return self.shared / str(next(self._numbers))

    def execute(self, case: Case, extra: Mapping[str, Any] | None = None) -> Execution:
        """A case that needs other mounts than the server has gets a fresh process."""

        def attempt(kind: Kind, more: dict[str, Any]) -> tuple[Outcome, list[TestEvent]]:
            self._wait_for_server()
            try:
                with self._root.untouched() if case.confined else nullcontext():
                    return self._fork(case, kind, {**(extra or {}), **more})
            except Disturbed:
                return attempt(kind, more)
            except Spoiled:
                self._lost.set()
                raise _ServerLost from None

        other_mounts = case.writes_through or (case.confined and case.hidden)
        if set(case.shared) <= {self.shared} and not other_mounts:
            with suppress(_NeedsFreshProcess):
                ended = execute_all(
                    case, lambda more: with_best_guard(case, partial(attempt, more=more))
                )
                return replace(ended, forked=True)
        return execution.execute(case, extra)

    def _wait_for_server(self) -> None:
        patience = time.monotonic() + _START_SECONDS
        self._go_on(patience)
        while not self._ready.wait(POLL_SECONDS):
            self._go_on(patience)

    def _fork(
        self, case: Case, kind: Kind, extra: Mapping[str, Any]
    ) -> tuple[Outcome, list[TestEvent]]:
        folder = self._scratch / str(next(self._numbers))
        try:
            with Guard(case, kind, folder) as guard:
                self._stage(case, guard, extra)
                ended = execution.collect(case, guard, self._supervise(folder, case.limits))
            if ended[0].wants_nvrtc:
                raise _NeedsFreshProcess
            return ended
        finally:
            (remove_left if case.confined else remove)(folder)

    def _stage(self, case: Case, guard: Guard, extra: Mapping[str, Any]) -> None:
        folder = guard.scratch
        aside = self._outer / folder.name if case.confined else folder
        for name in ("work", "tmp"):
            (aside / name).mkdir(parents=True)
        request = {**execution.stage(case, guard, aside), **extra}
        (aside / "request.json").write_text(json.dumps(request))
        try:
            aside.rename(folder)
        except OSError:  # An earlier script has taken the name.
            self._lost.set()

    def serve(self, preloads: Sequence[str] = ()) -> None:
        case, scratch = self._case, self._scratch
        request = {
            "orders": str(scratch / "orders"),
            "imports": [*case.subject.preloads, *preloads, *_imports(case.source)],
        }
        try:
            # The fresh process that takes over will raise these where they can be seen.
            with suppress(OSError, TvmreproError):
                root, plain = self._root.folder, replace(case, writable=())
                command = execution.script_command(plain, "forks", request, scratch, root)
                if case.confined:  # A process that leaves its fork escapes that fork's limit.
                    most = max(case.limits.memory or 0, machine_memory() * 3 // 4)
                    command = replace(command, limits=Limits(memory=most))
                execution.launcher_of(case)(
                    replace(
                        command,
                        scratch=self._outer,
                        on_output=self._hear,
                        on_start=self._note_start,
                    )
                )
        finally:
            self._lost.set()

    def close(self) -> None:
        os.close(self._orders)

    def _note_start(self, find: Callable[[], int | None]) -> None:
        self._find_server = cache(find)  # It is first asked when a fork has started.

    def _pid_here(self, told: int) -> int | None:
        """A sandbox numbers its processes by itself, and what is told from there may be a lie."""
        if not self._case.confined:
            return told
        import psutil

        with suppress(psutil.Error):
            server = self._find_server()
            for fork in psutil.Process(server).children() if server else ():
                with suppress(OSError):
                    status = Path(f"/proc/{fork.pid}/status").read_bytes()
                    if re.search(rb"(?m)^NSpid:.*\t%d$" % told, status):
                        return fork.pid
        return None

    def _order(self, line: str) -> None:
        try:
            os.write(self._orders, f"{line}\n".encode())
        except BlockingIOError:
            self._lost.set()

    def _hear(self, chunk: bytes) -> None:
        *lines, self._unread = (self._unread[-100:] + chunk).split(b"\n")
        for line in lines:
            if not (found := _NEWS.fullmatch(line)):
                continue
            if not self._ready.is_set():
                self._root.note_start()
                self._ready.set()
            elif news := self._news.get(int(found[1])):
                news.put(int(found[2]))

    def _supervise(self, folder: Path, limits: Limits) -> Finished:
        number = int(folder.name)
        news = self._news[number] = queue.SimpleQueue()
        try:
            patience = time.monotonic() + _START_SECONDS
            self._go_on(patience)
            self._order(f"run {number}")
            while (pid := self._next(news)) is None:
                self._go_on(patience)
            find = cache(partial(self._pid_here, pid))
            watch, deadline = Watch(find, limits, unmeasured=_UNMEASURED_SECONDS), math.inf
            while (returncode := self._next(news)) is None:
                _trim(folder / "log.txt")
                if watch.newly_exceeded():
                    _ask_for_stack(find(), folder / "faults.txt")
                    self._order(f"kill {number}")
                    deadline = watch.seconds + _KILL_SECONDS
                elif watch.seconds > deadline:
                    self._lost.set()
        finally:
            del self._news[number]
        log = read_left(folder / "log.txt", _LOG_BYTES, tail=True).decode(errors="replace")
        return Finished(returncode, log, watch.seconds, watch.limit)

    def _go_on(self, patience: float) -> None:
        check_cancelled()
        if self._lost.is_set() or time.monotonic() > patience:
            self._lost.set()
            raise _ServerLost

    def _next(self, news: queue.SimpleQueue[int]) -> int | None:
        check_cancelled()
        try:
            return news.get(timeout=POLL_SECONDS)
        except queue.Empty:
            if self._lost.is_set():
                raise _ServerLost from None
            return None


@contextmanager
def fork_server(case: Case, preloads: Sequence[str] = ()) -> Iterator[Forks]:
    """A server that has imported what `case` imports, and these. It starts as the block goes on."""
    with scratch_folder() as outer, scratch_folder(outer) as scratch:
        forks = Forks(case, outer, scratch)
        try:
            with background(partial(forks.serve, preloads)):
                yield forks
        finally:
            forks.close()


def _imports(source: str) -> list[str]:
    found = []
    for module, names in _IMPORT.findall(source):
        found.append(module)
        found += [f"{module}.{name.split()[0]}" for name in names.split(",") if name.strip()]
    # NumPy loads these when they are first used.
    found += [f"numpy.{name}" for name in re.findall(r"\b(?:np|numpy)\.(testing|random)\b", source)]
    # The server has no guard, and importing this makes a folder in the user's home.
    return [name for name in dict.fromkeys(found) if not name.startswith("tvm.contrib.download")]


def _ask_for_stack(pid: int | None, faults: Path) -> None:
    if pid is None:
        return
    with suppress(OSError):
        os.kill(pid, signal.SIGUSR2)
        size, deadline = 0, time.monotonic() + 1
        while (size == 0 or size < faults.stat().st_size) and time.monotonic() < deadline:
            size = faults.stat().st_size
            time.sleep(0.03)


def _trim(log: Path) -> None:
    with suppress(OSError):
        if log.stat().st_size > _MAX_LOG_BYTES:
            with open_left(log, os.O_WRONLY) as number:
                os.ftruncate(number, 0)
