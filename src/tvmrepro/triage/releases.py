"""Which release to run next, until a status can be trusted. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from tvmrepro.records.runs import Run
from tvmrepro.report.standing import standing_of, version_order
from tvmrepro.verdict.model import Verdict

# As `bisect` asks of a steady bug, which then has these runs already.
_FAILURES, _PASSES = 3, 5
_HANGS = 2
_QUIET = 3
_MOST_RUNS = 30


def landmarks(releases: Sequence[str]) -> tuple[str, ...]:
    """The oldest, and the last of each later series. The rest matter only at a change."""
    last = {version_order(version).release[:2]: version for version in releases}
    return tuple(dict.fromkeys([*releases[:1], *list(last.values())[1:], *releases[-1:]]))


def next_releases(runs: Sequence[Run], releases: Sequence[str], first: Sequence[str]) -> list[str]:
    """Runs that can go on at once, the most telling first. `first` are every case's releases."""
    standing = standing_of(runs)
    showings = dict(standing.releases)
    if untried := [version for version in first if version not in showings]:
        return untried[::-1]
    tried = [version for version in releases if version in showings]
    for older, newer in reversed(list(pairwise(tried))):
        between = releases[releases.index(older) + 1 : releases.index(newer)]
        if between and (showings[older] == "fails") != (showings[newer] == "fails"):
            return [between[len(between) // 2]]

    counts: Counter[str | None] = Counter()
    for run in runs:
        counts[run.tvm.release] += max(run.runs, 1)
    wanted = dict.fromkeys(reversed(standing.where("too-few-runs")), _MOST_RUNS)
    if standing.last_change:
        hangs = all(run.failure.kind == "timeout" for run in runs if run.failure)
        failing = [run for run in runs if run.tvm.release in standing.where("fails")]
        flaky = any(r.verdict is Verdict.PASSED or 0 < r.reproduced_runs < r.runs for r in failing)
        # The failing side first: how often it fails there says what a pass is worth.
        for version in sorted(standing.last_change, key=lambda each: showings[each] != "fails"):
            if showings[version] == "fails":
                wanted[version] = _HANGS if hangs else _FAILURES
            else:
                wanted[version] = _MOST_RUNS if flaky else _PASSES
    elif standing.status == "not-seen":
        wanted[standing.where("passes")[-1]] = _QUIET
    return [version for version, least in wanted.items() for _ in range(least - counts[version])]
