"""All that one store has of a subject, on its way to another that is to go on from there."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tvmrepro.cluster import records
from tvmrepro.errors import StoreError
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import findings
from tvmrepro.records.findings import Bisection, Diagnosis, F, Reduction
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Machine, Run, folder_of
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.settings import Settings
from tvmrepro.store.files import fingerprint_file


@dataclass(frozen=True)
class History:
    runs: tuple[records.Record, ...]
    bisection: Bisection | None
    diagnosis: Diagnosis | None
    reduction: Reduction | None
    main: Unreleased | None = None


def portable_runs(subject: Subject) -> list[Run]:
    own = (run for run in runs_of(subject.recipe.hash) if run.subject_key == subject.key)
    return [run for run in own if run.tvm.kind in records.PORTABLE]


def export(subject: Subject, root: Path, known: Collection[str] = ()) -> History:
    """`root` holds the subject's files. The other store already has the runs that are `known`."""
    packed = []
    for run in portable_runs(subject):
        with suppress(StoreError):
            packed += [] if run.id in known else [records.packed(run, root)]

    def own(load: Callable[[str], F | None]) -> F | None:
        with suppress(StoreError):
            found = load(subject.recipe.hash)
            if found and found.topic and found.topic.subject_key == subject.key:
                return found
        return None

    found = own(findings.bisection_for), own(findings.diagnosis_for), own(findings.reduction_for)
    return History(tuple(packed), *found, own(partial(findings.load, kind=Unreleased)))


def merge(
    history: History, subject: Subject, root: Path, settings: Settings, worker: Machine | None
) -> set[str]:
    """Into this store. Gives the ids of its runs. `worker` made them, if it comes from one."""
    hashes = {str(path): fingerprint_file(path) for path in root.rglob("*") if path.is_file()}
    ids = set()
    for record in history.runs:
        run = records.adopted(record, str(root), subject, settings, worker, hashes)
        ids.add(run.id)
        if not folder_of(run).exists():
            records.store(run, record, str(root), subject)

    def save(found: F | None) -> None:
        if found and found.topic:
            topic = replace(found.topic, subject_key=subject.key, files_read=hashes)
            findings.save(subject.recipe.hash, found, topic)

    save(history.bisection)
    save(history.diagnosis)
    save(history.reduction)
    save(history.main)
    return ids
