"""The search among commits: ordering the ends, entering merges, and planning without building."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

from tvmrepro.bisect import search, suspects
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed, SearchResult, line_of_commits, problem_of, search_line
from tvmrepro.bisect.tester import OutOfBuilds
from tvmrepro.errors import UsageError
from tvmrepro.git.model import CommitInfo
from tvmrepro.git.repository import Repository
from tvmrepro.install.revision import Revision

_SUSPECTS_SHOWN = 10


@dataclass(frozen=True)
class Plan:
    """What `--dry-run` shows."""

    old: str
    new: str
    candidates: tuple[str, ...]
    suspects: tuple[tuple[CommitInfo, float], ...]
    expected_builds: int
    most_builds: int
    """Both count the ends, and neither counts commits that turn out untestable."""
    direction: str | None

    def document(self) -> dict[str, object]:
        suspects = [asdict(commit) | {"probability": round(p, 4)} for commit, p in self.suspects]
        unknown = {"outcome": "range", "culprit": None, "confidence": None, "builds": 0}
        return vars(self) | unknown | {"dry_run": True, "steps": [], "suspects": suspects}


def order_ends(repository: Repository, old: Revision, new: Revision) -> tuple[Revision, Revision]:
    """Swapped ends are swapped back. Of two branches, `new`'s is searched, from where they part."""
    if old == new:
        raise UsageError(f"Both ends are the commit {old.label}.", "give two different commits")
    if repository.is_ancestor(new.name, old.name):
        return new, old
    return Revision("commit", repository.fork_point(old.name, new.name)), new


def search_commits(
    evidence: Evidence, repository: Repository, old: Revision, new: Revision
) -> SearchResult:
    found = search_line(evidence, line_of_commits(repository, old, new))
    if not isinstance(found, Changed) or not found.adjacent:
        return found
    try:
        return _enter_merge(evidence, repository, found)
    except OutOfBuilds:
        return replace(found, adjacent=False, out_of_builds=True)


def _enter_merge(evidence: Evidence, repository: Repository, found: Changed) -> Changed:
    """A merge is the culprit itself only when none of its parents has the change."""
    for parent in (Revision("commit", name) for name in repository.parents(found.new.name)):
        if repository.is_ancestor(parent.name, found.old.name):
            continue
        # Repeats the passing one until it is sure, just as for any other pair.
        at_merge = search_line(evidence, line_of_commits(repository, parent, found.new))
        if isinstance(at_merge, Changed):
            continue
        inside = None
        if not evidence.consult(parent).skipped:
            try:
                base = Revision("commit", repository.fork_point(found.old.name, parent.name))
            except UsageError:
                return replace(found, adjacent=False)
            evidence.consult(base)  # So that running out of builds here is reported as that.
            inside = search_commits(evidence, repository, base, parent)
        if isinstance(inside, Changed) and inside.direction == found.direction:
            return replace(inside, confidence=min(inside.confidence, found.confidence))
        return replace(found, adjacent=False)
    return found


def plan(
    evidence: Evidence, repository: Repository, old: Revision, new: Revision, direction: str | None
) -> Plan:
    line = line_of_commits(repository, old, new)
    failing = next((r for r in (new, old, *evidence.revisions()) if evidence.failure_at(r)), None)
    if direction is None and bool(evidence.failure_at(old)) != bool(evidence.failure_at(new)):
        direction = "fix" if failing == old else "regression"
    words = suspects.clues(
        evidence.recipe, evidence.failure_at(failing) if failing else None, evidence.leads
    )
    fix = direction == "fix"
    problem = problem_of(line, words, fix=fix)
    costs = zip(line.builds, evidence.tester.costs(line.revisions, line.builds), strict=True)
    ready = {build for build, cost in costs if cost.build != "needed"}
    ends = {line.builds[0], line.builds[-1]}
    expected, most = search.expected_builds(problem, ready | ends, 0, len(line.changes))
    weights = problem.prior[1:][:: -1 if fix else 1]
    candidates = tuple(revision.name for revision in line.revisions[1:])
    ranked = sorted(zip(candidates, weights, strict=True), key=lambda pair: -pair[1])
    top = tuple((repository.describe(c), weight) for c, weight in ranked[:_SUSPECTS_SHOWN])
    unbuilt = len(ends - ready)
    return Plan(old.name, new.name, candidates, top, expected + unbuilt, most + unbuilt, direction)
