"""Runs on a cluster's workers: what is sent, what a worker does with it, and what is stored."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tvmrepro.cluster import records, wire
from tvmrepro.cluster.connecting import connect
from tvmrepro.cluster.records import Record
from tvmrepro.cluster.wire import NoGpu, WorkerLost
from tvmrepro.errors import InstallError, StoreError, UsageError
from tvmrepro.execute.case import RunOptions, limits_for, require_confinable
from tvmrepro.execute.devices import GPUS, Device
from tvmrepro.execute.parcel import Packed, Parcel, pack, unpacked
from tvmrepro.execute.runner import Result, failed_setup, not_run, run_subject
from tvmrepro.git.origin import Origin
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Needs
from tvmrepro.install.releases import find_release
from tvmrepro.install.revision import Revision
from tvmrepro.install.spec import NO_TVM, Spec, resolve, unresolved
from tvmrepro.parallel import parallel_map
from tvmrepro.progress import Notify, Progress
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.runs import Machine
from tvmrepro.settings import Settings
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.model import Ground, Judgement, Verdict

if TYPE_CHECKING:
    from tvmrepro.cluster.pool import Pool


@dataclass(frozen=True)
class Order:
    parcel: Parcel
    revision: Revision | None
    device: Device
    settings: Settings
    options: RunOptions
    rebuild_since: str = ""


@dataclass(frozen=True)
class Ran:
    record: Record
    ground: Ground | None = None


def order_for(packed: Packed, device: Device, settings: Settings, options: RunOptions) -> Order:
    """The limits are this machine's, so that they are the same on every worker."""
    limits = limits_for(packed.subject.recipe, settings, options)
    options = replace(options, timeout=limits.seconds, memory=f"{limits.memory}B")
    device.request(settings)
    return Order(packed.parcel, None, device, wire.for_workers(settings), options)


def wants_gpu(subject: Subject, device: Device, pool: Pool) -> bool:
    """A script that picks its own device gets a GPU if it may want one, and there is one."""
    own = subject.recipe.picks_own_device and any(kind in subject.recipe.source for kind in GPUS)
    return device.kind in GPUS or (own and any(worker.gpus for worker in pool.present()))


# ---- On the worker


def run_order(order: Order, notify: Notify) -> Ran:
    settings, device = wire.on_this_worker(order.settings), order.device
    require_confinable([device], settings)
    spec = order.revision or NO_TVM
    if _needs_building(spec):
        wire.require_repository(settings)
    with unpacked(order.parcel) as (subject, root):
        needs = Needs.of(subject.recipe, device.kind)
        try:
            since = order.rebuild_since
            install = resolve(spec, settings, notify, rebuild_since=since, needs=needs)
        except (InstallError, StoreError, OSError) as error:
            judgement = failed_setup(error)
            result = not_run(subject, unresolved(spec), device, order.options, judgement, settings)
        else:
            notify(f"Running {subject.recipe.name}")
            result = run_subject(subject, install, device, settings, order.options, notify)
        return handed_over(result, root)


def handed_over(result: Result, root: Path) -> Ran:
    """The record is the user's, so the worker keeps no copy."""
    if result.unsaved:
        raise result.unsaved
    try:
        return Ran(records.packed(result.run, root), result.judgement.ground)
    finally:
        shutil.rmtree(runs.folder_of(result.run), ignore_errors=True)


@dataclass(frozen=True)
class _Question:
    commit: str
    settings: Settings


def has_build(question: _Question, notify: Notify) -> bool:
    settings = wire.on_this_worker(question.settings)
    wire.require_repository(settings)
    with suppress(InstallError):
        return Commits(settings, notify).cached_install(question.commit) is not None
    return False


# ---- Here


