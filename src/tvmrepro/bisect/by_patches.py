"""Between two releases: which code the script reaches, and what patching the wheels shows."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tvmrepro.bisect import suspects
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed
from tvmrepro.bisect.patch_search import Flip, PatchSearch
from tvmrepro.bisect.python_commits import PythonCommit, between_releases, python_commits
from tvmrepro.git.repository import Repository
from tvmrepro.records.findings import Bisection, Likely, Step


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
        changes, evidence = between_releases(repository, old, new), self.evidence
        runs = [evidence.tester.reached(end) for end in (wheels.old, wheels.new)]
        found = python_commits(repository, changes, runs)
        if all(runs):
            evidence.leads = replace(evidence.leads, reached={c.id: c.share for c in found})
        fix = wheels.direction == "fix"
        failure = evidence.failure_at(wheels.old if fix else wheels.new)
        clues = suspects.clues(evidence.recipe, failure, evidence.leads)
        weights = suspects.prior(changes, clues, fix=fix) if changes else []
        return sorted(found, key=lambda each: -weights[each.place])

    def search(self, repository: Repository, wheels: Changed) -> None:
        ranked, evidence = self.rank(repository, wheels), self.evidence
        search = PatchSearch(evidence, wheels)
        flip = search.search(ranked)
        self.trials = tuple(search.tried.values())
        cleared = dict.fromkeys(search.cleared, 0.0)
        evidence.leads = replace(evidence.leads, reached={**evidence.leads.reached, **cleared})
        if flip is None:
            self.remark = (
                f"No patch flips it, in {len(self.trials)} trials among the {len(ranked)} commits "
                "that change only Python."
            )
            return
        self.remark = f"Likely by {flip.commit.id[:10]}."
        shown = _shown(flip, fix=wheels.direction == "fix")
        self.likely = Likely(repository.describe(flip.commit.id), flip.after.name, flip.how, shown)

    def added_to(self, result: Bisection) -> Bisection:
        """Builds that rule the likely commit out have the last word."""
        likely = self.likely
        if likely and result.candidates and likely.commit.id not in result.candidates:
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
    action = "Applying it to" if flip.how == "applied" else "Reverting it from"
    return f"{action} {wheel}{',' * bool(under)} {effect}."
