"""The `Tester` for a cluster, and its part on a worker. Each record is stored here."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tvmrepro.bisect.farm import BuildFarm, BuildResult
from tvmrepro.bisect.local_tester import UNTESTABLE, LocalTester, edited, in_words
from tvmrepro.bisect.tester import Cost, Observation, OutOfBuilds, Reached, Untestable
from tvmrepro.cluster import runs, wire
from tvmrepro.cluster.bundle import pack
from tvmrepro.cluster.executor import ClusterExecutor
from tvmrepro.cluster.runs import RunReply, RunRequest
from tvmrepro.cluster.wire import POLL_SECONDS, Worker, WorkerLost
from tvmrepro.errors import InstallError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import Device
from tvmrepro.install.build_command import BuildObstructed
from tvmrepro.install.build_inputs import fingerprint
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Needs
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.install.trees import remembered_tree
from tvmrepro.parallel import check_cancelled
from tvmrepro.progress import Notice, Notify
from tvmrepro.recipe.subject import Subject
from tvmrepro.settings import Context, Settings
from tvmrepro.store.files import fingerprint_file
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure

if TYPE_CHECKING:
    from tvmrepro.cluster.pool import Pending, Pool

R = TypeVar("R")


@dataclass(frozen=True)
class _BuildRequest:
    settings: Settings
    needs: Needs
    rebuild_since: str
    commit: str = ""


@dataclass(frozen=True)
class _WheelQuery:
    run: RunRequest
    patches: tuple[Patch, ...]


@dataclass(frozen=True)
class _TestReply:
    """With neither, the worker no longer has the build."""

    run: RunReply | None = None
    untestable: str | None = None


class _Workers:
    """A farm's `Builders`. Workers that share a home share one work tree, and count as one."""

    def __init__(self, pool: Pool, request: _BuildRequest, gpu: bool, notify: Notify) -> None:
        self._pool, self._request, self._gpu, self._notify = pool, request, gpu, notify
        self.by_machine: dict[str, Worker] = {}
        self._pending: dict[str, Pending[BuildResult]] = {}
        self._unfit: dict[str, InstallError] = {}
        self._have_built: set[str] = set()

    def present(self) -> list[str]:
        fit = {each.machine.site: each for each in self._pool.workers(gpu=self._gpu)}
        self.by_machine |= fit
        if usable := [site for site in fit if site not in self._unfit]:
            return usable
        raise self._unfit[next(iter(fit))]

    def cached_builds(self, machine: str) -> Mapping[Hashable, float]:
        worker = self.by_machine[machine]
        try:
            asked = self._pool.submit(worker, _cached_builds, self._request, self._notify)
            held = asked.result()
        except WorkerLost:
            return {}
        self._have_built.update([machine] if held else [])
        return {int(build, 16): seconds for build, seconds in held.items()}

    def begin(self, machine: str, revision: Revision) -> None:
        request, worker = replace(self._request, commit=revision.name), self.by_machine[machine]
        # So that the builds that it has can be run meanwhile.
        pending = self._pool.submit(worker, _build, request, self._notify, aside=True)
        self._pending[machine] = pending

    def stop(self, machine: str) -> None:
        if pending := self._pending.pop(machine, None):  # Else its end is what stops the search.
            pending.cancel()

    def ended(self, seconds: float) -> dict[str, BuildResult | None]:
        ends, known = self.now() + seconds, set(self._pool.present())
        while not (done := [site for site, each in self._pending.items() if each.done()]):
            if self.now() >= ends or not known.issuperset(self._pool.present()):
                break
            check_cancelled()
            time.sleep(POLL_SECONDS)
        return {site: self._result(site) for site in done}

    def _result(self, machine: str) -> BuildResult | None:
        try:
            result = self._pending.pop(machine).result()
            if result.error is None:
                self._have_built.add(machine)
            elif self._unfit and not self._have_built - self._unfit.keys():
                # No worker that is left could show that this failure is the commit's.
                raise next(iter(self._unfit.values()))
            return result
        except WorkerLost:
            return None
        except InstallError as error:  # A full disk or a broken command may be its alone.
            self._unfit[machine] = error
            self.present()
            self._notify(Notice(f"{error.message} The search goes on without that worker."))
            return BuildResult(withdrawn=True)

    def now(self) -> float:
        return time.monotonic()


