"""A seccomp filter for the few system calls that reach past every namespace."""

from __future__ import annotations

import errno
import os
import struct

# The kernel's name for the machine, then: socket, clone, unshare, and the three keyring calls.
_MACHINES = {
    "x86_64": (0xC000003E, 41, 56, 272, (248, 249, 250)),
    "aarch64": (0xC00000B7, 198, 220, 97, (217, 218, 219)),
}
_IO_URING_SETUP, _CLONE3, _X32 = 425, 435, 0x40000000
_AF_VSOCK, _NEW_USERS = 40, 0x10000000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000

_Step = tuple[int, int, int, int]


def seccomp_filter() -> bytes | None:
    """No keyrings, no sockets to a virtual machine's host, and no further user namespaces.

    None on a machine whose numbers are not listed here.
    """
    if os.uname().machine not in _MACHINES:
        return None
    machine, socket, clone, unshare, keyrings = _MACHINES[os.uname().machine]
    absent = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    refuse, allow = (_RETURN, 0, 0, _FAIL | errno.EPERM), (_RETURN, 0, 0, _ALLOW)
    steps: list[_Step] = [(_LOAD, 0, 0, _MACHINE), (_IF_EQUAL, 1, 0, machine), absent]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_ANY_BIT, 0, 1, _X32), absent]
    # A filter cannot read the arguments of the last two, and their callers have older ways.
    for number in (*keyrings, _IO_URING_SETUP, _CLONE3):
        steps += [(_IF_EQUAL, 0, 1, number), absent]
    for number, test, value in (
        (socket, _IF_EQUAL, _AF_VSOCK),
        (clone, _IF_ANY_BIT, _NEW_USERS),
        (unshare, _IF_ANY_BIT, _NEW_USERS),
    ):
        steps += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
        steps += [(test, 0, 1, value), refuse, allow]
    return b"".join(struct.pack("=HBBI", *step) for step in (*steps, allow))
