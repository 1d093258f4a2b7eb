"""Which of the user's files a confined script gets. It is not enough that the script names one."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from tvmrepro.process.mounts import is_common_ground, system_paths
from tvmrepro.recipe.subject import Subject
from tvmrepro.recipe.tests import pytest_settings

_COPIED_BYTES = 64 * 2**20
_MOST_FOUND = 2000
_MOST_MOUNTS = 200


@dataclass(frozen=True)
class VisibleFiles:
    copied: tuple[Path, ...] = ()
    """Into the view, where the script may change them."""
    linked: tuple[Path, ...] = ()
    """Too large for that, so the view leads to where they are mounted."""
    folders: tuple[Path, ...] = ()
    """They exist in the view, even when empty."""
    mounted: tuple[Path, ...] = ()
    """Read-only, at their own paths."""
    withheld: tuple[Path, ...] = ()
    """Files that the script names, and does not get."""
    copied_whole: tuple[Path, ...] = ()
    """Those of `copied` that it names by their whole path, and finds there too."""

    def has(self, path: Path) -> bool:
        return path in self.copied or any(map(path.is_relative_to, self.mounted))

    def could_read(self, name: str) -> bool:
        """Whether it saw there what the user sees, even if that is nothing."""
        return self.has(Path(os.path.normpath(name))) or not os.path.lexists(name)


def visible_to(subject: Subject) -> VisibleFiles:
    """What the user named, and what the script names in its own folder."""
    given = [Path(os.path.abspath(path)) for path in subject.given]
    whole, near = _in_flags(subject)
    files = [path for path in near if os.path.isfile(path)]
    folders = [path for path in near if os.path.isdir(path)]
    browsed, own = list(folders), []
    if subject.homes:
        home, named = subject.place.parent, subject.named
        common = is_common_ground(home)
        is_own = partial(_is_own, home=home, common=common)
        own = list(filter(is_own, named.absolute))
        files += [*filter(is_own, named.files), *own, *_named_pytest_settings(subject)]
        if not common:
            folders += filter(is_own, named.folders)
            browsed = folders + [home] * named.browses
    files += islice(_files_in(browsed), _MOST_FOUND)
    copied, linked = _copied_and_linked(
        path
        for path in dict.fromkeys(files)
        if path != subject.place and not any(map(path.is_relative_to, given))
    )
    linked = linked[:_MOST_MOUNTS] + given
    mounted = dict.fromkeys((*linked, *whole[:_MOST_MOUNTS]))
    visible = VisibleFiles(tuple(copied), tuple(linked), tuple(folders), tuple(mounted))
    copied_whole = tuple(path for path in own if path in (*copied, subject.place))
    return replace(visible, withheld=_withheld(subject, visible), copied_whole=copied_whole)


def _named_pytest_settings(subject: Subject) -> list[Path]:
    return [
        path
        for path in pytest_settings(subject.place.parent)
        if path in subject.named.files and not (path.is_symlink() or is_common_ground(path.parent))
    ]


def _copied_and_linked(files: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Each is copied if there is still room for it."""
    copied, linked, room = [], [], _COPIED_BYTES
    for path in files:
        with suppress(OSError):
            if (size := path.stat().st_size) > room:
                linked.append(path)
            else:
                copied.append(path)
                room -= size
    return copied, linked


def _withheld(subject: Subject, visible: VisibleFiles) -> tuple[Path, ...]:
    wanted = {*subject.named.files, *subject.named.absolute} - {subject.place}
    public = {path for path in wanted if any(map(path.is_relative_to, system_paths()))}
    return tuple(sorted(path for path in wanted - public if not visible.has(path)))


def _in_flags(subject: Subject) -> tuple[list[Path], list[Path]]:
    """What `--args` and `--env` name: by its whole path, and from one of the subject's homes."""
    extras = subject.extras
    words = [*extras.arguments, *(word.rpartition("=")[2] for word in extras.arguments)]
    words += [part for value in extras.variables.values() for part in value.split(os.pathsep)]
    words = [os.path.expanduser(word) for word in dict.fromkeys(words) if word.strip("./")]

    def usable(paths: Iterable[Path]) -> list[Path]:
        tidy = (Path(os.path.normpath(path)) for path in paths)
        there = (path for path in tidy if os.path.isfile(path) or os.path.isdir(path))
        return [path for path in there if not is_common_ground(path)]

    relative = [word for word in words if not os.path.isabs(word)]
    whole = usable(Path(word) for word in words if os.path.isabs(word))
    return whole, usable(home / word for home in subject.homes for word in relative)


def _is_own(path: Path, home: Path, common: bool) -> bool:
    """In a folder that holds all sorts of things, only what lies right beside the script is."""
    for each in (path, Path(os.path.realpath(path))):
        if home not in each.parents:
            return False
        parts = each.relative_to(home).parts
        if any(part.startswith(".") for part in parts) or (common and len(parts) > 1):
            return False
    return True


def _files_in(folders: Iterable[Path]) -> Iterator[Path]:
    """Nearest first. Hidden files, links, pipes and sockets are left out."""
    pending = deque(folders)
    for _ in range(_MOST_FOUND):
        if not pending:
            return
        with suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith((".", "__pycache__")):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry.path))
                elif entry.is_file(follow_symlinks=False):
                    yield Path(entry.path)
