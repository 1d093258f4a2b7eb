"""When two failures are the same, at each strictness that is needed."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatchcase

from tvmrepro.text import HIDDEN
from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.wording import same_function, words_of

_TOP_FRAMES = 2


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
    if same_script and first.line and second.line and not _same_line(first, second):
        return False
    if runaway or first.kind == "wrong-result":
        return True
    # Where two modules first differ depends on the version.
    if compares_ir(first) and compares_ir(second) and first.line:
        return True
    # Builds differ in what they inline, so the top frame may sit a little lower in the other.
    both_have_frames = bool(first.frames and second.frames)
    same_place = both_have_frames and (
        first.frames[0] in second.frames[:4] or second.frames[0] in first.frames[:4]
    )
    if first.kind == "signal":
        if both_have_frames:
            return same_place
        located = same_script and _same_line(first, second)
        alike = _same_wording(first.detail, second.detail)
        return alike and (located or first.frames == second.frames)
    words, other_words = _words(first.message), _words(second.message)
    if _same_wording(first.message, second.message):
        return first.exception == second.exception or "Check" in words
    shared = len(set(words) & set(other_words)) / len({*words, *other_words})
    if same_place and first.exception == second.exception and shared >= 0.8:
        return True
    return _reworded(first, second) and same_script and _same_line(first, second)


def _same_line(first: Failure, second: Failure) -> bool:
    """`sandbox = true` in its header moves a script down by a line, and leaves it the same."""
    if first.line is None or second.line is None:
        return False
    alike = bool(first.statement) and first.statement == second.statement
    return abs(first.line - second.line) <= alike


def compares_ir(failure: Failure) -> bool:
    """Whether it is the script's own comparison of two modules."""
    return failure.functions == ("assert_structural_equal",)


def _reworded(first: Failure, second: Failure) -> bool:
    """One function throws both, and they have more in common than small words."""
    if not (first.frames and second.frames and first.exception == second.exception):
        return False
    words, others = (
        {word for word in words_of(each.message.partition(": ")[2]) if len(word) > 3}
        for each in (first, second)
    )
    shared = len(words & others)
    enough = shared >= 2 and shared >= 0.3 * min(len(words), len(others))
    return enough and same_function(first.frames[0], second.frames[0])


def same_in_another_text(first: Failure, second: Failure) -> bool:
    """For a rewriting of the script, which has other line numbers but the same statements."""
    if first.statement and first.statement == second.statement:
        return same_failure(first, replace(second, line=first.line))
    return same_failure(first, second, same_script=False)


def same_on_one_build(first: Failure, second: Failure) -> bool:
    """Stricter than between two TVMs: one build has no excuse for other frames or words."""
    if not same_failure(first, second, same_script=False):
        return False
    if first.kind == "wrong-result":
        # NumPy's headline is the same for a mismatch of shapes as for one of values.
        return _mismatch(first) == _mismatch(second)
    return first.frames[:_TOP_FRAMES] == second.frames[:_TOP_FRAMES] and (
        first.kind != "exception"
        or (first.exception == second.exception and _same_wording(first.message, second.message))
    )


def same_message(first: str, second: str) -> bool:
    """For failures of which only the headline is kept."""
    return _same_wording(first.partition("\n")[0], second.partition("\n")[0])


def same_to_the_digit(first: Failure, second: Failure) -> bool:
    return (first.kind, first.detail) == (second.kind, second.detail)


def filing_key(failure: Failure) -> tuple[object, ...]:
    """The loosest: what makes two reports one. It names ledger files, so it can never change."""
    return failure.kind, failure.signal, failure.exception, failure.frames[:1]


def _mismatch(failure: Failure) -> list[str]:
    return re.findall(r"\b(shapes|dtypes)\b", failure.detail)[:1]


def _same_wording(first: str, second: str) -> bool:
    """Where a stored run's secret was hidden, the other may say anything."""
    if HIDDEN not in first:
        first, second = second, first
    wording, other = (
        " ".join(_words(each.replace(HIDDEN, "_HIDDEN_"))) for each in (first, second)
    )
    return (
        fnmatchcase(other, re.sub(" ?_HIDDEN_ ?", "*", wording))
        if HIDDEN in first
        else wording == other
    )


def _words(message: str) -> list[str]:
    """The wording alone: values and shapes vary from run to run."""
    return re.findall(r"\b[A-Za-z_]\w*", normalise(re.sub(r"^[\w.]+Error: ", "", message)))
