"""The verdict that follows from what a script showed on its way, without failing of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from tvmrepro.verdict import printed_errors
from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.failed import judge_failure
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.model import Caught, Failure, Ground, Judgement, Outcome, Verdict
from tvmrepro.verdict.rules import first


@dataclass(frozen=True)
class _Shown:
    outcome: Outcome
    bug: Bug
    reads_results: bool = True

    @cached_property
    def caught(self) -> list[tuple[Caught, Judgement]]:
        """Each with the verdict that it would have had, had it ended the script."""
        found = []
        for each in self.outcome.caught:
            alone = Outcome(
                1, source=self.outcome.source, raised=each.raised, device=self.outcome.device
            )
            failure = describe(alone)
            assert failure is not None
            found.append((each, judge_failure(alone, failure, self.bug)))
        return found

    @cached_property
    def crash(self) -> Failure | None:
        looked_for = any(each.signal for each in self.bug.signatures)
        return printed_errors.printed_crash(self.outcome) if looked_for else None

    @cached_property
    def result(self) -> Judgement | None:
        if not (self.reads_results and self.bug.is_wrong_result):
            return None
        from tvmrepro.verdict.results import judge_result

        return judge_result(self.outcome, self.bug.result)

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
    for caught, judgement in run.caught:
        if judgement.verdict is Verdict.REPRODUCED and _counts(caught, judgement, run.bug):
            return _noting(caught, judgement)
    return None


def _printed_error(run: _Shown) -> Judgement | None:
    """With nothing caught here, it was printed by a child process or by a test."""
    if run.outcome.caught or not run.bug.signatures:
        return None
    failure = next(filter(run.is_spelt_out, printed_errors.printed_failures(run.outcome)), None)
    if failure is None:
        return None
    return Judgement(Verdict.REPRODUCED, f"Its output shows {failure.message}", failure)


def _child_crashed(run: _Shown) -> Judgement | None:
    if run.crash is None or not run.is_spelt_out(run.crash):
        return None
    return Judgement(Verdict.REPRODUCED, f"A child process died of {run.crash.message}", run.crash)


def _wrong_result(run: _Shown) -> Judgement | None:
    return run.result if run.result and run.result.verdict is Verdict.REPRODUCED else None


def _caught_another_error(run: _Shown) -> Judgement | None:
    for caught, judgement in run.caught:
        if judgement.verdict is Verdict.PASSED or not _stood_in_the_way(caught, judgement, run):
            continue
        if caught.fate == "thread" or (
            run.bug.signatures and judgement.verdict is not Verdict.REPRODUCED
        ):
            return _noting(caught, judgement)
        if judgement.verdict is Verdict.REPRODUCED:
            note = (
                f"The script caught an error out of TVM and went on ({judgement.reason}). "
                "If that is the bug, let it rise, or give the recipe a signature."
            )
            return Judgement(Verdict.PASSED, "The script ran to its end.", warnings=(note,))
    return None


def _left_at_a_guard(run: _Shown) -> Judgement | None:
    if not (line := run.outcome.gave_up_at):
        return None
    guard = "".join(run.outcome.source.split("\n")[line - 1 : line])
    cause = f"The script left a step out at `{guard.strip()[:200]}`"
    return Judgement.not_applicable(cause, "give it what it asks for.")


def _skipped_a_step(run: _Shown) -> Judgement | None:
    excuse = printed_errors.skipped_step(run.outcome) if run.bug.signatures else ""
    if not excuse:
        return None
    return Judgement(Verdict.NOT_APPLICABLE, f"The script left a step out: {excuse}")


def _child_failed_otherwise(run: _Shown) -> Judgement | None:
    has_child = run.bug.signatures and "subprocess" in run.outcome.source
    other = run.crash or (printed_errors.last_printed_error(run.outcome) if has_child else None)
    if other is None:
        return None
    reason = f"A child process failed in another way: {other.message}"
    return Judgement(Verdict.OTHER_FAILURE, reason, other)


def _result(run: _Shown) -> Judgement | None:
    return run.result


_SHOWS_THE_BUG = (_caught_error, _printed_error, _child_crashed, _wrong_result)
_SHOWS_LESS = (
    _caught_another_error,
    _left_at_a_guard,
    _skipped_a_step,
    _child_failed_otherwise,
    _result,
)


def _counts(caught: Caught, judgement: Judgement, bug: Bug) -> bool:
    """Whether an error that would be the bug, had it risen, is the bug as it is."""
    failure = judgement.failure
    assert failure is not None
    if caught.fate == "thread":
        return True
    if any(each.spells_message and each.matches(failure) for each in bug.signatures):
        return caught.fate != "expected" or not bug.is_wrong_result
    return bool(bug.signatures) and caught.fate == "handled"


def _stood_in_the_way(caught: Caught, judgement: Judgement, run: _Shown) -> bool:
    """Whether it may have kept the script from the step that shows the bug."""
    outcome, bug = run.outcome, run.bug
    if caught.fate != "handled":
        return caught.fate == "thread"
    out_of_tvm = judgement.ground is Ground.ANOTHER_BUG or judgement.verdict is Verdict.REPRODUCED
    start = caught.raised.message.strip().partition("\n")[0][:30]
    reached_tvm = any(frame.origin in ("tvm", "native") for frame in caught.raised.stack)
    if out_of_tvm or (judgement.verdict is Verdict.NOT_APPLICABLE and reached_tvm):
        # Scripts try one release's spelling, and then another's.
        respelt = {"AttributeError", "ImportError", "TypeError"} & set(caught.raised.bases)
        return out_of_tvm or not respelt or start in outcome.log
    if {"FileNotFoundError", "NameError"} & set(caught.raised.bases):
        return True
    # A reference that refuses the model is often the very point of a report.
    of_reference = any("onnx" in f.file or "torch" in f.file for f in caught.raised.stack[-1:])
    shown = (start and start in outcome.log) or caught.raised.type in outcome.log
    return bool(shown) and not (of_reference and not reached_tvm and bug.is_wrong_result)


def _noting(caught: Caught, judgement: Judgement) -> Judgement:
    how = "It killed a thread" if caught.fate == "thread" else "The script caught it and went on"
    return replace(judgement, reason=f"{judgement.reason}\n{how}.")
