"""Give this process the whole file system as it is, with every change going to a folder, `root`.

A write to `/srv/x` lands in `root/srv/x`, and what the host has laid there is seen at its real
path. Linux lays an overlay only on a folder that has no mounts below it, so the folders above
mounts are rebuilt entry by entry. What cannot be covered is read-only.
"""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from typing import Any

from tvmrepro.guest.linux import call, words

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _MOVE, _RECURSIVE, _UNBINDABLE, _PRIVATE = 0x1000, 0x2000, 0x4000, 0x20000, 0x40000
_MOUNT_SETATTR, _HERE, _WHOLE_TREE, _READ_ONLY = 442, -100, 0x8000, 1
_KERNEL = ("/proc", "/sys", "/dev")
# Each overlay costs time, and hides the sockets in it. These get one only where they are named.
_SYSTEM = (*_KERNEL, "/run", "/etc", "/usr", "/boot", "/snap", "/nix", "/var/lib", "/var/snap")
# Looking into any other kind could wait for a server.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
_MOST_OVERLAYS, _MOST_ENTRIES = 64, 2000
_SMALL_BYTES, _COPIED_BYTES = 2**20, 16 * 2**20


def enter(request: dict[str, Any]) -> None:
    """Raises `OSError` unless the script can write in each folder that it `needs`."""
    user = os.geteuid()
    options = _own_mounts(request["needs"])
    tree = _Tree(request, options)
    tree.show("/", shown=False)
    for path in request["needs"]:
        if not tree.is_writable(path):
            raise OSError(errno.EROFS, "No overlay can be laid", path)
    for source, place in request["binds"]:
        _mount(source, tree.new + place, _BIND | _RECURSIVE)
    os.chdir(tree.new)
    _mount(".", "/", _MOVE)
    os.chroot(".")
    if user:  # A new user namespace grants every capability, such as to write read-only files.
        call("capset", words(0x20080522), words(0, 0, 0))


