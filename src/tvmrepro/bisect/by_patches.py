"""From a release on: which code the script reaches, and what patching the wheels shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tvmrepro.bisect import suspects
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed, Undecided, cannot_judge
from tvmrepro.bisect.patch_search import Flip, PatchSearch
from tvmrepro.bisect.python_commits import PythonCommit, python_commits, since_release, used_paths
from tvmrepro.git.model import CommitDiff
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import is_in_package
from tvmrepro.install.revision import Revision
from tvmrepro.records.findings import Bisection, Likely, Step
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.repeats import Tally


@dataclass
class ByPatches:
    evidence: Evidence
    likely: Likely | None = None
    trials: tuple[Step, ...] = ()
    remark: str = ""

    def rank(self, repository: Repository, wheels: Changed) -> list[PythonCommit]:
        """Best first. The search among builds gets the same leads."""
        old, new = (repository.release_tag(end.name) for end in (wheels.old, wheels.new))
        assert old and new
        return self._ranked(repository, since_release(repository, old, new), wheels)

    def _ranked(
        self, repository: Repository, changes: Sequence[CommitDiff], ends: Changed
    ) -> list[PythonCommit]:
        evidence, fix = self.evidence, ends.direction == "fix"
        runs = [evidence.tester.reached(end) for end in (ends.old, ends.new) if end.is_release]
        # Half a commit can well break a wheel, but hardly cures one by chance.
        found = python_commits(repository, changes, runs, in_part=fix and not ends.new.is_release)
        if all(runs):
            reached = {each.id: each.share for each in found if each.whole}
            evidence.leads = replace(evidence.leads, reached=reached)
        failure = evidence.failure_at(ends.old if fix else ends.new)
        clues = suspects.clues(evidence.recipe, failure, evidence.leads)
        weights = suspects.prior(changes, clues, fix=fix) if changes else []
        return sorted(found, key=lambda each: -weights[each.place])

    def search(self, repository: Repository, wheels: Changed) -> None:
        ranked, search = self.rank(repository, wheels), PatchSearch(self.evidence, wheels)
        flip = search.search(ranked)
        self._note(repository, search, ranked, flip)
        self.remark = (
            f"Likely by {flip.commit.id[:10]}."
            if flip
            else (
                f"No patch flips it, in {len(self.trials)} trials among the {len(ranked)} commits "
                "that change only Python."
            )
        )

    def search_ahead(
        self, repository: Repository, wheel: Revision, tip: Revision
    ) -> Unreleased | Undecided:
        """From a release to a later commit, which is not run. `conclude` adds the words."""
        evidence, tag = self.evidence, repository.release_tag(wheel.name)
        assert tag
        if not self._judge(wheel):
            return cannot_judge(evidence, wheel)
        fails, changes = evidence.fails(wheel), since_release(repository, tag, tip.name)
        ends = Changed("fix" if fails else "regression", wheel, tip, 0.0, adjacent=False)
        ranked, search = self._ranked(repository, changes, ends), PatchSearch(evidence, ends)
        tried = self._note(repository, search, ranked, search.search_ahead(ranked))
        used = {each.commit: paths for each in changes if (paths := used_paths(each))}
        compiled = [each for each, paths in used.items() if not all(map(is_in_package, paths))]
        unfit = [each for each in used if each not in tried and each not in compiled]
        return Unreleased(
            evidence.recipe.name,
            "",
            "range",
            "",
            ends.direction if self.likely else None,
            wheel.name,
            tip.name,
            likely=self.likely,
            fails=fails,
            on_main=repository.is_ancestor(tip.name, repository.main_branch()),
            tried=tuple(each for each in used if each in tried),
            compiled=tuple(compiled),
            unfit=() if self.likely else tuple(unfit),
        )

    def _judge(self, wheel: Revision) -> bool:
        """Whether it can be. A flip is confirmed by itself, so this only says what to look for."""
        evidence, policy = self.evidence, self.evidence.policy
        passes = policy.passes_for_change(Tally(failures=policy.steady_runs))
        tally = evidence.consult(wheel)
        while not (tally.skipped or tally.failures) and tally.passes < passes:
            tally = evidence.run(wheel)
        if evidence.fails(wheel):
            evidence.adopt_failure_at(wheel)
        return not evidence.tally(wheel).skipped

    def _note(
        self,
        repository: Repository,
        search: PatchSearch,
        ranked: Sequence[PythonCommit],
        flip: Flip | None,
    ) -> set[str]:
        """Gives the commits that were tried whole, and changed nothing."""
        evidence, self.trials = self.evidence, tuple(search.tried.values())
        cleared = {each.id: 0.0 for each in ranked if each.whole and each.id in search.cleared}
        evidence.leads = replace(evidence.leads, reached={**evidence.leads.reached, **cleared})
        if flip:
            commit, fix = repository.describe(flip.commit.id), search.wheels.direction == "fix"
            self.likely = Likely(commit, flip.after.name, flip.how, _shown(flip, fix=fix))
        return set(cleared)

    def added_to(self, result: Bisection) -> Bisection:
        """Builds that rule the likely commit out have the last word."""
        likely = self.likely
        elsewhere = likely and result.candidates and likely.commit.id not in result.candidates
        if elsewhere or result.outcome == "no-change":
            likely = None
        return replace(result, likely=likely, trials=self.trials)


def _shown(flip: Flip, *, fix: bool) -> str:
    under = len((flip.before if flip.how == "applied" else flip.after).patches)
    wheel = f"the {flip.after.name} wheel"
    if flip.transplanted:
        wheel += ", which was first given the folders that it changes as its parent had them"
    elif under:
        wheel += f", on top of {under} other commit{'s' * (under > 1)}"
    effect = "makes the failure go away" if fix == (flip.how == "applied") else "brings the failure"
    what = "it" if flip.commit.whole else "only its Python"
    action = f"Applying {what} to" if flip.how == "applied" else "Reverting it from"
    return f"{action} {wheel}{',' * bool(under)} {effect}."
