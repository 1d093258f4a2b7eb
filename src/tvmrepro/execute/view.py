"""Laying out, in scratch, the view through which a script sees the user's folders.

`guest/view.py` fills it. From here, it holds only the script, copies, and what the script wrote.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tvmrepro.recipe.subject import Subject

if TYPE_CHECKING:
    from tvmrepro.execute.shown import Shown

KEPT_BYTES = 64 * 2**20
KEPT_FILES = 200


class View:
    def __init__(self, subject: Subject, scratch: Path) -> None:
        self._subject = subject
        self._start = subject.homes[0] if subject.homes else subject.place.parent
        self._root = scratch / "work"
        self._stamp = scratch / "laid"

    def of(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def real_paths_in(self, text: str) -> str:
        plain = f"{self._root}/"
        # As JSON and faulthandler write letters outside ASCII.
        for root in {plain, json.dumps(plain)[1:-1], ascii(plain)[1:-1]}:
            text = text.replace(root, "/")
        return text

    def lay_out(self, data: bytes) -> dict[str, Any]:
        """Returns the guest's request. The script finds what it names in any of its homes."""
        script, homes, named = self._subject.place, self._subject.homes, self._subject.named
        for folder in (script.parent, *homes):
            self.of(folder).mkdir(parents=True, exist_ok=True)
        self.of(script).write_bytes(data)
        near = [*named.files, *named.folders]
        folders = dict.fromkeys(homes)
        for link in _links(homes, near):
            # As it is, it could lead out of the view.
            target = Path(os.path.realpath(link))
            if (target.is_file() or target.is_dir()) and self._link(link, target):
                folders[target if target.is_dir() else target.parent] = None
        for home in homes[1:]:
            for name in {p.relative_to(home).parts[0] for p in near if home in p.parents}:
                if not os.path.lexists(homes[0] / name):
                    self._link(homes[0] / name, home / name)
        files = list(map(os.path.realpath, named.files))
        browsed = [*named.folders, *(reversed(homes) if named.browses else ())]
        # An ordinary user's overlay could not make these itself, if they are another group's.
        for name in {*map(os.path.dirname, files), *map(os.path.realpath, named.folders)}:
            self.of(Path(name)).mkdir(parents=True, exist_ok=True)
        self._stamp.touch()
        return {
            "root": str(self._root),
            "start": str(self.of(self._start)),
            "folders": list(map(str, folders)),
            "files": files,
            "browsed": list(map(os.path.realpath, browsed)),
            "pinned": _pinned(self._subject),
        }

    def lay_out_only(self, data: bytes, shown: Shown, aside: Path | None) -> dict[str, Any]:
        """For a confined script, which gets only what is `shown` of the real folders."""
        from tvmrepro.guest.view import copy

        view = View(self._subject, aside) if aside else self
        script, homes = self._subject.place, self._subject.homes
        for folder in (script.parent, *homes, *shown.folders):
            view.of(folder).mkdir(parents=True, exist_ok=True)
        view.of(script).write_bytes(data)
        for path in shown.copied:
            copy(str(path), str(view.of(path)))
        links = {path: path for path in sorted(shown.linked)}
        for path in (*shown.copied, *shown.folders, *shown.linked):
            for home in (each for each in homes[1:] if each in path.parents):
                name = path.relative_to(home).parts[0]
                links.setdefault(homes[0] / name, self.of(home / name))
        made: set[Path] = set()
        for path, target in links.items():
            # Through an earlier link, this would write in the user's own folder.
            if made.isdisjoint(path.parents) and not os.path.lexists(view.of(path)):
                view.of(path.parent).mkdir(parents=True, exist_ok=True)
                view.of(path).symlink_to(target)
                made.add(path)
        view._stamp.touch()
        request = {"root": str(self._root), "start": str(self.of(self._start))}
        return request | {name: [] for name in ("folders", "files", "browsed", "pinned")}

    def _link(self, link: Path, target: Path) -> bool:
        place = self.of(Path(os.path.realpath(link.parent), link.name))
        with suppress(FileExistsError):
            place.parent.mkdir(parents=True, exist_ok=True)
            self.of(target.parent).mkdir(parents=True, exist_ok=True)
            place.symlink_to(self.of(target))
            return True
        return False

    def keep_written(self, folder: Path) -> None:
        """Move what the script wrote into `folder`, as far as the allowance goes."""
        # The script may have put a link to the user's own folder in place of its view.
        if os.path.realpath(self._root) == str(self._root):
            with suppress(FileNotFoundError, RecursionError):
                self._move_written(folder, self._stamp.lstat().st_mtime_ns)

    def _move_written(self, folder: Path, since: int) -> None:
        script, start = self._subject.place, self._start
        room, count = KEPT_BYTES, KEPT_FILES
        for parent, _, names in os.walk(self._root):
            for path in (Path(parent, name) for name in sorted(names) if name[-4:] != ".pyc"):
                with suppress(OSError):
                    real, about = Path("/", path.relative_to(self._root)), path.lstat()
                    written = real != script and about.st_mtime_ns >= since
                    if written and stat.S_ISREG(about.st_mode) and about.st_size <= room and count:
                        room, count = room - about.st_size, count - 1
                        bases = (start, script.parent, Path("/"))
                        base = next(each for each in bases if each in real.parents)
                        (folder / real.relative_to(base)).parent.mkdir(parents=True, exist_ok=True)
                        path.chmod(about.st_mode & 0o755 | 0o600)
                        shutil.move(path, folder / real.relative_to(base))


def _pinned(subject: Subject) -> list[str]:
    """An absolute path goes round the view, so what it names in a home is covered where it is.

    Folders come first, and stand for their files: a file that is covered alone cannot be deleted.
    """
    homes = [home for home in subject.homes if home != home.parent]
    whole = (os.path.expanduser(word) for word in subject.named.words if word[:1] in ("/", "~"))
    paths = {Path(os.path.realpath(word)) for word in whole if os.path.exists(word)}
    paths = {path for path in paths if any(path.is_relative_to(home) for home in homes)}
    folders = {path if path.is_dir() else path.parent for path in paths}
    # Scratch cannot be covered, and a cache in the user's home folder is there to be filled.
    spared = (
        Path(tempfile.gettempdir()).resolve(),
        Path(os.path.realpath(os.path.expanduser("~"))),
    )
    covered = {each for each in folders if not any(x.is_relative_to(each) for x in spared)}
    joined = (path for path in subject.named.files if not folders.isdisjoint(path.parents))
    files = {*filter(Path.is_file, paths), *(path.resolve() for path in joined)}
    alone = (path for path in files if covered.isdisjoint(path.parents))
    return list(map(str, (*sorted(covered), *alone)))


def _links(homes: Sequence[Path], named: Sequence[Path]) -> Iterator[Path]:
    """The symbolic links in the homes, and on the way to what is named."""
    for home in homes:
        with suppress(OSError), os.scandir(home) as entries:
            yield from (Path(entry.path) for entry in entries if entry.is_symlink())
    for path in named:
        yield from filter(Path.is_symlink, reversed((path, *path.parents)))
