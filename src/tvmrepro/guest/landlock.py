"""Have the kernel refuse writes outside a few folders, which needs no privilege or namespace."""

from __future__ import annotations

import ctypes
import errno
import os
import sys
from contextlib import suppress
from typing import Any, Iterable

from tvmrepro.guest.linux import call, words

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_WRITE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_NO_NEW_PRIVILEGES = 38
_SET_FILTER, _WITH_LISTENER = 1, 8


def version() -> int:
    """Landlock's, or 0 where there is none."""
    with suppress(OSError):
        return call("syscall", _CREATE, 0, 0, 1) if sys.platform == "linux" else 0
    return 0


def enter(request: dict[str, Any]) -> None:
    """The host watches each write, for Landlock can neither say what it refused nor stop chmod."""
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    watched = _hand_writes_to_host(request["watcher"])
    if not watched and version() < 3:
        raise OSError(errno.ENOSYS, "This Landlock cannot keep a file from being truncated")
    allowed = request["allowed"]
    # To make or replace a file takes its folder, in which the host then allows only that name.
    wider = [os.path.dirname(path) for path in allowed if watched and not os.path.isdir(path)]
    restrict([*allowed, *wider, "/dev/shm"], files_in=["/dev", "/proc"])


def restrict(paths: Iterable[str], files_in: Iterable[str] = ()) -> None:
    """From now on only `paths` can be changed, and the files that exist in `files_in` written."""
    known = version()
    of_files = _WRITE | _TRUNCATE * (known > 2)
    every = of_files | _REMOVE_AND_MAKE | _MOVE * (known > 1)
    rules = call("syscall", _CREATE, words(every), 8, 0)
    for path, rights in {
        **dict.fromkeys(files_in, of_files),
        **dict.fromkeys(paths, every),
    }.items():
        with suppress(FileNotFoundError):
            number = os.open(path, os.O_PATH)
            rule = words(rights if os.path.isdir(path) else of_files, number)
            call("syscall", _ADD_RULE, rules, 1, rule, 0)
            os.close(number)
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("syscall", _RESTRICT, rules, 0)
    os.close(rules)


def _hand_writes_to_host(watcher: dict[str, Any] | None) -> bool:
    if watcher is None:
        return False
    import socket

    code = ctypes.create_string_buffer(bytes.fromhex(watcher["filter"]))
    program = words(len(code) // 8, ctypes.addressof(code))
    folder = os.open(watcher["folder"], os.O_PATH)  # A socket's own path must be short.
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(f"/proc/self/fd/{folder}/{watcher['name']}")
        os.close(folder)
        try:
            listener = call("syscall", watcher["call"], _SET_FILTER, _WITH_LISTENER, program)
        except OSError:
            return False  # A container's runtime may hold the one listener that is allowed.
        host.sendmsg(
            [b"+"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, bytes(ctypes.c_int(listener)))]
        )
    os.close(listener)
    return True
