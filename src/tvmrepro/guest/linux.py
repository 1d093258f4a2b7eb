"""The Linux calls that Python's library lacks."""

from __future__ import annotations

import ctypes
import os
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    """A function of the C library. Whole numbers go as full words, as system calls take them."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result = int(getattr(_libc, name)(*words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def words(*values: int) -> Any:
    """A structure whose fields are all 64 bits wide."""
    return (ctypes.c_uint64 * len(values))(*values)
