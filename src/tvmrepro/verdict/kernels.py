"""The verdict on a run that built for CUDA with no card: its kernels were compiled, and not run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.error_blame import lacks_a_device
from tvmrepro.verdict.failure import at_line
from tvmrepro.verdict.later_builds import (
    asks_for_card,
    chooses_cuda,
    may_build_again,
    may_guard_a_build,
)
from tvmrepro.verdict.launches import (
    QUOTED_SIZES,
    Excess,
    are_within,
    excesses,
    limits_broken_by,
    may_be_past_a_smaller_card,
)
from tvmrepro.verdict.model import Failure, Judgement, Kernels, Outcome, Raised, Verdict
from tvmrepro.verdict.rules import first
from tvmrepro.verdict.signature import Signature
from tvmrepro.verdict.swallowed import swallowed_errors

_MOST_NAMED = 5
_DID_WITHOUT = "The script found no GPU, and built nothing for CUDA"
_OF_THE_CARD = re.compile(r"\.exist\b|cuda")


class _Built(NamedTuple):
    outcome: Outcome
    kernels: Kernels
    bug: Bug
    judgement: Judgement
    """By the other rules."""

    @property
    def stopped_for_the_card(self) -> bool:
        """By an error, which it may have caught, or by a guard of its own."""
        if not self.kernels.compiled:
            return False
        if self.judgement.verdict is Verdict.NOT_APPLICABLE and self.obstacles:
            return all(map(lacks_a_device, self.obstacles))
        return self.went_round_the_card

    @property
    def obstacles(self) -> list[Raised]:
        swallowed = swallowed_errors(self.outcome, self.bug)
        caught = [each.caught.raised for each in swallowed if each.stood_in_the_way]
        return [*caught, *filter(None, [self.outcome.raised])]

    @property
    def went_round_the_card(self) -> bool:
        """A script with no bug to show may well do without one."""
        outcome = self.outcome
        if outcome.raised or not (self.bug.is_described or outcome.gave_up_at):
            return False
        if outcome.gave_up_at:
            guard = outcome.source.split("\n")[outcome.gave_up_at - 1 : outcome.gave_up_at]
            lacks = self.judgement.verdict is Verdict.NOT_APPLICABLE
            return lacks and bool(_OF_THE_CARD.search("".join(guard)))
        return self.judgement.verdict is Verdict.PASSED and asks_for_card(outcome.source)

    @property
    def errors_quoted(self) -> list[str]:
        said = [_words(each) for each in self.bug.signatures]
        return said + ([self.bug.reference.detail] if self.bug.reference else [])

    @property
    def limits_in_question(self) -> set[str]:
        """Those that the bug's own launch is past."""
        return set().union(*map(limits_broken_by, self.errors_quoted))


def without_card(judgement: Judgement, outcome: Outcome, bug: Bug) -> Judgement:
    kernels = outcome.kernels
    assert kernels is not None
    if found := first(_RULES, _Built(outcome, kernels, bug, judgement)):
        judgement = replace(found, warnings=judgement.warnings)
    if judgement.failure:
        judgement = replace(judgement, failure=replace(judgement.failure, without_card=True))
    notes = [*_past_limits(kernels, judgement.reason), *kernels.notes]
    if judgement.verdict is Verdict.PASSED and not notes and chooses_cuda(outcome.source):
        notes = [f"{_DID_WITHOUT}."]
    return replace(judgement, warnings=(*judgement.warnings, *notes))


def past_the_bug(judgement: Judgement) -> Judgement:
    """Of a run that needs the card, where the bug is known to come before that."""
    reason = "It builds, where the bug is. The rest of it needs a GPU."
    return Judgement(Verdict.PASSED, reason, warnings=judgement.warnings)


def _past_limits(kernels: Kernels, told: str) -> Iterator[str]:
    """A warning for each limit, unless the verdict has named it."""
    by_limit: dict[str, list[Excess]] = {}
    for each in excesses(kernels.launches):
        by_limit.setdefault(each.what, []).append(each)
    for one, *others in by_limit.values():
        names = sorted({each.launch.kernel for each in others} - {one.launch.kernel})
        shown = ", ".join(names[:_MOST_NAMED]) + " and more" * (len(names) > _MOST_NAMED)
        if str(one) not in told:
            yield f"{one}." + f" Also past it: {shown}." * bool(names)


