"""Files that are either whole or absent, and versioned JSON on top of them."""

from __future__ import annotations

import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tvmrepro.errors import StoreError, from_os_error
from tvmrepro.store import home

T = TypeVar("T")
Table = dict[str, Any]

_HASHED_BYTES = 4 * 2**20


def digest(*parts: object) -> str:
    """A short, stable name for JSON-able values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """A `private` file, and the folder that holds it, are for their owner alone."""
    try:
        if private:
            path.parent.mkdir(parents=True, exist_ok=True)
            home.close_to_others(path.parent)
        with staged(path, data, 0o600 if private else 0o666) as new:
            new.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise from_os_error(error) from error


@contextmanager
def staged(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    """A whole file beside `path`, to be renamed onto it. If it is not, it is removed."""
    # The name is cut, as it may already be as long as the file system allows.
    new = path.with_name(f".{path.name[:50]}.{os.getpid()}-{threading.get_ident()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(new, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield new
    finally:
        with suppress(OSError):
            new.unlink()


def write_json(path: Path, value: object, *, private: bool = False) -> None:
    data = msgspec.json.format(msgspec.json.encode(value)) + b"\n"
    write_atomically(path, data, private=private)


def write_record(path: Path, value: object) -> None:
    """Something that the user would miss. Logs and scripts can hold secrets, so it is private."""
    write_json(path, value, private=True)


def read_record(
    path: Path, kind: type[T], newest: int, upgrade: Callable[[Table, int], Table] | None = None
) -> T:
    """Read something that the user would miss: damage is an error, and the file is left alone.

    `upgrade` is given a table of an older format, with its number, and gives today's.
    """
    try:
        table = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        version = table.get("format")
        if isinstance(version, int) and version > newest:
            raise StoreError(
                f"{path} has format {version}, and this tvmrepro reads up to format {newest}.",
                "upgrade tvmrepro",
            )
        if upgrade and isinstance(version, int) and version < newest:
            table = upgrade(table, version)
        return msgspec.convert(table, kind)
    except (msgspec.MsgspecError, UnicodeError, OSError) as error:
        raise StoreError(
            f"The record {path} is corrupt: {error}.",
            "repair or delete it; other records are not affected",
        ) from error


def read_cached(path: Path, kind: type[T]) -> T | None:
    """Read something that can be made again: damage counts as absence."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.MsgspecError, UnicodeError, OSError):
        return None


def disk_usage(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def fingerprint_file(path: Path | str) -> str:
    """Changes whenever the file does. A large one is told by its size and times, unread."""
    try:
        about = os.stat(path)
        if about.st_size > _HASHED_BYTES or not stat.S_ISREG(about.st_mode):
            return digest(about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:20]
    except OSError:
        return ""


def hash_of(path: Path | str, algorithm: str = "sha256") -> bytes:
    content = hashlib.new(algorithm)
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            content.update(chunk)
    return content.digest()
