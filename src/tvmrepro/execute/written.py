"""What a script wrote in its view: let through, kept with the record, or discarded."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

KEPT_BYTES = 64 * 2**20
KEPT_FILES = 200
LARGE_BYTES = 10 * 2**20


@dataclass(frozen=True)
class Written:
    path: Path
    """As the script meant it."""
    place: Path
    about: os.stat_result


def written_in(roots: Iterable[Path], since: int) -> list[Written]:
    """Only once the script has ended. It may have put a link in place of a root."""
    found: list[Written] = []
    for root in roots:
        with suppress(RecursionError):
            found += _written(root, since) if os.path.realpath(root) == str(root) else ()
    return found


def _written(root: Path, since: int) -> Iterator[Written]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in sorted(names + folders):
            with suppress(OSError):
                if (about := os.lstat(os.path.join(parent, name))).st_mtime_ns >= since:
                    place = Path(parent, name)
                    yield Written(Path("/", place.relative_to(root)), place, about)


def let_through(written: Iterable[Written], writable: Sequence[Path]) -> list[Written]:
    """For a writable path that the guard could not hand over as it is. Returns the rest."""
    rest = []
    for each in written:
        mode, path = each.about.st_mode, each.path
        # A link that the script has left in a writable folder must not lead this out of it.
        real = Path(os.path.realpath(path.parent), path.name)
        if not any(path.is_relative_to(top) and real.is_relative_to(top) for top in writable):
            rest.append(each)
        elif stat.S_ISDIR(mode):
            if not os.path.lexists(real):
                real.mkdir(parents=True)
        elif (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and not _is_mount_point(each):
            real.parent.mkdir(parents=True, exist_ok=True)
            passing = real.with_name(f".tvmrepro-{os.urandom(8).hex()}")
            try:
                shutil.copy2(each.place, passing, follow_symlinks=False)
                passing.replace(real)
            finally:
                passing.unlink(missing_ok=True)
    return rest


def files_among(written: Iterable[Written]) -> list[Written]:
    return [e for e in written if stat.S_ISREG(e.about.st_mode) and not _is_mount_point(e)]


def _is_mount_point(each: Written) -> bool:
    """As bubblewrap leaves one."""
    return each.about.st_size == 0 and not each.about.st_mode & 0o222


def keep(files: Iterable[Written], folder: Path, bases: Sequence[Path]) -> None:
    """Move them into `folder`, as far as the allowance goes, named from the first base above."""
    room, count = KEPT_BYTES, KEPT_FILES
    for each in files:
        base = next(base for base in (*bases, Path("/")) if base in each.path.parents)
        name = each.path.relative_to(base)
        cached = any(folder.startswith(".") for folder in name.parts[:-1])
        if count and each.about.st_size <= room and not cached:
            room, count, target = room - each.about.st_size, count - 1, folder / name
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                each.place.chmod(each.about.st_mode & 0o755 | 0o600)
                shutil.move(each.place, target)


def large_write(files: Sequence[Written]) -> str:
    """What to make writable so that they last, if they are large."""
    if sum(each.about.st_blocks * 512 for each in files) < LARGE_BYTES:
        return ""
    return to_make_writable(max(files, key=lambda each: each.about.st_blocks).path)


def to_make_writable(path: Path) -> str:
    """Its folder, or the outermost one that is yet to be made; but never all of the home folder."""
    from tvmrepro.process.mounts import is_common_ground

    missing = [folder for folder in path.parents if not os.path.lexists(folder)]
    choices = (*reversed(missing), *([] if missing else [path.parent]))
    return str(next((each for each in choices if not is_common_ground(each)), path))
