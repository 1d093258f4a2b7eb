"""What is known at each revision, and asking a `Tester` for more."""

from __future__ import annotations

from collections.abc import Iterable

from tvmrepro.bisect.search import is_quiet
from tvmrepro.bisect.suspects import NO_LEADS
from tvmrepro.bisect.tester import Observation, Tester, Untestable, stopped_at
from tvmrepro.install.revision import Revision
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.findings import Step
from tvmrepro.repeats import NONE, Policy, Tally
from tvmrepro.verdict.fingerprint import failed_alike
from tvmrepro.verdict.model import NEEDS_CARD, Failure, Verdict, got_past

POLICY = Policy(rate=1 / 7)
"""Stricter than a status's, since a search may rule the bug out at many revisions."""
_RUNS_TO_IDENTIFY_THE_BUG = 8
"""The most that are spent on learning what the bug looks like."""
_SETUP_RETRIES = 4
"""The chances that a revision which worked gets, before the set-up is called broken."""
# A run that is neither good nor bad puts its revision in debt, which good and bad runs pay off.
# A busy machine can crash any run, but what a revision lacks once it nearly always lacks.
_DEBT = {Verdict.NOT_APPLICABLE: 12, Verdict.UNCHECKED: 12}
_USUAL_DEBT = 8
_HOPELESS = 24


