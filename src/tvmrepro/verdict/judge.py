"""The verdict on one execution."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tvmrepro.verdict.blame import TVMS_FAULT, UNSENT_ERROR, Blame, blame
from tvmrepro.verdict.failure import CONNECTION_LOST, describe, last_words
from tvmrepro.verdict.model import Failure, Ground, Judgement, Outcome, Verdict
from tvmrepro.verdict.sameness import same_failure
from tvmrepro.verdict.signature import Signature

JUDGE = 2
"""Stored with each run. Raise it when an outcome could get another verdict than before."""

_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")


def judge(
    outcome: Outcome,
    signatures: Sequence[Signature] = (),
    healthy: Sequence[Signature] = (),
    reference: Failure | None = None,
) -> Judgement:
    """Without `signatures`, a `reference` failure stands in for one."""
    if outcome.unavailable:
        return Judgement(Verdict.NOT_APPLICABLE, outcome.unavailable)
    failure = describe(outcome)
    if failure is None:
        return Judgement(Verdict.PASSED, "The script ran to its end.")
    if _DISK_FULL.search(f"{failure.detail}\n{outcome.log[-5000:]}"):
        return Judgement(
            Verdict.ERROR, "The disk is full.", None, Ground.DISK_FULL, "free some space"
        )
    if outcome.phase == "setup":
        return Judgement(
            Verdict.ERROR,
            f"Set-up failed before the script started ({failure.message}); "
            "check the device and the limits, and see the log.",
            ground=Ground.SET_UP,
        )
    if any(signature.matches(failure) for signature in healthy):
        return Judgement(Verdict.PASSED, f"A healthy refusal: {failure.message}")
    fault = _fault(outcome, failure)
    matching = [signature for signature in signatures if signature.matches(failure)]
    # A missing API can be the bug, but only for a signature that spells its message out.
    if any(fault is TVMS_FAULT or s.message or s.pattern for s in matching):
        return Judgement(Verdict.REPRODUCED, failure.message, failure)
    if fault.verdict is Verdict.NOT_APPLICABLE:
        return Judgement(fault.verdict, fault.reason, failure)
    if fault is not TVMS_FAULT:
        return Judgement(fault.verdict, f"{fault.reason}: {failure.message}", failure)
    if signatures or (reference is not None and not same_failure(reference, failure)):
        reason = f"A different failure: {failure.message}"
        return Judgement(Verdict.OTHER_FAILURE, reason, failure, Ground.ANOTHER_BUG)
    return Judgement(Verdict.REPRODUCED, failure.message, failure)


def _fault(outcome: Outcome, failure: Failure) -> Blame:
    if failure.kind != "exception":
        return TVMS_FAULT
    if outcome.raised is None:
        gave_up = Blame(Verdict.OTHER_FAILURE, "The script gave up")
        return TVMS_FAULT if last_words(outcome.log) else gave_up
    if outcome.device.get("rpc") and CONNECTION_LOST.search(outcome.raised.message):
        return Blame(
            Verdict.OTHER_FAILURE, "The RPC server hung up without a cause (see its own output)"
        )
    if "BrokenProcessPool" in outcome.raised.bases and UNSENT_ERROR in outcome.log:
        return TVMS_FAULT
    return blame(outcome.raised)
