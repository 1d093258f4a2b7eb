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
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Machine, Run
from tvmrepro.store.files import digest, fingerprint_file
from tvmrepro.triage.casework import Casework, Obstacle, Worked, case_file, trouble_of
from tvmrepro.triage.job import Staged, Terms, staged
from tvmrepro.triage.steps import Steps, holding, kept_secret
from tvmrepro.triage.work import Errand, work

_WAY_BACK = 1.5
"""Seconds of a turn that are kept for its results to arrive."""


@dataclass(frozen=True)
class Papers:
    """What one store has of a case."""

    work: Casework
    records: tuple[Record, ...]
    bisection: Bisection | None
    diagnosis: Diagnosis | None
    reduction: Reduction | None
    run_ids: tuple[str, ...]
    """Those of `worked`."""
    worked: Worked
    """Without what the rest gives."""


@dataclass(frozen=True)
class SentErrand:
    errand: Errand
    files: dict[str, bytes]
    papers: Papers


def work_on(cluster: ClusterExecutor, errand: Errand, notify: Notify) -> Worked:
    """As `work`. Only trouble that every case would meet is raised."""
    ends = time.monotonic() + errand.seconds - _WAY_BACK
    if errand.seconds <= _WAY_BACK:  # This runs nothing, and loads what is stored.
        return work(replace(errand, seconds=0), notify)
    with ExitStack() as held:
        try:
            case = held.enter_context(staged(errand.job, errand.terms))
            if errand.phase == "builds":
                errand = replace(errand, phase="depth", worked=_built(case, errand, notify))
            sent = _sent(case, replace(errand, seconds=max(0.0, ends - time.monotonic())))
        except Exception as error:
            return replace(errand.worked, obstacle=Obstacle.of(trouble_of(error, notify)))
        try:
            return _delegate(cluster, case, errand, sent, notify)
        except (NoGpu, WorkerLost) as error:
            return replace(errand.worked, obstacle=Obstacle.of(error))


def _built(case: Staged, errand: Errand, notify: Notify) -> Worked:
    """The search is led from here, so that it can use every worker."""
    with case_file(case, errand.terms) as file:
        steps = Steps(case, file, errand.terms, errand.worked, lambda: 1, notify)
        with suppress(TimeIsUp), deadline(errand.seconds - _WAY_BACK):
            steps.build()
        return steps.worked


def _sent(case: Staged, errand: Errand) -> SentErrand:
    job, terms = errand.job, errand.terms
    require_small(job.name, list(map(Path, job.files.values())))
    case.device.request(terms.settings)
    papers = _papers(case, terms, errand.worked)
    terms = replace(
        terms,
        settings=wire.for_workers(terms.settings),
        device=case.device.name,
        memory=case.options.memory,
        repo_mark=digest(terms.settings.repo),
    )
    bare = replace(errand, job=replace(job, files={}), terms=terms, worked=Worked())
    files = {name: Path(path).read_bytes() for name, path in job.files.items()}
    return SentErrand(bare, files, papers)


def _delegate(
    cluster: ClusterExecutor, case: Staged, errand: Errand, sent: SentErrand, notify: Notify
) -> Worked:
    key = None
    if errand.phase == "verdict":
        # A status compares runs, so it stays with the machine that began it.
        key, known = case.subject.key, set(sent.papers.work.run_ids)
        sites = {run.worker.site for run in _runs(case) if run.worker and run.id in known}
        cluster.add_affinity(key, [w for w in cluster.pool.present() if w.machine.site in sites])
    gpu = cluster.wants_gpu(case.subject, case.device)
    papers, machine = cluster.call(do_errand, sent, notify, gpu=gpu, affinity=key)
    attempts = {step: kept_secret(each) for step, each in papers.work.attempts.items()}
    papers = replace(papers, work=replace(papers.work, attempts=attempts))
    return _take_in(papers, case, errand.terms, machine)


def do_errand(sent: SentErrand, notify: Notify) -> Papers:
    """On the worker."""
    errand = sent.errand
    settings = wire.on_this_worker(errand.terms.settings)
    if not errand.terms.settings.repo:  # Nothing is cloned unasked.
        settings = msgspec.structs.replace(settings, repo=None)
    wire.require_repository(settings)
    terms, cores = replace(errand.terms, settings=settings), serving.cores(settings)
    with scratch_folder() as scratch:
        records.write_files(sent.files, scratch / "work")
        job = replace(errand.job, files={name: str(scratch / "work" / name) for name in sent.files})
        with staged(job, terms) as case:
            require_confinable([case.device], settings)
            worked = _take_in(sent.papers, case, terms, None)
            errand = replace(errand, job=job, terms=terms, worked=worked)
            worked = work(errand, notify, lambda: cores)
            theirs = (records.from_json(each.run, Run, "").id for each in sent.papers.records)
            return _papers(case, terms, worked, set(theirs))


def _runs(case: Staged) -> list[Run]:
    own = (run for run in runs_of(case.subject.recipe.hash) if run.subject_key == case.subject.key)
    return [run for run in own if run.tvm.kind in ("release", "commit", "none")]


def _papers(case: Staged, terms: Terms, worked: Worked, known: Collection[str] = ()) -> Papers:
    with case_file(case, terms) as file:
        stored = file.work
    packed = []
    for run in _runs(case):
        with suppress(StoreError):
            packed += [] if run.id in known else [records.packed(run, case.home)]

    def finding(load: Any) -> Any:
        with suppress(StoreError):
            found = load(case.subject.recipe.hash)
            return (
                found
                if found and found.topic and found.topic.subject_key == case.subject.key
                else None
            )

    state = replace(worked, recipe=None, runs=(), attempts={}, seen=None)
    return Papers(
        stored,
        tuple(packed),
        finding(findings.bisection_for),
        finding(findings.diagnosis_for),
        finding(findings.reduction_for),
        tuple(run.id for run in worked.runs),
        state,
    )


def _take_in(papers: Papers, case: Staged, terms: Terms, machine: Machine | None) -> Worked:
    subject, home, settings = case.subject, str(case.home), terms.settings
    marks = {str(path): fingerprint_file(path) for path in case.home.rglob("*") if path.is_file()}
    # Two copies of one report may be at this together.
    with case_file(case, terms) as file:
        for record in papers.records:
            run = records.adopted(record, home, subject, settings, machine, marks)
            if not runs.folder_of(run).exists():
                records.store(run, record, home, subject)
        for found in filter(None, (papers.bisection, papers.diagnosis, papers.reduction)):
            _keep(found, case, marks)
        file.save(papers.work)
    stored = {run.id: run for run in _runs(case)}
    own = tuple(stored[each] for each in papers.run_ids if each in stored)
    worked = replace(
        papers.worked, seen=None, recipe=subject.recipe, same_script=case.same_script, runs=own
    )
    return holding(worked, papers.work.attempts, terms)


def _keep(found: Any, case: Staged, marks: dict[str, str]) -> None:
    if topic := found.topic:
        topic = replace(topic, subject_key=case.subject.key, files_read=marks)
        findings.save(case.subject.recipe.hash, found, topic)
