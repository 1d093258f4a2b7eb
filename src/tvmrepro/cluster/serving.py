"""The worker's side: running one task, and stopping it when nobody waits for it any more."""

from __future__ import annotations

import os
import pkgutil
import time
from contextvars import ContextVar
from typing import Any

from tvmrepro.cluster import wire
from tvmrepro.cluster.wire import Greeting, Reply, WorkerError
from tvmrepro.errors import UsageError, explained
from tvmrepro.parallel import background, core_count
from tvmrepro.progress import Notice, activity_of
from tvmrepro.settings import Settings

_POLL_SECONDS = 0.1
_NEWS_SECONDS = 2.0
_NANNYS_SEED = "6640"
_threads = ContextVar("threads", default=1)


def greet(dask_worker: Any) -> bytes:
    return wire.encode(Greeting(wire.source_hash(), wire.this_machine(str(dask_worker.name))))


def serve(name: str, request: bytes, topic: str, aside: bool) -> bytes:
    """The one function that Dask is given. A task that runs `aside` leaves its thread free."""
    from distributed import get_worker, secede

    worker: Any = get_worker()
    key, replies = worker.get_current_task(), list[Reply]()
    told = ("", 0.0)
    _undo_nanny(worker)
    if aside:
        secede()  # type: ignore[no-untyped-call]

    def tell(text: str) -> None:
        nonlocal told
        if activity_of(text) != told[0] or time.monotonic() > told[1] + _NEWS_SECONDS:
            told = (activity_of(text), time.monotonic())
            worker.log_event(topic, [key, str(text), isinstance(text, Notice)])

    def work() -> None:
        _threads.set(worker.state.nthreads)
        try:
            function = pkgutil.resolve_name(name)
            answer = function(wire.decode(request, wire.types_of(function)[0]), tell)
            replies.append(Reply(wire.encode(answer)))
        except Exception as error:
            problem = explained(error)
            usage = isinstance(problem, UsageError)
            replies.append(Reply(error=WorkerError(problem.message, problem.hint, usage)))

    with background(work) as thread:
        while thread.is_alive() and _is_wanted(worker, key):
            thread.join(_POLL_SECONDS)
    return wire.encode(replies[0]) if replies else b""


def cores(settings: Settings) -> int:
    """For one task: this worker's own `jobs`, or one thread's share of its machine."""
    return settings.jobs or max(1, core_count() // _threads.get())


def _is_wanted(worker: Any, key: str) -> bool:
    """Dask cannot stop a task. It marks it when its future is cancelled, or its client has gone."""
    task = worker.state.tasks.get(key)
    closing = worker.status.name in ("closing", "closed", "failed")
    return task is not None and task.state != "cancelled" and not closing


def _undo_nanny(worker: Any) -> None:
    """A nanny fixes the hash seed and allows OpenMP one thread, and either can hide a bug."""
    from dask import config

    if worker.nanny:
        given = config.get("distributed.nanny.pre-spawn-environ")
        for name, value in {"PYTHONHASHSEED": _NANNYS_SEED, **given}.items():
            if os.environ.get(name) == str(value):
                os.environ.pop(name, None)
