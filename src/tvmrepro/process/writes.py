"""Seeing each change that a child is about to make to a file, through seccomp's notifications.

The child could change a path after it was read here, so this stops accidents. Landlock stands
behind it.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tvmrepro.parallel import background
from tvmrepro.process.syscalls import MACHINES, notifying_filter

Act = Literal["write", "create", "make", "remove", "replace", "alter", "alter-link"]
"""`write` needs the file and `create` does not. `make` needs the name to be free, and `replace`
does not. To `alter` is to change a mode, an owner, a time or an attribute."""
FOLLOWING: tuple[Act, ...] = ("write", "create", "alter")

_RECEIVE, _SEND, _GO_ON = 0xC0502100, 0xC0182101, 1
_NOTICE, _ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_HERE, _NO_FOLLOW, _LONGEST_PATH = -100, 0x100, 4096
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OWN_PROCESS = re.compile(r"^/proc/(?:thread-)?self(?=/)|^/dev(?=/fd/)")


@dataclass(frozen=True)
class _Call:
    numbers: tuple[int | None, int | None]
    """On x86-64 and on ARM64."""
    acts: tuple[tuple[Act, int | None, int | None], ...]
    """Each with the arguments that hold its descriptor and its path."""
    flags: int | None = None
    """The argument that holds `open`'s flags, or AT_SYMLINK_NOFOLLOW."""


def _each(act: tuple[Act, int | None, int | None], *numbers: tuple[int, int | None]) -> list[_Call]:
    return [_Call(pair, (act,)) for pair in numbers]


_CALLS = (
    _Call((2, None), (("write", None, 0),), flags=1),  # open
    _Call((257, 56), (("write", 0, 1),), flags=2),  # openat
    *_each(("create", None, 0), (85, None)),  # creat
    *_each(("write", None, 0), (76, 45)),  # truncate
    *_each(("make", None, 0), (83, None), (133, None)),  # mkdir, mknod
    *_each(("make", 0, 1), (258, 34), (259, 33)),  # mkdirat, mknodat
    *_each(("make", None, 1), (86, None), (88, None)),  # link, symlink
    *_each(("make", 2, 3), (265, 37)),  # linkat
    *_each(("make", 1, 2), (266, 36)),  # symlinkat
    *_each(("remove", None, 0), (84, None), (87, None)),  # rmdir, unlink
    *_each(("remove", 0, 1), (263, 35)),  # unlinkat
    _Call((82, None), (("remove", None, 0), ("replace", None, 1))),  # rename
    *(_Call(pair, (("remove", 0, 1), ("replace", 2, 3))) for pair in ((264, 38), (316, 276))),
    # chmod, chown, utime, utimes, setxattr, removexattr; their forms for links and descriptors
    *_each(
        ("alter", None, 0), (90, None), (92, None), (132, None), (235, None), (188, 5), (197, 14)
    ),
    *_each(("alter-link", None, 0), (94, None), (189, 6), (198, 15)),
    *_each(("alter", 0, None), (91, 52), (93, 55), (190, 7), (199, 16)),
    *_each(("alter", 0, 1), (268, 53), (261, None)),  # fchmodat, futimesat
    _Call((452, 452), (("alter", 0, 1),), flags=3),  # fchmodat2
    _Call((260, 54), (("alter", 0, 1),), flags=4),  # fchownat
    _Call((280, 88), (("alter", 0, 1),), flags=3),  # utimensat
    _Call((463, 463), (("alter", 0, 1),), flags=2),  # setxattrat
    _Call((466, 466), (("alter", 0, 1),), flags=2),  # removexattrat
)


@contextmanager
def watching(folder: Path, allows: Callable[[Act, str], bool]) -> Iterator[dict[str, Any] | None]:
    """Gives what `guest/landlock.py` needs in order to be watched; None on other machines.

    `allows` is asked about each path as it is spelled, while the child waits.
    """
    if (machine := MACHINES.get(os.uname().machine)) is None:
        yield None
        return
    column = list(MACHINES.values()).index(machine)
    calls = {number: each for each in _CALLS if (number := each.numbers[column]) is not None}
    tests = {
        n: (c.flags, _WRITING) if c.acts[0][0] == "write" else (None, 0) for n, c in calls.items()
    }
    with ExitStack() as stack:
        server = stack.enter_context(socket.socket(socket.AF_UNIX))
        place = os.open(folder, os.O_PATH)
        stack.callback(os.close, place)
        server.bind(f"/proc/self/fd/{place}/watcher")
        server.listen()
        ended, ending = map(stack.enter_context, socket.socketpair())
        stack.enter_context(background(lambda: _serve(server, ended, calls, allows)))
        stack.callback(ending.close)
        code = notifying_filter(machine, tests).hex()
        yield {"folder": str(folder), "name": "watcher", "call": machine.seccomp, "filter": code}


def _serve(
    server: socket.socket,
    ended: socket.socket,
    calls: dict[int, _Call],
    allows: Callable[[Act, str], bool],
) -> None:
    def has_news(source: int) -> bool:
        poll = select.poll()
        for number in (source, ended.fileno()):
            poll.register(number, select.POLLIN)
        return poll.poll() == [(source, select.POLLIN)]

    if not has_news(server.fileno()):
        return
    with server.accept()[0] as guest:
        received = socket.recv_fds(guest, 1, 1)[1]
    for listener in received:
        try:
            while has_news(listener):
                with suppress(FileNotFoundError, InterruptedError):  # A signal took the call back.
                    _answer(listener, calls, allows)
        finally:
            os.close(listener)


def _answer(listener: int, calls: dict[int, _Call], allows: Callable[[Act, str], bool]) -> None:
    notice = bytearray(_NOTICE.size)
    fcntl.ioctl(listener, _RECEIVE, notice)
    key, pid, _, number, _, _, *arguments = _NOTICE.unpack(notice)
    call = calls[number]
    try:
        allowed = all(allows(*change) for change in _changes(call, pid, arguments))
    except (OSError, OverflowError, ValueError):
        allowed = not call.acts[0][0].startswith("alter")  # Landlock decides on the others.
    error, flags = (0, _GO_ON) if allowed else (-errno.EACCES, 0)
    fcntl.ioctl(listener, _SEND, _ANSWER.pack(key, 0, error, flags))


def _changes(call: _Call, pid: int, arguments: list[int]) -> Iterator[tuple[Act, str]]:
    flags = 0 if call.flags is None else arguments[call.flags]
    for act, descriptor, pointer in call.acts:
        path = _text_at(pid, arguments[pointer]) if pointer is not None else ""
        if not os.path.isabs(path):
            number = _HERE if descriptor is None else _signed(arguments[descriptor])
            start = os.readlink(f"/proc/{pid}/{'cwd' if number == _HERE else f'fd/{number}'}")
            if not os.path.isabs(start) or start.endswith(" (deleted)"):
                continue  # A pipe, or a file that has no name.
            path = os.path.join(start, path)
        if act == "write" and flags & os.O_CREAT:
            act = "make" if flags & os.O_EXCL else "create"
        elif act == "alter" and flags & _NO_FOLLOW:
            act = "alter-link"
        if path not in ("/dev/stdout", "/dev/stderr"):
            yield act, _OWN_PROCESS.sub(f"/proc/{pid}", path.rstrip("/") or "/")


def _signed(argument: int) -> int:
    return (argument & 0xFFFFFFFF ^ 2**31) - 2**31


def _text_at(pid: int, address: int) -> str:
    if not address:
        return ""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), _LONGEST_PATH, address).partition(b"\0")[0])
