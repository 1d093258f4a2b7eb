"""Signatures: the parts of a failure that a recipe or a report declares its bug by."""

from __future__ import annotations

import re
import signal as signals
from typing import Literal

import msgspec

from tvmrepro.errors import UsageError
from tvmrepro.verdict import messages
from tvmrepro.verdict.messages import modern, normalise
from tvmrepro.verdict.model import Failure, Kind, Slight

_PATTERN_SECONDS = 2
_REWORDED = 0.4
# TVM has raised one and the same check as each of these, and as Python's own classes.
_ANY_CLASS = ("TVMError", "InternalError", "RuntimeError", "DiagnosticError", "RPCError", "Error")


class ReportedResult(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="kebab"
):
    """What a report says of a wrong result, for a script that shows it and does not fail."""

    output: tuple[str, ...] = ()
    """What the script printed with the bug, a block each."""
    wrong: tuple[str, ...] = ()
    right: tuple[str, ...] = ()
    exact: tuple[Slight, ...] = ()
    """Slight differences that the report is about."""
    right_ir: tuple[str, ...] = ()
    """The IR that it should print. The wrong IR is in `output`."""
    mentions: tuple[str, ...] = ()
    """The words that may say what is wrong with that IR."""


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Every part that is given must hold."""

    kind: Kind | None = None
    signal: str | None = None
    exception: str | None = None
    message: str | None = None
    pattern: str | None = None
    frames: tuple[str, ...] = ()
    statement: str | None = None
    wording: str | None = None
    stack: tuple[str, ...] = ()
    operator: str | None = None
    about: tuple[str, ...] = ()
    stage: Literal["compile"] | None = None
    """Says where the bug is, so that a build can show a fix. It decides no match."""

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self)[:-1]):
            raise ValueError("an empty signature would match every failure")
        if self.signal is not None and self.signal.upper() not in signals.Signals.__members__:
            raise ValueError(f"{self.signal!r} is not a signal's name, such as SIGSEGV")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None

    @property
    def spells_message(self) -> bool:
        return bool(self.message or self.pattern or self.wording)

    def matches(self, failure: Failure, log: str = "") -> bool:
        text = f"{failure.message}\n{failure.detail}"
        if (
            self.wording is not None
            and messages.likeness(self.wording, _own(failure)) < messages.ALIKE
        ):
            return False
        decided = messages.is_distinctive(self.wording or "")
        return (
            self.kind in (None, failure.kind)
            and (self.signal is None or self.signal.upper() == failure.signal)
            and (decided or (self._same_class(failure) and self._same_place(failure)))
            and modern(normalise(self.message or "")) in modern(normalise(text))
            and self._same_operator(failure, log)
            and (not self.about or any(_mentions(failure, word) for word in self.about))
            and (not self.pattern or _found(self.pattern, text))
            and all(any(part in frame for frame in failure.frames) for part in self.frames)
            and (self.statement or "") in failure.statement
        )

    def matches_reworded(self, failure: Failure, log: str = "") -> bool:
        """Whether the check that gave the quoted message now says it in other words."""
        thrower = next(iter(failure.frames or failure.functions), "")
        if not (self.wording and thrower and failure.kind == "exception"):
            return False
        if not self._same_operator(failure, log):
            return False
        if messages.says_the_same(self.wording, _own(failure)) and self._same_place(failure):
            return True
        if not self._same_class(failure):
            return False
        if not self.stack:
            return messages.both_name_thrower(self.wording, _own(failure), thrower)
        return messages.same_function(self.stack[0], thrower) and (
            messages.likeness(self.wording, _own(failure)) >= _REWORDED
            or messages.both_name_thrower(self.wording, _own(failure), thrower)
        )

    def _same_operator(self, failure: Failure, log: str) -> bool:
        """It holds where the run names none of its kind: Relax's own, or a frontend's."""
        if not self.operator:
            return True
        own, said = messages.operators_in(self.operator), _own(failure)
        if self.operator.startswith("relax."):
            named = messages.operators_in(said)
        else:
            own = [self.operator]
            named = messages.missing_operators(said) or messages.converted_operators(log)
        return not named or any(messages.same_operator(a, b) for a in own for b in named)

    def _same_class(self, failure: Failure) -> bool:
        classes = {(self.exception or "").rpartition(".")[2], failure.exception}
        lenient = self.wording is not None and bool(classes & set(_ANY_CLASS))
        return self.exception is None or len(classes) == 1 or lenient

    def _same_place(self, failure: Failure) -> bool:
        """It holds where this build shows no frames of the kind that the report does."""
        native = any("::" in name for name in self.stack)
        seen = failure.frames[:3] if native else failure.functions[:2]
        return not self.stack or not seen or messages.share_a_place(self.stack, seen)


def _found(pattern: str, text: str) -> bool:
    """A stranger may have written the pattern, and `re` cannot be stopped."""
    import regex

    try:
        return regex.search(pattern, text, timeout=_PATTERN_SECONDS, concurrent=True) is not None
    except TimeoutError:
        raise UsageError(
            f"The signature's pattern {pattern[:80]!r} takes over {_PATTERN_SECONDS} s to match.",
            "write it without a repeat inside a repeat, or use `message`",
        ) from None


def _mentions(failure: Failure, word: str) -> bool:
    """`strides` is in "the stride", and `grid_sample` in "GridSample"."""
    stem = re.escape(word.replace("_", "").lower().removesuffix("s"))
    places = " ".join([*failure.frames[:3], *failure.functions[:2], failure.statement])
    plain = f"{messages.with_plain_operators(_own(failure))} {places}"
    found = re.search(rf"(?i)\b{stem}(?:e?s)?\b", f"{plain} {plain.replace('_', '')}")
    return bool(found or messages.aspects_of(word) & messages.aspects_of(plain))


def _own(failure: Failure) -> str:
    """The message as it was raised, without the class that `Failure.message` puts before it."""
    return re.sub(r"^(?:[\w.]+Error: )+", "", failure.detail or failure.message)
