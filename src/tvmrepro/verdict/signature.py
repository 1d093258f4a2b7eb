"""Signatures: what stays the same about a failure when paths, addresses and lines change."""

from __future__ import annotations

import re
import signal as signals

import msgspec

from tvmrepro.verdict.model import Failure, Kind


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


def normalise(text: str) -> str:
    """`text` without time stamps, folders, line numbers, addresses or layout."""
    text = re.sub(r"\[\d\d:\d\d:\d\d\]", "", text)
    text = re.sub(r"(?<![\w./~+@-])(?:[\w.~+@-]*/)+(?=[\w+-]+\.\w)", "", text)
    text = re.sub(r"(\.(?:cc|h|cpp|cu|py|pxi))(?::\d+)+", r"\1", text)
    text = re.sub(r"\bline \d+", "line", text)
    text = re.sub(r"\b0x[0-9a-fA-F]+", "0x", text)
    return " ".join(text.split())


def same_failure(first: Failure, second: Failure, *, same_script: bool = True) -> bool:
    """Whether two failures look like one bug: the signature of a script that declares none.

    With `same_script`, both come from one text, so they must also stop on the same line.
    """
    runaway = {first.kind, second.kind} <= {"timeout", "memory"}
    if not runaway and (first.kind, first.signal) != (second.kind, second.signal):
        return False
    if same_script and first.line and second.line and first.line != second.line:
        return False
    if runaway or first.kind == "wrong-result":
        return True
    # Builds differ in what they inline, so the top frame may sit a little lower in the other.
    both_have_frames = bool(first.frames and second.frames)
    same_place = both_have_frames and (
        first.frames[0] in second.frames[:4] or second.frames[0] in first.frames[:4]
    )
    if first.kind == "signal":
        if both_have_frames:
            return same_place
        located = same_script and first.line is not None and first.line == second.line
        alike = _words(first.detail) == _words(second.detail)
        return alike and (located or first.frames == second.frames)
    words, other_words = _words(first.message), _words(second.message)
    if words == other_words:
        return first.exception == second.exception or "Check" in words
    shared = len(set(words) & set(other_words)) / len({*words, *other_words})
    return same_place and first.exception == second.exception and shared >= 0.8


def _words(message: str) -> list[str]:
    """The wording alone: values and shapes vary from run to run."""
    return re.findall(r"\b[A-Za-z_]\w*", normalise(re.sub(r"^[\w.]+Error: ", "", message)))
