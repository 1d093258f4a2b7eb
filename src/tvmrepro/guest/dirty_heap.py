"""A hook that fills allocated and freed memory, so that no result is right by the heap's luck."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tvmrepro.guest.linux import call

_M_PERTURB = -6
_FREED = 0x80
"""New memory gets its complement, which is huge or NaN in every type."""


def install(request: dict[str, Any]) -> None:
    with suppress(AttributeError):  # Only glibc can.
        call("mallopt", _M_PERTURB, _FREED)
