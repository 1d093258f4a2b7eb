"""A stranger's archive, unpacked once into the cache. Only plain files come out of it."""

from __future__ import annotations

import gzip
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from tvmrepro.errors import UsageError
from tvmrepro.parallel import check_cancelled
from tvmrepro.store import cache, files
from tvmrepro.units import format_size

_TARS = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")
_SUFFIXES = (".zip", *_TARS, ".gz")
_MOST_MEMBERS = 10_000
_MOST_BYTES = 2 * 2**30
_FREE_BYTES = 100 * 2**20
"""Past this, an archive may hold only `_MOST_RATIO` times its own size."""
_MOST_RATIO = 100
_DEEPEST = 32
_MOST_HEADER_BYTES = 2**20
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""`zipfile` expands the others in memory with no bound, whatever size was stated."""
_BY_HAND = "if you trust it, unpack it yourself and give the files"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    """As the archive states it."""
    open: Callable[[], IO[bytes] | None] | None
    """None for a folder."""
    plain: bool = True


class _TarHeader(tarfile.TarInfo):
    """`tarfile` reads a long name or an extended header whole, before any check of ours."""

    def _proc_member(self, tar: tarfile.TarFile) -> object:
        if self.size > _MOST_HEADER_BYTES and not self.isfile():
            raise tarfile.ReadError(f"a header claims {format_size(self.size)}")
        return super()._proc_member(tar)  # type: ignore[misc]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def stem_of(archive: Path) -> str:
    suffix = next(each for each in _SUFFIXES if archive.name.lower().endswith(each))
    return archive.name[: -len(suffix)] or "archive"


def unpack(archive: Path) -> Path:
    """The folder of its files; where a folder was packed whole, that one. It is all or nothing."""
    key = files.digest(ascii(archive.name), files.fingerprint_file(archive))
    entry = cache.folder("answers", cache.ARCHIVE + key)
    held = cache.obtain(entry, f"archive {archive.name!a}", bool, partial(_extract, archive))
    folder = (held.folder / "files").resolve()
    while len(inside := list(folder.iterdir())) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder


def _extract(archive: Path, entry: Path) -> bool:
    (top := entry / "files").mkdir()
    try:
        limit = min(_MOST_BYTES, max(_FREE_BYTES, _MOST_RATIO * archive.stat().st_size))
        # Nothing is written of an archive that says of itself that it is too large, or unsafe.
        for _ in _checked(archive, limit):
            pass
        room = limit
        for member, name in _checked(archive, limit):
            room -= _write(member, top / name, room)
            if room < 0:
                raise _too_large(archive, limit)
    except (*_DAMAGE, EOFError, UnicodeError) as error:
        raise UsageError(
            f"{archive} is damaged, or is not an archive: {error}.", "download it again"
        ) from error
    except RuntimeError as error:  # The library's word for a password, or a rare feature.
        raise UsageError(
            f"{archive} needs a password, or a feature that Python lacks.", _BY_HAND
        ) from error
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise UsageError(f"{archive} has a file and a folder of one name.", _BY_HAND) from error
    return True


def _checked(archive: Path, limit: int) -> Iterator[tuple[_Member, PurePosixPath]]:
    stated = 0
    for count, member in enumerate(_members(archive), 1):
        # Windows' own archiver writes backslashes.
        name = PurePosixPath(member.name.replace("\\", "/"))
        stated += member.size
        if count > _MOST_MEMBERS:
            raise UsageError(f"{archive} holds over {_MOST_MEMBERS:,} files.", _BY_HAND)
        if stated > limit:
            raise _too_large(archive, limit)
        if fault := _fault_of(member, name):
            raise UsageError(f"{archive} was not opened: {member.name[:200]!r} {fault}.", _BY_HAND)
        is_finders = "__MACOSX" in name.parts or name.name.startswith(("._", ".DS_Store"))
        if member.open and name.parts and not is_finders:
            yield member, name


def _fault_of(member: _Member, name: PurePosixPath) -> str:
    if name.is_absolute() or PureWindowsPath(str(name)).is_absolute() or ".." in name.parts:
        return "leads out of its folder"
    if not member.plain:
        return "is a link or a device, and not a file"
    lengths = [len(part.encode(errors="surrogateescape")) for part in name.parts]
    if len(lengths) > _DEEPEST or sum(lengths) > 1000 or max(lengths, default=0) > 255:
        return "is too long a path"
    return "is no file's name" if "\0" in member.name else ""


def _too_large(archive: Path, limit: int) -> UsageError:
    return UsageError(
        f"{archive} expands to over {format_size(limit)}, the limit for an archive of its size.",
        _BY_HAND,
    )


def _members(archive: Path) -> Iterator[_Member]:
    name = archive.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            for each in zipped.infolist():
                if each.compress_type not in _ZIP_METHODS:
                    raise UsageError(f"{archive} uses a compression other than deflate.", _BY_HAND)
                is_folder = each.filename.endswith(("/", "\\"))
                opener = None if is_folder else partial(zipped.open, each)
                is_link = stat.S_ISLNK(each.external_attr >> 16)
                yield _Member(each.filename, each.file_size, opener, not is_link)
    elif name.endswith(_TARS):
        with tarfile.open(archive, tarinfo=_TarHeader) as tar:
            for item in tar:
                reader = partial(tar.extractfile, item) if item.isfile() else None
                yield _Member(item.name, item.size, reader, item.isfile() or item.isdir())
    else:
        yield _Member(stem_of(archive), 0, partial(gzip.GzipFile, archive))  # type: ignore[arg-type]


def _write(member: _Member, path: Path, room: int) -> int:
    """How many bytes it had. It stops once they pass `room`."""
    assert member.open is not None
    path.parent.mkdir(parents=True, exist_ok=True)
    source, written = member.open(), 0
    assert source is not None
    with source, path.open("wb") as target:
        while written <= room and (chunk := source.read(2**20)):
            check_cancelled()
            written += target.write(chunk)
    return written
