"""The `Executor` for a cluster: which worker gets each task, and which next if that is lost."""

from __future__ import annotations

import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from tvmrepro.cluster import runs, wire
from tvmrepro.cluster.bundle import pack
from tvmrepro.cluster.wire import POLL_SECONDS, NoGpu, Worker, WorkerLost
from tvmrepro.errors import UsageError
from tvmrepro.execute.devices import CPU, GPUS, Device
from tvmrepro.execute.executor import Executor, Task, capacity
from tvmrepro.execute.runner import Result
from tvmrepro.git.origin import Origin
from tvmrepro.install.commits import Commits
from tvmrepro.install.releases import find_release
from tvmrepro.install.revision import Revision
from tvmrepro.install.spec import Spec
from tvmrepro.parallel import check_cancelled
from tvmrepro.progress import Notify
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.runs import Machine
from tvmrepro.settings import Context
from tvmrepro.verdict.model import Judgement, Verdict

if TYPE_CHECKING:
    from tvmrepro.cluster.pool import Pool

T = TypeVar("T")
R = TypeVar("R")

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})", re.ASCII)


class ClusterExecutor(Executor):
    def __init__(self, address: str, context: Context) -> None:
        if not ((found := _ADDRESS.fullmatch(address)) and 0 < int(found[1]) < 65536):
            raise UsageError(
                f"--cluster {address!r} is not a scheduler's address.",
                "give tls://HOST:PORT or tcp://HOST:PORT, or `none` for this machine",
            )
        if context.settings.writable and "writable" not in context.settings.from_files:
            raise UsageError(
                "--writable names a path on this machine, which no worker can write to.",
                "leave it out, and find what the script wrote in the run's record; or pass "
                "`--cluster none`",
            )
        super().__init__(context)
        self._address, self._rebuild_since = address, ""
        self._revisions: dict[Spec, Revision | None] = {}
        self._lock = threading.Lock()
        self._busy: Counter[Worker] = Counter()
        self._affinities: dict[Hashable, set[Worker]] = defaultdict(set)

    @cached_property
    def pool(self) -> Pool:
        self._context.notify(f"Connecting to {self._address}")
        try:
            from tvmrepro.cluster.pool import open_pool
        except ImportError as error:
            raise UsageError(
                f"--cluster needs Dask, which cannot be imported: {error}.",
                "in tvmrepro's checkout, run pip install '.[cluster]'",
            ) from None
        return self.enter_context(open_pool(self._address, self._context.notify))

    def require(self, devices: Iterable[Device]) -> None:
        """Each worker checks for itself that it can confine."""
        if any(device.kind in GPUS for device in devices):
            self.pool.workers(gpu=True)

    def capacity(self, device: Device) -> int:
        workers = self.pool.workers(gpu=device.kind in GPUS)
        return capacity(
            device, self._context.settings.jobs or sum(each.threads for each in workers)
        )

    def wants_gpu(self, subject: Subject, device: Device) -> bool:
        """A script that picks its own device gets a GPU if it may want one, and there is one."""
        recipe = subject.recipe
        own = recipe.picks_own_device and any(kind in recipe.source for kind in GPUS)
        return device.kind in GPUS or (own and any(each.gpus for each in self.pool.present()))

    # ---- Any function of plain data

    def call(
        self,
        function: Callable[[T, Notify], R],
        request: T,
        notify: Notify,
        *,
        gpu: bool = False,
        affinity: Hashable = None,
    ) -> tuple[R, Machine]:
        """On a worker with a free thread, and on another if that is lost.

        Calls with one `affinity` wait for a worker that has had one, as to make a build once.
        """
        losses = 0
        while True:
            with self._lease_worker(gpu, affinity) as worker:
                try:
                    pending = self.pool.submit(worker, function, request, notify, gpu=gpu)
                    return pending.result(), worker.machine
                except WorkerLost:
                    if (losses := losses + 1) == wire.MOST_LOSSES:
                        raise

    def add_affinity(self, affinity: Hashable, workers: Iterable[Worker]) -> None:
        """These have what calls with that affinity need."""
        with self._lock:
            self._affinities[affinity].update(workers)

    @contextmanager
    def _lease_worker(self, gpu: bool, affinity: Hashable) -> Iterator[Worker]:
        while True:
            fit = self.pool.workers(gpu=gpu)
            with self._lock:
                fit = [each for each in fit if each in self._affinities[affinity]] or fit
                if free := [each for each in fit if self._busy[each] < each.threads]:
                    worker = min(free, key=lambda each: (self._busy[each], each.gpus))
                    self._busy[worker] += 1
                    if affinity is not None:
                        self._affinities[affinity].add(worker)
                    break
            check_cancelled()
            time.sleep(POLL_SECONDS)
        try:
            yield worker
        finally:
            with self._lock:
                self._busy[worker] -= 1

    # ---- Runs

    def _threads(self) -> int:
        # A task that waits for one worker must not keep the others idle.
        return self._context.settings.jobs or 4 * self.capacity(CPU)

    def prepare(self, tasks: Sequence[Task], rebuild_since: str) -> None:
        self._rebuild_since = rebuild_since
        specs = dict.fromkeys(task.spec for task in tasks if task.spec not in self._revisions)
        new = {spec: self._exact(spec) for spec in specs}
        self._revisions |= new
        workers = self.pool.workers()
        commits = {each for each in new.values() if each and not each.is_release}
        for commit in () if rebuild_since else commits:
            query = runs.BuildQuery(commit.name, wire.for_workers(self._context.settings))
            for asked in [
                self.pool.submit(w, runs.has_build, query, self._context.notify) for w in workers
            ]:
                with suppress(WorkerLost):
                    self.add_affinity(commit, [asked.worker] if asked.result() else [])

    def _exact(self, spec: Spec) -> Revision | None:
        """`latest` and `git:main` must mean the same on every worker."""
        settings = self._context.settings
        if spec.kind == "none":
            return None
        if not isinstance(spec, Revision):
            raise UsageError(
                f"The {spec.kind} {spec.name} is only on this machine, so no worker can run it.",
                "give --tvm a release or a commit, with --patch for your changes; or "
                "`--cluster none`",
            )
        if spec.name == "latest" and spec.is_release:
            return replace(spec, name=find_release(spec.name, settings).version)
        if spec.is_release:
            return spec
        settings.require_trust("repo")
        commit = Origin.named(settings.repo).look(spec.name)
        if commit is None and settings.build_cmd:
            commit = Commits(self._context).repository.resolve(spec.name)
        return replace(spec, name=commit or spec.name)

    def run(self, task: Task, notify: Notify) -> Result:
        packed = pack(task.subject, confined=bool(task.settings.sandbox))
        revision = self._revisions[task.spec]
        request = runs.request_for(packed, task.device, task.settings, task.options)
        request = replace(request, revision=revision, rebuild_since=self._rebuild_since)
        gpu = self.wants_gpu(task.subject, task.device)
        build = revision if request.needs_build else None
        try:
            reply, machine = self.call(runs.run, request, notify, gpu=gpu, affinity=build)
        except (NoGpu, WorkerLost) as error:
            verdict = Verdict.NOT_APPLICABLE if isinstance(error, NoGpu) else Verdict.ERROR
            return task.not_run(Judgement(verdict, error.message, hint=error.hint))
        return runs.receive(reply, machine, packed, request)
