"""The view: a folder in scratch that holds, at `root/PATH`, the script's own version of PATH.

Under an overlay the script sees it at the real paths, and it holds little until the script writes.
Under any other guard the script works in it, on copies and links.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from tvmrepro.recipe.subject import Subject

if TYPE_CHECKING:
    from tvmrepro.execute.visible_files import VisibleFiles

_CLONE_FILE = 0x40049409
# What is copied of folders, beyond the files that the script names.
_SPARE_FILES, _SPARE_BYTES = 2000, 64 * 2**20
_MOST_LINKS = 5000
_NOT_FILES = ("/proc", "/sys", "/dev")
_NAMING_CACHES = re.compile(r"(?:XDG_\w+_|HF_|TORCH_|KERAS_)?HOME|\w*CACHE(?:_DIR|_PATH)?")


class View:
    def __init__(
        self, subject: Subject, root: Path, through: Sequence[Path], aside: Path | None = None
    ) -> None:
        """Writes to `through` are real. It is made in `aside`, if the caller will move it."""
        self._subject, self._root, self._through = subject, root, through
        self._made_in = aside or root

    def of(self, path: Path) -> Path:
        return self._made_in / path.relative_to("/")

    def lay_out_changes(self, data: bytes) -> bool:
        """For an overlay. Returns whether the script's text differs from its file's."""
        subject = self._subject
        # An ordinary user's overlay cannot make its own version of another owner's folder or file.
        named = (*subject.named.folders, *(path.parent for path in subject.named.files))
        usual = map(Path, ("/tmp", "/var/tmp", "/dev/shm", *caches(subject).values()))
        folders = set(map(existing_folder, (*named, *usual, *absolute_paths(subject))))
        for folder in filter(self._is_private, folders):
            self.of(folder).mkdir(parents=True, exist_ok=True)
        for path in filter(_is_shared, small_files(subject)):
            copy(path, self.of(path))
        differs = not _holds(subject.place, data)
        self._lay_own(data if differs else None, Path("/"))
        return differs

    def lay_out_copies(self, data: bytes) -> None:
        """What the script names or could list, for a guard that cannot make a write private."""
        named, homes = self._subject.named, self._subject.homes
        self._lay_own(self._unless_real(data), self._root)
        self._copy(map(self._follow, named.files))
        folders = [*named.folders, *(reversed(homes) if named.browses else ())]
        self._copy_folders(list(map(self._follow, folders)))
        self._lead_through()

    def lay_out_only(self, data: bytes, visible: VisibleFiles) -> None:
        """For a confined script, which gets only what is `visible` of the real folders."""
        near = (*visible.copied, *visible.folders, *visible.linked)
        self._lay_own(self._unless_real(data), self._root, near)
        for folder in filter(self._is_private, visible.folders):
            self.make(folder)
        self._copy(visible.copied)
        for path in filter(self._is_private, sorted(visible.linked)):
            self._link(path, path)
        self._lead_through()

    def link_the_rest(self) -> dict[str, str]:
        """Only where a write through a link is stopped. Returns variables that put caches here."""
        moved = {name: Path(os.path.realpath(p)) for name, p in caches(self._subject).items()}
        for folder in moved.values():
            self.make(folder.parent)
        for folder in [Path(top) for top, _, _ in os.walk(self._made_in)]:
            link_entries(Path("/", folder.relative_to(self._made_in)), folder)
        return {name: str(self.of(folder)) for name, folder in moved.items()}

    def make_own(self, place: Path, *, follows: bool) -> None:
        """Put the script's own version in place of each link on the way that leads out of the view.

        `follows` includes a link at `place` itself.
        """
        for step in (*reversed(place.parents), *[place] * follows):
            if self._made_in not in step.parents or not step.is_symlink():
                continue
            real = Path(os.path.realpath(step))
            if real.is_relative_to(self._root):
                return self.make_own(real / place.relative_to(step), follows=follows)
            if not self._is_private(real):
                return
            step.unlink()
            if real.is_dir():
                step.mkdir()
                link_entries(real, step)
            elif real.is_file():
                copy(real, step)

    def hide(self, path: Path, *, under_overlay: bool) -> None:
        if self._made_in == self._root and not under_overlay:
            self.make_own(self.of(path), follows=False)
        if self.make(path.parent):
            self.of(path).unlink(missing_ok=True)
            if under_overlay:
                os.mknod(self.of(path), stat.S_IFCHR, 0)  # Its mark of a deleted file.

    def _unless_real(self, data: bytes) -> bytes | None:
        """None if the script can be run from its own file, in a folder that is handed over."""
        script = self._subject.place
        return data if self._is_private(script) or not _holds(script, data) else None

    def _lay_own(
        self, data: bytes | None, seen_at: Path, near: Sequence[Path] | None = None
    ) -> None:
        """The script's text, and links by which it finds what it names in any of its homes."""
        subject = self._subject
        script, homes = subject.place, subject.homes
        for folder in filter(self._is_private, (script.parent, *homes)):
            self.make(folder)
        if data is not None:
            self.make(script.parent)
            self.of(script).write_bytes(data)
        found = (*subject.named.files, *subject.named.folders) if near is None else near
        for home in homes[1:]:
            for name in sorted({p.relative_to(home).parts[0] for p in found if home in p.parents}):
                place, target = homes[0] / name, home / name
                shown = near is None or any(path.is_relative_to(place) for path in near)
                if not self._is_private(place) or (shown and os.path.lexists(place)):
                    continue
                # Through a link, a write that is meant for one file would really change another.
                if self._is_private(target):
                    self._link(place, seen_at / target.relative_to("/"))
                elif target.is_file() and not target.is_symlink():
                    copy(target, self.of(place))

    def _follow(self, path: Path) -> Path:
        """Its real path. The user's links on the way lead there in the view too."""
        for step in reversed((path, *path.parents)):
            place = Path(os.path.realpath(step.parent), step.name)
            if place.is_symlink() and self._is_private(place):
                self._link(place, self._root / Path(os.path.realpath(place)).relative_to("/"))
        return Path(os.path.realpath(path))

    def _is_private(self, path: Path) -> bool:
        return not any(map(path.is_relative_to, self._through))

    def _lead_through(self) -> None:
        """A link stands for each real folder, or for its entries if it holds a ported script."""
        script = self._subject.place
        for top in filter(os.path.exists, self._through):
            if not self._link(top, top):
                for folder in {top, *(up for up in script.parents if up.is_relative_to(top))}:
                    if self.of(folder).is_dir() and self.make(folder):
                        link_entries(folder, self.of(folder))

    def make(self, folder: Path) -> bool:
        """Unless it lies behind one of our links, where a write would land in a real folder."""
        if any(self.of(each).is_symlink() for each in (folder, *folder.parents)):
            return False
        self.of(folder).mkdir(parents=True, exist_ok=True)
        return True

    def _copy(self, files: Iterable[Path]) -> None:
        for path in files:
            if self._is_private(path) and self.make(path.parent):
                copy(path, self.of(path))

    def _link(self, path: Path, target: Path) -> bool:
        if not self.make(path.parent) or os.path.lexists(self.of(path)):
            return False
        _link(self.of(path), target)
        return True

    def _copy_folders(self, folders: Sequence[Path]) -> None:
        """Nearest files first, until the allowance is spent."""
        pending, count, room = deque(folders), _SPARE_FILES, _SPARE_BYTES
        while pending and count > 0:
            folder = pending.popleft()
            if not self._is_private(folder) or not self.make(folder):
                continue
            for entry in islice(_entries(folder), count):
                path = Path(entry.path)
                if entry.name.startswith((".", "tvmrepro-")) or entry.path in _NOT_FILES:
                    continue
                count -= 1
                with suppress(PermissionError, FileNotFoundError):
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(path)
                    elif entry.is_symlink() and entry.is_file():
                        self._copy([self._follow(path)] * (entry.stat().st_size <= room))
                    elif (
                        self._is_private(path) and entry.is_file() and entry.stat().st_size <= room
                    ):
                        room -= entry.stat().st_size
                        copy(path, self.of(path))


