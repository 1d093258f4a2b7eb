"""Files that are either whole or absent, and versioned JSON on top of them."""

from __future__ import annotations

import hashlib
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from tvmrepro.errors import StoreError, from_os_error

T = TypeVar("T")


def digest(*parts: object) -> str:
    """A short, stable name for JSON-able values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise from_os_error(error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_record(path: Path, kind: type[T], newest: int) -> T:
    """Read something that the user would miss: damage is an error, and the file is left alone."""
    try:
        table = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        version = table.get("format")
        if isinstance(version, int) and version > newest:
            raise StoreError(
                f"{path} has format {version}, and this tvmrepro reads up to format {newest}.",
                "upgrade tvmrepro",
            )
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
