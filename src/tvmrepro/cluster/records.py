"""A run's record on its way to another store. Nothing in it chooses where it is written."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tvmrepro.cluster.wire import ClusterError
from tvmrepro.process.scratch import read_left, scratch_folder
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.runs import Machine, Run
from tvmrepro.settings import Settings

ROOT = "/@root@"
"""Stands for the folder that held the subject's files, which each machine has elsewhere."""
PORTABLE = ("release", "commit", "none")
"""The kinds of TVM that mean the same on another machine."""
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{9}")
_MOST_BYTES = 64 * 2**20
_MOST_FILES = 200


@dataclass(frozen=True)
class Record:
    run: str
    """As JSON."""
    executed: str
    log: str
    written: dict[str, bytes]


def _in_json(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def packed(run: Run, root: Path) -> Record:
    kept = runs.written_files(run)
    paths = (path for path in kept.rglob("*") if path.is_file()) if kept else ()
    written = {
        str(path.relative_to(kept)): read_left(path)
        for path in paths
        if kept and str(path).isprintable()
    }
    texts = (runs.executed_script(run), runs.log_of(run))
    executed, log = (text.replace(str(root), ROOT) for text in texts)
    text = msgspec.json.encode(run).decode().replace(_in_json(str(root)), ROOT)
    return Record(text, executed, log, written)


def adopted(
    record: Record,
    root: str,
    subject: Subject,
    settings: Settings,
    machine: Machine | None,
    fingerprints: Mapping[str, str],
) -> Run:
    """As a run of this store's subject, whose files have these `fingerprints`.

    Later commands act on a record's paths and commands, so none of the sender's is kept.
    """
    try:
        run = msgspec.json.decode(record.run.replace(ROOT, _in_json(root)), type=Run)
    except msgspec.MsgspecError as error:
        raise _refused(f"cannot be read: {error}") from None
    if not _ID.fullmatch(run.id) or run.tvm.kind not in PORTABLE:
        raise _refused("names no run of a release or a commit")
    tvm, recipe = run.tvm, subject.recipe
    if tvm.built_with:
        own = {key: getattr(settings, key) for key in vars(tvm.built_with)}
        tvm = replace(tvm, built_with=replace(tvm.built_with, **own))
    read = run.files_read.items()
    return replace(
        run,
        recipe=recipe.name,
        script_hash=recipe.hash,
        tvm=tvm,
        path=str(recipe.path) if recipe.path else None,
        python=None,
        extras=subject.extras,
        start=str(subject.homes[0]) if subject.homes else None,
        subject_key=subject.key,
        files_read={
            p: fingerprints.get(p, "") for p, mark in read if p in fingerprints or not mark
        },
        worker=run.worker if machine is None else machine,
    )


def store(run: Run, record: Record, root: str, subject: Subject) -> Run:
    """Under `run.id`, which no stored run may have."""
    if os.path.lexists(runs.folder_of(run)):
        raise _refused("has the id of another")
    with scratch_folder() as scratch:
        if record.written:
            sizes = sum(map(len, record.written.values()))
            if len(record.written) > _MOST_FILES or sizes > _MOST_BYTES:
                raise _refused("holds too much")
            write_files(record.written, scratch / "written")
        executed, log = (text.replace(ROOT, root) for text in (record.executed, record.log))
        script = subject.recipe.source
        return runs.save(
            run, script=script, executed=executed, log=log, written=scratch / "written"
        )


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    """As plain files, in a new folder that no name leads out of."""
    for name, data in files.items():
        if "\0" in name or not {"", ".", ".."}.isdisjoint(name.split("/")):
            raise _refused(f"names the file {name!r}, which is outside its folder")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _refused(why: str) -> ClusterError:
    return ClusterError(
        f"A record from another machine {why}.", "check who runs this cluster's workers"
    )
