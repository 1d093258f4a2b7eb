"""Executions that skip `import tvm`, as forks of a process that has done it already."""

from __future__ import annotations

import itertools
import json
import os
import queue
import re
import shutil
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tvmrepro.execute import execution
from tvmrepro.execute.case import Case
from tvmrepro.execute.tests import Execution, TestEvent, execute_all
from tvmrepro.guest.forks import MARK
from tvmrepro.parallel import background, check_cancelled
from tvmrepro.process.launcher import Finished
from tvmrepro.process.limits import POLL_SECONDS, Limits, Watch
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.verdict.model import Outcome

_NEWS = re.compile(rf"{MARK} (?:started|ended) (\d+) (-?\d+)".encode())
_IMPORT = re.compile(
    r"(?m)^[ \t]*(?:import|from)[ \t]+((?:tvm|tvm_ffi|numpy|pytest)\b[\w.]*)(?: import ([\w, ]+))?"
)
_START_SECONDS = 120
_LOG_BYTES = 256 * 1024
_MAX_LOG_BYTES = 64 * 2**20


class _ServerLost(Exception):
    pass


class Forks:
    """Several threads may execute at once. Should the server die, fresh processes take over."""

    def __init__(self, case: Case, scratch: Path) -> None:
        self._case = case
        self._scratch = scratch
        self._numbers = itertools.count()
        self._news: dict[int, queue.SimpleQueue[int]] = {}
        self._unread = b""
        self._lost = threading.Event()
        os.mkfifo(scratch / "orders", 0o600)
        self._orders = os.open(scratch / "orders", os.O_RDWR)

    def new_path(self) -> Path:
        """A name that is free, and is deleted with the server."""
        return self._scratch / str(next(self._numbers))

    def execute(self, case: Case, extra: Mapping[str, Any] | None = None) -> Execution:
        def once(more: dict[str, Any]) -> tuple[Outcome, list[TestEvent]]:
            folder = self.new_path()
            try:
                for name in ("work", "tmp"):
                    (folder / name).mkdir(parents=True)
                request = {**execution.stage(case, folder), **(extra or {}), **more}
                (folder / "request.json").write_text(json.dumps(request))
                return execution.collect(case, folder, self._supervise(folder, case.limits))
            finally:
                shutil.rmtree(folder, ignore_errors=True)

        try:
            return execute_all(case, once)
        except _ServerLost:
            return execution.execute(case, extra)

    def serve(self) -> None:
        case, scratch = self._case, self._scratch
        request = {"orders": str(scratch / "orders"), "imports": _imports(case.source)}
        try:
            with suppress(OSError):
                command = execution.script_command(case, "forks", request, scratch)
                case.launcher(replace(command, on_output=self._hear))
        finally:
            self._lost.set()

    def close(self) -> None:
        os.close(self._orders)

    def _hear(self, chunk: bytes) -> None:
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for line in lines:
            if (found := _NEWS.fullmatch(line)) and (news := self._news.get(int(found[1]))):
                news.put(int(found[2]))

    def _supervise(self, folder: Path, limits: Limits) -> Finished:
        if self._lost.is_set():
            raise _ServerLost
        number = int(folder.name)
        news = self._news[number] = queue.SimpleQueue()
        try:
            os.write(self._orders, f"run {number}\n".encode())
            asked = time.monotonic()
            while (pid := self._next(news)) is None:
                if time.monotonic() - asked > _START_SECONDS:
                    self._lost.set()
            watch = Watch(pid, limits)
            while (returncode := self._next(news)) is None:
                _trim(folder / "log.txt")
                if watch.newly_exceeded():
                    _ask_for_stack(pid, folder / "faults.txt")
                    os.write(self._orders, f"kill {number}\n".encode())
        finally:
            del self._news[number]
        return Finished(returncode, _tail(folder / "log.txt"), watch.seconds, watch.limit)

    def _next(self, news: queue.SimpleQueue[int]) -> int | None:
        check_cancelled()
        try:
            return news.get(timeout=POLL_SECONDS)
        except queue.Empty:
            if self._lost.is_set():
                raise _ServerLost from None
            return None


@contextmanager
def fork_server(case: Case) -> Iterator[Forks]:
    """A server that has imported what `case` imports. It starts while the block goes on."""
    with scratch_folder() as scratch:
        forks = Forks(case, scratch)
        try:
            with background(forks.serve):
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
    return list(dict.fromkeys(found))


def _ask_for_stack(pid: int, faults: Path) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGUSR2)
        size, deadline = 0, time.monotonic() + 1
        while (size == 0 or size < faults.stat().st_size) and time.monotonic() < deadline:
            size = faults.stat().st_size
            time.sleep(0.03)


def _trim(log: Path) -> None:
    with suppress(OSError):
        if log.stat().st_size > _MAX_LOG_BYTES:
            os.truncate(log, 0)


def _tail(log: Path) -> str:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_BYTES))
        return file.read(_LOG_BYTES).decode(errors="replace")
    return ""
