"""Cache entries: folders that are made once, by one process, and are whole or absent."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

from tvmrepro.store import files, home
from tvmrepro.store.locks import Lock

T = TypeVar("T")

_PLAIN = ("answers", "sweeps", "uv")
"""Their folders are of use at any time, and have no mark of being finished."""
KINDS = ("installs", "packages", "builds", "checkouts", "patched", "repos", *_PLAIN)
ARCHIVE = "archive-"
"""How the name of an unpacked archive begins."""
_READY = "ready.json"
_SUCCESSOR = "~"


@dataclass(frozen=True)
class _Ready(Generic[T]):
    label: str
    value: T
    format: int = 1


@dataclass(frozen=True)
class Held(Generic[T]):
    """A finished entry. It cannot be pruned while `lock` is alive."""

    folder: Path
    value: T
    lock: Lock


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    label: str
    path: Path
    size: int
    used: float
    unfinished: bool

    def document(self) -> dict[str, object]:
        return vars(self) | {"path": str(self.path)}


def folder(kind: str, name: str) -> Path:
    return home.cache() / kind / name


def is_unpacked(path: Path | None) -> bool:
    """Whether this file came out of an archive."""
    entries = (each for each in (path.parents if path else ()) if each.name.startswith(ARCHIVE))
    return any(each.parent == folder("answers", "").resolve() for each in entries)


def peek(path: Path, kind: type[T]) -> T | None:
    """What a finished entry holds, without making or holding it."""
    return next((value for _, value in finished(path, kind)), None)


def finished(path: Path, kind: type[T]) -> Iterator[tuple[Path, T]]:
    """The entry's folder and value, if it is finished."""
    for place in _places(path):
        ready = files.read_cached(place / _READY, _Ready[kind])  # type: ignore[valid-type]
        if ready is not None and ready.format == 1:
            yield place, ready.value


def label_of(path: Path) -> str | None:
    """The label that a finished entry was made under."""
    marks = (files.read_cached(place / _READY, _Ready[object]) for place in _places(path))
    return next((ready.label for ready in marks if ready), None)


def first_place(place: Path) -> Path:
    """The path by which the entry in this folder is asked for."""
    return place.with_name(place.name.partition(_SUCCESSOR)[0])


def obtain(
    path: Path,
    label: str,
    kind: type[T],
    make: Callable[[Path], T],
    sound: Callable[[Path, T], bool] = lambda *_: True,
) -> Held[T]:
    """Hold the entry at `path`, calling `make` first unless it is finished and `sound`.

    An entry that is in use is never deleted: its successor is made in a folder beside it.
    """

    def hold() -> Held[T] | None:
        for place, _ in finished(path, kind):
            lock = Lock(place).acquire(shared=True)
            # Until it was locked, it could have been pruned.
            value = dict(finished(path, kind)).get(place)
            if value is not None and sound(place, value):
                with suppress(OSError):
                    (place / _READY).touch()
                return Held(place, value, lock)
            lock.release()
        return None

    if held := hold():
        return held
    with Lock(path.with_name(path.name + ".making")).acquire():
        if held := hold():
            return held
        for place in list(_places(path)):
            invalidate(place)
            _delete(place)
        names = (path.name + f"{_SUCCESSOR}{n}" * bool(n) for n in count())
        place = next(p for p in map(path.with_name, names) if not os.path.lexists(p))
        lock = Lock(place).acquire(shared=True)
        return Held(place, _make(place, label, make), lock)


def _places(path: Path) -> Iterator[Path]:
    yield path
    yield from sorted(path.parent.glob(f"{glob.escape(path.name)}{_SUCCESSOR}*"))


def invalidate(path: Path) -> None:
    with suppress(OSError):
        (path / _READY).unlink()


def _make(path: Path, label: str, make: Callable[[Path], T]) -> T:
    try:
        path.mkdir(parents=True, exist_ok=True)
        value = make(path)
        files.write_json(path / _READY, _Ready(label, value))
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    return value


def cache_entries(kinds: Iterable[str] = KINDS) -> list[CacheEntry]:
    """Every entry, least recently used first."""
    found = []
    for kind in kinds:
        for path in (home.cache() / kind).glob("[!.]*"):
            ready = files.read_cached(path / _READY, _Ready[object])
            with suppress(FileNotFoundError):
                used = (path / _READY if ready else path).stat().st_mtime
                label = ready.label if ready else path.name
                unfinished = ready is None and kind not in _PLAIN
                found.append(
                    CacheEntry(kind, label, path, files.disk_usage(path), used, unfinished)
                )
    return sorted(found, key=lambda entry: entry.used)


def _delete(path: Path) -> bool:
    """Unless some process is using or making it."""
    with Lock(path) as lock:
        if not lock.try_acquire():
            return False
        invalidate(path)
        shutil.rmtree(path, ignore_errors=True)
    return True


def prune_cache(
    *, unused_since: float | None = None, max_size: int | None = None, kinds: Iterable[str] = KINDS
) -> list[CacheEntry]:
    """Remove unfinished entries, old ones, and the least recently used beyond `max_size`."""
    found = cache_entries(kinds)
    total = sum(entry.size for entry in found)
    removed = []
    for entry in found:
        old = unused_since is not None and entry.used < unused_since
        over = max_size is not None and total > max_size
        if (entry.unfinished or old or over) and _delete(entry.path):
            removed.append(entry)
            total -= entry.size
    return removed
