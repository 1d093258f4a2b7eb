"""The user's side of a Dask cluster: which workers there are, and tasks on them."""

from __future__ import annotations

import logging
import os
import pkgutil
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import msgspec
from distributed import Client
from distributed.utils import silence_logging_cmgr

from tvmrepro.cluster import serving, wire
from tvmrepro.cluster.wire import (
    POLL_SECONDS,
    ClusterError,
    NoGpu,
    Reply,
    Unreachable,
    Worker,
    WorkerLost,
)
from tvmrepro.errors import TvmreproError
from tvmrepro.parallel import check_cancelled
from tvmrepro.progress import Notice, Notify, Progress
from tvmrepro.records.runs import Machine

T = TypeVar("T")
R = TypeVar("R")

GPU = "GPU"
"""The resource that a worker declares, as in `dask worker --resources GPU=1`."""
_CONNECT_SECONDS = 5
_UPDATE_SECONDS = 0.5
_FIRST_WORKER_SECONDS = 3
_RETURN_SECONDS = 15
"""A nanny starts a dead worker again."""
_VERSION = "tvmrepro:__version__"


@dataclass
class Pending(Generic[R]):
    """A task on one worker."""

    pool: Pool
    worker: Worker
    kind: type[R]
    future: Any
    notify: Notify

    def done(self) -> bool:
        """Passes on its news, in the caller's thread: a listener may raise."""
        news, name = self.pool.news.get(self.future.key), self.worker.name
        while news:
            text, is_notice = news.popleft()
            self.notify(Notice(f"{name}: {text}") if is_notice else Progress(text, name))
        # Dask would keep it waiting for that worker for ever.
        return bool(self.future.done()) or self.worker not in self.pool.present()

    def result(self) -> R:
        """Waits. Raises `WorkerLost`, or the worker's own error."""
        name = self.worker.name
        try:
            while not self.done():
                check_cancelled()
                time.sleep(POLL_SECONDS)
            data = self._fetch()
        finally:
            self.cancel()
        if not data:
            self.pool.present(now=True)
            raise WorkerLost(f"The worker {name} was lost.", "see its log")
        try:
            reply = wire.decode(data, Reply)
            if reply.error:
                raise reply.error.as_exception(name)
            return wire.decode(reply.answer, self.kind)
        except (msgspec.MsgspecError, TypeError) as error:
            raise ClusterError(
                f"The worker {name} answered nonsense: {error}.", wire.INSTALL_THE_SAME
            ) from None

    def _fetch(self) -> bytes:
        while self.future.status == "finished" and self.worker in self.pool.present():
            check_cancelled()
            try:
                return bytes(self.future.result(timeout=30))
            except TimeoutError:
                continue
            except Exception:  # It went between finishing and being asked.
                break
        return b""

    def cancel(self) -> None:
        """The worker sees this, and ends the task's processes."""
        self.pool.news.pop(self.future.key, None)
        self.future.release()


@contextmanager
def open_pool(address: str, notify: Notify) -> Iterator[Pool]:
    # Dask logs tracebacks of what is reported here in a line.
    with silence_logging_cmgr(logging.CRITICAL), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="distributed")
        client = _client(address)
        try:
            yield Pool(client, address, notify)
        finally:
            with suppress(Exception):
                client.close(timeout=_CONNECT_SECONDS)


def _client(address: str) -> Any:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise Unreachable(
            f"Cannot reach the scheduler at {address}: {str(cause).rstrip('.') or 'no answer'}.",
            "check that `dask scheduler` runs there, and for tls:// your certificates "
            "(docs/cluster.md); `--cluster none` uses this machine",
        ) from None


