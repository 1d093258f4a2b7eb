"""Signatures: what stays the same about a failure when paths, addresses and lines change."""

from __future__ import annotations

import re
import signal as signals

import msgspec

from tvmrepro.verdict.model import Failure, Kind
from tvmrepro.verdict.sameness import normalise


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Every part that is given must hold."""

    kind: Kind | None = None
    signal: str | None = None
    exception: str | None = None
    message: str | None = None
    pattern: str | None = None
    frames: tuple[str, ...] = ()
    statement: str | None = None

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self)):
            raise ValueError("an empty signature would match every failure")
        if self.signal is not None and self.signal.upper() not in signals.Signals.__members__:
            raise ValueError(f"{self.signal!r} is not a signal's name, such as SIGSEGV")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None

    def matches(self, failure: Failure) -> bool:
        text = f"{failure.message}\n{failure.detail}"
        return (
            self.kind in (None, failure.kind)
            and (self.signal is None or self.signal.upper() == failure.signal)
            and (self.exception is None or self.exception.rpartition(".")[2] == failure.exception)
            and normalise(self.message or "") in normalise(text)
            and re.search(self.pattern or "", text) is not None
            and all(any(part in frame for frame in failure.frames) for part in self.frames)
            and (self.statement or "") in failure.statement
        )
