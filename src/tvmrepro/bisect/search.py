"""The search core: what to try next, and how sure the answer is. It does no I/O.

Positions run from 0, the healthy end, to the last, where the bug shows; a caller that looks for a
fix reverses its commits. Gap `g` lies between positions `g - 1` and `g`, and the change is in one
gap at most. No single run is proof: `odds` weighs each against the others.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Literal

from tvmrepro.bisect.odds import fit, shares
from tvmrepro.repeats import NONE, Tally

SPARE_BUILDS = 3
"""What following the prior may cost beyond plain halving."""
MAX_CONFIDENCE = 0.99
"""The model knows of flakiness and strays, but not of every way in which a search is misled."""
MAX_RUNS = 300
"""At one position."""
STEP_DOUBT = 0.01
FINAL_DOUBT = 0.001
_DEAR_DOUBT = 0.1
"""What it takes to repeat a build, or a run that is likely to use up its time limit."""
_DEAR_RUNS = 3
"""How many quick runs at one end are made for each such at the other."""
_RUNS_PER_END = 3
_PASSES_PER_STRAY = 10
_MAX_UNTESTABLE_BUILDS = 16

Ends = Literal["first fails", "second fails", "both fail", "neither fails", "unclear"]


@dataclass(frozen=True)
class Problem:
    prior: Sequence[float]
    """A positive weight for each gap; `prior[0]` is unused."""
    builds: Sequence[Hashable]
    """For each position, the build that it needs. Neighbours may share one."""


@dataclass
class Knowledge:
    tallies: Mapping[int, Tally]
    """In order, for the positions of which anything is known. Both ends have been run."""
    ready: Set[Hashable] = frozenset()
    """The builds that cost nothing."""
    lost: Set[int] = frozenset()
    """Positions that were run, and whose builds are gone."""
    hangs: bool = False
    """Whether each failure takes the whole time limit."""


@dataclass(frozen=True)
class Try:
    position: int


@dataclass(frozen=True)
class Bracket:
    """The change is after `healthy` and no later than `affected`, and both were run.

    One of them is off the line when its ends turn out alike.
    """

    healthy: int
    affected: int
    earlier: float
    """The chance that `healthy` is affected. The prior has no part in it."""
    later: float

    @property
    def confidence(self) -> float:
        return math.floor(min(MAX_CONFIDENCE, 1 - self.earlier - self.later) * 1000) / 1000


def is_quiet(tally: Tally, passes: int) -> bool:
    """Whether it has these passes, and enough more to put each of its failures down as a stray."""
    return tally.passes >= passes + _PASSES_PER_STRAY * tally.failures


def compare(known: Knowledge, quiet_runs: int) -> Try | Ends:
    """How positions 0 and 1 differ, in whichever direction."""
    first, second = ends = known.tallies[0], known.tallies[1]
    both = first.plus(second)
    logs = [fit(second, first), fit(first, second), fit(NONE, both), fit(both, NONE)]
    only_first, only_second, *_ = shares(logs)
    loud = [i for i in (0, 1) if not is_quiet(ends[i], quiet_runs)]
    if not loud:
        return "neither fails"
    # A change is put to the test again and again. That there is none is the last word.
    if 1 - max(only_first, only_second) <= (_DEAR_DOUBT if known.lost else STEP_DOUBT):
        return "first fails" if only_first > only_second else "second fails"
    seldom = is_quiet(both, 0)
    if not seldom and only_first + only_second <= FINAL_DOUBT:
        return "both fail"

    def spent(i: int) -> int:
        effort = ends[i].passes + ends[i].failures * (_DEAR_RUNS if known.hangs else 1)
        return effort * (_DEAR_RUNS if i in known.lost else 1)

    nearly_quiet = seldom and only_first + only_second < 0.5
    wanted = [i for i in (loud if nearly_quiet else (0, 1)) if ends[i].runs < MAX_RUNS]
    return Try(min(wanted, key=spent)) if wanted else "unclear"


def bracket(tallies: Mapping[int, Tally]) -> Bracket:
    """The neighbours, among the positions that were run, that most likely hold the change."""
    judged = [i for i, tally in tallies.items() if not tally.skipped]
    before = list(accumulate((tallies[i] for i in judged), Tally.plus, initial=NONE))
    # Ends that are alike, in either way, start out as likely as a change.
    last = judged[-1]
    widths = [last / 2, *(b - a for a, b in pairwise(judged)), last / 2]
    logs = [
        math.log(width) + fit(healthy, before[-1].minus(healthy))
        for width, healthy in zip(widths, before, strict=True)
    ]
    chances, best, edges = shares(logs), logs.index(max(logs)), [-1, *judged, last + 1]
    if best in (0, len(judged)):  # Ends that are alike are one answer, bug or strays.
        chances[0] = chances[-1] = 0.0
    return Bracket(edges[best], edges[best + 1], sum(chances[:best]), sum(chances[best + 1 :]))


def decide(problem: Problem, known: Knowledge, *, final: bool = False) -> Try | Bracket:
    """Runs are cheap: it is fairly sure of both sides before it spends a build between them."""
    found = bracket(known.tallies)
    low, high = found.healthy, found.affected
    sides = sorted([(found.earlier, low), (found.later, high)], reverse=True)
    for doubt, position in sides:
        dear = position in known.lost or (known.hangs and position == high and not final)
        limit = _DEAR_DOUBT if dear else FINAL_DOUBT if final else STEP_DOUBT
        if doubt > limit and known.tallies[position].runs < MAX_RUNS:
            return Try(_or_an_end(position, known, len(problem.builds) - 1))
    if (between := most_informative(problem, known, low, high)) is not None:
        return Try(between)
    for doubt, position in sides:
        # No build is made twice for a small doubt. The next one outwards can vouch for it.
        witness = position + (1 if position == high else -1)
        untried = 0 < witness < len(problem.builds) and witness not in known.tallies
        if final and position in known.lost and doubt > STEP_DOUBT and untried:
            return Try(witness)
    return found


def _or_an_end(position: int, known: Knowledge, last: int) -> int:
    """When many runs leave a position in doubt, it is the rates that are unknown."""
    ends = [end for end in (0, last) if end not in known.lost and not (known.hangs and end)]
    end = min(ends, key=lambda end: known.tallies[end].runs, default=position)
    return (
        end if known.tallies[position].runs > _RUNS_PER_END * known.tallies[end].runs else position
    )


def expected_builds(problem: Problem, ready: Set[Hashable], low: int, high: int) -> tuple[int, int]:
    """About how many more builds the search between these positions takes, and at most."""
    groups = [
        g for g in groups_of(problem, range(low + 1, high)) if problem.builds[g[0]] not in ready
    ]
    edges = [low, *(group[0] for group in groups), high]
    mass = [0.0, *accumulate(problem.prior[1:])]
    weights = [mass[b] - mass[a] for a, b in pairwise(edges)]
    most = min(len(groups), _budget(len(groups)))
    return min(most, math.ceil(entropy(weights) + 0.5)), most


def groups_of(problem: Problem, positions: Sequence[int]) -> list[list[int]]:
    return [list(group) for _, group in groupby(positions, key=problem.builds.__getitem__)]


def _halvings(builds: int) -> int:
    """The most builds that halving takes among this many unbuilt ones."""
    return builds.bit_length()


def _budget(builds: int) -> int:
    # Against halving's luckiest case, not its worst.
    return (builds + 1).bit_length() - 1 + SPARE_BUILDS


def entropy(weights: Sequence[float]) -> float:
    total = sum(weights)
    return -sum(w / total * math.log2(w / total) for w in weights if w > 0)


def most_informative(problem: Problem, known: Knowledge, low: int, high: int) -> int | None:
    """The position that teaches most for its cost. Beside a build, any run is free."""
    untried = [i for i in range(low + 1, high) if i not in known.tallies]
    if not untried:
        return None
    skipped = [i for i in range(low + 1, high) if i in known.tallies]
    chance = _chance_testable(skipped, low, high)
    mass = [0.0, *accumulate(problem.prior[low + 1 : high + 1])]

    def learned(group: Sequence[int]) -> float:
        """Once one member is built, the gaps between the members are told apart for free."""
        cuts = [0.0, *(mass[i - low] for i in group), mass[-1]]
        return entropy([b - a for a, b in pairwise(cuts)]) * max(chance[i - low] for i in group)

    if free := [i for i in untried if problem.builds[i] in known.ready]:
        return max(free, key=lambda i: learned([i]))
    groups = groups_of(problem, untried)
    if skipped:
        enclosed = all(skipped[0] < i < skipped[-1] for i in untried)
        if enclosed and len(groups_of(problem, skipped)) >= _MAX_UNTESTABLE_BUILDS:
            return None
    else:
        groups = _affordable(problem, known.tallies, groups)
    return max(max(groups, key=learned), key=lambda i: learned([i]))


def _affordable(
    problem: Problem, tallies: Mapping[int, Tally], groups: list[list[int]]
) -> list[list[int]]:
    """The builds after which, however they come out, halving still ends within the budget."""
    ends = {problem.builds[0], problem.builds[-1]}
    spent = {problem.builds[i] for i, tally in tallies.items() if not tally.skipped}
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
