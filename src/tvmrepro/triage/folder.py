"""The output folder, where only our own unchanged files are replaced or deleted unasked.

Its record of what was written lies in the folder, so that it can be moved or handed on.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.parallel import TimeIsUp, deadline
from tvmrepro.progress import Notice, Notify
from tvmrepro.store import files
from tvmrepro.store.locks import Lock
from tvmrepro.store.outputs import digest_at, digest_of, names_like, replace_if, same_file
from tvmrepro.triage.workspace import ToolVersion

FORMAT = 2
INDEX = "index.md"
ATTACHMENTS = "attachments"
_TOP_MARK = ".tvmrepro-triage.json"
_CASE_MARK = ".tvmrepro-case.json"
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Manifest:
    format: int = FORMAT
    owner: str = ""
    """A digest of the source that a case's folder is for."""
    summary: str = ""
    """Its status, for the index of a later call that does not name it."""
    places: dict[str, str] = field(default_factory=dict)
    """The name that each file has here, which differs where the user had taken its own."""
    written: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each name, the hashes of the last two texts: a kill may leave either."""
    begun_by: ToolVersion = field(default_factory=ToolVersion)
    """A case goes on from the work of that version, whichever resumes it."""


def _read(mark: Path) -> Manifest:
    return files.read_record(mark, Manifest, FORMAT, _upgraded)


def _upgraded(table: files.Table, _: int) -> files.Table:
    return table | {"format": FORMAT, "begun_by": {"version": "0.1.0", "judge": 3}}


class OwnFolder:
    """One folder, and which of its files we wrote."""

    def __init__(self, path: Path, mark: str, manifest: Manifest) -> None:
        self.path, self._mark, self.manifest = path, path / mark, manifest
        self._forced: dict[str, str] = {}

    def force(self, paths: Iterable[Path], inputs: Collection[Path]) -> None:
        """These may be replaced as they are now. A later edit is kept, like any other."""
        plain = (path for path in paths if path.is_file() and not path.is_symlink())
        self._forced = {
            path.name: files.fingerprint_file(path)
            for path in plain
            if not any(same_file(path, each) for each in inputs)
        }

    def begin_again(self) -> None:
        self._save(replace(self.manifest, begun_by=ToolVersion()))

    def write(self, wanted: Mapping[str, bytes], summary: str = "") -> dict[str, str]:
        """Make these our only files here. Gives the name that each got."""
        old = self.manifest
        places = self.places_for(wanted)
        written, changed = dict(old.written), []
        for role, name in places.items():
            new = digest_of(wanted[role])
            if not self._holds(name, new):
                changed.append(role)
                before = self._content(name)
                written[name] = (before, new) if before and self._is_ours(name) else (new,)
        # The manifest goes first, so that a kill cannot make a file of ours look like the user's.
        self._save(replace(old, summary=summary, places=places, written=written))
        for role in changed:
            name = places[role]
            if not replace_if(partial(self._is_free, name), self.path / name, wanted[role]):
                # It was edited just now, and so is no edit of the new text.
                earlier = {name: old.written.get(name, ())}
                self.manifest = replace(self.manifest, written=written | earlier)
                return self.write(wanted, summary)
            self._forced.pop(name, None)
        for name in written.keys() - places.values():
            if self._is_ours(name):
                (self.path / name).unlink(missing_ok=True)
        return places

    def places_for(self, wanted: Mapping[str, bytes]) -> dict[str, str]:
        return {role: self._place(role, digest_of(data)) for role, data in wanted.items()}

    def _place(self, role: str, new: str) -> str:
        current = self.manifest.places.get(role)
        if current and self._holds(current, new) and not self._is_forced(role):
            return current
        return next(filter(self._is_free, names_like(role)))

    def _holds(self, name: str, new: str) -> bool:
        """Whether that text is there, or the user's edit of that very text."""
        hashes = self.manifest.written.get(name, ())
        return hashes[-1:] == (new,) and (self._content(name) == new or not self._is_free(name))

    def _is_free(self, name: str) -> bool:
        absent = not os.path.lexists(self.path / name)
        return absent or self._is_forced(name) or self._is_ours(name)

    def _is_forced(self, name: str) -> bool:
        return name in self._forced and self._forced[name] == files.fingerprint_file(
            self.path / name
        )

    def _is_ours(self, name: str) -> bool:
        return self._content(name) in self.manifest.written.get(name, ())

    def _content(self, name: str) -> str | None:
        path = self.path / name
        return digest_at(path) if path.name == name else None

    def _save(self, manifest: Manifest) -> None:
        if manifest != self.manifest or not self._mark.exists():
            files.write_json(self._mark, manifest)
        self.manifest = manifest


class OutputFolder:
    def __init__(self, path: Path) -> None:
        mark = path / _TOP_MARK
        manifest = _read(mark) if mark.exists() else Manifest()
        self.top = OwnFolder(path, _TOP_MARK, manifest)
        self.cases: dict[str, OwnFolder] = {}
        for mark in sorted(path.glob(f"*/{_CASE_MARK}")):
            with suppress(StoreError):  # Its files can no longer be told from the user's.
                found = _read(mark)
                self.cases.setdefault(found.owner, OwnFolder(mark.parent, _CASE_MARK, found))

    def case(self, identity: str, stem: str) -> OwnFolder:
        """The folder that this source had, or else a new one."""
        owner = _owner(identity)
        if owner not in self.cases:
            paths = (self.top.path / name for name in names_like(slug_of(stem)))
            path = next(filter(_claim, paths))
            self.cases[owner] = OwnFolder(path, _CASE_MARK, Manifest(owner=owner))
            self.cases[owner].write({})
        return self.cases[owner]

    def find(self, identity: str) -> OwnFolder | None:
        return self.cases.get(_owner(identity))

    def remove(self, identity: str) -> None:
        """Our own files, and then the folder, unless the user has something in it."""
        if folder := self.find(identity):
            folder.write({})
            if [each.name for each in folder.path.iterdir()] == [_CASE_MARK]:
                del self.cases[_owner(identity)]
                (folder.path / _CASE_MARK).unlink()
                folder.path.rmdir()


def _owner(identity: str) -> str:
    return files.digest(ascii(identity))


@contextmanager
def open_output(path: Path, patience: float, notify: Notify) -> Iterator[OutputFolder]:
    """For one call at a time. Another waits, and then finds the work done."""
    if is_case_folder(path):
        raise UsageError(f"{path} is the folder of one case.", "give -o the folder above it")
    try:
        lock = Lock(path / _TOP_MARK.lstrip("."))
    except OSError as error:
        raise UsageError(
            f"Cannot write in {path}: {error.strerror}.", "give -o a folder that you can write in"
        ) from error
    try:
        with deadline(patience):
            lock.acquire(waiting=lambda: notify(Notice(f"Waiting for another call in {path}")))
    except TimeIsUp:
        raise StoreError(
            f"Another call is still at work in {path}.", "wait for it, or give -o another folder"
        ) from None
    with lock:
        yield OutputFolder(path)


def slug_of(stem: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", stem)[:_LONGEST_NAME].strip("-") or "case"


def is_case_folder(path: Path) -> bool:
    return os.path.exists(path / _CASE_MARK)


def own_files(path: Path) -> set[str]:
    """The indexes that a triage has left in this folder."""
    found = files.read_cached(path / _TOP_MARK, Manifest)
    return set(found.written) if found else set()


def _claim(path: Path) -> bool:
    """An empty folder is what a kill leaves, between the making and the marking."""
    with suppress(FileExistsError):
        path.mkdir()
    return not path.is_symlink() and path.is_dir() and not any(path.iterdir())
