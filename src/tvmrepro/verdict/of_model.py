"""The verdict on a model, from how far its check got."""

from __future__ import annotations

import re
from dataclasses import replace

import msgspec

from tvmrepro.guest.models.reply import Finding, Reply
from tvmrepro.guest.models.request import SECOND_SIZE
from tvmrepro.verdict.blame import fault_of
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Category, Failure, Judgement, Outcome, Verdict

_REFUSAL = re.compile(r"(?i)\b(?:not|only)\b.{0,60}\bsupport|unsupported|must be a constant")
_LEAST_STALL = 2.0
_STALL_FACTOR = 4
"""One step, such as LLVM's, can take longer than all before it."""
_DOING = {"import": "imports", "compile": "compiles", "run": "runs"}


def replies_in(outcome: Outcome) -> list[Reply]:
    """One for each task that was begun. A confined model's code may have made them up."""
    try:
        return msgspec.convert(outcome.model_replies, list[Reply])
    except msgspec.ValidationError:
        return []


def last_reply(outcome: Outcome) -> Reply:
    """To the task with which the process ended."""
    return (replies_in(outcome) or [Reply()])[-1]


def judge_model(outcome: Outcome, failure: Failure | None, reference: Failure | None) -> Judgement:
    reply = last_reply(outcome)
    judgement = _judgement(outcome, reply, failure)
    found = judgement.failure
    if judgement.verdict is Verdict.REPRODUCED and found is not None:
        if reply.complaint:
            reason = f"The model is invalid ({reply.complaint}), so this is not TVM's fault"
            judgement = Judgement(Verdict.OTHER_FAILURE, f"{reason}: {found.message}", found)
        elif reference is not None and not same_failure(reference, found, Strictness.ONE_SCRIPT):
            reason = f"A different failure: {found.message}"
            judgement = Judgement(Verdict.OTHER_FAILURE, reason, found, Category.ANOTHER_BUG)
    elif reply.complaint:
        judgement = replace(judgement, warnings=(f"The model is invalid: {reply.complaint}.",))
    if judgement.category is not Category.BAD_INPUT:
        judgement = replace(judgement, reason="\n".join([judgement.reason, *_how(reply)]))
    return replace(judgement, warnings=(*reply.warnings, *judgement.warnings))


def _how(reply: Reply) -> list[str]:
    """What was judged, where there was a choice."""
    sizes = {"symbolic": "left symbolic", "fixed": "fixed"}.get(reply.sizes)
    said = [f"Its dynamic sizes were {sizes}."] if sizes else []
    said += ["This is at its second size."] * (reply.data_set == SECOND_SIZE)
    said += [f"The pipeline was {reply.pipeline}."] if reply.pipeline else []
    return [" ".join(said)] if said else []


def _concluded(finding: Finding) -> Judgement:
    reason = f"{finding.reason}."
    match finding.kind:
        case "right":
            return Judgement(Verdict.PASSED, reason)
        case "wrong":
            wrong = Failure("wrong-result", finding.reason, exception="AssertionError")
            return Judgement(Verdict.REPRODUCED, finding.reason, wrong)
        case "unchecked":
            return Judgement(Verdict.UNCHECKED, reason)
        case "unsupported":
            return Judgement(Verdict.NOT_APPLICABLE, reason)
        case "invalid":
            return Judgement(Verdict.OTHER_FAILURE, f"The model is invalid: {reason}")
        case "bad-input":
            return Judgement(Verdict.ERROR, reason, None, Category.BAD_INPUT, finding.hint)


def _judgement(outcome: Outcome, reply: Reply, failure: Failure | None) -> Judgement:
    if reply.conclusion:
        return _concluded(reply.conclusion)
    if failure is None:
        return Judgement(Verdict.ERROR, "The model's own code ended the check.", hint="see the log")
    # The line of a script that the user never wrote says nothing.
    return _failed(outcome, reply, replace(failure, line=None, statement=""))


def _why_no_hang(outcome: Outcome) -> str:
    if outcome.progress is None:
        return "on this device, a slow model cannot be told from a hang"
    began, latest = outcome.progress
    stall = outcome.seconds - latest
    if stall < _LEAST_STALL:
        return "it was still making progress"
    if stall < _STALL_FACTOR * (latest - began):
        return f"its last step had taken {stall:.0f} s, too little to call it a hang"
    return ""


def _failed(outcome: Outcome, reply: Reply, failure: Failure) -> Judgement:
    if reply.stage not in _DOING:
        step = "raise --timeout or --memory" if failure.is_limit else "see the log"
        if reply.stage == "reference":
            return Judgement(Verdict.UNCHECKED, f"A reference failed: {failure.message}", hint=step)
        return Judgement(Verdict.ERROR, f"It could not be loaded: {failure.message}", hint=step)
    if failure.kind == "timeout" and (doubt := _why_no_hang(outcome)):
        reason = f"It is {failure.message}, while TVM {_DOING[reply.stage]} the model: {doubt}."
        return Judgement(Verdict.UNCHECKED, reason, hint="raise --timeout")
    if reply.open_ended and reply.stage == "run":
        return Judgement(Verdict.UNCHECKED, f"{reply.open_ended}. TVM gave: {failure.message}")
    blame = fault_of(outcome, failure)
    if blame.verdict is Verdict.NOT_APPLICABLE and not blame.may_be_the_bug:
        return Judgement(blame.verdict, blame.reason, failure)
    stack = outcome.raised.stack if outcome.raised else ()
    if stack and not any(frame.origin in ("tvm", "native") for frame in stack):
        return Judgement(Verdict.ERROR, f"The check failed: {failure.message}", hint="see the log")
    if reply.refusal and failure.kind == "exception":
        reason = f"No reference runs the model either ({reply.refusal}): {failure.message}"
        return Judgement(Verdict.OTHER_FAILURE, reason, failure)
    at = " ({} {})".format(*reply.nodes[reply.suspect][:2]) if reply.suspect is not None else ""
    warnings = []
    if failure.kind == "exception" and _REFUSAL.search(failure.message):
        warnings.append("TVM refused this model cleanly: it may be a missing feature, not a bug.")
    if any(frame.function == "run_decompositions" for frame in stack):
        warnings.append("The error is torch's own, from the run_decompositions that TVM calls.")
    reason = f"{failure.message}\nIt fails when TVM {_DOING[reply.stage]} the model{at}."
    return Judgement(Verdict.REPRODUCED, reason, failure, warnings=tuple(warnings))
