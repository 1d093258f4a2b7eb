"""How long work says what it is doing. Only the command line prints it."""

from __future__ import annotations

from collections.abc import Callable

Notify = Callable[[str], None]


def silent(_: str) -> None:
    """The `Notify` of a caller that does not want to know."""
