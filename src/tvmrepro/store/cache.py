"""Cache entries: folders that are made once, by one process, and are whole or absent."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from tvmrepro.store import files, home
from tvmrepro.store.locks import Lock

T = TypeVar("T")

KINDS = ("installs", "packages", "builds", "checkouts", "repos", "answers", "uv")
_READY = "ready.json"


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
class Entry:
    kind: str
    label: str
    path: Path
    size: int
    used: float
    unfinished: bool


def folder(kind: str, name: str) -> Path:
    return home.cache() / kind / name


def peek(path: Path, kind: type[T]) -> T | None:
    """What a finished entry holds, without making or holding it."""
    ready = files.read_cached(path / _READY, _Ready[kind])  # type: ignore[valid-type]
    return ready.value if ready is not None and ready.format == 1 else None


def obtain(path: Path, label: str, kind: type[T], make: Callable[[Path], T]) -> Held[T]:
    """Hold the entry at `path`, calling `make` first unless it is finished."""
    lock = Lock(path).acquire(shared=True)
    if (value := peek(path, kind)) is None:
        with Lock(path.with_name(path.name + ".making")).acquire():
            if (value := peek(path, kind)) is None:
                value = _make(path, label, make)
    with suppress(OSError):
        (path / _READY).touch()
    return Held(path, value, lock)


def invalidate(path: Path) -> None:
    (path / _READY).unlink(missing_ok=True)


def _make(path: Path, label: str, make: Callable[[Path], T]) -> T:
    shutil.rmtree(path, ignore_errors=True)
    try:
        path.mkdir(parents=True, exist_ok=True)
        value = make(path)
        files.write_json(path / _READY, _Ready(label, value))
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    return value


def entries(kinds: Iterable[str] = KINDS) -> list[Entry]:
    """Every entry, least recently used first."""
    found = []
    for kind in kinds:
        for path in (home.cache() / kind).glob("[!.]*"):
            ready = files.read_cached(path / _READY, _Ready[object])
            with suppress(FileNotFoundError):
                used = (path / _READY if ready else path).stat().st_mtime
                label = ready.label if ready else path.name
                unfinished = ready is None and kind not in ("answers", "uv")
                found.append(Entry(kind, label, path, files.disk_usage(path), used, unfinished))
    return sorted(found, key=lambda entry: entry.used)


def remove(entry: Entry) -> bool:
    """Delete the entry, unless some process is using or making it."""
    with Lock(entry.path) as lock:
        if not lock.try_acquire():
            return False
        invalidate(entry.path)
        shutil.rmtree(entry.path, ignore_errors=True)
    return True


def prune(
    *, unused_since: float | None = None, max_size: int | None = None, kinds: Iterable[str] = KINDS
) -> list[Entry]:
    """Remove unfinished entries, old ones, and the least recently used beyond `max_size`."""
    found = entries(kinds)
    total = sum(entry.size for entry in found)
    removed = []
    for entry in found:
        old = unused_since is not None and entry.used < unused_since
        over = max_size is not None and total > max_size
        if (entry.unfinished or old or over) and remove(entry):
            removed.append(entry)
            total -= entry.size
    return removed
