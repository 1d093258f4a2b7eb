"""The folder that a child process works in, which does not outlast it.

A confined child can leave a link, a pipe or a huge file under any name in it.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOST_BYTES = 64 * 2**20
_PASSING = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    """It holds `work` and `tmp`, and no link leads to it."""
    folder = Path(tempfile.mkdtemp(prefix="tvmrepro-", dir=within)).resolve()
    try:
        (folder / "work").mkdir()
        (folder / "tmp").mkdir()
        yield folder
    finally:
        remove(folder)


def remove(folder: Path) -> None:
    """`TemporaryDirectory` would change the mode of what a link leads to, before Python 3.11.8."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):  # Something in it is closed to its owner, or is very deep.
        opening = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
        for words in (["find", str(folder), *opening], ["rm", "-rf", str(folder)]):
            with suppress(OSError):
                subprocess.run(words, capture_output=True, check=False)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    """Raises `OSError` if a link leads to it."""
    number = os.open("/", _PASSING)
    try:
        last = flags | os.O_NOFOLLOW | os.O_NONBLOCK
        for name, how in (*((part, _PASSING) for part in path.parts[1:-1]), (path.name, last)):
            number, outer = os.open(name, how, dir_fd=number), number
            os.close(outer)
        yield number
    finally:
        os.close(number)


@contextmanager
def open_left(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """The descriptor of a plain file in scratch that no link leads to. Else it raises `OSError`."""
    with _opened(path, flags) as number:
        if not stat.S_ISREG(os.fstat(number).st_mode):
            raise OSError(errno.EINVAL, "Not a plain file", str(path))
        yield number


def remove_left(path: Path) -> None:
    """As far as it can, from a sandbox that still runs."""
    with suppress(OSError, RecursionError), _opened(path.parent, _PASSING) as folder:
        shutil.rmtree(f"/proc/self/fd/{folder}/{path.name}", ignore_errors=True)
        os.unlink(path.name, dir_fd=folder)


def read_left(path: Path, most: int = _MOST_BYTES, *, tail: bool = False) -> bytes:
    """The start, or the `tail`, of what a child left in scratch. Empty unless a plain file."""
    with suppress(OSError), open_left(path) as number:
        size = os.fstat(number).st_size
        return os.pread(number, min(size, most), max(0, size - most) if tail else 0)
    return b""
