"""Whether a failure is the bug that is looked for."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from tvmrepro.verdict.blame import fault_of, is_clean_refusal
from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.fingerprint import Fingerprint, Strictness, same_failure
from tvmrepro.verdict.model import Blame, Category, Failure, Judgement, Outcome, Verdict
from tvmrepro.verdict.rules import decide
from tvmrepro.verdict.signature import Signature

_CLEAN_REFUSAL = (
    "TVM refused this program cleanly, with an error that explains itself. "
    "The program may be invalid, and TVM right to refuse it."
)


class _Failed(NamedTuple):
    outcome: Outcome
    failure: Failure
    bug: Bug
    blame: Blame

    def reproduced(self, *warnings: str, rule: str = "") -> Judgement:
        raised, failure = self.outcome.raised, self.failure
        refused = self.blame.is_tvms and raised and is_clean_refusal(raised)
        if refused and not Fingerprint.of(failure).compares_ir:
            warnings = (_CLEAN_REFUSAL, *warnings)
        return Judgement(Verdict.REPRODUCED, failure.message, failure, warnings=warnings, rule=rule)

    def is_claimed_by(self, signature: Signature) -> bool:
        if not signature.matches(self.failure, self.outcome.log):
            return False
        if self.blame.is_tvms:
            return True
        # A missing API can be the bug, but only for a signature that spells its message out.
        if self.blame.may_be_the_bug:
            return signature.spells_message
        # So can words that the script itself raises for the signature to find.
        own = self.outcome.raised is not None and self.outcome.raised.deliberate
        literal = bool(signature.message or signature.pattern)
        return own and literal and self.blame.verdict is Verdict.OTHER_FAILURE


def judge_failure(outcome: Outcome, failure: Failure, bug: Bug) -> Judgement:
    return decide(_RULES, _Failed(outcome, failure, bug, fault_of(outcome, failure)))


def _healthy_refusal(run: _Failed) -> Judgement | None:
    if not any(not each.about and each.matches(run.failure) for each in run.bug.healthy):
        return None
    return Judgement(Verdict.PASSED, f"A healthy refusal: {run.failure.message}")


def _clear_error(run: _Failed) -> Judgement | None:
    """The report asks for no more than that, and has it."""
    failure, log, signatures = run.failure, run.outcome.log, run.bug.signatures
    said = replace(failure, frames=(), functions=(), statement="")
    asked = [each for each in run.bug.healthy if each.about and each.matches(said, log)]
    if not (asked and run.blame.is_tvms and run.outcome.raised):
        return None
    from tvmrepro.verdict.refusals import is_clear_error

    same = [s for s in signatures if s.matches(failure, log)]
    of_its_class = [s for s in signatures if s.exception in (None, failure.exception)]
    same += [s for s in of_its_class if s.matches_reworded(failure, log)]
    # The old words will do under a new class, if that class is what was asked for.
    reclassed = not any(s.wording for s in of_its_class)
    if same and not (reclassed and any(each.exception for each in asked)):
        return None
    if not any(is_clear_error(run.outcome.raised, each.operator) for each in asked):
        return None
    return Judgement(Verdict.PASSED, f"The clear error that was asked for: {failure.message}")


def _signature(run: _Failed) -> Judgement | None:
    return run.reproduced() if any(map(run.is_claimed_by, run.bug.signatures)) else None


def _not_tvms_fault(run: _Failed) -> Judgement | None:
    blame = run.blame
    if blame.is_tvms:
        return None
    lacks = blame.verdict is Verdict.NOT_APPLICABLE
    reason = blame.reason if lacks else f"{blame.reason}: {run.failure.message}"
    return Judgement(blame.verdict, reason, run.failure, rule=blame.rule)


def _reworded_signature(run: _Failed) -> Judgement | None:
    if not any(each.matches_reworded(run.failure, run.outcome.log) for each in run.bug.signatures):
        return None
    return run.reproduced(
        "The message differs from the report's; it seems to be the same check, reworded."
    )


def _as_before(run: _Failed) -> Judgement | None:
    reference = run.bug.reference
    same = reference and same_failure(reference, run.failure, Strictness.ONE_SCRIPT)
    return run.reproduced() if same else None


def _another_bug(run: _Failed) -> Judgement | None:
    if not run.bug.signatures and run.bug.reference is None:
        return None
    reason = f"A different failure: {run.failure.message}"
    return Judgement(Verdict.OTHER_FAILURE, reason, run.failure, Category.ANOTHER_BUG)


def _tvms_fault(run: _Failed) -> Judgement:
    return run.reproduced(rule=run.blame.rule)


_RULES = (
    _healthy_refusal,
    _clear_error,
    _signature,
    _not_tvms_fault,
    _reworded_signature,
    _as_before,
    _another_bug,
    _tvms_fault,
)