class ClusterTester(LocalTester):
    """What is stored, and what may be reused, is as on one machine."""

    farm: BuildFarm

    def __init__(
        self,
        executor: ClusterExecutor,
        subject: Subject,
        device: Device,
        commits: Commits,
        context: Context,
        options: RunOptions,
        since: str = "",
        oldest_judge: int = JUDGE,
        *,
        max_builds: int | None = None,
    ) -> None:
        super().__init__(subject, device, commits, context, options, since, oldest_judge)
        self._executor, self._gpu = executor, executor.wants_gpu(subject, device)
        self._packed = pack(subject, confined=bool(context.settings.sandbox))
        for warning in self._packed.warnings:
            context.notify(Notice(warning))
        request = runs.request_for(self._packed, device, context.settings, options)
        self._request = replace(request, rebuild_since=commits.rebuild_since)
        needs = Needs.of(subject.recipe, device.kind)
        building = _BuildRequest(request.settings, needs, commits.rebuild_since)
        self._workers = _Workers(executor.pool, building, self._gpu, context.notify)
        self._workers.present()
        self.farm = BuildFarm(self._workers, self._build_of, max_builds)
        self.built = self.farm.built

    def _build_of(self, revision: Revision) -> int:
        return fingerprint(self._commits.repository.files(revision.name))

    def costs(self, revisions: Sequence[Revision], builds: Sequence[Hashable]) -> list[Cost]:
        return self.farm.costs(revisions, builds)

    def is_ready(self, revision: Revision) -> bool:
        return self.farm.is_ready(revision)

    def recall(self, revision: Revision) -> list[Observation]:
        if not revision.is_release:
            return super().recall(revision)
        # To check this machine's runs, it would have to install the wheel.
        return [self._observe(run) for run in self._stored.get(revision, []) if run.worker]

    def test(self, revision: Revision, reference: Failure | None) -> Observation | Untestable:
        options = replace(self._request.options, reference=reference)
        request = replace(self._request, revision=revision, options=options)
        while not isinstance(machine := self.farm.obtain(revision), Untestable):
            for path, then in self._packed.fingerprints.items():
                if fingerprint_file(path) != then:
                    raise edited(path)
            worker, pool = self._workers.by_machine[machine], self._executor.pool
            try:
                reply = pool.submit(
                    worker, _test, request, self._context.notify, gpu=self._gpu
                ).result()
            except WorkerLost:
                reply = _TestReply()
            if reply.untestable is not None:
                return Untestable(f"On the worker {worker.name}: {reply.untestable}")
            if reply.run is not None:
                result = runs.receive(reply.run, worker.machine, self._packed, request)
                if result.unsaved:
                    raise result.unsaved
                return self._observe_fresh(result)
            self.farm.lacks(machine, revision)
        return machine

    def reached(self, release: Revision) -> Reached:
        return self._ask(_reached, release)

    def fitting(self, release: Revision, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        return tuple(patches[i] for i in self._ask(_fitting, release, *patches))

    def parent_folders(self, release: Revision, patch: Patch) -> Patch | None:
        return self._ask(_parent_folders, release, patch)

    def _ask(
        self, function: Callable[[_WheelQuery, Notify], R], release: Revision, *patches: Patch
    ) -> R:
        """The worker that runs the wheels, which has them installed."""
        query = _WheelQuery(replace(self._request, revision=release), patches)
        worker = self._workers.by_machine[self._workers.present()[0]]
        self._executor.add_affinity(worker, [worker])
        notify = self._context.notify
        return self._executor.call(function, query, notify, gpu=self._gpu, affinity=worker)[0]


# ---- On the worker


def _commits(request: _BuildRequest, notify: Notify) -> Commits:
    settings = wire.on_this_worker(request.settings)
    wire.require_repository(settings)
    context = Context(settings, notify)
    return Commits(
        context, rebuild_since=request.rebuild_since, needs=request.needs, searching=True
    )


def _cached_builds(request: _BuildRequest, notify: Notify) -> dict[str, float]:
    known = _commits(request, notify).known_builds()
    return {hex(build): seconds for build, (seconds, worked) in known.items() if worked}


def _build(request: _BuildRequest, notify: Notify) -> BuildResult:
    began, commits = time.monotonic(), _commits(request, notify)
    commits.repository.resolve(request.commit)
    try:
        install = commits.install(request.commit)
    except UNTESTABLE as error:
        obstructed = isinstance(error, BuildObstructed)
        return BuildResult(error=in_words(error), builds=commits.builds, obstructed=obstructed)
    wheel = install.identity.kind == "release"
    return BuildResult(time.monotonic() - began, None, commits.builds, wheel)


@contextmanager
def _tester(request: RunRequest, notify: Notify) -> Iterator[tuple[LocalTester, Commits, Path]]:
    """One that builds nothing, and recalls nothing."""
    with runs.opened(request) as (task, root):
        since = request.rebuild_since
        context = Context(task.settings, notify)
        commits = Commits(context, rebuild_since=since, needs=task.needs, searching=True)
        given = (task.subject, task.device, commits, context, task.options)
        yield LocalTester(*given, since=new_id(), max_builds=0), commits, root


def _test(request: RunRequest, notify: Notify) -> _TestReply:
    revision = request.revision
    assert revision is not None
    with _tester(request, notify) as (tester, commits, root):
        if not (revision.is_release or remembered_tree(revision.name)):
            # It may be newer than the clone, and still share a build.
            commits.repository.resolve(revision.name)
        try:
            result = tester.run(revision, request.options.reference)
        except OutOfBuilds:
            return _TestReply()
        except UNTESTABLE as error:
            return _TestReply(untestable=in_words(error))
        return _TestReply(runs.reply_with(result, root))


@contextmanager
def _wheel(query: _WheelQuery, notify: Notify) -> Iterator[tuple[LocalTester, Revision]]:
    assert query.run.revision is not None
    wire.require_repository(wire.on_this_worker(query.run.settings))
    with _tester(query.run, notify) as (tester, _, _):
        yield tester, query.run.revision


def _reached(query: _WheelQuery, notify: Notify) -> Reached:
    with _wheel(query, notify) as (tester, release):
        return tester.reached(release)


def _fitting(query: _WheelQuery, notify: Notify) -> list[int]:
    with _wheel(query, notify) as (tester, release):
        return list(map(query.patches.index, tester.fitting(release, query.patches)))


def _parent_folders(query: _WheelQuery, notify: Notify) -> Patch | None:
    with _wheel(query, notify) as (tester, release):
        return tester.parent_folders(release, query.patches[0])