def received(ran: Ran, machine: Machine, packed: Packed, order: Order) -> Result:
    subject, ground = packed.subject, ran.ground
    run = records.adopted(ran.record, "", subject, order.settings, machine, packed.fingerprints)
    warnings = dict.fromkeys((*subject.warnings, *run.warnings, *packed.warnings))
    # Runs are ordered by their ids, and the worker's clock may be wrong.
    run = replace(run, id=new_id(), warnings=tuple(warnings))
    if order.settings.sandbox and not run.confined:
        raise wire.ClusterError(
            f"The worker {machine.name} did not confine the script.", "check who runs it"
        )
    unsent = (path for path in run.files_read if path not in packed.fingerprints)
    if run.failure and not run.confined and (missed := next(filter(os.path.isfile, unsent), None)):
        reason = f"It failed after it looked for {missed}, which was not sent to the worker."
        text = Judgement(Verdict.ERROR, reason, hint="name that file in --args or --env").text
        run = replace(run, verdict=Verdict.ERROR, reason=text, failure=None, reproduced_runs=0)
        ground = Ground.SET_UP
    judgement = Judgement(run.verdict, run.reason, run.failure, ground)
    try:
        return Result(records.store(run, ran.record, "", subject), judgement)
    except StoreError as error:
        return Result(run, judgement, ran.record.log.replace(records.ROOT, ""), unsaved=error)


def run_cells_on(
    address: str,
    cells: Sequence[tuple[Subject, Spec, Device, Settings]],
    asked: Sequence[Device],
    settings: Settings,
    options: RunOptions,
    notify: Notify,
    *,
    rebuild: bool,
) -> list[Result]:
    """`asked` are the devices that the user named, as against those that recipes do.

    A cell's own settings say whether it is confined.
    """
    exact = {spec: _exact(spec, settings, notify) for _, spec, _, _ in cells}
    turns = {device: threading.Lock() for _, _, device, _ in cells if device.remote}
    done: list[object] = []
    with connect(address, settings, notify) as pool:
        workers = pool.workers(gpu=any(device.kind in GPUS for device in asked))
        for revision in dict.fromkeys(filter(None, exact.values())) if not rebuild else ():
            _find_holders(pool, revision, settings, notify)
        since = options.batch if rebuild else ""

        def run_cell(cell: tuple[Subject, Spec, Device, Settings]) -> Result:
            subject, spec, device, own = cell
            packed, revision = pack(subject, confined=bool(own.sandbox)), exact[spec]
            order = order_for(packed, device, own, options)
            order = replace(order, revision=revision, rebuild_since=since)
            build = revision if _needs_building(spec) else None

            def tell(text: str) -> None:
                count = f"{len(done)} of {len(cells)} done"
                notify(Progress(text, count) if isinstance(text, Progress) else text)

            try:
                with turns.get(device, nullcontext()):
                    gpu = wants_gpu(subject, device, pool)
                    ran, machine = pool.call(run_order, order, tell, gpu=gpu, build=build)
            except (NoGpu, WorkerLost) as error:
                verdict = Verdict.NOT_APPLICABLE if isinstance(error, NoGpu) else Verdict.ERROR
                judgement = Judgement(verdict, error.message, hint=error.hint)
                return not_run(subject, unresolved(spec), device, options, judgement, own)
            done.append(cell)
            return received(ran, machine, packed, order)

        # A cell that waits for one worker must not keep the others idle.
        width = settings.jobs or 4 * sum(worker.threads for worker in workers)
        return parallel_map(run_cell, cells, width)


def _needs_building(spec: Spec) -> bool:
    return spec.kind == "commit" or any(patch.compiled for patch in spec.patches)


def _exact(spec: Spec, settings: Settings, notify: Notify) -> Revision | None:
    """`latest` and `git:main` must mean the same on every worker."""
    if spec.kind == "none":
        return None
    if not isinstance(spec, Revision):
        raise UsageError(
            f"The {spec.kind} {spec.name} is only on this machine, so no worker can run it.",
            "give --tvm a release or a commit, with --patch for your changes; or `--cluster none`",
        )
    if spec.name == "latest" and spec.is_release:
        return replace(spec, name=find_release(spec.name, settings).version)
    if spec.is_release:
        return spec
    settings.require_trust("repo")
    commit = Origin.named(settings.repo).look(spec.name)
    if commit is None and settings.build_cmd:
        commit = Commits(settings, notify).repository.resolve(spec.name)
    return replace(spec, name=commit or spec.name)


def _find_holders(pool: Pool, revision: Revision, settings: Settings, notify: Notify) -> None:
    if not revision.is_release:
        question = _Question(revision.name, wire.for_workers(settings))
        for asked in [pool.submit(w, has_build, question, notify) for w in pool.present()]:
            with suppress(WorkerLost):
                pool.holders[revision].update([asked.worker] * asked.result())
