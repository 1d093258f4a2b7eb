"""The files that users ask for. One replaces only what tvmrepro wrote and nobody has changed."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.progress import Notice, Notify, OutputMoved, silent
from tvmrepro.store import files, home
from tvmrepro.store.locks import Lock

OutputKind = Literal["program", "report", "settings"]
"""A script and a model are both programs."""


@dataclass(frozen=True)
class _Written:
    kind: OutputKind
    digests: tuple[str, ...]
    """Of the last two texts: a kill may leave either."""


class Output:
    """Made before the work, when it raises `UsageError` if the result could not go to `path`.

    `inputs` says what each file is that not even `force` replaces. Without `remember`, the file
    is the user's as soon as it is written.
    """

    def __init__(
        self,
        path: str | Path,
        kind: OutputKind,
        *,
        force: bool = False,
        inputs: Mapping[Path, str] | None = None,
        remember: bool = True,
        instead: str = "give -o another name",
        notify: Notify = silent,
    ) -> None:
        self.path = Path(os.path.expanduser(path))
        """Where the result is. It changes if someone else writes there during the work."""
        self._kind, self._remember, self._notify = kind, remember, notify
        self._instead = instead
        self._forced: str | None = None
        self._digests: tuple[str, ...] = ()
        self._warned = False
        try:
            self._real = Path(os.path.realpath(self.path))
            found = _status(self.path)
            self._descriptor = _descriptor_named(self.path)
            summary = os.environ.get("GITHUB_STEP_SUMMARY")
            self._is_summary = bool(summary and same_file(self.path, Path(summary)))
            is_file = found is None or stat.S_ISREG(found.st_mode)
            self.is_stream = not is_file or self._is_summary or self._descriptor is not None
            """Whether each write is added to what is there."""
            # Whoever made an empty file for us may be holding it open.
            self._in_place = found is not None and not found.st_size
            self._check_place(found, (inputs or {}) if is_file else {})
            if found is not None and not self.is_stream:
                if force:
                    self._forced = files.fingerprint_file(self._real)
                elif objection := self._objection():
                    raise UsageError(f"{self.path} {objection}.", f"{instead}, or pass --force")
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}.", instead) from error

    def write(self, data: bytes) -> Path:
        """If the file has changed since it was checked, this and later writes go beside it."""
        try:
            if self.is_stream:
                self._append(data)
            else:
                while not self._replace(data):
                    self._move_aside()
        except OSError as error:
            raise StoreError(
                f"Cannot write {self.path}: {error.strerror}.",
                f"put that right, or {self._instead}",
            ) from error
        return self.path

    def _check_place(self, found: os.stat_result | None, inputs: Mapping[Path, str]) -> None:
        for path, what in inputs.items():
            if same_file(self.path, path):
                raise UsageError(f"{self.path} is {what}.", self._instead)
        mode = found.st_mode if found else stat.S_IFREG
        if stat.S_ISDIR(mode):
            raise UsageError(f"{self.path} is a folder.", self._instead)
        if self._descriptor is not None:
            writable = fcntl.fcntl(self._descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        elif stat.S_ISBLK(mode) or stat.S_ISSOCK(mode):
            raise UsageError(f"{self.path} is not a file or a pipe.", self._instead)
        elif found and self.is_stream:
            writable = os.access(self.path, os.W_OK)
        else:
            folder = next(parent for parent in self._real.parents if parent.exists())
            writable = os.access(self._real, os.W_OK) or os.access(folder, os.W_OK | os.X_OK)
        if not writable:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    def _objection(self) -> str:
        """Why what is there now must stay, if it must."""
        if not os.path.lexists(self._real):
            return ""
        found = self._real.lstat()
        if not stat.S_ISREG(found.st_mode):
            return "is no longer a file"
        if self._forced == files.fingerprint_file(self._real):
            return ""
        # The mode counts too, because root may write anything.
        if not (found.st_mode & 0o222 and os.access(self._real, os.W_OK)):
            return "is read-only"
        if not found.st_size or (self._digests and digest_at(self._real) in self._digests):
            return ""
        written = files.read_cached(self._record, _Written)
        if written is None:
            return "already exists" + ", and tvmrepro has no record of writing it" * self._remember
        if digest_at(self._real) not in written.digests:
            return "already exists, and has been changed since tvmrepro wrote it"
        # `check --markdown recipes/*.py` must not replace a recipe that `import` wrote.
        if written.kind != self._kind:
            return f"already exists, and is a {written.kind}, not a {self._kind}"
        return ""

    @property
    def _record(self) -> Path:
        return home.data() / "outputs" / f"{digest_of(bytes(self._real))}.json"

    def _replace(self, data: bytes) -> bool:
        with ExitStack() as held:
            with suppress(OSError):  # The data folder may be read-only.
                held.enter_context(Lock(self._record.with_name("writing")).acquire())
            if self._objection():
                return False
            self._note(digest_of(data))
            done = replace_if(lambda: not self._objection(), self._real, data, self._in_place)
        self._forced = None
        return done

    def _note(self, new: str) -> None:
        """Before the write, so that a kill cannot make a file of ours look like the user's."""
        written = files.read_cached(self._record, _Written)
        ours = {*self._digests, *(written.digests if written else ())}
        before = digest_at(self._real) if ours else None
        self._digests = (before, new) if before and before in ours else (new,)
        try:
            if self._remember:
                files.write_record(self._record, _Written(self._kind, self._digests))
        except StoreError as error:
            if not self._warned:
                later = f"Replacing {self.path} later will need --force, as it cannot be recorded"
                self._notify(Notice(f"{later}: {error.message}"))
            self._warned = True

    def _move_aside(self) -> None:
        asked, folder = self.path, self._real.parent
        if not os.access(folder, os.W_OK):
            folder = Path(tempfile.mkdtemp(prefix="tvmrepro-")).resolve()
        paths = (folder / name for name in names_like(self._real.name))
        self._real = next(path for path in paths if not os.path.lexists(path))
        near = same_file(asked.parent, folder)
        self.path = asked.with_name(self._real.name) if near else self._real
        self._forced, self._digests, self._in_place = None, (), False
        self._notify(OutputMoved(asked, self.path))

    def _append(self, data: bytes) -> None:
        if self._descriptor is not None:
            # Opened again by name, a redirected stream would have a position of its own.
            with open(self._descriptor, "wb", closefd=False) as stream:
                stream.write(data)
            return
        with self.path.open("ab") as stream:
            # Without a blank line, Markdown joins it to the paragraph or table above.
            stream.write(b"\n\n" * bool(self._is_summary and self.path.stat().st_size) + data)


