"""The writes that a guard refuses, because it can neither make them private nor allow them."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tvmrepro.execute.view import View, existing_folder
from tvmrepro.process.scratch import read_left
from tvmrepro.verdict.model import Raised

if TYPE_CHECKING:
    from tvmrepro.process.writes import Act

_MOST_NOTED = 100
_SHARED_MEMORY = Path("/dev/shm")
# Read-only mounts give the first. An overlay gives the others: for another owner's folder, for a
# rename that it cannot record, and for a mount point.
_OF_MOUNTS = (
    "Read-only file system|Value too large for defined data type|Invalid cross-device link"
    "|Device or resource busy"
)
_PATH = re.compile(r"""['"\u2018]([^'"\u2019]+)['"\u2019]|(?:\bfile:? |(?<!\S)(?=/))([^\s:]+)""")
_LINKER_CANNOT_OPEN = re.compile(r"cannot open output file (/.+): No such file")
_TVM_CANNOT_OPEN = re.compile(r"(?:Cannot|Unable to) open (?:file:? )?['\"]?(/[^\s'\"]+)")


class Rules:
    """Decides on each write of a script under Landlock, before it is made."""

    def __init__(self, view: View, allowed: Sequence[Path], reads: Path) -> None:
        self._reads = reads
        self._view, self._allowed = view, list(allowed)
        self._shared_memory: list[Path] = []
        self.refused: dict[Path, int] = {}
        """Each with the length of the log of `reads` when it was last refused."""

    def allows(self, act: Act, spelled: str) -> bool:
        from tvmrepro.process.writes import FOLLOWING

        follows = act in FOLLOWING
        path = _resolved(spelled, follows=follows)
        if self._is_allowed(path) or _changes_nothing(act, path):
            return True
        if "__pycache__" in path.parts:
            return False
        with suppress(OSError):
            self._view.make_own(Path(os.path.normpath(spelled)), follows=follows)
        path = _resolved(spelled, follows=follows)
        if path.parent == _SHARED_MEMORY and not os.path.lexists(path):
            self._shared_memory.append(path)
        if self._is_allowed(path):
            return True
        if (path in self.refused or len(self.refused) < _MOST_NOTED) and could_be_written(path):
            self.refused[path] = len(read_left(self._reads))
        return False

    def close(self) -> None:
        """Semaphores can only be made in /dev/shm itself, so a run may add to it, until it ends."""
        for path in self._shared_memory:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()

    def _is_allowed(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (*self._allowed, *self._shared_memory)))


def _resolved(path: str, *, follows: bool) -> Path:
    folder, name = os.path.split(path)
    if follows or name in (".", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(folder), name)


def _changes_nothing(act: Act, path: Path) -> bool:
    """It writes to no file, or fails by itself with an error that its caller may count on."""
    if not os.path.lexists(path):
        return act not in ("create", "make", "replace") or not os.path.isdir(path.parent)
    if act in ("write", "create"):
        of_process = path.is_relative_to("/proc") and path.parts[2:3] != ("sys",)
        return of_process or path.is_char_device() or path.is_fifo() or path.is_dir()
    return act == "make"


def could_be_written(path: Path) -> bool:
    """Whether the user could, so that only the guard stood in the way."""
    return os.access(path, os.W_OK) or os.access(existing_folder(path.parent), os.W_OK)


def named_in_errors(log: str, errors: Sequence[Raised], *, unwatched: bool) -> Iterator[str]:
    """Nothing reports what a mount refuses, so it is read from what the script showed."""
    words = re.compile(_OF_MOUNTS + "|Permission denied" * unwatched)
    for text in (log[-50_000:], *(each.message for each in errors)):
        for line in filter(words.search, text.splitlines()):
            # A program's own name comes first, as in `/usr/bin/ld: cannot open ...`.
            if paths := _PATH.findall(words.sub("", re.sub(r"^\S+: ", "", line[:2000]))):
                yield "".join(paths[-1])
    for each in errors:
        # A sandbox lacks most of the user's folders.
        found = _LINKER_CANNOT_OPEN.search(each.message)
        if found and os.path.isdir(os.path.dirname(found[1])):
            yield found[1]
        saving = any(re.search("(?i)save|write", frame.function) for frame in each.stack[-3:])
        found = _TVM_CANNOT_OPEN.search(each.message)  # It gives no cause.
        if saving and found and os.path.isdir(os.path.dirname(found[1])):
            yield found[1]
