"""What changed from one TVM to another, and which runs would prove it. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tvmrepro.check.expectation import Expectation
from tvmrepro.check.news import Checked, Status
from tvmrepro.check.parts import Seen, State
from tvmrepro.install.model import Identity
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.next_runs import next_runs
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import standing_of
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Verdict

OLD, NEW = SIDES = (0, 1)
_RELEASES = ("0", "1")
"""The policy speaks of releases in order, and these two TVMs may be anything."""
_PROVEN = {"regressed": Status.REGRESSED, "fixed": Status.NEWLY_FIXED}


@dataclass(frozen=True)
class History:
    """One model, script or test on each TVM. Neither side is empty."""

    old: Sequence[Seen]
    new: Sequence[Seen]

    @cached_property
    def seems_changed(self) -> bool:
        """By the first run on each."""
        return standing_of(_as_releases(self.old[:1], self.new[:1])).apparent in _PROVEN

    def wanted(self, *, may_fork: bool) -> list[tuple[int, bool]]:
        """The side of each run that is needed next, and whether a fork will do."""
        if not self.seems_changed:
            return []
        runs = next_runs(_as_releases(self.old, self.new), _RELEASES, _RELEASES, may_fork=may_fork)
        return [
            (int(each.release), each.forks > 0) for each in runs for _ in range(each.forks or 1)
        ]

    def checked(self, recipe: Recipe) -> Checked:
        old, new = _worst(self.old), _worst(self.new)
        status, basis = self._status(old, new), _account(self.old)
        if self.seems_changed:
            basis += f", and {_account(self.new)}"
        elif status is Status.STILL_FAILING and not _alike(old.run, new.run):
            basis += ", in another way"
        now = old if old.state is State.ERROR and new.state is not State.ERROR else new
        expected = Expectation(frozenset({old.run.verdict}), basis)
        return Checked(recipe, now.run, expected, status, before=old.run)

    def _status(self, before: Seen, now: Seen) -> Status:
        old, new = before.state, now.state
        if State.ERROR in (old, new):
            return Status.ERROR
        if old is new is State.FAILS:
            return Status.STILL_FAILING
        if self.seems_changed:
            proven = standing_of(_as_releases(self.old, self.new)).status
            return _PROVEN.get(proven, Status.UNCONFIRMED)
        if new is State.STALE and old in (State.PASSES, State.FAILS):
            return Status.NO_LONGER_RUNS
        if new is State.FAILS or (old is State.PASSES and now.run.verdict is Verdict.UNCHECKED):
            return Status.UNCONFIRMED
        return Status.AS_RECORDED if new is State.PASSES else Status.SKIPPED


def _as_releases(*sides: Sequence[Seen]) -> list[Run]:
    runs = []
    for release, side in zip(_RELEASES, sides, strict=True):
        for run, state in side:
            if state is State.FAILS:
                failure = run.failure or Failure("exception", run.reason)
                run = replace(run, verdict=Verdict.REPRODUCED, failure=failure)
            runs.append(replace(run, tvm=Identity("release", release, version=release)))
    return runs


def _worst(side: Sequence[Seen]) -> Seen:
    return next((each for each in side if each.state is State.FAILS), side[0])


def _account(side: Sequence[Seen]) -> str:
    run, state = _worst(side)
    runs = sum(each.run.runs for each in side)
    if state is State.FAILS:
        did, count = "failed", sum(e.run.reproduced_runs or 1 for e in side if e.state is state)
    elif state is State.PASSES:
        did, count = "passed", sum(each.run.runs for each in side if each.state is state)
    else:
        return f"{run.verdict.value} on {run.tvm.label}"
    return f"{did}{f' {count} of {runs} runs' * (runs > 1)} on {run.tvm.label}"


def _alike(old: Run, new: Run) -> bool:
    if old.failure and new.failure:
        return same_failure(old.failure, new.failure, Strictness.ONE_SCRIPT)
    return (old.verdict, old.cause) == (new.verdict, new.cause)
