"""The search core: what to try next, and how sure the answer is. It does no I/O.

Positions run from 0, where the bug is absent, to the last, where it shows; a caller that looks
for a fix reverses its commits. Gap `g` lies between positions `g - 1` and `g`, and the change is
in exactly one gap. A healthy position never reproduces. An affected one does so at an unknown
rate, so a failure is proof, and a pass is only evidence.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

SPARE_BUILDS = 3
"""What following the prior may cost beyond plain halving."""
MAX_CONFIDENCE = 0.99
"""The model knows of flakiness, but not of every way in which a search can be misled."""
MAX_RUNS = 300
_RATE_RUNS = 6
_STEP_DOUBT = 0.01
_FINAL_DOUBT = 0.002
_MAX_UNTESTABLE_BUILDS = 16


@dataclass(frozen=True)
class Tally:
    failures: int = 0
    passes: int = 0
    untestable: bool = False
    """It did not build, or failed in another way. Its passes then prove nothing."""

    @property
    def passed(self) -> bool:
        return self.passes > 0 and not self.failures and not self.untestable

    @property
    def skipped(self) -> bool:
        return self.untestable and not self.failures


@dataclass(frozen=True)
class Problem:
    prior: Sequence[float]
    """A positive weight for each gap; `prior[0]` is unused."""
    builds: Sequence[Hashable]
    """For each position, the build that it needs. Neighbours may share one."""


@dataclass(frozen=True)
class Try:
    position: int


@dataclass(frozen=True)
class Done:
    """The change is after `healthy` and no later than `affected`, and both were run."""

    healthy: int
    affected: int
    confidence: float


def bounds(tallies: Sequence[Tally]) -> tuple[int, int]:
    """The last position that passed before the first that failed, and that first."""
    affected = next(i for i, tally in enumerate(tallies) if tally.failures)
    return max(i for i in range(affected) if tallies[i].passed or i == 0), affected


def decide(problem: Problem, tallies: Sequence[Tally], ready: Set[Hashable]) -> Try | Done:
    """`ready` holds the builds that cost nothing. Position 0 has passed; the last has failed."""
    low, high = bounds(tallies)
    last = tallies[-1]
    if last.failures + last.passes < _RATE_RUNS and not last.untestable:
        return Try(len(tallies) - 1)
    likelihoods = _likelihoods(tallies, high)
    can_repeat = tallies[low].passed and tallies[low].passes < MAX_RUNS
    # Runs are cheap: be fairly sure of a pass before a build is spent on the strength of it.
    if can_repeat and likelihoods[low] > _STEP_DOUBT:
        return Try(low)
    weights = [0.0, *(problem.prior[g] * likelihoods[g] for g in range(1, high + 1))]
    position = _most_informative(problem, tallies, ready, weights, low, high)
    if position is not None:
        return Try(position)
    if can_repeat and _doubt(likelihoods, low, high) > _FINAL_DOUBT:
        return Try(low)
    return result(tallies)


def result(tallies: Sequence[Tally]) -> Done:
    """The answer so far. The prior has no part in its confidence."""
    low, high = bounds(tallies)
    confidence = min(MAX_CONFIDENCE, 1 - _doubt(_likelihoods(tallies, high), low, high))
    return Done(low, high, math.floor(confidence * 1000) / 1000)


def expected_builds(problem: Problem, ready: Set[Hashable], low: int, high: int) -> tuple[int, int]:
    """About how many more builds the search between these positions takes, and at most."""
    groups = [
        g for g in _groups(problem, range(low + 1, high)) if problem.builds[g[0]] not in ready
    ]
    edges = [low, *(group[0] for group in groups), high]
    mass = [0.0, *accumulate(problem.prior[1:])]
    shares = [mass[b] - mass[a] for a, b in pairwise(edges)]
    most = min(len(groups), _budget(len(groups)))
    return min(most, math.ceil(_entropy(shares) + 0.5)), most


def _likelihoods(tallies: Sequence[Tally], high: int) -> list[float]:
    """For each gap up to `high`, how well it explains the runs, relative to the best.

    Were the change in that gap, every pass after it would be a miss. The rate of failure is
    integrated out under a flat prior. Gap 0 stands for "position 0 is affected too".
    """
    failures = sum(tally.failures for tally in tallies)
    counted = [0 if tally.skipped else tally.passes for tally in tallies]
    misses = list(accumulate(reversed(counted)))[::-1]

    def log_beta(missed: int) -> float:
        return math.lgamma(missed + 1) - math.lgamma(failures + missed + 2)

    by_misses = {m: math.exp(log_beta(m) - log_beta(misses[high])) for m in set(misses[: high + 1])}
    return [by_misses[missed] for missed in misses[: high + 1]]


def _doubt(likelihoods: Sequence[float], low: int, high: int) -> float:
    return sum(likelihoods[: low + 1]) / sum(likelihoods[: high + 1])


def _groups(problem: Problem, positions: Sequence[int]) -> list[list[int]]:
    return [list(group) for _, group in groupby(positions, key=problem.builds.__getitem__)]


def _halvings(builds: int) -> int:
    """The most builds that halving takes among this many unbuilt ones."""
    return builds.bit_length()


def _budget(builds: int) -> int:
    # Against halving's luckiest case, not its worst.
    return (builds + 1).bit_length() - 1 + SPARE_BUILDS


def _entropy(weights: Sequence[float]) -> float:
    total = sum(weights)
    return -sum(w / total * math.log2(w / total) for w in weights if w > 0)


def _most_informative(
    problem: Problem,
    tallies: Sequence[Tally],
    ready: Set[Hashable],
    weights: Sequence[float],
    low: int,
    high: int,
) -> int | None:
    """The position that teaches most for its cost. Beside a build, any run is free."""
    untried = [i for i in range(low + 1, high) if not tallies[i].untestable]
    skipped = [i for i in range(low + 1, high) if tallies[i].untestable]
    chance = _chance_testable(skipped, low, high)
    mass = list(accumulate(weights))

    def learned(group: Sequence[int]) -> float:
        """Once one member is built, the gaps between the members are told apart for free."""
        cuts = [0.0, *(mass[i] for i in group), mass[high]]
        shares = [b - a for a, b in pairwise(cuts)]
        return _entropy(shares) * max(chance[i - low] for i in group)

    if free := [i for i in untried if problem.builds[i] in ready]:
        return max(free, key=lambda i: learned([i]))
    groups = _groups(problem, untried)
    if skipped:
        enclosed = all(skipped[0] < i < skipped[-1] for i in untried)
        if enclosed and len(_groups(problem, skipped)) >= _MAX_UNTESTABLE_BUILDS:
            return None
    else:
        groups = _affordable(problem, tallies, groups)
    if not groups:
        return None
    return max(max(groups, key=learned), key=lambda i: learned([i]))


def _affordable(
    problem: Problem, tallies: Sequence[Tally], groups: list[list[int]]
) -> list[list[int]]:
    """The builds after which, however they come out, halving still ends within the budget."""
    ends = {problem.builds[0], problem.builds[-1]}
    spent = {b for b, t in zip(problem.builds, tallies, strict=True) if t.failures or t.passed}
    left = _budget(len(set(problem.builds) - ends)) - len(spent - ends)
    left = max(left, _halvings(len(groups)))
    return [g for i, g in enumerate(groups) if _halvings(max(i, len(groups) - 1 - i)) < left]


def _chance_testable(skipped: Sequence[int], low: int, high: int) -> list[float]:
    """From `low` to `high`. Breakage comes in stretches, so its neighbours are poor bets."""
    chance = [1.0] * (high - low + 1)
    marks = [low, *skipped, high]
    for left, right in pairwise(marks) if skipped else ():
        for i in range(left + 1, right):
            if left == low:
                chance[i - low] = (right - i) / (right - left)
            elif right == high:
                chance[i - low] = (i - left) / (right - left)
            else:
                chance[i - low] = 0.2 * min(i - left, right - i) / (high - low)
    return chance
