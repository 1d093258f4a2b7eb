"""Errors that TVM means to give: a clear refusal of a program, or of a feature that it lacks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tvmrepro.verdict import messages
from tvmrepro.verdict.error_blame import beneath_parser
from tvmrepro.verdict.model import Failure, Raised
from tvmrepro.verdict.signature import Signature

_UNIMPLEMENTED = ("NotImplementedError", "OpNotImplemented", "OpAttributeUnImplemented")
_OF_A_REFUSAL = {"ValueError", "TypeError", "NotImplementedError", "OpError", "ScheduleError"}
_OF_ANY_ERROR = ("RuntimeError", "TVMError", "AssertionError", "DiagnosticError")
_LACKS = re.compile(r"(?i)\bunsupported\b|\b(?:not|only)\b.{0,60}\b(?:support|implemented)")
# Python and NumPy say the same of a value of the wrong type.
_PYTHON_LACKS = re.compile(
    r"unsupported (?:operand|format)|not supported between|' (?:object )?does(?: not|n't) support"
    r"|ufunc .{0,60}not support"
)
_EXPLAINS = re.compile(
    r"(?i)\b(?:must|should|expect|requir|need|only|cannot|can't|invalid|illegal|unsupported"
    r"|not (?:\w+ )?(?:support|implement|allow|valid)|out of (?:range|bound))"
)
_SLIP = re.compile(
    r"NoneType|object (?:is not|of type|has no|cannot)|unpack|operand type|Mismatched (?:type|num)"
    r"|\(\) (?:argument|takes|missing|got)|invalid literal|indices must be integers|Cannot convert"
)
REQUEST = re.compile(
    r"(?i)\bfeature[ -]request|[\[/]feature\]|\b(?:add|missing|no) support for\b"
    r"|\] *(?:please )?(?:support|implement) "
)


class MissingFeature(NamedTuple):
    operators: tuple[str, ...]
    """Those that TVM listed as missing. Empty where it lacks only a mode, or is not quoted."""


def missing_feature(failure: Failure) -> MissingFeature | None:
    """What TVM says that it does not support, if that is all that the failure is."""
    return _feature(failure.exception, failure.detail or failure.message)


def requested_feature(title: str, signatures: Sequence[Signature]) -> MissingFeature | None:
    """The same by a report's own account, which holds even once TVM has the feature."""
    for each in signatures:
        if found := _feature(each.exception, each.wording or each.message or ""):
            return found
    unquoted = all(each.operator and not each.spells_message for each in signatures)
    lacks = signatures and unquoted and _LACKS.search(title)
    return MissingFeature(()) if lacks or REQUEST.search(title) else None


def is_clear_error(raised: Raised, operator: str | None) -> bool:
    """Whether TVM raised it on purpose, and it says what is wrong with the user's own program."""
    while raised.wraps and raised.cause:
        raised = raised.cause
    raised = beneath_parser(raised)
    kind, text = raised.type.rpartition(".")[2], raised.message
    meant = _OF_A_REFUSAL & {kind, *raised.bases} or kind in _UNIMPLEMENTED
    if raised.tripped or not (meant or (kind in _OF_ANY_ERROR and "Check failed" not in text)):
        return False
    named = messages.operators_in(text)
    if operator and named and not any(messages.same_operator(operator, each) for each in named):
        return False
    # Beneath a frontend, the error is about the operators that the frontend chose.
    in_frontend = ["/frontend/" in frame.file for frame in raised.stack]
    if not raised.stack or raised.stack[-1].origin == "other" or in_frontend[-1] < any(in_frontend):
        return False
    slip = _SLIP.search(text) or _PYTHON_LACKS.search(text)
    return bool(_EXPLAINS.search(" ".join(messages.words_of(text)))) and not slip


def _feature(exception: str | None, message: str) -> MissingFeature | None:
    if operators := messages.missing_operators(message):
        return MissingFeature(tuple(operators))
    internal = exception == "InternalError" or "Check failed" in message
    lacks = not (internal or _PYTHON_LACKS.search(message)) and _LACKS.search(
        message.partition("\n")[0]
    )
    return MissingFeature(()) if lacks or exception in _UNIMPLEMENTED else None
