"""What is known at each revision, and asking a `Tester` for more."""

from __future__ import annotations

from tvmrepro.bisect.search import Tally
from tvmrepro.bisect.tester import Observation, Tester, Untestable
from tvmrepro.install.revision import Revision
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.findings import Step
from tvmrepro.verdict.model import Failure, Verdict
from tvmrepro.verdict.sameness import same_failure

QUIET_RUNS = 20
"""Passes before a bug counts as absent. One that shows in a fifth of runs hides 1% of the time."""


class Evidence:
    def __init__(
        self,
        recipe: Recipe,
        tester: Tester,
        reference: Failure | None = None,
        on_outlook: Notify = silent,
    ) -> None:
        self.recipe = recipe
        self.tester = tester
        self.reference = reference
        """For a script with no signature, the failure that counts."""
        self.on_outlook = on_outlook
        """Is told the state of the search, to show beside whatever is being done."""
        self._seen: dict[Revision, list[Observation]] = {}
        self._unrecalled = set(tester.remembered())
        self._untestable: dict[Revision, str] = {}
        self._consulted: dict[Revision, None] = {}

    def _at(self, revision: Revision) -> list[Observation]:
        if revision in self._unrecalled:
            self._unrecalled.remove(revision)
            self._seen[revision] = list(self.tester.recall(revision))
        return self._seen.get(revision, [])

    def has_run(self, revision: Revision) -> bool:
        return bool(self._at(revision))

    def revisions(self) -> list[Revision]:
        return list(filter(self.has_run, dict.fromkeys((*self.tester.remembered(), *self._seen))))

    def failure_at(self, revision: Revision) -> Failure | None:
        failed = (seen for seen in self._at(revision) if self._verdict(seen) is Verdict.REPRODUCED)
        return next((seen.failure for seen in failed), None)

    def adopt_failure_at(self, *revisions: Revision) -> None:
        """Let the first of these that fails say what the bug looks like, unless that is known."""
        if not self.recipe.header.signature:
            self.reference = self.reference or next(
                filter(None, map(self.failure_at, revisions)), None
            )

    def _verdict(self, seen: Observation) -> Verdict:
        if seen.failure and self.reference and not same_failure(self.reference, seen.failure):
            return Verdict.OTHER_FAILURE if seen.verdict is Verdict.REPRODUCED else seen.verdict
        return seen.verdict

    def tally(self, revision: Revision) -> Tally:
        failures = passes = 0
        for seen in self._at(revision):
            if self._verdict(seen).conclusive:
                failures += seen.reproduced_runs
                passes += seen.runs - seen.reproduced_runs
        strays = len(self._strays(revision))
        untestable = revision in self._untestable or strays > (passes >= QUIET_RUNS)
        return Tally(failures, passes, untestable)

    def _strays(self, revision: Revision) -> list[Verdict]:
        """The verdicts there that are neither good nor bad."""
        verdicts = map(self._verdict, self._at(revision))
        return [verdict for verdict in verdicts if not verdict.conclusive]

    def consult(self, revision: Revision) -> Tally:
        """The tally, after a first run if there has been none."""
        self._consulted[revision] = None
        return self.run(revision) if self.tally(revision) == Tally() else self.tally(revision)

    def run(self, revision: Revision) -> Tally:
        """One more run; more if it fails in another way, which a busy machine can cause once."""
        tally = self._run_once(revision)
        while (
            tally.skipped
            and revision not in self._untestable
            and self._strays(revision) in ([Verdict.OTHER_FAILURE], [Verdict.ERROR])
        ):
            tally = self._run_once(revision)
        return tally

    def _run_once(self, revision: Revision) -> Tally:
        self._consulted[revision] = None
        earlier = self._at(revision)
        seen = self.tester.test(revision, self.reference)
        if isinstance(seen, Untestable):
            self._untestable[revision] = seen.reason
        else:
            self._seen[revision] = [*earlier, seen]
        return self.tally(revision)

    def step(self, revision: Revision) -> Step:
        found, tally = self._at(revision), self.tally(revision)
        built = revision in self.tester.built
        if not found or (revision in self._untestable and tally.skipped):
            return Step(revision.name, "error", self._untestable.get(revision, ""), built=built)
        order = {Verdict.REPRODUCED: 0, Verdict.PASSED: 1 if tally.passed else 3}
        telling = min(found, key=lambda seen: order.get(self._verdict(seen), 2))
        return Step(
            revision.name,
            self._verdict(telling).value,
            telling.reason,
            sum(seen.runs for seen in found),
            tally.failures,
            built,
            round(sum(seen.seconds for seen in found), 2),
            telling.run_id,
        )

    def steps(self) -> tuple[Step, ...]:
        known = (r for r in self._consulted if self.tally(r) != Tally())
        return tuple(map(self.step, known))
