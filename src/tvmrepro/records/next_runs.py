"""Which release to run next, until a status is proven. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tvmrepro.records.runs import Run
from tvmrepro.records.standing import Standing, standing_of, version_order
from tvmrepro.repeats import STATUS_POLICY, Policy

_AFFORDABLE_HANGS = 2
"""A cap on cost, and no proof: each takes the whole time limit."""


class Wanted(NamedTuple):
    release: str
    forks: int = 0
    """So many forks of one process, in place of one fresh process."""


def landmarks(releases: Sequence[str]) -> tuple[str, ...]:
    """The oldest, and the last of each later series. The rest matter only at a change."""
    last = {version_order(version).release[:2]: version for version in releases}
    return tuple(dict.fromkeys([*releases[:1], *list(last.values())[1:], *releases[-1:]]))


def next_runs(
    runs: Sequence[Run],
    releases: Sequence[str],
    first: Sequence[str],
    policy: Policy = STATUS_POLICY,
    *,
    may_fork: bool = True,
) -> list[Wanted]:
    """Runs that can go on at once, the most useful first. `first` are every case's releases."""
    standing = standing_of(runs, policy=policy)
    if untried := _untried(standing, releases, first):
        return list(map(Wanted, untried))

    # A run that could not start uses up its turn, or a broken install would be tried for ever.
    tries: Counter[str | None] = Counter()
    for run in runs:
        tries[run.tvm.release] += max(run.runs, 1)

    def allowed(version: str, more: int) -> int:
        count = standing.count(version)
        lost = tries[version] - count.tally.runs - count.forked
        return max(0, min(more - lost, policy.most_runs - tries[version] + count.forked))

    hangs = all(run.failure.kind == "timeout" for run in runs if run.failure)
    may_fork = may_fork and not hangs and not standing.failing.flaky
    fresh = {
        version: left
        for version, more in _fresh_runs(standing, hangs=hangs, may_fork=may_fork)
        if (left := allowed(version, more))
    }
    if fresh:
        return [Wanted(version) for version, more in fresh.items() for _ in range(more)]
    for version, passes, forks_will_do in standing.shortfalls:
        if more := allowed(version, passes):
            in_forks = may_fork and forks_will_do
            return [Wanted(version, forks=more)] if in_forks else [Wanted(version)] * more
    return []


def _untried(standing: Standing, releases: Sequence[str], first: Sequence[str]) -> list[str]:
    """Those of `first`; after them, the middle of the newest gap that hides a change."""
    results = dict(standing.releases)
    if untried := [version for version in first if version not in results]:
        return untried[::-1]
    tried = [version for version in releases if version in results]
    for older, newer in reversed(list(pairwise(tried))):
        between = releases[releases.index(older) + 1 : releases.index(newer)]
        if between and (results[older] == "fails") != (results[newer] == "fails"):
            return [between[len(between) // 2]]
    return []


def _fresh_runs(standing: Standing, *, hangs: bool, may_fork: bool) -> Iterator[tuple[str, int]]:
    """How many more of them each release needs to show how steady the bug is."""
    policy, failing, change = standing.policy, standing.failing, standing.turn
    too_few = standing.where("too-few-runs")
    for version in reversed(too_few):
        yield version, policy.passes_for_change(failing) - standing.count(version).passed
    if change or too_few:
        # How often it fails there says what a pass is worth.
        fails = standing.where("fails")
        version = next((each for each in change or () if each in fails), fails[-1])
        more = (_AFFORDABLE_HANGS if hangs else policy.steady_runs) - standing.count(version).same
        if may_fork and standing.shortfalls:
            more = max(more, policy.runs_before_forks - failing.failures)
        yield version, more
