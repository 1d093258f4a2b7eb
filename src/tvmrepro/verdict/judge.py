"""The verdict on one execution. Rules that few runs need are imported when one does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tvmrepro.verdict.bug import Bug
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.model import Category, Failure, Judgement, Outcome, Verdict
from tvmrepro.verdict.rules import decide
from tvmrepro.verdict.signature import ReportedResult, Signature

JUDGE = 7
"""Stored with each run. Raise it when an outcome could get another verdict than before."""

_DISK_FULL = ("No space left on device", "Disk quota exceeded")
_GUESSES_ARCH = 'Unable to detect CUDA version, default to "-arch='
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")


class _Run(NamedTuple):
    outcome: Outcome
    failure: Failure | None
    bug: Bug


def judge(
    outcome: Outcome,
    signatures: Sequence[Signature] = (),
    healthy: Sequence[Signature] = (),
    reference: Failure | None = None,
    result: ReportedResult | None = None,
) -> Judgement:
    """Without `signatures`, a `reference` failure stands in for one."""
    bug = Bug(signatures, healthy, reference, result)
    judgement = decide(_RULES, _Run(outcome, describe(outcome), bug))
    if (failure := judgement.failure) and failure.kernel_line:
        reason = f"{judgement.reason}\nIn the kernel: {failure.kernel_line}"
        judgement = replace(judgement, reason=reason)
    if outcome.kernels:
        from tvmrepro.verdict.kernels import without_card

        judgement = without_card(judgement, outcome, bug)
    if not outcome.writes.refused or judgement.verdict is Verdict.ERROR:
        return judgement
    from tvmrepro.verdict.refused_writes import warning_of

    return replace(judgement, warnings=(*judgement.warnings, warning_of(outcome)))


def _sandbox_limit(run: _Run) -> Judgement | None:
    if not run.outcome.stopped:
        return None
    what, setting = run.outcome.stopped
    hint = f"if it needs that much, raise `{setting}` in your settings"
    return Judgement(Verdict.ERROR, f"The sandbox stopped the script, which {what}.", hint=hint)


def _refused_write(run: _Run) -> Judgement | None:
    if not run.outcome.writes.refused:
        return None
    from tvmrepro.verdict.refused_writes import judge_refusals

    return judge_refusals(run.outcome)


def _unavailable(run: _Run) -> Judgement | None:
    why = run.outcome.unavailable
    return Judgement.not_applicable(why, run.outcome.advice) if why else None


def _disk_full(run: _Run) -> Judgement | None:
    text = f"{run.failure.detail}\n{run.outcome.log[-5000:]}" if run.failure else ""
    if not any(words in text for words in _DISK_FULL):
        return None
    return Judgement(
        Verdict.ERROR, "The disk is full.", None, Category.DISK_FULL, "free some space"
    )


def _killed_from_outside(run: _Run) -> Judgement | None:
    if (failure := run.failure) is None:
        return None
    named = any((each.signal or "").upper() == failure.signal for each in run.bug.signatures)
    signalled = failure.signal in _FROM_OUTSIDE and not failure.in_server and not named
    if not signalled and failure.exception != "KeyboardInterrupt":
        return None
    killer = ", as the kernel does when memory runs out" if failure.signal == "SIGKILL" else ""
    return Judgement(
        Verdict.ERROR,
        f"Something outside ended the script with {failure.signal or 'SIGINT'}{killer}.",
        category=Category.KILLED,
        hint="run it again" + (", with a --memory that the machine has free" if killer else ""),
    )


def _set_up_failed(run: _Run) -> Judgement | None:
    if run.failure is None or run.outcome.phase != "setup":
        return None
    return Judgement(
        Verdict.ERROR,
        f"Set-up failed before the script started ({run.failure.message}); "
        "check the device and the limits, and see the log.",
        category=Category.SET_UP,
    )


def _model(run: _Run) -> Judgement | None:
    if not run.outcome.model_replies:
        return None
    from tvmrepro.verdict.of_model import judge_model

    return judge_model(run.outcome, run.failure, run.bug.reference)


def _shown(run: _Run) -> Judgement | None:
    outcome, bug = run.outcome, run.bug
    observed = outcome.caught or outcome.comparisons or outcome.child_signals or outcome.gave_up_at
    if run.failure or not (observed or outcome.log or bug.is_wrong_result):
        return None
    from tvmrepro.verdict.shown import judge_shown

    return judge_shown(outcome, bug)


def _failed(run: _Run) -> Judgement | None:
    outcome, failure, bug = run
    if failure is None:
        return None
    from tvmrepro.verdict.failure_rules import judge_failure

    judgement = judge_failure(outcome, failure, bug)
    if judgement.verdict not in (Verdict.OTHER_FAILURE, Verdict.NOT_APPLICABLE):
        return judgement
    from tvmrepro.verdict.shown import shown_before

    return shown_before(outcome, failure, bug) or judgement


def _built_unwatched(run: _Run) -> Judgement | None:
    """A watched process is given an architecture, so only another one makes TVM guess."""
    outcome = run.outcome
    has_child = "subprocess" in outcome.source or "multiprocessing" in outcome.source
    if not (has_child and _GUESSES_ARCH in outcome.log):
        return None
    cause = "A child process builds for CUDA, and with no GPU its kernels are not compiled"
    return Judgement.not_applicable(cause, "build in the script's own process.")


def _ran_to_its_end(run: _Run) -> Judgement:
    return Judgement(Verdict.PASSED, "The script ran to its end.")


_RULES = (
    _sandbox_limit,
    _refused_write,
    _unavailable,
    _disk_full,
    _killed_from_outside,
    _set_up_failed,
    _model,
    _failed,
    _shown,
    _built_unwatched,
    _ran_to_its_end,
)
