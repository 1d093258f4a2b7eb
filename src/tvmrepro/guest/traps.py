"""Whether this CPU traps an integer division by zero, as x86 does and Arm does not."""

from __future__ import annotations

import ctypes
import os
import signal


def division_traps() -> bool:
    """A child tries it, and its handler leaves with the signal's number and no core file."""
    libc = ctypes.CDLL(None)
    child = os.fork()
    if child == 0:
        libc.signal(signal.SIGFPE, libc._exit)
        libc.div(1, 0)
        os._exit(0)
    return os.waitpid(child, 0)[1] != 0
