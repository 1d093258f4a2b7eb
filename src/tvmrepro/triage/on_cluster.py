"""A case's task on a cluster's worker.

All that is stored of the case goes there and comes back, so that any worker, or this machine, can
go on from where another stopped.
"""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tvmrepro.cluster import history, records, serving, wire
from tvmrepro.cluster.bundle import require_small
from tvmrepro.cluster.executor import ClusterExecutor
from tvmrepro.cluster.history import History
from tvmrepro.cluster.wire import NoGpu, WorkerLost
from tvmrepro.execute.case import require_confinable
from tvmrepro.parallel import TimeIsUp, deadline
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.progress import Notify
from tvmrepro.records.hiding import without_secrets
from tvmrepro.records.runs import Machine
from tvmrepro.store.files import digest
from tvmrepro.triage.options import Options
from tvmrepro.triage.state import CaseState, open_state
from tvmrepro.triage.steps import StepRunner
from tvmrepro.triage.task import Task, run_task, stopped_by
from tvmrepro.triage.workspace import Workspace, open_workspace

_RETURN_SECONDS = 1.5
"""Of a task's time, those that are kept for its results to arrive."""


@dataclass(frozen=True)
class _Snapshot:
    """What one store has of a case."""

    state: CaseState
    """Without its runs and its recipe."""
    run_ids: tuple[str, ...]
    """Of the state's runs."""
    history: History


@dataclass(frozen=True)
class _CaseRequest:
    task: Task
    files: dict[str, bytes]
    snapshot: _Snapshot


def run_on_cluster(cluster: ClusterExecutor, task: Task, notify: Notify) -> CaseState:
    """As `run_task`. Only trouble that every case would meet is raised."""
    ends = time.monotonic() + task.seconds - _RETURN_SECONDS
    if task.seconds <= _RETURN_SECONDS:  # This runs nothing, and loads what is stored.
        return run_task(replace(task, seconds=0), notify)
    with ExitStack() as held:
        try:
            workspace = held.enter_context(open_workspace(task.reproducer, task.options))
            if task.phase == "builds":
                task = replace(task, phase="depth", state=_bisect(workspace, task, notify))
            seconds = max(0.0, ends - time.monotonic())
            request = _request_for(workspace, replace(task, seconds=seconds))
        except Exception as error:
            return stopped_by(error, task.state, notify)
        try:
            reply, worker = _call(cluster, workspace, request, notify)
        except (NoGpu, WorkerLost) as error:
            return stopped_by(error, task.state, notify)
        state = replace(reply.state, stored_steps=without_secrets(reply.state.stored_steps))
        return _restore(replace(reply, state=state), workspace, task.options, worker)[0]


def _bisect(workspace: Workspace, task: Task, notify: Notify) -> CaseState:
    """A search with builds is led from here, so that it can use every worker."""
    with open_state(workspace, task.options, task.state) as file:
        steps = StepRunner(workspace, file, task.options, lambda: 1, notify)
        with suppress(TimeIsUp), deadline(task.seconds - _RETURN_SECONDS):
            steps.build()
        return steps.state


def _request_for(workspace: Workspace, task: Task) -> _CaseRequest:
    reproducer, settings = task.reproducer, task.options.settings
    require_small(reproducer.name, list(map(Path, reproducer.files.values())))
    workspace.device.request(settings)
    snapshot = _snapshot(workspace, task.options, task.state)
    options = replace(
        task.options,
        settings=wire.for_workers(settings),
        device=workspace.device.name,
        memory=workspace.run_options.memory,
        repo_mark=digest(settings.repo),
    )
    files = {name: Path(path).read_bytes() for name, path in reproducer.files.items()}
    reproducer = replace(reproducer, files={})
    bare = replace(task, reproducer=reproducer, options=options, state=CaseState())
    return _CaseRequest(bare, files, snapshot)


def _call(
    cluster: ClusterExecutor, workspace: Workspace, request: _CaseRequest, notify: Notify
) -> tuple[_Snapshot, Machine]:
    subject, key = workspace.subject, None
    if request.task.phase == "verdict":
        # A status compares runs, so it stays with the machine that began it.
        key, known = subject.key, request.snapshot.state.run_ids
        runs = (run for run in history.portable_runs(subject) if run.id in known)
        sites = {run.worker.site for run in runs if run.worker}
        cluster.add_affinity(key, [w for w in cluster.pool.present() if w.machine.site in sites])
    gpu = cluster.wants_gpu(subject, workspace.device)
    return cluster.call(_run_on_worker, request, notify, gpu=gpu, affinity=key)


def _run_on_worker(request: _CaseRequest, notify: Notify) -> _Snapshot:
    task = request.task
    settings = wire.on_this_worker(task.options.settings)
    if not task.options.settings.repo:  # Nothing is cloned unasked.
        settings = msgspec.structs.replace(settings, repo=None)
    wire.require_repository(settings)
    options, cores = replace(task.options, settings=settings), serving.cores(settings)
    with scratch_folder() as scratch:
        records.write_files(request.files, scratch / "work")
        files = {name: str(scratch / "work" / name) for name in request.files}
        reproducer = replace(task.reproducer, files=files)
        with open_workspace(reproducer, options) as workspace:
            require_confinable([workspace.device], settings)
            state, known = _restore(request.snapshot, workspace, options, None)
            task = replace(task, reproducer=reproducer, options=options, state=state)
            return _snapshot(workspace, options, run_task(task, notify, lambda: cores), known)


def _snapshot(
    workspace: Workspace, options: Options, state: CaseState, known: Collection[str] = ()
) -> _Snapshot:
    with open_state(workspace, options, state) as file:
        bare = replace(file.state, recipe=None, runs=(), seen=None)
    ids = tuple(run.id for run in state.runs)
    return _Snapshot(bare, ids, history.export(workspace.subject, workspace.home, known))


def _restore(
    snapshot: _Snapshot, workspace: Workspace, options: Options, worker: Machine | None
) -> tuple[CaseState, set[str]]:
    """The state in this store, and the ids of the runs that came with it."""
    subject = workspace.subject
    # Two copies of one report may be at this together.
    with open_state(workspace, options, snapshot.state) as file:
        ids = history.merge(snapshot.history, subject, workspace.home, options.settings, worker)
        stored = {run.id: run for run in history.portable_runs(subject)}
        runs = tuple(stored[each] for each in snapshot.run_ids if each in stored)
        state = replace(snapshot.state, recipe=subject.recipe, same_script=workspace.same_script)
        file.save(replace(state, runs=runs))
        return file.state, ids