def replace_if(
    allowed: Callable[[], bool], path: Path, data: bytes, in_place: bool = False
) -> bool:
    """Keeps the file's mode and owner. `allowed` is asked at the last moment."""
    old = _status(path)
    if old is None or not in_place:
        try:
            with files.staged(path, data, 0o600 if old else 0o666) as new:
                if old is not None:
                    os.chown(new, old.st_uid, old.st_gid)
                    new.chmod(stat.S_IMODE(old.st_mode))
                if done := allowed():
                    new.replace(path)
                return done
        except OSError as error:
            # A file that is mounted, another user's, or in a closed folder can still be written.
            if old is None or error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
    if done := allowed():
        with path.open("r+b") as file:
            try:
                file.write(data)
            finally:
                file.truncate()
    return done


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def digest_at(path: Path) -> str | None:
    """None for all but a plain file that can be read."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            return files.hash_of(path).hex()[:20]
    return None


def names_like(name: str) -> Iterator[str]:
    """`reply.md`, `reply-2.md`, `reply-3.md` and so on."""
    stem, suffix = os.path.splitext(name)
    yield name
    yield from (f"{stem}-{number}{suffix}" for number in count(2))


def same_file(one: Path, other: Path) -> bool:
    """Through any kind of link, and also where neither exists yet."""
    with suppress(OSError):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _descriptor_named(path: Path) -> int | None:
    """As /dev/stdout names 1, whatever the shell has connected to that."""
    own = os.path.realpath("/dev/fd")
    while not (path.name.isdecimal() and os.path.realpath(path.parent) == own):
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)
