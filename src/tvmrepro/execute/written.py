"""What a script wrote in its view: let through, kept with the record, or discarded."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

KEPT_BYTES = 64 * 2**20
KEPT_FILES = 200
LARGE_BYTES = 10 * 2**20
_COPIED = ("st_mtime_ns", "st_size", "st_mode")


@dataclass(frozen=True)
class Written:
    path: Path
    """As the script meant it."""
    place: Path
    about: os.stat_result


def written_in(roots: Iterable[Path]) -> list[Written]:
    """Only once the script has ended. It may have put a link in place of a root."""
    found: list[Written] = []
    for root in roots:
        with suppress(RecursionError):
            found += _written(root) if os.path.realpath(root) == str(root) else ()
    return found


def _written(root: Path) -> Iterator[Written]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in sorted(names + folders):
            with suppress(OSError):
                place = Path(parent, name)
                entry = Written(Path("/", place.relative_to(root)), place, place.lstat())
                if not _is_as_laid(entry):
                    yield entry


def _is_as_laid(each: Written) -> bool:
    """Its time does not tell: a file that was renamed or unpacked has an old one."""
    about = each.about
    if stat.S_ISLNK(about.st_mode):
        target = os.readlink(each.place)
        mirrors = each.path.is_symlink() and os.readlink(each.path) == target
        return mirrors or (about.st_mtime == 0 and target == str(each.path))
    if stat.S_ISDIR(about.st_mode):
        return os.path.lexists(each.path)
    if not stat.S_ISREG(about.st_mode) or _is_mount_point(each):
        return True
    with suppress(OSError):
        real = each.path.stat()
        return all(getattr(real, key) == getattr(about, key) for key in _COPIED)
    return False


def let_through(written: Iterable[Written], writable: Sequence[Path]) -> list[Written]:
    """For a writable path that the guard could not hand over as it is. Returns the rest."""

    def is_writable(path: str | Path) -> bool:
        return any(map(Path(path).is_relative_to, writable))

    rest, wanted = [], []
    for each in written:
        # A link that the script has left in a writable folder must not lead this out of it.
        real = Path(os.path.realpath(each.path.parent), each.path.name)
        if not (is_writable(each.path) and is_writable(real)):
            rest.append(each)
            continue
        if each.about.st_mtime == 0 and each.place.is_symlink():
            # It renamed a link of the view's. What that leads to may be about to change.
            source = os.path.realpath(each.place)
            each.place.unlink()
            if not (is_writable(source) and os.path.exists(source)):
                continue
            (partial(shutil.copytree, symlinks=True) if os.path.isdir(source) else shutil.copy2)(
                source, each.place
            )
            wanted += [(inner, real / inner.relative_to(each.place)) for inner in _in(each.place)]
        wanted.append((each.place, real))
    for place, real in wanted:
        if is_writable(os.path.realpath(real.parent)) or real in writable:
            _put(place, real)
    return rest


def _in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*")) if folder.is_dir() else []


def _put(place: Path, real: Path) -> None:
    """In place, as the script would have, so that its owner and its other names stay."""
    real.parent.mkdir(parents=True, exist_ok=True)
    if place.is_dir() and not place.is_symlink():
        real.mkdir(exist_ok=True)
        return
    if place.is_symlink() or real.is_symlink():
        real.unlink(missing_ok=True)
    shutil.copyfile(place, real, follow_symlinks=False)
    with suppress(OSError):
        shutil.copystat(place, real, follow_symlinks=False)


def files_among(written: Iterable[Written]) -> list[Written]:
    return [each for each in written if stat.S_ISREG(each.about.st_mode)]


def _is_mount_point(each: Written) -> bool:
    """As bubblewrap and the overlay leave one."""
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
