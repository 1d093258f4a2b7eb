"""A case's work on a cluster's worker. All that is stored of it goes there and comes back, so any
worker, or this machine, can go on from where another stopped."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from tvmrepro.cluster import records, serving, wire
from tvmrepro.cluster.bundle import require_small
from tvmrepro.cluster.executor import ClusterExecutor
from tvmrepro.cluster.records import Record
from tvmrepro.cluster.wire import NoGpu, WorkerLost
from tvmrepro.errors import StoreError
from tvmrepro.execute.case import require_confinable
from tvmrepro.parallel import TimeIsUp, deadline
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.progress import Notify
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction
from tvmrepro.records.hiding import without_secrets
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Machine, Run
from tvmrepro.store.files import digest, fingerprint_file
from tvmrepro.triage.options import Options
from tvmrepro.triage.state import CaseState, open_state
from tvmrepro.triage.steps import StepRunner
from tvmrepro.triage.task import Task, run_task, stopped_by
from tvmrepro.triage.workspace import Workspace, open_workspace

_WAY_BACK = 1.5
"""Seconds of a turn that are kept for its results to arrive."""


@dataclass(frozen=True)
class Transfer:
    """What one store has of a case."""

    state: CaseState
    """Without its runs and its recipe."""
    records: tuple[Record, ...]
    bisection: Bisection | None
    diagnosis: Diagnosis | None
    reduction: Reduction | None
    run_ids: tuple[str, ...]
    """Of the state's runs."""


@dataclass(frozen=True)
class SentTask:
    task: Task
    files: dict[str, bytes]
    transfer: Transfer


def run_on_cluster(cluster: ClusterExecutor, task: Task, notify: Notify) -> CaseState:
    """As `run_task`. Only trouble that every case would meet is raised."""
    ends = time.monotonic() + task.seconds - _WAY_BACK
    if task.seconds <= _WAY_BACK:  # This runs nothing, and loads what is stored.
        return run_task(replace(task, seconds=0), notify)
    with ExitStack() as held:
        try:
            workspace = held.enter_context(open_workspace(task.reproducer, task.options))
            if task.phase == "builds":
                task = replace(task, phase="depth", state=_built(workspace, task, notify))
            sent = _sent(workspace, replace(task, seconds=max(0.0, ends - time.monotonic())))
        except Exception as error:
            return stopped_by(error, task.state, notify)
        try:
            return _delegate(cluster, workspace, task, sent, notify)
        except (NoGpu, WorkerLost) as error:
            return stopped_by(error, task.state, notify)


def _built(workspace: Workspace, task: Task, notify: Notify) -> CaseState:
    """The search is led from here, so that it can use every worker."""
    with open_state(workspace, task.options, task.state) as file:
        steps = StepRunner(workspace, file, task.options, lambda: 1, notify)
        with suppress(TimeIsUp), deadline(task.seconds - _WAY_BACK):
            steps.build()
        return steps.state


def _sent(workspace: Workspace, task: Task) -> SentTask:
    reproducer, options = task.reproducer, task.options
    require_small(reproducer.name, list(map(Path, reproducer.files.values())))
    workspace.device.request(options.settings)
    transfer = _pack(workspace, options, task.state)
    options = replace(
        options,
        settings=wire.for_workers(options.settings),
        device=workspace.device.name,
        memory=workspace.run_options.memory,
        repo_mark=digest(options.settings.repo),
    )
    bare = replace(
        task, reproducer=replace(reproducer, files={}), options=options, state=CaseState()
    )
    files = {name: Path(path).read_bytes() for name, path in reproducer.files.items()}
    return SentTask(bare, files, transfer)


