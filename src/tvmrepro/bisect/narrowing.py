"""Carrying out the core's moves between two ends that differ, and confirming its answer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from statistics import median

from tvmrepro.bisect import cross_check, search
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.odds import chance_affected
from tvmrepro.bisect.parallel_search import next_builds
from tvmrepro.bisect.search import Bracket, Knowledge, Problem, Try
from tvmrepro.bisect.tester import Farm, OutOfBuilds
from tvmrepro.install.revision import Revision
from tvmrepro.repeats import NONE, Tally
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
        self.unproven = False
        """Whether the answer rests on several machines, and no one of them has shown both sides."""

    def finish(self) -> Bracket | Revision:
        """The answer, or an end that can no longer be judged."""
        self._survey()
        confirmed = None
        while not (end := self._skipped_end()):
            if self.out_of_builds or self.refuted:
                found = search.bracket(self._known.tallies)
                self.unproven = not self._shown_on_one_machine(found)
                return self._rule(found)
            move = search.decide(self._problem, self._known, final=confirmed is not None)
            if self._checked_rig(move):
                continue
            if isinstance(move, Try) and (farm := self._farm_for(move.position)):
                self._build_together(farm, move.position)
            elif isinstance(move, Try):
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
        builds, before = self._needs_build(position), len(self._evidence.tester.built)
        if position not in self._known.tallies:
            self._evidence.on_outlook(self._outlook())
        try:
            self._evidence.run(self._revisions[position])
        except OutOfBuilds:
            self.out_of_builds = True
        built = len(self._evidence.tester.built) > before  # As to confirm it on another machine.
        if builds or built or position not in self._known.tallies:
            self._survey()
        else:
            self._recount()

    def _farm_for(self, position: int) -> Farm | None:
        """If the move is a build inside the range, and there are several machines."""
        farm, tallies = self._evidence.tester.farm, self._known.tallies
        if farm is None or position in tallies or not self._needs_build(position):
            return None
        found = search.bracket(tallies)
        return farm if found.healthy < position < found.affected else None

    def _build_together(self, farm: Farm, position: int) -> None:
        """Give every idle machine a build, and wait for news. Both sides are fairly sure by now."""
        revisions, found = self._revisions, search.bracket(self._known.tallies)
        tester = self._evidence.tester
        low, high = max(found.healthy, 0), min(found.affected, len(revisions) - 1)
        if not (ended := farm.collect()):
            farm.stop(keep=set(self._problem.builds[low + 1 : high]))
            chosen = next_builds(
                self._problem, self._known, (low, high), farm.building, farm.free_slots()
            )
            # A commit that is a release needs no build, though its neighbours do.
            for each in (position, *chosen):
                if tester.is_ready(revisions[each]):
                    return self._run(each)
            self._evidence.on_outlook(self._outlook())
            farm.start([revisions[each] for each in chosen])
            if not farm.building:
                return self._run(position)
            ended = farm.wait()
        for revision in ended:
            if tester.is_ready(revision) and not farm.machines_with(revision):
                self._evidence.run(revision)  # For the record of why it does not build.
        self._survey()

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
        before, (healthy, affected) = self._known.tallies, self._sides(found)
        sides = [i for i in (found.affected, found.healthy) if i in before]
        spared = self._known.lost if self._shown_on_one_machine(found) else set()
        waiting = [i for i in sides if i not in spared]
        if farm := self._evidence.tester.farm:
            farm.collect()
            farm.stop()
            farm.pin([self._revisions[i] for i in waiting])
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
                cross_check.require_alike(self._evidence, self._revisions[position])
                self._recount()
                return False
            waiting.append(position)
        if self._shown_on_one_machine(found):
            return True
        self.refuted = any(self._known.tallies[i].runs >= 2 * search.MAX_RUNS for i in sides)
        return False

    def _sides(self, found: Bracket) -> tuple[Tally, Tally]:
        """All the runs that it takes for healthy, and for affected."""
        judged = {i: tally for i, tally in self._known.tallies.items() if not tally.skipped}
        healthy = reduce(Tally.plus, (t for i, t in judged.items() if i <= found.healthy), NONE)
        affected = reduce(Tally.plus, (t for i, t in judged.items() if i > found.healthy), NONE)
        return healthy, affected

    def _shown_on_one_machine(self, found: Bracket) -> bool:
        """Whether one machine's own runs tell the two sides apart, if any run was a worker's."""
        pair = [
            self._revisions[i] for i in (found.healthy, found.affected) if i in self._known.tallies
        ]
        if len(pair) < 2 or not cross_check.ran_elsewhere(self._evidence, pair):
            return True
        sides = self._sides(found)
        return any(
            min(healthy.runs, affected.runs) >= CONFIRMING_RUNS
            # Another machine's false passes may be all that led here, so they must not count.
            and healthy.runs >= self._evidence.quiet_runs(pair[0])
            and chance_affected(healthy, *sides) <= 1 - _PROVEN
            and chance_affected(affected, *sides) >= _CONFIRMED
            for healthy, affected in cross_check.on_one_machine(self._evidence, pair)
        )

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
            if builds and not self._evidence.tester.farm:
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
