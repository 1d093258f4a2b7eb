"""The verdict on a model, from how far its check got."""

from __future__ import annotations

import re
from dataclasses import replace

from tvmrepro.verdict.blame import fault_of
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Ground, Judgement, ModelSeen, Outcome, Verdict

_REFUSAL = re.compile(r"(?i)\b(?:not|only)\b.{0,60}\bsupport|unsupported|must be a constant")
_SLOWER = 2000
"""Unscheduled kernels can take hundreds of times as long as a reference, and are no hang."""
_DOING = {"import": "imports", "compile": "compiles", "run": "runs"}


def judge_model(
    outcome: Outcome, seen: ModelSeen, failure: Failure | None, reference: Failure | None
) -> Judgement:
    judgement = _judgement(outcome, seen, failure)
    found = judgement.failure
    if judgement.verdict is Verdict.REPRODUCED and found is not None:
        if seen.complaint:
            reason = f"The model is invalid ({seen.complaint}), so this is not TVM's fault"
            judgement = Judgement(Verdict.OTHER_FAILURE, f"{reason}: {found.message}", found)
        elif reference is not None and not same_failure(reference, found, Strictness.VARIANT):
            reason = f"A different failure: {found.message}"
            judgement = Judgement(Verdict.OTHER_FAILURE, reason, found, Ground.ANOTHER_BUG)
    elif seen.complaint:
        judgement = replace(judgement, warnings=(f"The model is invalid: {seen.complaint}.",))
    return replace(judgement, warnings=(*seen.warnings, *judgement.warnings))


def _judgement(outcome: Outcome, seen: ModelSeen, failure: Failure | None) -> Judgement:
    reason = f"{seen.reason}."
    match seen.ending:
        case "right":
            return Judgement(Verdict.PASSED, reason)
        case "wrong":
            wrong = Failure("wrong-result", seen.reason, exception="AssertionError")
            return Judgement(Verdict.REPRODUCED, seen.reason, wrong)
        case "unchecked":
            return Judgement(Verdict.UNCHECKED, reason)
        case "unsupported":
            return Judgement(Verdict.NOT_APPLICABLE, reason)
        case "invalid":
            return Judgement(Verdict.OTHER_FAILURE, f"The model is invalid: {reason}")
        case "bad-input":
            return Judgement(Verdict.ERROR, reason, None, Ground.BAD_INPUT, seen.hint)
    if failure is None:
        return Judgement(Verdict.ERROR, "The model's own code ended the check.", hint="see the log")
    # The line of a script that the user never wrote says nothing.
    return _failed(outcome, seen, replace(failure, line=None, statement=""))


def _failed(outcome: Outcome, seen: ModelSeen, failure: Failure) -> Judgement:
    if seen.stage not in _DOING:
        limited = failure.kind in ("timeout", "memory")
        step = "raise --timeout or --memory" if limited else "see the log"
        if seen.stage == "reference":
            return Judgement(Verdict.UNCHECKED, f"A reference failed: {failure.message}", hint=step)
        return Judgement(Verdict.ERROR, f"It could not be loaded: {failure.message}", hint=step)
    slow = seen.stage == "run" and outcome.seconds < _SLOWER * seen.reference_seconds
    if failure.kind == "timeout" and slow:
        reason = f"It is {failure.message}, which TVM's default kernels may need for this model."
        return Judgement(Verdict.UNCHECKED, reason, hint="raise --timeout")
    if seen.open_ended and seen.stage == "run":
        return Judgement(Verdict.UNCHECKED, f"{seen.open_ended}. TVM gave: {failure.message}")
    blame = fault_of(outcome, failure)
    if blame.verdict is Verdict.NOT_APPLICABLE and not blame.may_be_the_bug:
        return Judgement(blame.verdict, blame.reason, failure)
    stack = outcome.raised.stack if outcome.raised else ()
    if stack and not any(frame.origin in ("tvm", "native") for frame in stack):
        return Judgement(Verdict.ERROR, f"The check failed: {failure.message}", hint="see the log")
    if seen.refusal and failure.kind == "exception":
        reason = f"No reference runs the model either ({seen.refusal}): {failure.message}"
        return Judgement(Verdict.OTHER_FAILURE, reason, failure)
    at = " ({} {})".format(*seen.nodes[seen.suspect][:2]) if seen.suspect is not None else ""
    warnings = []
    if failure.kind == "exception" and _REFUSAL.search(failure.message):
        warnings.append("TVM refused this model cleanly: it may be a missing feature, not a bug.")
    reason = f"{failure.message}\nIt fails when TVM {_DOING[seen.stage]} the model{at}."
    return Judgement(Verdict.REPRODUCED, reason, failure, warnings=tuple(warnings))
