"""How a script fails when nothing is changed, and how reliably. Both commands start here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tvmrepro.errors import TvmreproError
from tvmrepro.execute import execution, runner
from tvmrepro.execute.devices import Device, parse_device
from tvmrepro.execute.execution import Job
from tvmrepro.execute.forks import Forks, fork_server
from tvmrepro.execute.runner import RunOptions
from tvmrepro.execute.stage import place_of
from tvmrepro.install.model import Install
from tvmrepro.install.spec import NO_TVM, find_install, resolve
from tvmrepro.parallel import core_count
from tvmrepro.process.limits import Limits
from tvmrepro.progress import Notify
from tvmrepro.recipe.model import Recipe
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict
from tvmrepro.verdict.signature import same_failure

# Eight like results come from a fair coin once in 128 times.
_FORKED_RUNS = 7
# Forks share their addresses and the garbage on their heap, so only fresh processes vary those.
_FRESH_RUNS = 7
_SECONDS_FOR_REPEATS = 40


@dataclass(frozen=True)
class Baseline:
    recipe: Recipe
    job: Job
    rewrites: tuple[str, ...]
    forks: Forks
    forks_fail_alike: bool
    verdict: Verdict
    reason: str
    failure: Failure
    outcome: Outcome
    runs: int
    failed_runs: int
    steady_detail: bool
    """Whether every failure had the very same message."""
    seconds: float
    """The longest run."""
    jobs: int

    @property
    def flaky(self) -> bool:
        return self.failed_runs < self.runs

    @property
    def runaway(self) -> bool:
        return self.failure.kind in ("timeout", "memory")

    @property
    def trial_limits(self) -> Limits:
        """For variants of the script, which must not cost the whole time limit when they hang."""
        limits = self.job.limits
        if self.runaway or limits.seconds is None:
            return limits
        return replace(limits, seconds=min(limits.seconds, max(10.0, 5 * self.seconds)))

    def execute(self, job: Job, extra: Mapping[str, Any] | None = None) -> Outcome:
        if self.forks_fail_alike:
            return self.forks.execute(job, extra)
        return execution.execute(job, extra=extra)

    def fails_alike(self, outcome: Outcome) -> bool:
        """Whether an execution of the unchanged text ended as the baseline did."""
        return _alike(self.failure, runner.judge_recipe(self.recipe, outcome))


def install_and_device(
    recipe: Recipe, tvm: str | None, device: str | None, settings: Settings, notify: Notify
) -> tuple[Install, Device]:
    """What `--tvm` and `--device` name, or the defaults. A wrong device costs no install."""
    where = parse_device(device) if device else runner.default_device(recipe, settings)
    if recipe.header.needs_tvm:
        return find_install(tvm, settings, notify), where
    return resolve(NO_TVM, settings, notify), where


@contextmanager
def establish(
    recipe: Recipe,
    install: Install,
    device: Device,
    settings: Settings,
    options: RunOptions,
    notify: Notify,
) -> Iterator[Baseline]:
    """Raises when the script cannot run here, or does not fail."""
    label = install.identity.label
    if reason := runner.why_not_applicable(recipe, install.identity, device):
        raise _cannot_run(recipe, reason)
    prepared = runner.prepare(recipe, install, device, settings, options, notify)
    job = prepared.job
    with fork_server(job) as forks:
        notify(f"Running {recipe.name} on TVM {label}")
        result = runner.run_recipe(recipe, install, device, settings, replace(options, repeat=1))
        run, first = result.run, result.outcome
        if first is None or run.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR):
            raise _cannot_run(recipe, run.reason)
        fresh, forked = [first], list[Outcome]()
        if first.limit is None:
            notify("Checking whether it always ends so")
            fresh, forked = _sample(recipe, job, forks, first, options.repeat)
        if _forks_mislead(recipe, fresh, forked):
            forked = []
        judged = [(each, runner.judge_recipe(recipe, each)) for each in fresh + forked]
        outcome, judgement = min(
            judged, key=lambda pair: (pair[1].verdict != Verdict.REPRODUCED, not pair[1].failure)
        )
        failure = judgement.failure
        if failure is None:
            raise TvmreproError(
                f"{recipe.name} does not fail on TVM {label}: it passed {len(judged)} runs.",
                "name an affected TVM with --tvm; for a rare failure try --repeat 50; "
                "a wrong result counts only when the script asserts",
            )
        alike = [each.failure for _, each in judged if each.failure and _alike(failure, each)]
        alone = device.remote or failure.kind in ("timeout", "memory")
        yield Baseline(
            recipe=recipe,
            job=job,
            rewrites=prepared.rewrites,
            forks=forks,
            forks_fail_alike=first.limit is not None or _failures(recipe, failure, forked) > 0,
            verdict=judgement.verdict,
            reason=judgement.reason,
            failure=failure,
            outcome=outcome,
            runs=len(judged),
            failed_runs=len(alike),
            steady_detail=len({each.detail for each in alike}) == 1,
            seconds=max(each.seconds for each, _ in judged),
            jobs=1 if alone else settings.jobs or core_count(),
        )


def _sample(
    recipe: Recipe, job: Job, forks: Forks, first: Outcome, repeat: int | None
) -> tuple[list[Outcome], list[Outcome]]:
    """Fresh and forked runs, one at a time: a script may hold a port or a device."""
    failure = runner.judge_recipe(recipe, first).failure
    affordable = max(1, int(_SECONDS_FOR_REPEATS / max(first.seconds, 0.01)))

    def as_first(outcome: Outcome) -> bool:
        judgement = runner.judge_recipe(recipe, outcome)
        return _alike(failure, judgement) if failure else judgement.failure is None

    forked = [forks.execute(job) for _ in range(min(_FORKED_RUNS, affordable))]
    agreed = [as_first(each) for each in forked]
    if any(agreed) != all(agreed) or (all(agreed) and failure and failure.kind != "wrong-result"):
        return [first], forked
    # Either forks mislead, or this server's memory happens to show what fresh processes may too.
    count = min(_FRESH_RUNS * (1 if all(agreed) else 2), affordable)
    wanted = 0 if failure else (repeat or recipe.header.repeat) - 1
    fresh = [first]
    while len(fresh) <= max(count, wanted) and as_first(fresh[-1]):
        fresh.append(execution.execute(job))
    # Forks that all agree about a flaky script are one sample, not several.
    return fresh, forked if as_first(fresh[-1]) else []


def own_mistake(baseline: Baseline) -> TvmreproError:
    """The error for a failure that is not the bug that was asked about."""
    failure = baseline.failure
    where = f" (line {failure.line})" if failure.line else ""
    staged = place_of(baseline.outcome, failure) and baseline.recipe.header.signature
    return TvmreproError(
        f"{baseline.reason}{where}",
        "try a TVM that the recipe lists as affected" if staged else "correct the script first",
    )


def _cannot_run(recipe: Recipe, reason: str) -> TvmreproError:
    message, _, hint = reason.partition("\nhint: ")
    return TvmreproError(message, hint or f"get `tvmrepro run` to reproduce {recipe.name} first")


def _alike(failure: Failure | None, judgement: Judgement) -> bool:
    return bool(failure and judgement.failure and same_failure(failure, judgement.failure))


def _failures(recipe: Recipe, failure: Failure | None, outcomes: list[Outcome]) -> int:
    return sum(_alike(failure, runner.judge_recipe(recipe, each)) for each in outcomes)


def _forks_mislead(recipe: Recipe, fresh: list[Outcome], forked: list[Outcome]) -> bool:
    """Whether every fork ended in a way that no fresh process did."""
    seen = [runner.judge_recipe(recipe, each).failure for each in fresh]
    return not any(
        None in seen if judgement.failure is None else any(_alike(x, judgement) for x in seen)
        for judgement in (runner.judge_recipe(recipe, each) for each in forked)
    )
