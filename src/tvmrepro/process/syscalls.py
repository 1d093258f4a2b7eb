"""seccomp filters, and the numbers of the system calls that they name."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Mapping
from typing import NamedTuple


class Machine(NamedTuple):
    audit: int
    """The kernel's name for it."""
    socket: int
    clone: int
    unshare: int
    seccomp: int
    keyrings: tuple[int, ...]


MACHINES = {
    "x86_64": Machine(0xC000003E, 41, 56, 272, 317, (248, 249, 250)),
    "aarch64": Machine(0xC00000B7, 198, 220, 97, 277, (217, 218, 219)),
}
_IO_URING_SETUP, _CLONE3, _OPENAT2, _X32 = 425, 435, 437, 0x40000000
_AF_VSOCK, _NEW_USERS = 40, 0x10000000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT = 0, 4, 16

_Step = tuple[int, int, int, int]
_ALLOW: _Step = (_RETURN, 0, 0, 0x7FFF0000)
_NOTIFY: _Step = (_RETURN, 0, 0, 0x7FC00000)
_ABSENT: _Step = (_RETURN, 0, 0, 0x00050000 | errno.ENOSYS)
_REFUSE: _Step = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)


def sandbox_filter() -> bytes | None:
    """No keyrings, no sockets to a virtual machine's host, and no further user namespaces.

    None on a machine whose numbers are not listed here.
    """
    if (machine := MACHINES.get(os.uname().machine)) is None:
        return None
    steps = _start(machine, _ABSENT)
    # A filter cannot read the arguments of the last two, and their callers have older ways.
    for number in (*machine.keyrings, _IO_URING_SETUP, _CLONE3):
        steps += _on_call(number, _ABSENT)
    steps += _on_argument(machine.socket, 0, _IF_EQUAL, _AF_VSOCK, _REFUSE)
    for number in (machine.clone, machine.unshare):
        steps += _on_argument(number, 0, _IF_ANY_BIT, _NEW_USERS, _REFUSE)
    return _assembled(steps)


def notifying_filter(machine: Machine, calls: Mapping[int, tuple[int | None, int]]) -> bytes:
    """Each call waits for a listener: always, or if the given argument has any of the bits."""
    steps = _start(machine, _ALLOW) + _on_call(_OPENAT2, _ABSENT)
    for number, (argument, bits) in calls.items():
        if argument is None:
            steps += _on_call(number, _NOTIFY)
        else:
            steps += _on_argument(number, argument, _IF_ANY_BIT, bits, _NOTIFY)
    return _assembled(steps)


def _start(machine: Machine, foreign: _Step) -> list[_Step]:
    """`foreign` meets the calls of 32-bit programs, which have other numbers."""
    steps = [(_LOAD, 0, 0, _MACHINE), (_IF_EQUAL, 1, 0, machine.audit), foreign]
    return [*steps, (_LOAD, 0, 0, _NUMBER), (_IF_ANY_BIT, 0, 1, _X32), foreign]


def _on_call(number: int, then: _Step) -> list[_Step]:
    return [(_IF_EQUAL, 0, 1, number), then]


def _on_argument(number: int, argument: int, test: int, value: int, then: _Step) -> list[_Step]:
    load = (_LOAD, 0, 0, _FIRST_ARGUMENT + 8 * argument)
    return [(_IF_EQUAL, 0, 4, number), load, (test, 0, 1, value), then, _ALLOW]


def _assembled(steps: list[_Step]) -> bytes:
    return b"".join(struct.pack("=HBBI", *step) for step in (*steps, _ALLOW))