class Pool:
    """Any thread may use it."""

    def __init__(self, client: Any, address: str, notify: Notify) -> None:
        self._client, self.address, self._notify = client, address, notify
        self._topic = f"tvmrepro-{os.urandom(8).hex()}"
        self.news: dict[str, deque[tuple[str, bool]]] = {}
        self._lock = threading.RLock()
        self._workers: dict[str, Worker] = {}
        self._updated = -_UPDATE_SECONDS
        self._ever_seen: set[Worker] = set()
        try:
            client.run_on_scheduler(pkgutil.resolve_name, "tvmrepro.cluster.serving:__name__")
        except Exception as error:
            raise ClusterError(
                f"The scheduler at {address} cannot load tvmrepro: {error}.", wire.INSTALL_THE_SAME
            ) from None
        client.subscribe_topic(self._topic, self._on_event)
        self.workers()

    # ---- Who is there

    def present(self, *, now: bool = False) -> list[Worker]:
        with self._lock:
            if now or time.monotonic() > self._updated + _UPDATE_SECONDS:
                self._update_workers()
                self._updated = time.monotonic()
            return list(self._workers.values())

    def workers(self, *, gpu: bool = False) -> list[Worker]:
        """Those that are fit for the work. There is at least one."""
        had = any(each.gpus or not gpu for each in self._ever_seen)
        patience = _RETURN_SECONDS if had else 0 if self._ever_seen else _FIRST_WORKER_SECONDS
        ends = time.monotonic() + patience
        while not (fit := [each for each in self.present() if each.gpus or not gpu]):
            if time.monotonic() >= ends:
                raise self._no_worker_error(had)
            check_cancelled()
            time.sleep(POLL_SECONDS)
        return fit

    def _no_worker_error(self, had: bool) -> TvmreproError:
        if self._workers and not had:
            return NoGpu(
                f"It needs a GPU, and no worker of {self.address} declares one.",
                f"start one with `dask worker {self.address} --resources {GPU}=1`",
            )
        return ClusterError(
            f"The scheduler at {self.address} has no workers{' left for this' * had}.",
            f"start one with `dask worker {self.address}`; then the same command goes on",
        )

    def _update_workers(self) -> None:
        running = self._client.status == "running"
        listed = self._client.scheduler_info()["workers"] if running else {}
        if self._client.status != "running":
            raise ClusterError(
                f"The scheduler at {self.address} has gone.",
                "start it again; then the same command goes on",
            )
        for address in self._workers.keys() - listed.keys():
            self._notify(Notice(f"The worker {self._workers.pop(address).name} has gone."))
        if new := sorted(listed.keys() - self._workers.keys()):
            for address, machine in self._greet(new, listed):
                about = listed[address]
                gpus = int(about["resources"].get(GPU, 0))
                self._workers[address] = Worker(address, machine, about["nthreads"], gpus)
            self._ever_seen.update(self._workers.values())

    def _greet(self, new: list[str], listed: dict[str, Any]) -> Iterator[tuple[str, Machine]]:
        """The first question needs nothing of ours, so that any version can answer it."""
        run = self._client.run
        versions = run(pkgutil.resolve_name, _VERSION, workers=new, on_error="return")
        greetings = run(serving.greet, workers=new, on_error="return")
        for address in new:
            name, host = (str(listed[address][key]) for key in ("name", "host"))
            version = versions[address]
            if isinstance(version, OSError) or isinstance(greetings[address], OSError):
                continue  # It is leaving.
            machine = wire.greeted(name, version, greetings[address])
            yield address, replace(machine, name=name, address=host)

    # ---- Tasks

    def submit(
        self,
        worker: Worker,
        function: Callable[[T, Notify], R],
        request: T,
        notify: Notify,
        *,
        gpu: bool = False,
        aside: bool = False,
    ) -> Pending[R]:
        """Work that runs `aside` does not hold up the worker's next task."""
        key = f"tvmrepro-{function.__name__}-{os.urandom(8).hex()}"
        self.news[key] = deque()
        given = (
            f"{function.__module__}:{function.__name__}",
            wire.encode(request),
            self._topic,
            aside,
        )
        try:
            future = self._client.submit(
                serving.serve,
                *given,
                key=key,
                workers=[worker.address],
                resources={GPU: 1} if gpu else None,
            )
        except Exception:
            self.present(now=True)
            raise
        return Pending(self, worker, wire.types_of(function)[1], future, notify)

    def _on_event(self, event: tuple[float, Any]) -> None:
        key, text, notice = event[1]
        if (news := self.news.get(key)) is not None:
            news.append((str(text), bool(notice)))
