"""Renaming and removing as a script expects, where the guard's mounts and links are in the way."""

from __future__ import annotations

import errno
import functools
import os
import sys
from contextlib import suppress
from typing import Any, Callable

_replace = os.replace
_emptied: set[tuple[int, int]] = set()
"""Mount points that the script takes for removed."""


def install(writable: list[str], *, links: bool) -> None:
    for name in ("rename", "replace"):
        _on_error(name, errno.EXDEV, _move)
    _on_error("rmdir", errno.EBUSY, _leave_empty)
    _on_error("mkdir", errno.EEXIST, _take_emptied)
    if links and hasattr(sys, "addaudithook"):
        sys.addaudithook(functools.partial(_before_removing_tree, writable))


def _on_error(name: str, number: int, instead: Callable[..., bool]) -> None:
    original = getattr(os, name)

    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> None:
        try:
            original(*arguments, **keywords)
            return
        except OSError as error:
            if error.errno != number:
                raise
            first = error
        # Outside the handler, so that an error here is not taken to follow from the guard's.
        if not instead(*arguments, **keywords):
            raise first

    os.supports_dir_fd.add(call)
    setattr(os, name, call)


def _move(src: Any, dst: Any, **folders: Any) -> bool:
    import shutil

    if any(number is not None for number in folders.values()):
        return False
    os.lstat(src)  # Linux compares the mounts before it looks for the file.
    is_folder = os.path.isdir(src) and not os.path.islink(src)
    # What is at `dst` may be the user's own, and stays until the copy is whole.
    passing = os.path.join(os.path.dirname(os.fsdecode(dst).rstrip("/")), f".{os.urandom(8).hex()}")
    remove: Any = shutil.rmtree if is_folder else os.unlink
    try:
        if is_folder:
            shutil.copytree(src, passing, symlinks=True)
        else:
            shutil.copy2(src, passing, follow_symlinks=False)
        _replace(passing, dst)
    except BaseException:
        with suppress(OSError):
            remove(passing)
        raise
    remove(src)
    return True


def _key(path: Any, folder: int | None) -> tuple[int, int]:
    about = os.lstat(path) if folder is None else os.lstat(path, dir_fd=folder)
    return about.st_dev, about.st_ino


def _leave_empty(path: Any, *, dir_fd: int | None = None) -> bool:
    number = os.open(path, os.O_RDONLY, dir_fd=dir_fd)
    try:
        if os.listdir(number):
            return False
    finally:
        os.close(number)
    _emptied.add(_key(path, dir_fd))
    return True


def _take_emptied(path: Any, mode: int = 0, *, dir_fd: int | None = None) -> bool:
    if not _emptied or _key(path, dir_fd) not in _emptied:
        return False
    _emptied.remove(_key(path, dir_fd))
    return True


def _before_removing_tree(writable: list[str], event: str, arguments: tuple[Any, ...]) -> None:
    """`rmtree` refuses a link, and most folders of a view are links, which have the time 0."""
    if event != "shutil.rmtree" or any(number is not None for number in arguments[1:]):
        return
    with suppress(OSError, TypeError):
        path = os.fsdecode(arguments[0]).rstrip("/")
        if not os.path.isdir(path):
            return
        real = os.path.realpath(path) + "/"
        is_real = real.startswith(tuple(each.rstrip("/") + "/" for each in writable))
        if not (is_real or os.path.islink(path)):
            with suppress(OSError):  # The host then gives the view its own folders above this.
                os.utime(path, ns=(0, 0), follow_symlinks=False)
        if os.path.islink(path) and os.lstat(path).st_mtime == 0:
            if is_real:
                place = os.path.join(
                    os.path.realpath(os.path.dirname(path)), os.path.basename(path)
                )
                if not f"{place}/".endswith(real):
                    return  # It stands for a link of the user's, which `rmtree` must refuse.
                for entry in os.scandir(path):
                    is_folder = entry.is_dir(follow_symlinks=False)
                    (sys.modules["shutil"].rmtree if is_folder else os.unlink)(entry.path)
            os.unlink(path)
            os.mkdir(path)
