"""The verdict on one execution."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tvmrepro.verdict.blame import TVMS_FAULT, Blame, fault_of, refusal_warning
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.model import Caught, Failure, Ground, Judgement, Outcome, Verdict
from tvmrepro.verdict.printed_errors import (
    last_printed_error,
    printed_crash,
    printed_failures,
    skipped_step,
)
from tvmrepro.verdict.sameness import compares_ir, same_failure
from tvmrepro.verdict.signature import ReportedResult, Signature

JUDGE = 3
"""Stored with each run. Raise it when an outcome could get another verdict than before."""

_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")
_RAN = Judgement(Verdict.PASSED, "The script ran to its end.")


@dataclass(frozen=True)
class _Bug:
    """All that is known of the bug that is looked for."""

    signatures: Sequence[Signature]
    healthy: Sequence[Signature]
    reference: Failure | None
    result: ReportedResult | None

    @property
    def is_wrong_result(self) -> bool:
        return self.result is not None or any(s.kind == "wrong-result" for s in self.signatures)


def judge(
    outcome: Outcome,
    signatures: Sequence[Signature] = (),
    healthy: Sequence[Signature] = (),
    reference: Failure | None = None,
    result: ReportedResult | None = None,
) -> Judgement:
    """Without `signatures`, a `reference` failure stands in for one."""
    if outcome.stopped:
        what, setting = outcome.stopped
        hint = f"if it needs that much, raise `{setting}` in your settings"
        return Judgement(Verdict.ERROR, f"The sandbox stopped the script, which {what}.", hint=hint)
    judgement = _judged(outcome, _Bug(signatures, healthy, reference, result))
    if not outcome.writes.refused:
        return judgement
    from tvmrepro.verdict.refused_writes import with_refusals

    return with_refusals(judgement, outcome)


def _judged(outcome: Outcome, bug: _Bug) -> Judgement:
    if outcome.unavailable:
        return Judgement(Verdict.NOT_APPLICABLE, outcome.unavailable)
    failure = describe(outcome)
    if failure is not None and (trouble := _world(outcome, failure, bug)):
        return trouble
    if outcome.model is not None:
        from tvmrepro.verdict.of_model import judge_model

        return judge_model(outcome, outcome.model, failure, bug.reference)
    if failure is None:
        return _shown(outcome, bug) or _RAN
    judgement = _failed(outcome, failure, bug)
    if judgement.verdict in (Verdict.OTHER_FAILURE, Verdict.NOT_APPLICABLE):
        # It may have shown the bug, and then given up or tripped over what came next.
        gave_up = outcome.raised is None or outcome.raised.deliberate
        own_words = gave_up and failure.kind in ("exception", "wrong-result")
        earlier = _shown(outcome, bug, results=own_words)
        if earlier and earlier.verdict is Verdict.REPRODUCED:
            return earlier
    return judgement


def _world(outcome: Outcome, failure: Failure, bug: _Bug) -> Judgement | None:
    if _DISK_FULL.search(f"{failure.detail}\n{outcome.log[-5000:]}"):
        return Judgement(
            Verdict.ERROR, "The disk is full.", None, Ground.DISK_FULL, "free some space"
        )
    named = any((each.signal or "").upper() == failure.signal for each in bug.signatures)
    interrupted = failure.exception == "KeyboardInterrupt"
    if interrupted or (failure.signal in _FROM_OUTSIDE and not failure.in_server and not named):
        killer = ", as the kernel does when memory runs out" if failure.signal == "SIGKILL" else ""
        return Judgement(
            Verdict.ERROR,
            f"Something outside ended the script with {failure.signal or 'SIGINT'}{killer}.",
            ground=Ground.KILLED,
            hint="run it again" + (", with a --memory that the machine has free" if killer else ""),
        )
    if outcome.phase == "setup":
        return Judgement(
            Verdict.ERROR,
            f"Set-up failed before the script started ({failure.message}); "
            "check the device and the limits, and see the log.",
            ground=Ground.SET_UP,
        )
    return None


def _failed(outcome: Outcome, failure: Failure, bug: _Bug) -> Judgement:
    if any(signature.matches(failure) for signature in bug.healthy):
        return Judgement(Verdict.PASSED, f"A healthy refusal: {failure.message}")
    fault = fault_of(outcome, failure)
    warnings = (
        refusal_warning(outcome.raised) if fault is TVMS_FAULT and not compares_ir(failure) else ()
    )
    reproduced = Judgement(Verdict.REPRODUCED, failure.message, failure, warnings=warnings)
    if any(_claims(each, failure, fault, outcome) for each in bug.signatures):
        return reproduced
    if fault.verdict is Verdict.NOT_APPLICABLE:
        return Judgement(fault.verdict, fault.reason, failure)
    if fault is not TVMS_FAULT:
        return Judgement(fault.verdict, f"{fault.reason}: {failure.message}", failure)
    if any(each.matches_reworded(failure) for each in bug.signatures):
        note = "The message differs from the report's; it seems to be the same check, reworded."
        return replace(reproduced, warnings=(*warnings, note))
    known = bug.reference is not None and same_failure(bug.reference, failure)
    if not known and (bug.signatures or bug.reference is not None):
        reason = f"A different failure: {failure.message}"
        return Judgement(Verdict.OTHER_FAILURE, reason, failure, Ground.ANOTHER_BUG)
    return reproduced


def _claims(signature: Signature, failure: Failure, fault: Blame, outcome: Outcome) -> bool:
    if not signature.matches(failure):
        return False
    if fault is TVMS_FAULT:
        return True
    # A missing API can be the bug, but only for a signature that spells its message out.
    if fault.may_be_the_bug:
        return signature.spells_message
    # So can words that the script itself raises for the signature to find.
    own = outcome.raised is not None and outcome.raised.deliberate
    return (
        own
        and fault.verdict is Verdict.OTHER_FAILURE
        and bool(signature.message or signature.pattern)
    )


def _shown(outcome: Outcome, bug: _Bug, *, results: bool = True) -> Judgement | None:
    """The verdict that follows from what the script showed on its way."""
    judged = [(each, _as_if_uncaught(each, outcome, bug)) for each in outcome.caught]
    for caught, judgement in judged:
        if judgement.verdict is Verdict.REPRODUCED and _counts(caught, judgement, bug):
            return _noting(caught, judgement)
    # With nothing caught here, it was printed by a child process or by a test.
    printed = [] if outcome.caught or not bug.signatures else list(printed_failures(outcome))
    crash = printed_crash(outcome) if any(each.signal for each in bug.signatures) else None
    for failure in [*printed, *filter(None, [crash])]:
        if any((s.spells_message or s.signal) and s.matches(failure) for s in bug.signatures):
            source = "A child process died of" if failure is crash else "Its output shows"
            return Judgement(Verdict.REPRODUCED, f"{source} {failure.message}", failure)
    result = None
    if results and bug.is_wrong_result:
        from tvmrepro.verdict.results import judge_result

        result = judge_result(outcome, bug.result)
        if result.verdict is Verdict.REPRODUCED:
            return result
    for caught, judgement in judged:
        if judgement.verdict is Verdict.PASSED or not _stood_in_the_way(
            caught, judgement, outcome, bug
        ):
            continue
        if caught.fate == "thread" or (
            bug.signatures and judgement.verdict is not Verdict.REPRODUCED
        ):
            return _noting(caught, judgement)
        if judgement.verdict is Verdict.REPRODUCED:
            note = (
                f"The script caught an error out of TVM and went on ({judgement.reason}). "
                "If that is the bug, let it rise, or give the recipe a signature."
            )
            return replace(_RAN, warnings=(note,))
    if outcome.gave_up_at:
        guard = "".join(outcome.source.split("\n")[outcome.gave_up_at - 1 : outcome.gave_up_at])
        reason = f"The script left a step out at `{guard.strip()[:200]}`; give it what it asks for."
        return Judgement(Verdict.NOT_APPLICABLE, reason)
    if not bug.signatures:
        return result
    if excuse := skipped_step(outcome):
        return Judgement(Verdict.NOT_APPLICABLE, f"The script left a step out: {excuse}")
    if other := crash or ("subprocess" in outcome.source and last_printed_error(outcome)):
        reason = f"A child process failed in another way: {other.message}"
        return Judgement(Verdict.OTHER_FAILURE, reason, other)
    return result


def _as_if_uncaught(caught: Caught, outcome: Outcome, bug: _Bug) -> Judgement:
    alone = Outcome(1, source=outcome.source, raised=caught.raised, device=outcome.device)
    failure = describe(alone)
    assert failure is not None
    return _failed(alone, failure, bug)


def _counts(caught: Caught, judgement: Judgement, bug: _Bug) -> bool:
    """Whether an error that would be the bug, had it risen, is the bug as it is."""
    failure = judgement.failure
    assert failure is not None
    if caught.fate == "thread":
        return True
    if any(each.spells_message and each.matches(failure) for each in bug.signatures):
        return caught.fate != "expected" or not bug.is_wrong_result
    return bool(bug.signatures) and caught.fate == "handled"


def _stood_in_the_way(caught: Caught, judgement: Judgement, outcome: Outcome, bug: _Bug) -> bool:
    """Whether it may have kept the script from the step that shows the bug."""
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
