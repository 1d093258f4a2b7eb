"""The `Tester` for a cluster. Workers build and run, and each record is stored here."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tvmrepro.bisect import on_worker
from tvmrepro.bisect.bench import Reached
from tvmrepro.bisect.crew import Built, Crew
from tvmrepro.bisect.local import LocalTester, edited
from tvmrepro.bisect.on_worker import BuildOrder, PatchOrder
from tvmrepro.bisect.tester import Cost, Observation, Untestable
from tvmrepro.cluster.pool import MOST_LOSSES, POLL_SECONDS, Pending, Pool, Worker
from tvmrepro.cluster.wire import WorkerLost
from tvmrepro.errors import InstallError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import Device
from tvmrepro.execute.parcel import pack
from tvmrepro.execute.remote import Order, order_for, received, wants_gpu
from tvmrepro.install.build_inputs import fingerprint
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Needs
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.parallel import check_cancelled
from tvmrepro.progress import Notice, Notify
from tvmrepro.recipe.subject import Subject
from tvmrepro.settings import Settings
from tvmrepro.store.files import fingerprint_file
from tvmrepro.verdict.model import Failure

T = TypeVar("T")
R = TypeVar("R")


class Builders:
    """The crew's `Machines`. Workers that share a home share one work tree, and count as one."""

    def __init__(self, pool: Pool, order: BuildOrder, gpu: bool, notify: Notify) -> None:
        self._pool, self._order, self._gpu, self._notify = pool, order, gpu, notify
        self.workers: dict[str, Worker] = {}
        self._pending: dict[str, Pending[Built]] = {}
        self._unfit: dict[str, InstallError] = {}

    def present(self) -> list[str]:
        fit = {each.machine.site: each for each in self._pool.workers(gpu=self._gpu)}
        self.workers |= fit
        if usable := [site for site in fit if site not in self._unfit]:
            return usable
        raise self._unfit[next(iter(fit))]

    def holdings(self, machine: str) -> Mapping[Hashable, float]:
        worker = self.workers[machine]
        try:
            asked = self._pool.submit(worker, on_worker.holdings, self._order, self._notify)
            return {int(build, 16): seconds for build, seconds in asked.result().items()}
        except WorkerLost:
            return {}

    def begin(self, machine: str, revision: Revision) -> None:
        order, worker = replace(self._order, commit=revision.name), self.workers[machine]
        # So that the builds that it has can be run meanwhile.
        pending = self._pool.submit(worker, on_worker.build, order, self._notify, aside=True)
        self._pending[machine] = pending

    def stop(self, machine: str) -> None:
        self._pending.pop(machine).cancel()

    def ended(self, seconds: float) -> dict[str, Built | None]:
        ends, known = self.now() + seconds, set(self._pool.present())
        while not (done := [site for site, each in self._pending.items() if each.done()]):
            if self.now() >= ends or not known.issuperset(self._pool.present()):
                break
            check_cancelled()
            time.sleep(POLL_SECONDS)
        return {site: self._result(site) for site in done}

    def _result(self, machine: str) -> Built | None:
        try:
            return self._pending.pop(machine).result()
        except WorkerLost:
            return None
        except InstallError as error:  # Such as a full disk, which the others may not have.
            self._unfit[machine] = error
            self.present()
            self._notify(Notice(f"{error.message} The search goes on without that worker."))
            return None

    def now(self) -> float:
        return time.monotonic()


class ClusterTester(LocalTester):
    """It is also the `Bench`. What is stored, and what may be reused, is as on one machine."""

    def __init__(
        self,
        pool: Pool,
        subject: Subject,
        device: Device,
        commits: Commits,
        settings: Settings,
        options: RunOptions,
        notify: Notify,
        *,
        since: str = "",
        max_builds: int | None = None,
    ) -> None:
        super().__init__(subject, device, commits, settings, options, notify, since=since)
        self._pool, self._gpu = pool, wants_gpu(subject, device, pool)
        self._packed = pack(subject, confined=bool(settings.sandbox))
        for warning in self._packed.warnings:
            notify(Notice(warning))
        order = order_for(self._packed, device, settings, options)
        self._order = order = replace(order, rebuild_since=commits.rebuild_since)
        needs = Needs.of(subject.recipe, device.kind)
        building = BuildOrder(order.settings, needs, order.rebuild_since)
        self._builders = Builders(pool, building, self._gpu, notify)
        self._builders.present()
        self.crew = Crew(self._builders, self._build_of, max_builds)
        self.built = self.crew.built

    def _build_of(self, revision: Revision) -> int:
        return fingerprint(self._commits.repository.files(revision.name))

    def costs(self, revisions: Sequence[Revision], builds: Sequence[Hashable]) -> list[Cost]:
        return self.crew.costs(revisions, builds)

    def is_ready(self, revision: Revision) -> bool:
        return self.crew.is_ready(revision)

    def recall(self, revision: Revision) -> list[Observation]:
        if not revision.is_release:
            return super().recall(revision)
        # To check this machine's runs, it would have to install the wheel.
        return [self._observe(run) for run in self._stored.get(revision, []) if run.worker]

    def test(self, revision: Revision, reference: Failure | None) -> Observation | Untestable:
        options = replace(self._order.options, reference=reference)
        order = replace(self._order, revision=revision, options=options)
        while not isinstance(machine := self.crew.obtain(revision), Untestable):
            for path, then in self._packed.fingerprints.items():
                if fingerprint_file(path) != then:
                    raise edited(path)
            worker = self._builders.workers[machine]
            try:
                tested = self._ask(worker, on_worker.run, order)
            except WorkerLost:
                tested = on_worker.Tested()
            if tested.untestable is not None:
                return Untestable(f"On the worker {worker.name}: {tested.untestable}")
            if tested.ran is not None:
                result = received(tested.ran, worker.machine, self._packed, order)
                if result.unsaved:
                    raise result.unsaved
                return self._observe_fresh(result)
            self.crew.lacks(machine, revision)
        return machine

    def _ask(self, worker: Worker, task: Callable[[T, Notify], R], order: T) -> R:
        return self._pool.submit(worker, task, order, self._notify, gpu=self._gpu).result()

    # ---- The bench

    def reached(self, release: Revision) -> Reached:
        return self._at_bench(on_worker.reached, self._on(release))

    def fitting(self, release: Revision, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        fit = self._at_bench(on_worker.fitting, PatchOrder(self._on(release), tuple(patches)))
        return tuple(patches[i] for i in fit)

    def parent_folders(self, release: Revision, patch: Patch) -> Patch | None:
        return self._at_bench(on_worker.parent_folders, PatchOrder(self._on(release), (patch,)))

    def _on(self, release: Revision) -> Order:
        return replace(self._order, revision=release)

    def _at_bench(self, task: Callable[[T, Notify], R], order: T, tries: int = MOST_LOSSES) -> R:
        try:
            return self._ask(self._builders.workers[self._builders.present()[0]], task, order)
        except WorkerLost:
            if tries == 1:
                raise
            return self._at_bench(task, order, tries - 1)