def _own_mounts(needs: list[str]) -> str:
    """A table of mounts for this process alone. Returns the overlay's option that works in it."""
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", _NEW_MOUNTS)
        option = "redirect_dir=on"
    except PermissionError:
        # In a user namespace, root would lose its way into other users' folders.
        if user == 0 and any(os.stat(path).st_uid for path in filter(os.path.exists, needs)):
            raise
        call("unshare", _NEW_MOUNTS | _NEW_USERS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, line in maps.items():
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(line.encode())
        option = "userxattr"
    _mount("none", "/", _RECURSIVE | _PRIVATE)
    return option


class _Tree:
    def __init__(self, request: dict[str, Any], option: str) -> None:
        self._root: str = request["root"]
        self._needs: list[str] = request["needs"]
        self._bound = [place for _, place in request["binds"]]
        self._copied = set(request["copied"])
        self._option, self._room = option, _COPIED_BYTES
        self._mounts = _mounts()
        self._covered: list[str] = []
        self._rebuilt: list[str] = []
        self.new = os.path.join(request["spare"], "new")
        os.makedirs(self.new)
        _mount(self._root, self.new, _BIND)
        _mount("none", self.new, _UNBINDABLE)

    def is_writable(self, folder: str) -> bool:
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        return folder in self._rebuilt or _within(folder, *self._covered, *self._bound)

    def show(self, folder: str, *, shown: bool) -> None:
        """`shown` says that it is there already, read-only."""
        wanted = self._is_wanted(folder)
        holds_mounts = any(each != folder and _within(each, folder) for each in self._mounts)
        os.makedirs(self.new + folder, exist_ok=True)
        if folder == "/proc":  # A process writes its own entries, as CUDA does to name a thread.
            _mount(folder, self.new + folder, _BIND | _RECURSIVE)
            self._show_read_only("/proc/sys")
            return
        if wanted and not holds_mounts and folder not in _KERNEL and self._lay_overlay(folder):
            return
        if wanted and holds_mounts and self._rebuild(folder):
            return
        if not shown:
            self._show_read_only(folder)
        for entry in _entries(folder) if wanted and holds_mounts else ():
            if entry.is_dir(follow_symlinks=False) and self._may_be_written(entry.path):
                self.show(entry.path, shown=True)

    def _is_named(self, path: str) -> bool:
        return os.path.isdir(self._root + path)

    def _is_wanted(self, folder: str) -> bool:
        if folder != "/" and _within(folder, *self._bound):
            return False
        return self._is_named(folder) or (
            not _within(folder, *_SYSTEM)
            and self._mounts.get(folder, True)
            and len(self._covered) < _MOST_OVERLAYS
        )

    def _may_be_written(self, folder: str) -> bool:
        return self._is_wanted(folder) and (
            self._is_named(folder)
            or any(_within(each, folder) for each in self._mounts)
            or os.access(folder, os.W_OK)
        )

    def _show_read_only(self, path: str) -> None:
        try:
            _mount(path, self.new + path, _BIND | _RECURSIVE)
        except OSError:
            return  # It has gone, or is closed to this user: nothing of it is shown.
        place, change = os.fsencode(self.new + path), words(_READ_ONLY, 0, 0, 0)
        call("syscall", _MOUNT_SETATTR, _HERE, place, _WHOLE_TREE, change, 32)

    def _lay_overlay(self, folder: str) -> bool:
        work = f"{self.new}{len(self._covered)}"
        for path in (work, self._root + folder):
            os.makedirs(path, exist_ok=True)
        numbers: list[int] = []
        try:
            # By descriptor, because a comma or a colon in a path would end its option.
            for path in (folder, self._root + folder, work):
                numbers.append(os.open(path, os.O_PATH))
            layers = "lowerdir={0}{1},upperdir={0}{2},workdir={0}{3}"
            options = layers.format("/proc/self/fd/", *numbers)
            # Without `volatile`, each run would end by flushing the whole disk.
            options += f",index=off,metacopy=off,volatile,{self._option}"
            _mount("overlay", self.new + folder, 0, "overlay", options)
        except OSError:
            return False
        finally:
            for number in numbers:
                os.close(number)
            with suppress(OSError):  # They are closed to all, and scratch must be deleted.
                for name in ("work", "work/incompat", "work/incompat/volatile"):
                    os.chmod(os.path.join(work, name), 0o700)
        self._covered.append(folder)
        return True

    def _rebuild(self, folder: str) -> bool:
        """Make it again in `root`, where entries can be added. Its large files are read-only."""
        own = os.access(folder, os.W_OK) and not _within(folder, *_SYSTEM)
        entries = _entries(folder) if own or folder in ("/", *self._needs) else []
        if not 0 < len(entries) <= _MOST_ENTRIES:
            return False
        os.makedirs(self._root + folder, exist_ok=True)
        if folder != "/":
            _mount(self._root + folder, self.new + folder, _BIND)
        self._rebuilt.append(folder)
        for entry in entries:
            place = self._root + entry.path
            with suppress(FileNotFoundError):
                if entry.is_dir(follow_symlinks=False) and self._is_empty(entry.path):
                    os.makedirs(place, exist_ok=True)
                    self._rebuilt.append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    self.show(entry.path, shown=False)
                elif not os.path.lexists(place):
                    self._show_file(entry, place)
        return True

    def _is_empty(self, folder: str) -> bool:
        with suppress(OSError):
            if folder not in self._mounts:
                with os.scandir(folder) as entries:
                    return next(entries, None) is None
        return False

    def _show_file(self, entry: os.DirEntry[str], place: str) -> None:
        if entry.is_symlink():
            os.symlink(os.readlink(entry.path), place)
        elif entry.path in self._copied or self._has_room_for(entry):
            import shutil

            shutil.copy2(entry.path, place)
            return
        else:
            os.close(os.open(place, os.O_CREAT, 0o400))
            self._show_read_only(entry.path)
        os.utime(place, (0, 0), follow_symlinks=False)  # The mark of what the view itself holds.

    def _has_room_for(self, entry: os.DirEntry[str]) -> bool:
        """A small file where the script works, which it may well change."""
        near = os.path.dirname(entry.path) in self._needs
        if not (near and entry.is_file() and os.access(entry.path, os.R_OK | os.W_OK)):
            return False
        size = entry.stat().st_size
        fits = size <= min(self._room, _SMALL_BYTES)
        self._room -= size * fits
        return fits


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _within(path: str, *folders: str) -> bool:
    return (path + "/").startswith(tuple(each.rstrip("/") + "/" for each in folders))


def _mounts() -> dict[str, bool]:
    """Each mount point, and whether a local disk can be written there."""
    found = {}
    with open("/proc/self/mounts", "rb") as table:
        for _, escaped, kind, options in (line.split(b" ")[:4] for line in table):
            first, *rest = escaped.split(b"\\")
            point = first + b"".join(bytes([int(part[:3], 8)]) + part[3:] for part in rest)
            found[os.fsdecode(point)] = os.fsdecode(kind) in _LOCAL and options.startswith(b"rw")
    return found


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode())
