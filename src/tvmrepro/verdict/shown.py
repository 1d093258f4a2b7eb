"""The verdict that follows from what a script showed on its way, without failing of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tvmrepro.verdict import printed_errors
from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.labels import may_compare
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict
from tvmrepro.verdict.rules import first

if TYPE_CHECKING:
    from tvmrepro.verdict.swallowed import Swallowed


@dataclass(frozen=True)
class _Shown:
    outcome: Outcome
    bug: Bug
    reads_results: bool = True

    @cached_property
    def swallowed(self) -> list[Swallowed]:
        if not (self.outcome.caught or "Traceback" in self.outcome.log):
            return []
        from tvmrepro.verdict.swallowed import swallowed_errors

        return swallowed_errors(self.outcome, self.bug)

    @cached_property
    def crash(self) -> Failure | None:
        looked_for = any(each.signal for each in self.bug.signatures)
        if not (looked_for or printed_errors.children_speak_for(self.outcome)):
            return None
        return printed_errors.printed_crash(self.outcome)

    @cached_property
    def result(self) -> Judgement | None:
        outcome, bug = self.outcome, self.bug
        worth_reading = bug.is_wrong_result or outcome.comparisons
        if not self.reads_results or not (
            worth_reading or may_compare(outcome.log, outcome.source)
        ):
            return None
        from tvmrepro.verdict.results import judge_result

        judgement = judge_result(outcome, bug)
        if judgement.verdict is not Verdict.REPRODUCED or (bug.signatures and bug.is_wrong_result):
            return judgement
        assert judgement.failure is not None
        placed = self.judge(judgement.failure)
        return judgement if placed.verdict is Verdict.REPRODUCED else placed

    def judge(self, failure: Failure) -> Judgement:
        """As if the script had ended with it."""
        from tvmrepro.verdict.failure_rules import judge_failure

        return judge_failure(Outcome(1), failure, self.bug)

    def is_spelt_out(self, failure: Failure) -> bool:
        return any(
            (s.spells_message or s.signal) and s.matches(failure) for s in self.bug.signatures
        )


def judge_shown(outcome: Outcome, bug: Bug) -> Judgement | None:
    """For a script that ran to its end."""
    return first((*_SHOWS_THE_BUG, *_SHOWS_LESS), _Shown(outcome, bug))


def shown_before(outcome: Outcome, failure: Failure, bug: Bug) -> Judgement | None:
    """It may have shown the bug, and then given up or tripped over what came next."""
    gave_up = outcome.raised is None or outcome.raised.deliberate
    own_words = gave_up and failure.kind in ("exception", "wrong-result")
    return first(_SHOWS_THE_BUG, _Shown(outcome, bug, reads_results=own_words))


def _caught_error(run: _Shown) -> Judgement | None:
    return next((each.judgement for each in run.swallowed if each.is_the_bug), None)


def _printed_error(run: _Shown) -> Judgement | None:
    """With nothing caught here, it was printed by a child process or by a test."""
    if run.outcome.caught or not run.bug.signatures:
        return None
    failure = next(filter(run.is_spelt_out, printed_errors.printed_failures(run.outcome)), None)
    if failure is None:
        return None
    return Judgement(Verdict.REPRODUCED, f"Its output shows {failure.message}", failure)


def _child_crashed(run: _Shown) -> Judgement | None:
    if run.crash is None or run.judge(run.crash).verdict is not Verdict.REPRODUCED:
        return None
    return Judgement(Verdict.REPRODUCED, f"A child process died of {run.crash.message}", run.crash)


def _wrong_result(run: _Shown) -> Judgement | None:
    return run.result if run.result and run.result.verdict is Verdict.REPRODUCED else None


def _caught_another_error(run: _Shown) -> Judgement | None:
    return next((each.judgement for each in run.swallowed if each.stood_in_the_way), None)


def _left_at_a_guard(run: _Shown) -> Judgement | None:
    if not (line := run.outcome.gave_up_at):
        return None
    guard = "".join(run.outcome.source.split("\n")[line - 1 : line])
    cause = f"The script left a step out at `{guard.strip()[:200]}`"
    return Judgement.not_applicable(cause, "give it what it asks for.")


def _skipped_a_step(run: _Shown) -> Judgement | None:
    """A script with no bug to show may well do without a device."""
    excuse = printed_errors.skipped_step(run.outcome) if run.bug.is_described else ""
    if not excuse:
        return None
    return Judgement(Verdict.NOT_APPLICABLE, f"The script left a step out: {excuse}")


def _child_failed_otherwise(run: _Shown) -> Judgement | None:
    has_child = run.bug.is_described and "subprocess" in run.outcome.source
    other = run.crash or (printed_errors.last_printed_error(run.outcome) if has_child else None)
    if other is None:
        return None
    reason = f"A child process failed in another way: {other.message}"
    return Judgement(Verdict.OTHER_FAILURE, reason, other)


def _did_without(run: _Shown) -> Judgement | None:
    failures = (each.judgement.failure for each in run.swallowed if each.was_done_without)
    warnings = [f"The script caught this and went on: {each.message}" for each in failures if each]
    if not warnings:
        return None
    result = run.result or Judgement(Verdict.PASSED, "The script ran to its end.")
    return replace(result, warnings=(*result.warnings, *dict.fromkeys(warnings)))


def _result(run: _Shown) -> Judgement | None:
    return run.result


_SHOWS_THE_BUG = (_caught_error, _printed_error, _child_crashed, _wrong_result)
_SHOWS_LESS = (
    _caught_another_error,
    _left_at_a_guard,
    _skipped_a_step,
    _child_failed_otherwise,
    _did_without,
    _result,
)
