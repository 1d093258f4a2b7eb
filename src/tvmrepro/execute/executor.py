"""Where runs are made, and how many at once: on this machine, unless a subclass has others."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from tvmrepro.errors import InstallError, StoreError
from tvmrepro.execute.case import RunOptions, require_confinable
from tvmrepro.execute.devices import CPU, Device
from tvmrepro.execute.runner import Result, failed_setup, not_run, run_subject
from tvmrepro.install.model import Install, Needs
from tvmrepro.install.spec import Spec, resolve, unresolved
from tvmrepro.parallel import check_cancelled, core_count, parallel_map
from tvmrepro.progress import Notify, Progress
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.runs import Requester
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.model import Judgement, Verdict

if TYPE_CHECKING:
    from tvmrepro.execute.small_models import SmallModels


@dataclass(frozen=True)
class Task:
    """One run, before its TVM is installed. Its own settings say whether it is confined."""

    subject: Subject
    spec: Spec
    device: Device
    settings: Settings
    options: RunOptions
    activity: str = ""
    """What its progress says, where the subject's name would say nothing."""

    @property
    def needs(self) -> Needs:
        return Needs.of(self.subject.recipe, self.device.kind)

    @property
    def fork_group(self) -> Hashable:
        """Shared by the tasks that one fork server could run. None if it needs a fresh process."""
        subject, options = self.subject, self.options
        if not (options.may_fork and options.repeat in (None, 1) and subject.is_small_model):
            return None
        variables = tuple(subject.extras.variables.items())
        return self.spec, self.device, subject.requirements, subject.preloads, variables

    def not_run(self, judgement: Judgement) -> Result:
        tvm = unresolved(self.spec)
        return not_run(self.subject, tvm, self.device, self.options, judgement, self.settings)


def capacity(device: Device, jobs: int | None) -> int:
    """How many runs may use it at once.

    An RPC server has one session, and a run's wait for it would count against its time limit.
    """
    return 1 if device.remote else jobs or core_count()


class Executor(ExitStack):
    """When its block ends, however that is, its work has been stopped."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._installs: dict[tuple[Spec, Needs], Install | Judgement] = {}
        self._small_models: SmallModels | None = None

    def require(self, devices: Iterable[Device]) -> None:
        """Raise at once if no run could use one of these, which the user has named."""
        require_confinable(devices, self._context.settings)

    def capacity(self, device: Device) -> int:
        return capacity(device, self._context.settings.jobs)

    def run_all(self, tasks: Sequence[Task], rebuild_since: str = "") -> list[Result]:
        """One result for each, in order. A run holds a lease on its device while it lasts."""
        self.prepare(tasks, rebuild_since)
        threads = self._threads()
        leases = {
            (task.device.host, task.device.port): threading.Semaphore(
                capacity(task.device, threads)
            )
            for task in tasks
        }
        done: list[Task] = []

        def tell(text: str) -> None:
            count = f"{len(done)} of {len(tasks)} done"
            self._context.notify(Progress(text, count) if isinstance(text, Progress) else text)

        def run(task: Task) -> Result:
            with leases[task.device.host, task.device.port]:
                check_cancelled()
                result = self.run(task, tell)
            done.append(task)
            # A large matrix would otherwise hold every log. `check` goes on from a failed model.
            kept = task.options.origin is Requester.CHECK and task.subject.model
            outcome = result.outcome if kept and result.run.verdict is not Verdict.PASSED else None
            return result if result.unsaved else replace(result, log="", outcome=outcome)

        self._small_models = _servers_for(tasks)
        with self._small_models or nullcontext():
            return parallel_map(run, tasks, threads)

    def _threads(self) -> int:
        return self.capacity(CPU)

    def prepare(self, tasks: Sequence[Task], rebuild_since: str) -> None:
        """What tasks share is done once, before any of them runs."""
        for task in tasks:
            require_confinable([task.device], task.settings)

        def install(key: tuple[Spec, Needs]) -> Install | Judgement:
            spec, needs = key
            try:
                return resolve(spec, self._context, rebuild_since=rebuild_since, needs=needs)
            except (InstallError, StoreError, OSError) as error:
                return failed_setup(error)

        # `latest` and `git:main` keep the meaning that they had for an earlier batch.
        every = dict.fromkeys((task.spec, task.needs) for task in tasks)
        keys = [key for key in every if key not in self._installs]
        self._installs.update(zip(keys, parallel_map(install, keys, self._threads()), strict=True))

    def install_of(self, task: Task) -> Install | Judgement:
        """This machine's, for a task that has been prepared; or why there is none."""
        return self._installs[task.spec, task.needs]

    def run(self, task: Task, notify: Notify) -> Result:
        """A task that has been prepared. Whatever keeps it from running becomes its verdict."""
        install = self.install_of(task)
        if isinstance(install, Judgement):
            return task.not_run(install)
        notify(Progress(task.activity or f"Running {task.subject.recipe.name}", ""))
        context = Context(task.settings, notify)
        run = partial(self._small_models.run, task.fork_group) if self._small_models else None
        return run_subject(task.subject, install, task.device, context, task.options, run)


def _servers_for(tasks: Sequence[Task]) -> SmallModels | None:
    groups = list(filter(None, (task.fork_group for task in tasks)))
    if not groups[1:]:
        return None
    from tvmrepro.execute.small_models import SmallModels

    return SmallModels(groups)
