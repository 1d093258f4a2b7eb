"""Runs with the passes watched, and whether leaving something out of one was a cure."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from tvmrepro.diagnose.trace import Trace, read_trace
from tvmrepro.execute.baseline import Baseline
from tvmrepro.process.scratch import read_left
from tvmrepro.verdict.error_blame import lacks_a_device
from tvmrepro.verdict.launches import excesses
from tvmrepro.verdict.model import Judgement, Outcome, Raised, Verdict

_CATCHES = re.compile(r"\b(except|suppress|raises)\b")


@dataclass(frozen=True)
class Watched:
    outcome: Outcome
    trace: Trace
    judgement: Judgement


def watch(baseline: Baseline, **wishes: object) -> Watched:
    path = baseline.forks.new_path()
    catches = _CATCHES.search(baseline.case.source) is not None
    extra = {"hook": "passes", "trace": str(path), "trace_errors": catches, **wishes}
    case = baseline.case
    if "leave_out" in wishes:
        case = replace(case, limits=baseline.trial_limits, writable=())
    elif "leave_out_rules" in wishes:
        # Most of a build comes after its schedule, so a failure there says little of its length.
        case = replace(case, writable=())
    outcome = baseline.execute(case, extra)
    return Watched(outcome, read_trace(read_left(path)), case.judge(outcome))


def passed(outcome: Outcome, judgement: Judgement) -> bool:
    kernels = outcome.kernels
    # The judge only warns of a launch that the bug is not about, but a card would refuse it.
    if judgement.verdict is not Verdict.PASSED or (kernels and any(excesses(kernels.launches))):
        return False
    return outcome.returncode == 0 or needed_a_card(outcome)


def needed_a_card(outcome: Outcome) -> bool:
    return bool(outcome.kernels and outcome.raised and lacks_a_device(outcome.raised))


def cured_without(baseline: Baseline, watched: Watched, name: str) -> bool:
    """Whether one run passes when this pass is left out."""
    return cured(watched, watch(baseline, leave_out=name))


def cured(watched: Watched, without: Watched) -> bool:
    new_errors = without.trace.error_lines - watched.trace.error_lines
    if (stop := without.outcome.raised) and needed_a_card(without.outcome):
        new_errors -= _script_lines(stop)
    # An error at the failing line that the script swallows is another failure, not a cure.
    failing = _script_lines(watched.outcome.raised) - _script_lines(without.outcome.raised)
    swallowed = new_errors or without.trace.error_lines & failing
    hollow = lacks_schedule(watched, without) or _lacks_kernels(watched.outcome, without.outcome)
    ended = passed(without.outcome, without.judgement)
    return ended and without.trace.skipped and not (swallowed or hollow)


def _script_lines(raised: Raised | None) -> set[int]:
    return {frame.line for frame in raised.stack if frame.origin == "script"} if raised else set()


def _lacks_kernels(before: Outcome, after: Outcome) -> bool:
    """With no card, nothing else would notice that they were never made."""
    launched = before.kernels and before.kernels.launches
    return bool(launched and not (after.kernels and after.kernels.compiled))


def lacks_schedule(watched: Watched, without: Watched) -> bool:
    """No GPU can run an unscheduled function, though a script that builds nothing ends well."""
    before, after = watched.trace, without.trace
    if not any(each.on_gpu for each in before.rules):
        return False
    return bool(after.unscheduled - before.unscheduled) or not after.scheduled_for_gpu()
