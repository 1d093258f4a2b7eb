"""How a script fails when nothing is changed, and how reliably.

`diagnose` and `reduce` start here.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tvmrepro.errors import TvmreproError
from tvmrepro.execute import execution, runner
from tvmrepro.execute.case import Case, RunOptions
from tvmrepro.execute.executor import capacity
from tvmrepro.execute.forks import Forks, fork_server
from tvmrepro.execute.stage import place_of
from tvmrepro.execute.tests import Execution
from tvmrepro.guest.models.request import Verify, arguments_for
from tvmrepro.process.limits import Limits
from tvmrepro.progress import Notify
from tvmrepro.repeats import NONE, Policy, Tally
from tvmrepro.verdict.fingerprint import failed_alike
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict
from tvmrepro.verdict.of_model import last_reply

_POLICY = Policy()
_SECONDS_FOR_REPEATS = 40
_NO_START = (Verdict.NOT_APPLICABLE, Verdict.ERROR, Verdict.UNCHECKED)


@dataclass(frozen=True)
class Baseline:
    case: Case
    forks: Forks
    forks_fail_alike: bool
    judgement: Judgement
    failure: Failure
    outcome: Outcome
    tally: Tally
    """A run that failed in another way counts as a pass."""
    steady_detail: bool
    """Whether every failure had the very same message."""
    seconds: float
    """The longest run."""
    jobs: int

    @property
    def flaky(self) -> bool:
        return self.tally.flaky

    @property
    def how_often(self) -> str:
        return f"{self.tally.failures} of {self.tally.runs} runs"

    @property
    def tries_to_fail_again(self) -> int:
        return _POLICY.tries_to_fail_again(self.tally) if self.flaky else 1

    @property
    def passes_for_cure(self) -> int:
        """Passes in a row that show a change to have removed the failure."""
        # Only a slow script has so few runs that it matters, and each would be a fresh process.
        if _POLICY.is_steady(self.tally) and not self.forks_fail_alike:
            return _POLICY.steady_runs
        return max(_POLICY.steady_runs, _POLICY.passes_for_change(self.tally))

    @property
    def notes(self) -> tuple[str, ...]:
        """For every answer that starts from it."""
        return self.outcome.kernels.notes if self.outcome.kernels else ()

    @property
    def runaway(self) -> bool:
        return self.failure.is_limit

    @property
    def trial_limits(self) -> Limits:
        """For variants of the script, which must not cost the whole time limit when they hang."""
        limits = self.case.limits
        if self.runaway or limits.seconds is None:
            return limits
        return replace(limits, seconds=min(limits.seconds, max(10.0, 5 * self.seconds)))

    def execute(self, case: Case, extra: Mapping[str, Any] | None = None) -> Outcome:
        """The script can write to, and read, each `new_path` of the forks."""
        case = case.sharing(self.forks.shared)
        return (self.forks.execute if self.forks_fail_alike else execution.execute)(case, extra)

    def fails_alike(self, outcome: Outcome) -> bool:
        """Whether an execution of the unchanged text ended as the baseline did."""
        return failed_alike(self.failure, self.case.judge(outcome).failure)

    def sampled(self) -> Baseline:
        """With more runs in its tally, if it has too few and they are cheap."""
        enough = self.runaway or _POLICY.is_steady(self.tally)
        missing = 0 if enough else _POLICY.runs_before_forks - self.tally.runs
        count = min(missing, _affordable(self.outcome))
        alike = [self.fails_alike(self.execute(self.case)) for _ in range(count)]
        return replace(self, tally=self.tally.plus(Tally(alike.count(True), alike.count(False))))


@contextmanager
def establish(
    case: Case,
    options: RunOptions,
    jobs: int | None,
    notify: Notify,
    seen: runner.Result | None = None,
    known: Tally = NONE,
    *,
    unsupported_fails: bool = False,
) -> Iterator[Baseline]:
    """Raises when the script cannot run here, or does not fail.

    `seen` saves the first run. `known` saves fresh repeats: it counts the fresh runs, `seen` among
    them, on every TVM that shows the bug. With `unsupported_fails`, a model counts as failing if
    the frontend does not support it.
    """
    recipe, label = case.recipe, case.install.identity.label
    with fork_server(case) as forks:
        notify(f"Running {recipe.name} on TVM {label}")
        once = replace(options, repeat=1)
        result = seen or runner.run_case(case, once, notify, _traced_in_fork(case, forks))
        judgement, first = result.judgement, result.outcome
        if first and unsupported_fails and last_reply(first).is_unsupported:
            refusal, once_only = Failure("exception", judgement.headline), Tally(failures=1)
            yield Baseline(
                case, forks, True, judgement, refusal, first, once_only, True, first.seconds, 1
            )
            return
        if first is None or judgement.verdict in _NO_START:
            hint = judgement.hint or f"get `tvmrepro run` to reproduce {recipe.name} first"
            raise TvmreproError(judgement.reason, hint)
        fresh, forked = [first], list[Outcome]()
        # A model's check is long, and its trials tell whether forks fail alike.
        if first.limit is None and not first.model_replies:
            notify("Checking whether it always ends so")
            fresh, forked = _sample(case, forks, first, options.repeat, known)
        if _forks_mislead(case, fresh, forked):
            forked = []
        judged = [(each, case.judge(each)) for each in fresh + forked]
        outcome, judgement = min(
            judged, key=lambda pair: (pair[1].verdict != Verdict.REPRODUCED, not pair[1].failure)
        )
        failure = judgement.failure
        if failure is None and judgement.verdict is not Verdict.PASSED:
            raise TvmreproError(judgement.reason, "correct the model first")
        if failure is None:
            runs = f"{len(judged)} run{'s' * (len(judged) > 1)}"
            raise TvmreproError(
                f"{recipe.name} does not fail on TVM {label}: it passed {runs}.",
                "name an affected TVM with --tvm; for a rare failure try --repeat 50",
            )
        alike = [x.failure for _, x in judged if x.failure and failed_alike(failure, x.failure)]
        yield Baseline(
            case=replace(case, known_failure=failure),
            forks=forks,
            forks_fail_alike=bool(
                first.limit or first.model_replies or _failures(case, failure, forked)
            ),
            judgement=judgement,
            failure=failure,
            outcome=outcome,
            tally=Tally(len(alike), len(judged) - len(alike)),
            steady_detail=len({each.detail for each in alike}) == 1,
            seconds=max(each.seconds for each, _ in judged),
            jobs=1 if failure.is_limit else capacity(case.device, jobs),
        )


def _traced_in_fork(case: Case, forks: Forks) -> Execution | None:
    """A check that finds a wrong node compiles a model twice, and this only once.

    Keeping every tensor can hide a failure or cause one, so nothing else that it shows counts.
    """
    if case.subject.model is None:
        return None
    task = Verify(str(case.subject.model), traced=True)
    outcome = forks.execute(case, {"arguments": (*arguments_for(task), *case.subject.model_flags)})
    wrong = last_reply(outcome).wrong
    return outcome if wrong and wrong.node is not None else None


def _sample(
    case: Case, forks: Forks, first: Outcome, repeat: int | None, known: Tally
) -> tuple[list[Outcome], list[Outcome]]:
    """Fresh and forked runs, one at a time: a script may hold a port or a device."""
    failure, more = case.judge(first).failure, _POLICY.runs_before_forks - 1
    affordable = _affordable(first)

    def as_first(outcome: Outcome) -> bool:
        judgement = case.judge(outcome)
        return failed_alike(failure, judgement.failure) if failure else judgement.failure is None

    forked: list[Outcome] = [forks.execute(case) for _ in range(min(more, affordable))]
    agreed = [as_first(each) for each in forked]
    if any(agreed) != all(agreed) or (all(agreed) and failure and failure.kind != "wrong-result"):
        return [first], forked
    # Either forks mislead, or this server's memory happens to show what fresh processes may too.
    done = known.failures - 1 if _POLICY.is_steady(known) else 0
    count = min(more - done if all(agreed) else 2 * more, affordable)
    wanted = 0 if failure else (repeat or case.recipe.header.repeat) - 1
    fresh = [first]
    while len(fresh) <= max(count, wanted) and as_first(fresh[-1]):
        fresh.append(execution.execute(case))
    # Forks that all agree about a flaky script are one sample, not several.
    return fresh, forked if as_first(fresh[-1]) else []


def _affordable(first: Outcome) -> int:
    return max(1, int(_SECONDS_FOR_REPEATS / max(first.seconds, 0.01)))


def own_mistake(baseline: Baseline) -> TvmreproError:
    """The error for a failure that is not the bug that was asked about."""
    failure = baseline.failure
    where = f" (line {failure.line})" if failure.line else ""
    staged = place_of(baseline.outcome, failure) and baseline.case.recipe.header.signature
    mend = f"correct the {'model' if baseline.case.subject.model else 'script'} first"
    return TvmreproError(
        f"{baseline.judgement.reason}{where}",
        "try a TVM that the recipe lists as affected" if staged else mend,
    )


def _failures(case: Case, failure: Failure | None, outcomes: list[Outcome]) -> int:
    return sum(failed_alike(failure, case.judge(each).failure) for each in outcomes)


def _forks_mislead(case: Case, fresh: list[Outcome], forked: list[Outcome]) -> bool:
    """Whether every fork ended in a way that no fresh process did."""
    seen = [case.judge(each).failure for each in fresh]
    return not any(
        None in seen if failure is None else any(failed_alike(x, failure) for x in seen)
        for failure in (case.judge(each).failure for each in forked)
    )
