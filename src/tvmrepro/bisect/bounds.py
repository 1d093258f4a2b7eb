"""Bounds that cost no build: the release wheels, stored verdicts and the recipe's own list."""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise

from tvmrepro.bisect.evidence import QUIET_RUNS, Evidence, is_release
from tvmrepro.bisect.line import SearchResult, Unchanged, Undecided, line_of_releases, search_line
from tvmrepro.errors import InstallError, UsageError
from tvmrepro.git.repository import Repository
from tvmrepro.install.releases import find_release, list_releases
from tvmrepro.install.spec import parse_spec
from tvmrepro.settings import RELEASE, Settings


def wheel_version(revision: str | None, settings: Settings, *, strict: bool = False) -> str | None:
    """The release that `revision` names, if the index has it. Older ones exist only as tags."""
    if revision is None or not RELEASE.fullmatch(revision):
        if strict and revision is not None:
            raise UsageError(
                f"--releases-only takes versions, and {revision} is not one.",
                "give a release such as 0.26.0, or leave the flag out",
            )
        return None
    try:
        return find_release(parse_spec(revision).name, settings).version
    except UsageError:
        if strict:
            raise
        return None
    except InstallError:
        # The index cannot be reached, and a repository's tag will do as well.
        if strict or not (settings.repo or settings.build_cmd):
            raise
        return None


def search_releases(evidence: Evidence, old: str | None, new: str | None) -> SearchResult:
    """Among wheels. An end that is not given is the furthest release that can be judged."""
    listed = list_releases(evidence.settings)
    versions = [r.version for r in listed if r.final or r.version in (old, new)]
    if old and new:
        first, last = sorted(map(versions.index, (old, new)))
        return search_line(evidence, line_of_releases(versions[first : last + 1]))
    versions = versions[
        versions.index(old) if old else 0 : versions.index(new) + 1 if new else None
    ]
    for version in reversed(versions):
        evidence.consult(version)
    for _ in range(QUIET_RUNS):
        passing = [version for version in versions if evidence.tally(version).passed]
        if passing and not any(evidence.tally(version).failures for version in versions):
            for end in dict.fromkeys((passing[0], passing[-1])):
                if evidence.tally(end).passes < QUIET_RUNS:
                    evidence.run(end)
    evidence.adopt_failure_at(*reversed(versions))
    while True:
        judged = [version for version in versions if not evidence.tally(version).skipped]
        turns = [pair for pair in pairwise(judged) if _differ(evidence, *pair)]
        if not turns:
            break
        first, last = map(versions.index, turns[-1])
        found = search_line(evidence, line_of_releases(versions[first : last + 1]))
        if _differ(evidence, *turns[-1]) and not isinstance(found, Undecided):
            return found
    unjudged = [v for v in (versions[0], versions[-1]) if v not in judged]
    if len(judged) >= 2 and not unjudged:
        return Unchanged(judged[0], judged[-1], evidence.tally(judged[0]).failures > 0)
    if not unjudged:
        return Undecided(f"Only {versions[0]} is in range; give --old or --new a commit.")
    step = evidence.step(unjudged[-1])
    return Undecided(
        f"The releases show no change, and {step.revision} is {step.verdict}: {step.reason}"
    )


def _differ(evidence: Evidence, first: str, second: str) -> bool:
    return bool(evidence.tally(first).failures) != bool(evidence.tally(second).failures)


def claims(evidence: Evidence) -> dict[str, bool]:
    """Revisions said to fail (True) or pass. The recipe's word only suggests where to look."""
    header = evidence.recipe.header
    said = dict.fromkeys(header.affected, True) | dict.fromkeys(header.fixed, False)
    for revision in evidence.revisions():
        tally = evidence.tally(revision)
        said = {r: fails for r, fails in said.items() if not _same(r, revision)}
        if not tally.skipped:
            said[revision] = tally.failures > 0
    return said


def _same(named: str, revision: str) -> bool:
    return named == revision if is_release(revision) else revision.startswith(named)


def release_commit(repository: Repository, version: str) -> str | None:
    """The commit of a release's tag, which some branches share a name with."""
    version = version.lower().removeprefix("v")
    spellings = (version, version.replace("rc", ".rc"), f"{version}.0")
    return next(filter(None, (repository.find(f"refs/tags/v{name}") for name in spellings)), None)


def exact_commit(repository: Repository, revision: str) -> str:
    if not RELEASE.fullmatch(revision):
        return repository.resolve(revision.removeprefix("git:"))
    tag = release_commit(repository, revision)
    if tag is None:
        raise UsageError(
            f"{repository.name} has no tag for the release {revision}.",
            "fetch its tags, or give a commit",
        )
    return tag


def commit_for(repository: Repository, revision: str) -> str:
    """A commit as it is; a release as the point where it left the main branch."""
    commit = exact_commit(repository, revision)
    if RELEASE.fullmatch(revision):
        return repository.fork_point(commit, repository.main_branch())
    return commit


def tightest_pair(
    repository: Repository, said: dict[str, bool], after: str | None, before: str | None
) -> tuple[str, str] | None:
    """The newest two neighbours that disagree, among claims within the given commits."""
    placed = {}
    for revision, fails in said.items():
        with suppress(UsageError):
            commit = commit_for(repository, revision)
            if repository.is_ancestor(after or commit, commit) and (
                repository.is_ancestor(commit, before or commit)
            ):
                placed[commit] = fails
    ordered = sorted(placed, key=repository.depth)
    turns = [(a, b) for a, b in pairwise(ordered) if placed[a] != placed[b]]
    return next((pair for pair in reversed(turns) if repository.is_ancestor(*pair)), None)
