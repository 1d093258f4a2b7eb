"""Carrying out the core's moves between two ends that differ, and confirming its answer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from statistics import median

from tvmrepro.bisect import search
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.odds import NONE, Tally, chance_affected
from tvmrepro.bisect.search import Bracket, Knowledge, Problem, Try
from tvmrepro.bisect.tester import OutOfBuilds
from tvmrepro.install.revision import Revision
from tvmrepro.units import format_duration

CONFIRMING_RUNS = 2
"""The fewest fresh runs on each side of an answer."""
_CONFIRMED = 0.95
_PROVEN = 0.999
_SUSPICIOUS_STREAK = 6


class Narrowing:
    def __init__(self, evidence: Evidence, revisions: Sequence[Revision], problem: Problem) -> None:
        """`revisions` begin with the healthy end."""
        self._evidence, self._revisions, self._problem = evidence, revisions, problem
        self._known = Knowledge({}, hangs=evidence.hangs(revisions[-1]))
        self._build_seconds: float | None = None
        self.out_of_builds = False
        self.refuted = False
        """Whether fresh runs kept contradicting the best answer, until no more were allowed."""

    def finish(self) -> Bracket | Revision:
        """The answer, or an end that can no longer be judged."""
        self._survey()
        confirmed = None
        while not (end := self._skipped_end()):
            if self.out_of_builds or self.refuted:
                return self._rule(search.bracket(self._known.tallies))
            move = search.decide(self._problem, self._known, final=confirmed is not None)
            if self._checked_rig(move):
                continue
            if isinstance(move, Try):
                self._run(move.position)
            elif confirmed == (move.healthy, move.affected):
                return self._rule(move)
            else:
                confirmed = (move.healthy, move.affected) if self._confirm(move) else None
        return end

    def _skipped_end(self) -> Revision | None:
        ends = (0, len(self._revisions) - 1)
        return next((self._revisions[i] for i in ends if self._known.tallies[i].skipped), None)

    def _run(self, position: int) -> None:
        builds = self._needs_build(position)
        if position not in self._known.tallies:
            self._evidence.on_outlook(self._outlook())
        try:
            self._evidence.run(self._revisions[position])
        except OutOfBuilds:
            self.out_of_builds = True
        if builds or position not in self._known.tallies:
            self._survey()
        else:
            self._recount()

    def _needs_build(self, position: int) -> bool:
        if position in self._known.tallies:
            return position in self._known.lost
        return self._problem.builds[position] not in self._known.ready

    def _checked_rig(self, move: Try | Bracket) -> bool:
        """No build and no answer follows a failure, until something has passed again."""
        streak = len(self._evidence.streak)
        weighty = isinstance(move, Bracket) or self._needs_build(move.position)
        if streak < (1 if weighty else _SUSPICIOUS_STREAK):
            return False
        tallies = self._known.tallies
        healthy = max(0, search.bracket(tallies).healthy)
        for i, tally in tallies.items():
            if i <= healthy and not tally.skipped and i not in self._known.lost:
                self._evidence.require_pass(self._revisions[i])
                self._recount()
                return True
        return False

    def _confirm(self, found: Bracket) -> bool:
        """Whether new runs of both sides, taken alone, say the same. They take turns."""
        before = self._known.tallies
        judged = {i: tally for i, tally in before.items() if not tally.skipped}
        healthy = reduce(Tally.plus, (t for i, t in judged.items() if i <= found.healthy), NONE)
        affected = reduce(Tally.plus, (t for i, t in judged.items() if i > found.healthy), NONE)
        sides = [i for i in (found.affected, found.healthy) if i in before]
        waiting = [i for i in sides if i not in self._known.lost] if CONFIRMING_RUNS else []
        while waiting:
            position = waiting.pop(0)
            self._run(position)
            tally = self._known.tallies[position]
            if tally.skipped or self.out_of_builds:
                return False
            fresh = tally.minus(before[position])
            chance = chance_affected(fresh, healthy, affected)
            agreement = chance if position == found.affected else 1 - chance
            if fresh.runs >= CONFIRMING_RUNS and agreement >= _CONFIRMED:
                continue
            if agreement <= 1 - _CONFIRMED or fresh.runs >= search.MAX_RUNS:
                self.refuted = tally.runs >= 2 * search.MAX_RUNS
                return False
            waiting.append(position)
        return True

    def _rule(self, found: Bracket) -> Bracket:
        evidence, revisions = self._evidence, self._revisions
        evidence.rulings |= {revisions[i]: i > found.healthy for i in self._known.tallies}
        evidence.unconfirmed -= {revisions[i] for i in self._known.tallies}
        evidence.unconfirmed |= {revisions[i] for i in self._known.lost}
        return found

    def _recount(self) -> None:
        tally, revisions = self._evidence.tally, self._revisions
        self._known.tallies = {
            i: new if (new := tally(revisions[i])) != NONE else old
            for i, old in self._known.tallies.items()
        }

    def _survey(self) -> None:
        """After a build, which may have served its neighbours and pushed others from the cache."""
        tester, builds, known = self._evidence.tester, self._problem.builds, self._known
        costs = tester.costs(self._revisions, builds)
        tallies = {}
        for i, (tally, cost) in enumerate(
            zip(map(self._evidence.tally, self._revisions), costs, strict=True)
        ):
            if tally != NONE or cost.build == "broken":
                tallies[i] = Tally(skipped=True) if tally == NONE else tally
        by_build = dict(zip(builds, costs, strict=True))
        known.tallies = tallies
        known.ready = {build for build, cost in by_build.items() if cost.build == "ready"}
        unbuilt = (i for i, t in tallies.items() if not t.skipped and costs[i].build != "ready")
        known.lost = {i for i in unbuilt if not tester.is_ready(self._revisions[i])}
        times = [cost.seconds for cost in by_build.values() if cost.seconds]
        self._build_seconds = median(times) if times else None

    def _outlook(self) -> str:
        found, revisions = search.bracket(self._known.tallies), self._revisions
        low, high = max(0, found.healthy), min(found.affected, len(revisions) - 1)
        text = f"{high - low} left between {revisions[low].label} and {revisions[high].label}"
        if self._build_seconds is not None:
            builds, _ = search.expected_builds(self._problem, self._known.ready, low, high)
            if builds:
                text += f"; about {builds} builds, {format_duration(builds * self._build_seconds)}"
        return text


def note_contrary(
    evidence: Evidence, revision: Revision, expected: bool, pair: Sequence[Revision]
) -> None:
    """If its runs speak against `expected`, repeat them until they are explained or proven.

    The rates come from `pair` alone, since a second change would blur those of the whole line.
    """
    sides = {False: NONE, True: NONE}
    for each in pair:
        sides[evidence.fails(each)] = sides[evidence.fails(each)].plus(evidence.tally(each))
    while not (tally := evidence.tally(revision)).skipped:
        chance = chance_affected(tally, sides[False], sides[True])
        against = 1 - chance if expected else chance
        if against >= _PROVEN:
            evidence.rulings[revision] = not expected
            evidence.contrary[revision] = None
            return
        if against <= 0.5:
            evidence.rulings[revision] = expected
            return
        if tally.runs >= search.MAX_RUNS or not evidence.tester.is_ready(revision):
            evidence.rulings.pop(revision, None)
            return
        evidence.run(revision)