class Evidence:
    def __init__(
        self,
        recipe: Recipe,
        tester: Tester,
        reference: Failure | None = None,
        on_outlook: Notify = silent,
        policy: Policy = POLICY,
    ) -> None:
        self.recipe = recipe
        self.tester = tester
        self.policy = policy
        # A busy machine can push any run to a limit, so such a failure has to show again.
        self._favourite = reference if reference and reference.is_limit else None
        self.reference = None if self._favourite else reference
        """For a script with no signature, the failure that counts."""
        self.leads = NO_LEADS
        self.on_outlook = on_outlook
        """Is told the state of the search, to show beside whatever is being done."""
        self.rulings: dict[Revision, bool] = {}
        """Whether the bug is there, for the revisions that a search has weighed."""
        self.contrary: dict[Revision, None] = {}
        """Revisions that were proven not to fit a single change."""
        self.unconfirmed: set[Revision] = set()
        """Those that an answer rests on, and that could not be run afresh without a build."""
        self.streak: list[Observation] = []
        """The fresh runs since the last that passed."""
        self.kernels_not_run = False
        self._before_card = reference if reference and reference.is_before_card else None
        self._seen: dict[Revision, list[Observation]] = {}
        self._tallies: dict[Revision, Tally] = {}
        self._debts: dict[Revision, int] = {}
        self._unrecalled = set(tester.remembered())
        self._untestable: dict[Revision, str] = {}
        self._consulted: dict[Revision, None] = {}

    # ---- What is known

    def _at(self, revision: Revision) -> list[Observation]:
        if revision in self._unrecalled:
            self._unrecalled.remove(revision)
            self._seen[revision] = []
            for seen in self.tester.recall(revision):
                self._seen[revision].append(seen)
                self._count(revision, seen)
        return self._seen.get(revision, [])

    def verdict(self, seen: Observation) -> Verdict:
        if got_past(seen.rule, self._before_card):
            return Verdict.PASSED
        if seen.failure and self.reference and not failed_alike(self.reference, seen.failure):
            return Verdict.OTHER_FAILURE if seen.verdict is Verdict.REPRODUCED else seen.verdict
        return seen.verdict

    def _count(self, revision: Revision, seen: Observation) -> None:
        self.kernels_not_run |= seen.kernels_not_run
        shown = seen.verdict is Verdict.REPRODUCED and seen.failure
        if shown and shown.is_before_card and not self._before_card:
            self._before_card = shown
            self._count_again()
            return
        failures, passes, _ = self._tallies.get(revision, NONE)
        debt, verdict = self._debts.get(revision, 0), self.verdict(seen)
        if verdict.conclusive:
            failed, passed = seen.reproduced_runs, seen.runs - seen.reproduced_runs
            failures, passes = failures + failed, passes + passed
            # That failure may be a flaky bug in disguise. Beside a steady one, passes say more.
            worth = 3 if debt > 0 and self._is_steady(revision) else 1
            debt -= worth * passed + _HOPELESS * failed
        else:
            debt += _DEBT.get(verdict, _USUAL_DEBT)
        # Credit is capped, or a set-up that broke would take long to notice.
        self._debts[revision] = debt = max(debt, -_HOPELESS)
        self._tallies[revision] = Tally(failures, passes, debt >= _HOPELESS)

    def tally(self, revision: Revision) -> Tally:
        if self._unrecalled:
            self._at(revision)
        return self._tallies.get(revision, NONE)

    def by_machine(self, revision: Revision) -> dict[str, Tally]:
        tallies: dict[str, Tally] = {}
        for seen in self._at(revision):
            if self.verdict(seen).conclusive:
                runs = Tally(seen.reproduced_runs, seen.runs - seen.reproduced_runs)
                tallies[seen.machine] = tallies.get(seen.machine, NONE).plus(runs)
        return tallies

    def needs_card(self, revision: Revision) -> bool:
        return any(seen.rule == NEEDS_CARD for seen in self._at(revision))

    def has_run(self, revision: Revision) -> bool:
        return bool(self._at(revision))

    def revisions(self) -> list[Revision]:
        return list(filter(self.has_run, dict.fromkeys((*self.tester.remembered(), *self._seen))))

    def fails(self, revision: Revision) -> bool:
        """A search's ruling, or until there is one, a first impression."""
        tally = self.tally(revision)
        return not tally.skipped and self.rulings.get(revision, not is_quiet(tally, 0))

    def quiet_runs(self, like: Revision) -> int:
        """Passes that show the bug to be absent."""
        if self._is_steady(like):
            return self.policy.passes_for_change(Tally(failures=self.policy.steady_runs))
        return self.policy.passes_for_absence

    def _is_steady(self, like: Revision) -> bool:
        """A wheel's rate says little about a build's."""
        peers = (tally for each, tally in self._tallies.items() if each.kind == like.kind)
        return any(map(self.policy.is_steady, peers))

    # ---- What the bug looks like

    def _failures(self, revision: Revision) -> list[Failure]:
        failed = (seen for seen in self._at(revision) if self.verdict(seen) is Verdict.REPRODUCED)
        return [seen.failure for seen in failed if seen.failure]

    def failure_at(self, revision: Revision) -> Failure | None:
        """The commonest, unless the bug is absent there."""
        return _commonest(self._failures(revision))[0] if self.fails(revision) else None

    def hangs(self, revision: Revision) -> bool:
        """Whether it has failed, and each time by using up the time limit."""
        return {failure.kind for failure in self._failures(revision)} == {"timeout"}

    @property
    def knows_the_bug(self) -> bool:
        return bool(self.recipe.header.signature or self.reference)

    def adopt_failure_at(self, *revisions: Revision) -> None:
        """Let the first of these that keeps failing alike say what the bug looks like."""
        if self.knows_the_bug:
            return
        repeated = list(filter(None, map(self._repeated_failure, revisions)))
        liked = [each for each in repeated if failed_alike(self._favourite, each)]
        self.reference = next(iter(liked or repeated), None)
        self._count_again()

    def _count_again(self) -> None:
        for revision in [each for each in self._seen if each not in self._untestable]:
            self._tallies[revision], self._debts[revision] = NONE, 0
            for seen in self._seen[revision]:
                self._count(revision, seen)

    def _repeated_failure(self, revision: Revision) -> Failure | None:
        for more in reversed(range(_RUNS_TO_IDENTIFY_THE_BUG)):
            failures = self._failures(revision)
            failure, times = _commonest(failures)
            if times - (len(failures) - times) > 1 or not self.tester.is_ready(revision):
                return failure
            if not more or self.run(revision).skipped:
                break
        return failure if times > 1 else None

    # ---- Running

    def consult(self, revision: Revision) -> Tally:
        """The tally, after a first run if there has been none."""
        self._consulted[revision] = None
        return self.run(revision) if self.tally(revision) == NONE else self.tally(revision)

    def run(self, revision: Revision) -> Tally:
        """One more run; more if it is neither good nor bad, until it is forgiven or skipped."""
        control = None
        while True:
            builds = len(self.tester.built)
            seen = self._run_once(revision)
            if isinstance(seen, Untestable):
                if len(self.tester.built) > builds:
                    self._check_setup(revision)
                return self.tally(revision)
            verdict, debt = self.verdict(seen), self._debts[revision]
            if debt >= _HOPELESS:
                if not (control or self._check_setup(revision)):
                    self._blame_setup_alone(revision, seen)
                return self.tally(revision)
            if verdict.conclusive:
                if debt <= 0:
                    return self.tally(revision)
                control = None
            elif debt + _DEBT.get(verdict, _USUAL_DEBT) >= _HOPELESS:
                # Before its last chance, so that a set-up that has just come back gives it one.
                control = self._check_setup(revision)

    def _run_once(self, revision: Revision, *, control: bool = False) -> Observation | Untestable:
        """A control's trouble is not held against it."""
        self._consulted[revision] = None
        self._at(revision)  # Stored runs come first.
        seen = self.tester.test(revision, self.reference)
        if isinstance(seen, Untestable):
            self._untestable[revision] = seen.reason
            self._tallies[revision] = self.tally(revision)._replace(skipped=True)
            return seen
        if self.verdict(seen).conclusive or not control:
            self._seen.setdefault(revision, []).append(seen)
            self._count(revision, seen)
        self.streak = [] if self.verdict(seen) is Verdict.PASSED else [*self.streak, seen]
        return seen

    # ---- Telling a broken set-up from a broken revision

    def _check_setup(self, suspect: Revision) -> Revision | None:
        """Run a revision that worked before, if one needs no build, and give it."""
        worked = [r for r in self._seen if r != suspect and self._worked(r)]
        worked.sort(key=lambda each: (self.fails(each), each.kind != suspect.kind))
        control = next(filter(self.tester.is_ready, worked), None)
        if control:
            self._expect(control, {Verdict.PASSED, Verdict.REPRODUCED})
        return control

    def _worked(self, revision: Revision) -> bool:
        tally = self.tally(revision)
        return tally.runs > 0 and not tally.skipped

    def _blame_setup_alone(self, revision: Revision, seen: Observation) -> None:
        """With no control, only what the revision cannot have caused is the set-up's doing."""
        went_missing = self.tally(revision).runs and seen.verdict is Verdict.NOT_APPLICABLE
        if went_missing or not seen.started:
            raise stopped_at(revision, *_cause_and_cure(seen), seen.run_id)

    def require_pass(self, healthy: Revision) -> None:
        """A broken set-up may also fail just as the bug does. It then fails every revision."""
        self._expect(healthy, {Verdict.PASSED})

    def _expect(self, control: Revision, verdicts: set[Verdict]) -> None:
        for _ in range(_SETUP_RETRIES):
            ran = self._run_once(control, control=True)
            seen = Observation(Verdict.ERROR, ran.reason) if isinstance(ran, Untestable) else ran
            if self.verdict(seen) in verdicts:
                return
        self.tester.forget(self.streak)
        cause, cure = _cause_and_cure(seen)
        cause = f"it worked before, so this is no commit's doing: {cause}"
        cure += " (if it really behaves so now, start again with --reset)"
        raise stopped_at(control, cause, cure, seen.run_id)

    # ---- The record

    def step(self, revision: Revision) -> Step:
        found, tally = self._at(revision), self.tally(revision)
        built = revision in self.tester.built
        if not found or revision in self._untestable:
            return Step(revision.name, "error", self._untestable.get(revision, ""), built=built)
        ruled = Verdict.REPRODUCED if self.fails(revision) else Verdict.PASSED
        if tally.skipped:
            telling = next(s for s in reversed(found) if not self.verdict(s).conclusive)
        else:
            telling = next((s for s in found if self.verdict(s) is ruled), found[0])
        return Step(
            revision.name,
            self.verdict(telling).value,
            telling.reason,
            sum(seen.runs for seen in found),
            tally.failures,
            built,
            round(sum(seen.seconds for seen in found), 2),
            telling.run_id,
        )

    def counts(self, *revisions: Revision) -> str:
        tallies = ((each.label, self.tally(each)) for each in revisions)
        return " and ".join(f"{t.failures} of {t.runs} runs on {label}" for label, t in tallies)

    def steps(self) -> tuple[Step, ...]:
        known = (r for r in self._consulted if self.tally(r) != NONE)
        return tuple(self.step(each) for each in known if not each.patches)


def _commonest(failures: Iterable[Failure]) -> tuple[Failure | None, int]:
    """With how often it showed. A limit loses a tie."""
    kinds: list[list[Failure]] = []
    for failure in failures:
        if kind := next((kind for kind in kinds if failed_alike(kind[0], failure)), None):
            kind.append(failure)
        else:
            kinds.append([failure])
    best = max(kinds, key=lambda kind: (len(kind), not kind[0].is_limit), default=[])
    return (best[0] if best else None), len(best)


def _cause_and_cure(seen: Observation) -> tuple[str, str]:
    return seen.explanation or seen.verdict.value, seen.hint or "mend that"
