"""Show the script the user's folders under another path, where its writes stay in scratch.

`/home/me/bug` appears as `ROOT/home/me/bug`. Linux can lay ROOT over the real folder at no cost,
for this process and its children alone. Elsewhere the files are copied.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import shutil
import sys
import tempfile
from collections import deque
from contextlib import suppress
from typing import Any

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE_SLAVE = 0x1000, 0x4000 | 0x80000
_CLONE_FILE = 0x40049409
# What is copied of folders, beyond the files that the script names.
_SPARE_FILES, _SPARE_BYTES = 2000, 64 * 2**20
_NOT_FILES = ("/proc", "/sys", "/dev")


def enter(request: dict[str, Any]) -> None:
    root, folders = request["root"], request["folders"]
    for path in filter(_is_shared, request["files"]) if os.geteuid() else ():
        copy(path, root + path)
    own_mounts = bool(folders) and _own_mounts()
    tops = _overlay(root, folders) if own_mounts else []

    def is_laid(path: str) -> bool:
        return any(_within(path, top) for top in tops)

    for path in request["files"]:
        if not is_laid(path):
            copy(path, root + path)
    _copy_folders([path for path in request["browsed"] if not is_laid(path)], root)
    for path in filter(is_laid, request["pinned"]):
        if not _within(root, path):
            with suppress(OSError):
                _mount(root + path, path, "", _BIND)
    if own_mounts and os.geteuid():
        _drop_capabilities()
    os.chdir(request["start"])
    os.environ["PWD"] = request["start"]


def _is_shared(path: str) -> bool:
    """An ordinary user's overlay refuses writes to a file of another owner or group."""
    with suppress(OSError):
        about = os.stat(path)
        foreign = (about.st_uid, about.st_gid) != (os.geteuid(), os.getegid())
        return foreign and about.st_size <= _SPARE_BYTES and os.access(path, os.W_OK)
    return False


def _within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _call(name: str, *arguments: Any) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), name)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    words = map(os.fsencode, (source, target, kind))
    _call("mount", *words, ctypes.c_ulong(flags), options.encode())


def _own_mounts() -> bool:
    """Give this process a table of mounts of its own, if the system allows it."""
    if sys.platform != "linux" or os.environ.get("TVMREPRO_NO_OVERLAY"):
        return False
    if os.geteuid():
        # Ubuntu lets a process into a user namespace, and then neither mount nor leave.
        child = os.fork()
        if child == 0:
            os._exit(not _unshare())
        if os.waitpid(child, 0)[1]:
            return False
    return _unshare()


def _unshare() -> bool:
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _NEW_MOUNTS | (_NEW_USERS if user else 0))
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, line in maps.items() if user else ():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(line)
        _mount("none", "/", "", _RECURSIVE_SLAVE)
    except OSError:
        return False
    return True


def _drop_capabilities() -> None:
    """A new user namespace grants them all, and they would let a script write read-only files."""
    _call("capset", (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())


def _overlay(root: str, folders: list[str]) -> list[str]:
    """Lay each folder's furthest ancestor, so that `..` works too. Returns those that were laid."""
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split()[4] for line in table]
    points = [
        os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), point))
        for point in escaped
    ]

    def hides_a_mount(folder: str) -> bool:
        return any(point != folder and _within(point, folder) for point in points)

    tops = set()
    for top in folders:
        while top != "/" and not hides_a_mount(os.path.dirname(top)):
            top = os.path.dirname(top)
        if top != "/" and not hides_a_mount(top):
            tops.add(top)
    return [top for top in sorted(tops) if _lay(top, root)]


def _lay(top: str, root: str) -> bool:
    work = tempfile.mkdtemp(dir=os.path.dirname(root))
    os.makedirs(root + top, exist_ok=True)
    # By descriptor, because a comma or a colon in a path would end its option.
    numbers = [os.open(path, os.O_PATH) for path in (top, root + top, work)]
    layers = "lowerdir={0}/{1},upperdir={0}/{2},workdir={0}/{3}".format("/proc/self/fd", *numbers)
    try:
        # Either option lets a script remove a folder; only root's lets it rename one too.
        for option in ("redirect_dir=on", "userxattr"):
            with suppress(OSError):
                _mount("overlay", root + top, "overlay", 0, f"{layers},index=off,{option}")
                return True
        return False
    finally:
        for number in numbers:
            os.close(number)
        with suppress(OSError):
            os.chmod(os.path.join(work, "work"), 0o700)  # Or scratch could not be deleted.


def copy(source: str, target: str) -> None:
    """Where the file system can, the two share their blocks. What is there already stays."""
    if os.path.lexists(target):
        return
    with suppress(PermissionError, FileNotFoundError):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(source, "rb") as original, open(target, "wb") as made:
            try:
                fcntl.ioctl(made, _CLONE_FILE, original.fileno())
            except OSError:
                shutil.copyfileobj(original, made, 2**20)
        shutil.copystat(source, target)


def _copy_folders(folders: list[str], root: str) -> None:
    """Nearest files first, until the allowance is spent."""
    pending, count, room = deque(folders), _SPARE_FILES, _SPARE_BYTES
    while pending and count > 0:
        folder = pending.popleft()
        with suppress(PermissionError, FileNotFoundError), os.scandir(folder) as entries:
            os.makedirs(root + folder, exist_ok=True)
            for entry in entries:
                skipped = entry.name.startswith((".", "tvmrepro-")) or entry.path in _NOT_FILES
                if skipped or count <= 0:
                    continue
                count -= 1
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_file() and entry.stat().st_size <= room:
                    room -= entry.stat().st_size
                    copy(entry.path, root + entry.path)