def _delegate(
    cluster: ClusterExecutor, workspace: Workspace, task: Task, sent: SentTask, notify: Notify
) -> CaseState:
    key = None
    if task.phase == "verdict":
        # A status compares runs, so it stays with the machine that began it.
        key, known = workspace.subject.key, set(sent.transfer.state.run_ids)
        sites = {run.worker.site for run in _runs(workspace) if run.worker and run.id in known}
        cluster.add_affinity(key, [w for w in cluster.pool.present() if w.machine.site in sites])
    gpu = cluster.wants_gpu(workspace.subject, workspace.device)
    transfer, machine = cluster.call(run_sent_task, sent, notify, gpu=gpu, affinity=key)
    steps = without_secrets(transfer.state.stored_steps)
    transfer = replace(transfer, state=replace(transfer.state, stored_steps=steps))
    return _take_in(transfer, workspace, task.options, machine)


def run_sent_task(sent: SentTask, notify: Notify) -> Transfer:
    """On the worker."""
    task = sent.task
    settings = wire.on_this_worker(task.options.settings)
    if not task.options.settings.repo:  # Nothing is cloned unasked.
        settings = msgspec.structs.replace(settings, repo=None)
    wire.require_repository(settings)
    options, cores = replace(task.options, settings=settings), serving.cores(settings)
    with scratch_folder() as scratch:
        records.write_files(sent.files, scratch / "work")
        reproducer = replace(
            task.reproducer, files={name: str(scratch / "work" / name) for name in sent.files}
        )
        with open_workspace(reproducer, options) as workspace:
            require_confinable([workspace.device], settings)
            state = _take_in(sent.transfer, workspace, options, None)
            task = replace(task, reproducer=reproducer, options=options, state=state)
            state = run_task(task, notify, lambda: cores)
            theirs = (records.from_json(each.run, Run, "").id for each in sent.transfer.records)
            return _pack(workspace, options, state, set(theirs))


def _runs(workspace: Workspace) -> list[Run]:
    own = (
        run
        for run in runs_of(workspace.subject.recipe.hash)
        if run.subject_key == workspace.subject.key
    )
    return [run for run in own if run.tvm.kind in ("release", "commit", "none")]


def _pack(
    workspace: Workspace, options: Options, state: CaseState, known: Collection[str] = ()
) -> Transfer:
    with open_state(workspace, options, state) as file:
        bare = replace(file.state, recipe=None, runs=(), seen=None)
    packed = []
    for run in _runs(workspace):
        with suppress(StoreError):
            packed += [] if run.id in known else [records.packed(run, workspace.home)]

    def finding(load: Any) -> Any:
        with suppress(StoreError):
            found = load(workspace.subject.recipe.hash)
            return (
                found
                if found and found.topic and found.topic.subject_key == workspace.subject.key
                else None
            )

    return Transfer(
        bare,
        tuple(packed),
        finding(findings.bisection_for),
        finding(findings.diagnosis_for),
        finding(findings.reduction_for),
        tuple(run.id for run in state.runs),
    )


def _take_in(
    transfer: Transfer, workspace: Workspace, options: Options, machine: Machine | None
) -> CaseState:
    subject, home, settings = workspace.subject, str(workspace.home), options.settings
    marks = {
        str(path): fingerprint_file(path) for path in workspace.home.rglob("*") if path.is_file()
    }
    # Two copies of one report may be at this together.
    with open_state(workspace, options, transfer.state) as file:
        for record in transfer.records:
            run = records.adopted(record, home, subject, settings, machine, marks)
            if not runs.folder_of(run).exists():
                records.store(run, record, home, subject)
        for found in filter(None, (transfer.bisection, transfer.diagnosis, transfer.reduction)):
            _keep(found, workspace, marks)
        stored = {run.id: run for run in _runs(workspace)}
        own = tuple(stored[each] for each in transfer.run_ids if each in stored)
        state = replace(transfer.state, recipe=subject.recipe, same_script=workspace.same_script)
        file.save(replace(state, runs=own))
        return file.state


def _keep(found: Any, workspace: Workspace, marks: dict[str, str]) -> None:
    if topic := found.topic:
        topic = replace(topic, subject_key=workspace.subject.key, files_read=marks)
        findings.save(workspace.subject.recipe.hash, found, topic)
