"""A `Tester` for a made-up history, so that the real search runs with no processes at all."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from tvmrepro.bisect.evidence import Evidence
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
