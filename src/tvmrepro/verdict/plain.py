"""What a person sees of a failure under plain Python: how it ended, and what it printed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from tvmrepro.guest.equality import close
from tvmrepro.guest.raised import from_text
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.messages import every_word
from tvmrepro.verdict.model import Failure, Outcome, Raised, Verdict
from tvmrepro.verdict.printed_errors import printed_crash
from tvmrepro.verdict.readings import readings_in
from tvmrepro.verdict.signature import ReportedResult

_TRACEBACK = "Traceback (most recent call last):\n"
# TVM's warnings and the errors of destructors can follow the traceback that ended it.
_IGNORED = re.compile(
    r"(?m)^(?:\[[\d:]+\] \S+ Warning: .*|Exception ignored .*\nTraceback .*\n(?: .*\n)*.*)\n?"
)
_OPENING_WORDS = 6


def with_printed_error(outcome: Outcome, script: str) -> Outcome:
    """With the exception that ended it, read from its traceback."""
    log = _IGNORED.sub("", outcome.log[-200_000:])
    tracebacks = re.split(rf"(?m)^{re.escape(_TRACEBACK)}", log)[1:]
    if outcome.returncode <= 0 or outcome.limit or not tracebacks:
        return outcome
    return replace(outcome, raised=msgspec.convert(from_text(tracebacks[-1], script), Raised))


def shown_plainly(outcome: Outcome, expected: Failure) -> Failure | None:
    """The expected failure as this run shows it, to a reader who has seen no report."""
    return next(filter(None, (rule(outcome, expected) for rule in _RULES)), None)


def _ends_with_it(outcome: Outcome, expected: Failure) -> Failure | None:
    ended = describe(outcome)
    return ended if ended and same_failure(expected, ended, Strictness.REWRITTEN) else None


def _prints_the_crash(outcome: Outcome, expected: Failure) -> Failure | None:
    # Only a watcher hears of a child's signal that the script does not print.
    crash = printed_crash(replace(outcome, child_signals=()))
    return crash if crash and same_failure(expected, crash, Strictness.REWRITTEN) else None


def _prints_the_error(outcome: Outcome, expected: Failure) -> Failure | None:
    """It caught the error, or a test runner did."""
    if not expected.exception or outcome.limit or outcome.returncode < 0:
        return None
    said = expected.detail.partition("\n")[0]
    words = every_word(said)[:_OPENING_WORDS] or [expected.exception]
    recited = not outcome.returncode and _holds(every_word(outcome.source), words)
    # A traceback quotes the script's lines, whatever it was that failed in them.
    own = {line.strip() for line in outcome.source.split("\n")}
    printed = "\n".join(x for x in outcome.log[-200_000:].split("\n") if x.strip() not in own)
    return expected if not recited and _holds(every_word(printed), words) else None


def _prints_a_mismatch(outcome: Outcome, expected: Failure) -> Failure | None:
    if expected.kind != "wrong-result":
        return None
    judgement = judge(replace(outcome, comparisons=(), caught=()), result=ReportedResult())
    failure = judgement.failure if judgement.verdict is Verdict.REPRODUCED else None
    return failure if failure and failure.kind == expected.kind else None


def _prints_both_results(outcome: Outcome, expected: Failure) -> Failure | None:
    """With no labels that say whose they are."""
    if expected.kind != "wrong-result":
        return None
    quoted = {each.numbers for each in readings_in(expected.message) if "[" in each.text}
    printed = [each.numbers for each in readings_in(outcome.log)]

    def is_printed(wanted: Sequence[float]) -> bool:
        return any(
            all(close(x, y, slack=1e-4) for x, y in zip(shown[start:], wanted, strict=False))
            for shown in printed
            for start in range(len(shown) - len(wanted) + 1)
        )

    return expected if len(quoted) > 1 and all(map(is_printed, quoted)) else None


_RULES = (
    _ends_with_it,
    _prints_the_crash,
    _prints_the_error,
    _prints_a_mismatch,
    _prints_both_results,
)


def _holds(words: Sequence[str], part: Sequence[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(words)} "
