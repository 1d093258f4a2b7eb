"""Running one case on the releases, as often as its status needs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from tvmrepro.errors import InstallError, TvmreproError
from tvmrepro.execute.case import limits_for, resolve_case
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.forks import fork_server
from tvmrepro.execute.runner import Result, run_case
from tvmrepro.install.model import Install, Needs
from tvmrepro.install.revision import Revision
from tvmrepro.install.spec import NO_TVM, Spec, resolve
from tvmrepro.parallel import TimeIsUp, check_cancelled, parallel_map
from tvmrepro.progress import LargeDownload, Notify, silent
from tvmrepro.records import reuse
from tvmrepro.records.index import runs_of
from tvmrepro.records.next_runs import Wanted, next_runs
from tvmrepro.records.runs import Run
from tvmrepro.repeats import STATUS_POLICY
from tvmrepro.settings import Context
from tvmrepro.triage.options import Options
from tvmrepro.triage.state import CaseState, StateFile
from tvmrepro.triage.workspace import Workspace
from tvmrepro.verdict.model import Failure, Judgement, Verdict

Cores = Callable[[], int]
"""How many a case may use just now. It grows as the other cases end."""


class TooLarge(TvmreproError):
    def __init__(self, download: str) -> None:
        super().__init__(f"It needs a download of {download}.", "--large-downloads allows that")
        self.download = download


def limit_downloads(options: Options, notify: Notify) -> Notify:
    """A listener that stops a stranger's report from fetching gigabytes."""

    def listen(text: str) -> None:
        if isinstance(text, LargeDownload) and not options.large_downloads:
            raise TooLarge(f"{text.size} for {text.packages}")
        notify(text)

    return listen


def survey(
    workspace: Workspace, file: StateFile, options: Options, cores: Cores, notify: Notify
) -> None:
    """What is stored is always loaded, even when there is no time left for more."""
    adding, may_fork = threading.Lock(), workspace.subject.recipe.header.repeat == 1

    def run(wanted: Wanted) -> None:
        nonlocal may_fork
        failed, task = file.state.failed, _task(workspace, wanted.release, options)
        # A case is on one machine by now, even under a cluster.
        with Executor(Context(options.settings, notify)) as executor:
            result = _run(executor, task, wanted.forks, failed.failure if failed else None, notify)
        if result is None:
            may_fork = False
        elif result.unsaved:
            raise result.unsaved
        else:
            with adding:
                state = _with_runs(file.state, [result.run])
                file.save(replace(state, seen=result) if state.failed is result.run else state)

    file.save(_with_runs(file.state, _recorded(workspace, file.state, options)))
    try:
        file.save(_with_runs(file.state, _reusable(workspace, file.state, options)))
        while wanted := _next(file.state, options, may_fork=may_fork)[: cores()]:
            if file.state.download and not options.large_downloads:
                raise TooLarge(file.state.download)
            check_cancelled()
            parallel_map(run, wanted, len(wanted))
    except TimeIsUp:
        file.save(replace(file.state, cut_short=True))
    except TooLarge as error:
        file.save(replace(file.state, download=error.download))
        raise
    file.save(replace(file.state, settled=not _next(file.state, options, may_fork=may_fork)))


def install_for(workspace: Workspace, spec: Spec, options: Options, notify: Notify) -> Install:
    needs = Needs.of(workspace.subject.recipe, workspace.device.kind)
    return resolve(spec, Context(options.settings, notify), needs=needs)


def _next(state: CaseState, options: Options, *, may_fork: bool) -> list[Wanted]:
    if state.recipe is None or state.recipe.header.needs_tvm:
        return next_runs(state.runs, options.releases, options.landmarks, may_fork=may_fork)
    passed = all(run.verdict is Verdict.PASSED for run in state.runs)
    more = STATUS_POLICY.passes_for_absence - sum(run.runs for run in state.runs)
    return [Wanted("")] if passed and more > 0 else []


def _task(workspace: Workspace, release: str, options: Options) -> Task:
    spec = Revision("release", release) if release else NO_TVM
    subject, device, how = workspace.subject, workspace.device, workspace.run_options
    return Task(subject, spec, device, options.settings, how, f"Running on {release or 'Python'}")


def _run(
    executor: Executor, task: Task, count: int, bug: Failure | None, notify: Notify
) -> Result | None:
    """One fresh process, or `count` forks.

    None if a fork neither passed nor showed the `bug`, which may come of being a fork.
    """
    executor.prepare([task], rebuild_since="")
    install = executor.install_of(task)
    if not count or isinstance(install, Judgement):
        return executor.run(task, notify)
    notify(task.activity)
    context = Context(task.settings, notify)
    case = resolve_case(task.subject, install, task.device, context, task.options)
    with fork_server(case) as forks:
        for _ in range(count):
            outcome = forks.execute(case)
            if (verdict := case.judge(outcome, bug).verdict) is not Verdict.PASSED:
                break
    how = replace(task.options, repeat=count, until_reproduced=True, forked=True)
    return run_case(case, how, notify, outcome) if verdict.conclusive else None


def _with_runs(state: CaseState, runs: Iterable[Run]) -> CaseState:
    """A set-up that failed is not stored, so the next call tries it again."""
    runs = (*state.runs, *runs)
    kept = (run.id for run in runs if run.verdict is not Verdict.ERROR)
    run_ids = tuple(dict.fromkeys((*state.run_ids, *kept)))
    download = state.download if run_ids == state.run_ids else ""
    return replace(state, runs=runs, run_ids=run_ids, download=download)


def _recorded(workspace: Workspace, state: CaseState, options: Options) -> Iterator[Run]:
    unread = set(state.run_ids) - {run.id for run in state.runs}
    for run in reversed(runs_of(workspace.subject.recipe.hash)):
        if run.id in unread and (run.tvm.release in options.releases or run.tvm.kind == "none"):
            yield run


def _reusable(workspace: Workspace, state: CaseState, options: Options) -> Iterator[Run]:
    """Other commands' runs of this very case, its own bisection's among them."""
    subject, have = workspace.subject, {run.id for run in state.runs}
    limits = limits_for(subject.recipe, options.settings, workspace.run_options)
    now = reuse.Conditions(
        subject, workspace.device.name, limits, oldest_judge=workspace.begun_by.judge
    )
    for run in reversed(runs_of(subject.recipe.hash)):
        version = run.tvm.release
        if run.id in have or run.id < state.since or not run.origin.surveys:
            continue
        # The reply is drafted from the runs that share a key, and reruns as they were run.
        alike = (run.subject_key, run.confined) == (subject.key, bool(options.settings.sandbox))
        if alike and version in options.releases and reuse.stands(run, now):
            with suppress(InstallError):
                install = install_for(workspace, Revision("release", version), options, silent)
                yield from [run] if install.identity.key == run.tvm.key else ()