def caches(subject: Subject) -> Mapping[str, str]:
    """The variables that say where programs keep what they download or compile."""
    variables = {"HOME": os.path.expanduser("~"), **os.environ, **subject.extras.variables}
    return {n: v for n, v in variables.items() if v[:1] == "/" and _NAMING_CACHES.fullmatch(n)}


def absolute_paths(subject: Subject) -> list[Path]:
    """Those that it spells out."""
    words = (os.path.expanduser(word) for word in subject.named.words if word[:1] in ("/", "~"))
    return [Path(word) for word in words if word[0] == "/" and not word.startswith(_NOT_FILES)]


def existing_folder(path: str | Path) -> Path:
    real = Path(os.path.realpath(path))
    return next(each for each in (real, *real.parents) if os.path.isdir(each))


def small_files(subject: Subject) -> Iterator[Path]:
    """Those that it names, could change, and that are cheap to copy."""
    for path in (*subject.named.files, *subject.named.absolute):
        with suppress(OSError):
            real, usable = path.resolve(), os.access(path, os.R_OK | os.W_OK)
            if usable and real != subject.place and real.stat().st_size <= _SPARE_BYTES:
                yield real


def copy(source: Path, target: Path) -> None:
    """Where the file system can, the two share their blocks. What is there already stays."""
    if os.path.lexists(target):
        return
    with suppress(PermissionError, FileNotFoundError):
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(source, "rb") as original, open(target, "xb") as made:
            try:
                fcntl.ioctl(made, _CLONE_FILE, original.fileno())
            except OSError:
                shutil.copyfileobj(original, made, 2**20)
        shutil.copystat(source, target)


def link_entries(real: Path, folder: Path) -> None:
    """Give `folder` a link to each entry of `real` that it lacks."""
    for entry in islice(_entries(real), _MOST_LINKS):
        with suppress(FileExistsError):
            # One of the user's own that is relative must stay within the view.
            own = entry.is_symlink() and not os.path.isabs(os.readlink(entry))
            _link(folder / entry.name, Path(os.readlink(entry) if own else entry.path))


def _link(place: Path, target: Path) -> None:
    place.symlink_to(target)
    os.utime(place, (0, 0), follow_symlinks=False)  # The mark of the view's own links.


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from entries


def _holds(path: Path, data: bytes) -> bool:
    return os.path.isfile(path) and path.read_bytes() == data


def _is_shared(path: Path) -> bool:
    about = path.stat()
    return bool(os.geteuid()) and (about.st_uid, about.st_gid) != (os.geteuid(), os.getegid())