def _reported_launch(run: _Built) -> Judgement | None:
    """A card would have refused it before the script could show anything that came later."""
    if run.judgement.verdict not in (Verdict.PASSED, Verdict.NOT_APPLICABLE, Verdict.UNCHECKED):
        return None
    for excess in excesses(run.kernels.launches):
        failure = _as_failure(excess, run.outcome.source)
        bare = (each for each in run.bug.signatures if not QUOTED_SIZES.search(_words(each)))
        claimed = any(each.spells_message and each.matches(failure) for each in bare)
        # The report's own numbers are often those of a larger program, so only the limit counts.
        if excess.what in run.limits_in_question or claimed:
            return Judgement(Verdict.REPRODUCED, failure.message, failure)
    return None


def _no_compiler(run: _Built) -> Judgement | None:
    """A failure elsewhere in TVM stands, though a kernel might have failed before it."""
    if not run.kernels.lack or run.judgement.verdict in (Verdict.REPRODUCED, Verdict.ERROR):
        return None
    cause = f"Its CUDA kernels could not be compiled here ({run.kernels.lack.rstrip('.')})"
    return Judgement.not_applicable(cause, "mend that, or run it beside a GPU.")


def _launch_is_within(run: _Built) -> Judgement | None:
    limits, launches = sorted(run.limits_in_question), run.kernels.launches
    ended = run.judgement.verdict is Verdict.PASSED and not run.stopped_for_the_card
    if not (limits and launches and (ended or run.stopped_for_the_card)):
        return None
    if not all(are_within(launches, each) for each in limits):
        cause = f"Only a run on a GPU could tell whether each {limits[0]} is within its limit"
        return Judgement.not_applicable(cause, "run it beside one.")
    if any(may_be_past_a_smaller_card(launches, each) for each in run.errors_quoted):
        cause = f"The report's card has less shared memory than {run.kernels.arch}"
        return Judgement.not_applicable(cause, "give that card's architecture with --arch.")
    if not (ended or _built_all(run)):
        return None
    return Judgement(Verdict.PASSED, f"Every launch is within the limit on {' and '.join(limits)}.")


def _got_past_it(run: _Built) -> Judgement | None:
    signatures, reference = run.bug.signatures, run.bug.reference
    if not run.stopped_for_the_card or run.limits_in_question:
        return None
    seen_here = reference is not None and reference.is_before_card
    of_a_build = bool(signatures) and all(each.stage == "compile" for each in signatures)
    if not (seen_here or (of_a_build and _built_all(run))):
        return None
    return past_the_bug(run.judgement)


def _needs_the_card(run: _Built) -> Judgement | None:
    if not run.stopped_for_the_card:
        return _did_without_cuda(run)
    cause = "It builds, and its CUDA kernels compile. The rest of it needs a GPU"
    stopped = Judgement.not_applicable(cause, "run it beside one, with --device cuda.")
    return replace(stopped, failure=run.judgement.failure)


def _did_without_cuda(run: _Built) -> Judgement | None:
    """As with `"cuda" if device.exist else "llvm"`. The bug may be in what it left out."""
    if run.kernels.compiled or run.judgement.verdict is not Verdict.PASSED:
        return None
    if not (run.bug.is_described and chooses_cuda(run.outcome.source)):
        return None
    if run.bug.reference and run.bug.reference.is_before_card:
        return None
    advice = "have it build for CUDA either way, or run it beside one."
    return Judgement.not_applicable(_DID_WITHOUT, advice)


_RULES = (
    _reported_launch,
    _no_compiler,
    _launch_is_within,
    _got_past_it,
    _needs_the_card,
)


def _built_all(run: _Built) -> bool:
    outcome, reference = run.outcome, run.bug.reference
    if outcome.model_replies or (reference and reference.without_card):
        return True
    if outcome.gave_up_at or may_guard_a_build(outcome.source):
        return False
    return not any(may_build_again(outcome.source, each.stack) for each in run.obstacles)


def _words(signature: Signature) -> str:
    return signature.wording or signature.message or ""


def _as_failure(excess: Excess, source: str) -> Failure:
    failure = Failure(
        "exception", str(excess), exception="InternalError", detail=excess.error, foreseen=True
    )
    return at_line(failure, source, excess.launch.line)
