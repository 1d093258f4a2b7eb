"""A run on a worker: what is sent, what the worker does with it, and what is stored here."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.cluster import records, wire
from tvmrepro.cluster.bundle import Bundle, Packed, unpacked
from tvmrepro.cluster.records import Record
from tvmrepro.errors import InstallError, StoreError, with_hint
from tvmrepro.execute.case import RunOptions, limits_for, require_confinable
from tvmrepro.execute.devices import Device
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.runner import Result
from tvmrepro.install.commits import Commits
from tvmrepro.install.revision import Revision
from tvmrepro.install.spec import NO_TVM
from tvmrepro.progress import Notify
from tvmrepro.records.runs import Machine, folder_of
from tvmrepro.settings import Context, Settings
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.model import Category, Judgement, Verdict


@dataclass(frozen=True)
class RunRequest:
    """A `Task` as plain data."""

    bundle: Bundle
    revision: Revision | None
    device: Device
    settings: Settings
    options: RunOptions
    rebuild_since: str = ""

    @property
    def needs_build(self) -> bool:
        tvm = self.revision or NO_TVM
        return tvm.kind == "commit" or any(patch.compiled for patch in tvm.patches)


@dataclass(frozen=True)
class RunReply:
    record: Record
    category: Category | None = None


def request_for(
    packed: Packed, device: Device, settings: Settings, options: RunOptions
) -> RunRequest:
    """The limits are this machine's, so that they are the same on every worker."""
    limits = limits_for(packed.subject.recipe, settings, options)
    options = replace(options, timeout=limits.seconds, memory=f"{limits.memory}B")
    device.request(settings)
    return RunRequest(packed.bundle, None, device, wire.for_workers(settings), options)


# ---- On the worker


@contextmanager
def opened(request: RunRequest) -> Iterator[tuple[Task, Path]]:
    """The task, and the folder that holds the copies of its files."""
    settings = wire.on_this_worker(request.settings)
    require_confinable([request.device], settings)
    with unpacked(request.bundle) as (subject, root):
        spec = request.revision or NO_TVM
        yield Task(subject, spec, request.device, settings, request.options), root


def run(request: RunRequest, notify: Notify) -> RunReply:
    with opened(request) as (task, root), Executor(Context(task.settings, notify)) as executor:
        if request.needs_build:
            wire.require_repository(task.settings)
        executor.prepare([task], request.rebuild_since)
        return reply_with(executor.run(task, notify), root)


def reply_with(result: Result, root: Path) -> RunReply:
    """The record is the user's, so the worker keeps no copy."""
    if result.unsaved:
        raise result.unsaved
    try:
        return RunReply(records.packed(result.run, root), result.judgement.category)
    finally:
        shutil.rmtree(folder_of(result.run), ignore_errors=True)


@dataclass(frozen=True)
class BuildQuery:
    commit: str
    settings: Settings


def has_build(query: BuildQuery, notify: Notify) -> bool:
    settings = wire.on_this_worker(query.settings)
    wire.require_repository(settings)
    with suppress(InstallError):
        return Commits(Context(settings, notify)).cached_install(query.commit) is not None
    return False


# ---- Here


def receive(reply: RunReply, machine: Machine, packed: Packed, request: RunRequest) -> Result:
    subject, category = packed.subject, reply.category
    run = records.adopted(reply.record, "", subject, request.settings, machine, packed.fingerprints)
    warnings = dict.fromkeys((*subject.warnings, *run.warnings, *packed.warnings))
    # Runs are ordered by their ids, and the worker's clock may be wrong.
    run = replace(run, id=new_id(), warnings=tuple(warnings))
    if request.settings.sandbox and not run.confined:
        raise wire.ClusterError(
            f"The worker {machine.name} did not confine the script.", "check who runs it"
        )
    unsent = (path for path in run.files_read if path not in packed.fingerprints)
    if run.failure and not run.confined and (missed := next(filter(os.path.isfile, unsent), None)):
        reason = f"It failed after it looked for {missed}, which was not sent to the worker."
        hint = "name that file in --args or --env"
        run = replace(run, verdict=Verdict.ERROR, failure=None, reproduced_runs=0)
        run = replace(run, reason=with_hint(reason, hint), hint=hint)
        category = Category.SET_UP
    judgement = Judgement(run.verdict, run.reason, run.failure, category)
    try:
        return Result(records.store(run, reply.record, "", subject), judgement)
    except StoreError as error:
        return Result(run, judgement, reply.record.log.replace(records.ROOT, ""), unsaved=error)
