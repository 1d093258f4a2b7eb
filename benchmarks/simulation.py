"""A `Tester` for a made-up history, so that the real search runs with no processes at all."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.farm import BuildFarm, BuildResult
from tvmrepro.bisect.line import Line, SearchResult, compare_ends, search_line
from tvmrepro.bisect.narrowing import Narrowing
from tvmrepro.bisect.search import Bracket, Problem
from tvmrepro.bisect.tester import Cost, Observation, Untestable
from tvmrepro.install.revision import Revision
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.verdict.model import Failure, Verdict


def failing(failure: Failure) -> Observation:
    return Observation(Verdict.REPRODUCED, failure.message, failure, reproduced_runs=1)


PASS = Observation(Verdict.PASSED)
BUG = failing(Failure("exception", "Check failed: widget != nullptr", exception="RuntimeError"))
CRASH = failing(Failure("signal", "SIGABRT", signal="SIGABRT"))
TIMEOUT = failing(Failure("timeout", "Timed out"))
UNBUILDABLE = Untestable("It does not compile.")
_RECIPE = parse_recipe("import tvm\n", "case")
_READY, _NEEDED = Cost("ready"), Cost("needed")


class Simulated:
    """Each commit is named after its position, and `outcome` gives one run there."""

    farm = None

    def __init__(
        self, builds: Sequence[Hashable], outcome: Callable[[int], Observation | Untestable]
    ) -> None:
        self.line = Line([Revision("commit", str(i)) for i in range(len(builds))], builds)
        self.built, self.runs = [], 0
        self._outcome, self._ready = outcome, set()

    def costs(self, revisions, builds):
        return [_READY if build in self._ready else _NEEDED for build in builds]

    def is_ready(self, revision):
        return self.line.builds[int(revision.name)] in self._ready

    def remembered(self):
        return []

    def forget(self, observations):
        """It stores nothing."""

    def test(self, revision, reference):
        if not self.is_ready(revision):
            self.built.append(revision)
            self._ready.add(self.line.builds[int(revision.name)])
        self.runs += 1
        return self._outcome(int(revision.name))

    def search(self) -> SearchResult:
        return search_line(Evidence(_RECIPE, self), self.line)


class SimulatedCluster:
    """A `Tester` and its `Builders`, on a clock that only builds move.

    `outcome` and `build` are given a position and a machine's name. `build` gives the time that it
    takes, and its end: None loses the machine.
    """

    def __init__(
        self,
        builds: Sequence[Hashable],
        outcome: Callable[[int, str], Observation],
        workers: int,
        build: Callable[[int, str], tuple[float, BuildResult | None]] = lambda *_: (
            1,
            BuildResult(1),
        ),
        max_builds: int | None = None,
    ) -> None:
        self.line = Line([Revision("commit", str(i)) for i in range(len(builds))], builds)
        self.names = [f"w{i}" for i in range(workers)]
        self.clock, self.stopped, self.seen = 0.0, [], {}
        self.held = {name: {} for name in self.names}
        self._outcome, self._build = outcome, build
        self.resume(max_builds)

    def resume(self, max_builds: int | None = None) -> None:
        self.jobs = {}
        self.farm = BuildFarm(
            self, lambda revision: self.line.builds[int(revision.name)], max_builds
        )
        self.built, self.costs, self.is_ready = self.farm.built, self.farm.costs, self.farm.is_ready

    def present(self):
        return self.names

    def cached_builds(self, machine):
        return self.held[machine]

    def begin(self, machine, revision):
        assert machine not in self.jobs
        seconds, built = self._build(int(revision.name), machine)
        self.jobs[machine] = (self.clock + seconds, built, int(revision.name))

    def stop(self, machine):
        self.stopped.append(self.jobs.pop(machine)[2])

    def ended(self, seconds):
        self.clock = min(self.clock + seconds, *(ends for ends, _, _ in self.jobs.values()))
        assert self.clock < math.inf
        done = {name: job for name, job in self.jobs.items() if job[0] <= self.clock}
        for name, (_, built, position) in done.items():
            del self.jobs[name]
            if built is None:
                self.names.remove(name)
            elif built.error is None:
                self.held[name][self.line.builds[position]] = built.seconds
        return {name: built for name, (_, built, _) in done.items()}

    def now(self):
        return self.clock

    def remembered(self):
        return list(self.seen)

    def recall(self, revision):
        return list(self.seen[revision])

    def forget(self, observations):
        """Nothing here is told apart."""

    def test(self, revision, reference):
        machine = self.farm.obtain(revision)
        if isinstance(machine, Untestable):
            return machine
        assert self.line.builds[int(revision.name)] in self.held[machine]
        seen = replace(self._outcome(int(revision.name), machine), machine=machine)
        self.seen.setdefault(revision, []).append(seen)
        return seen

    def search(self) -> SearchResult:
        return search_line(Evidence(_RECIPE, self), self.line)


def simulate(problem: Problem, fails: Callable[[int], bool | None]) -> tuple[Bracket, int, int]:
    """With a given prior: the answer, the builds between the ends, and the runs.

    `fails` gives None for a position that cannot be tested.
    """
    outcomes = {True: BUG, False: PASS, None: UNBUILDABLE}
    tester = Simulated(problem.builds, lambda i: outcomes[fails(i)])
    evidence, revisions = Evidence(_RECIPE, tester), tester.line.revisions
    assert compare_ends(evidence, revisions[0], revisions[-1]) == "regression"
    ends = len(tester.built)
    return Narrowing(evidence, revisions, problem).finish(), len(tester.built) - ends, tester.runs
