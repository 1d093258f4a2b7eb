"""Where a search starts: what the user named, stored verdicts and the recipe's own list."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.errors import InstallError, UsageError
from tvmrepro.git.repository import Repository
from tvmrepro.install.releases import Release, find_release
from tvmrepro.install.revision import Revision
from tvmrepro.install.spec import parse_spec
from tvmrepro.records.standing import version_order
from tvmrepro.settings import RELEASE, Settings


@dataclass(frozen=True)
class End:
    """What `--old` or `--new` names."""

    revision: Revision
    has_wheel: bool = False
    """Older releases exist only as tags."""


def parse_revision(text: str) -> Revision:
    """As a user types one: a version, or else any git name."""
    if RELEASE.fullmatch(text):
        return Revision("release", text)
    return Revision("commit", text.removeprefix("git:"))


def find_end(text: str, settings: Settings, *, releases_only: bool) -> End:
    named = parse_revision(text)
    if text.endswith(".whl"):
        raise UsageError(
            f"{text} is a wheel file, which has no place in TVM's history.",
            "give the release or the commit that it was made from, and your changes as --patch",
        )
    if not named.is_release:
        if releases_only:
            raise UsageError(
                f"--releases-only takes versions, and {text} is not one.",
                "give a release such as 0.26.0, or leave the flag out",
            )
        return End(named)
    try:
        version = find_release(parse_spec(text).name, settings).version
        return End(Revision("release", version), has_wheel=True)
    except UsageError:
        if releases_only:
            raise
    except InstallError:
        # The index cannot be reached, and a repository's tag will do as well.
        if releases_only or not (settings.repo or settings.build_cmd):
            raise
    return End(named)


def claims(evidence: Evidence) -> dict[Revision, bool]:
    """Revisions said to fail (True) or pass. The recipe's word only suggests where to look."""
    header = evidence.recipe.header
    listed = dict.fromkeys(header.affected, True) | dict.fromkeys(header.fixed, False)
    said = {parse_revision(text): fails for text, fails in listed.items()}
    for revision in (each for each in evidence.revisions() if not each.patches):
        said = {r: fails for r, fails in said.items() if not _names(r, revision)}
        if not evidence.tally(revision).skipped:
            said[revision] = evidence.fails(revision)
    return said


def _names(named: Revision, revision: Revision) -> bool:
    if named.is_release or revision.is_release:
        return named == revision
    return revision.name.startswith(named.name)


def exact_commit(repository: Repository, revision: Revision) -> Revision:
    if not revision.is_release:
        return Revision("commit", repository.resolve(revision.name))
    tag = repository.release_tag(revision.name)
    if tag is None:
        raise UsageError(
            f"{repository.name} has no tag for the release {revision.name}.",
            "fetch its tags, or give a commit",
        )
    return Revision("commit", tag)


def commit_for(repository: Repository, revision: Revision) -> Revision:
    """A commit as it is; a release as the point where it left the main branch."""
    commit = exact_commit(repository, revision)
    if revision.is_release:
        return Revision("commit", repository.fork_point(commit.name, repository.main_branch()))
    return commit


def why_not_ahead(repository: Repository, release: Revision, tip: Revision) -> UsageError | None:
    """None if `tip` has commits that the release lacks."""
    tag = repository.release_tag(release.name)
    if tag is None:
        return UsageError(
            f"{repository.name} has no tag for the release {release.name}, so {tip.label} may "
            "be older than that release.",
            "fetch its commits and tags: git fetch --tags",
        )
    if repository.is_ancestor(tip.name, tag):
        return UsageError(
            f"{tip.label} has no commit that the release {release.name} lacks.",
            f"fetch newer commits into {repository.name}",
        )
    return None


def last_release_before(
    repository: Repository, releases: Sequence[Release], after: Revision, tip: Revision
) -> Revision | None:
    for release in reversed(releases):
        revision = Revision("release", release.version)
        if version_order(release.version) <= version_order(after.name):
            break
        is_behind = release.final and not why_not_ahead(repository, revision, tip)
        if is_behind and repository.is_ancestor(commit_for(repository, revision).name, tip.name):
            return revision
    return None


def tightest_pair(
    repository: Repository,
    said: dict[Revision, bool],
    after: Revision | None,
    before: Revision | None,
) -> tuple[Revision, Revision] | None:
    """The newest two neighbours that disagree, among claims within the given commits."""

    def in_order(older: Revision, newer: Revision) -> bool:
        return repository.is_ancestor(older.name, newer.name)

    placed = {}
    for revision, fails in said.items():
        with suppress(UsageError):
            commit = commit_for(repository, revision)
            if in_order(after or commit, commit) and in_order(commit, before or commit):
                placed[commit] = fails
    ordered = sorted(placed, key=lambda commit: repository.depth(commit.name))
    turns = [(a, b) for a, b in pairwise(ordered) if placed[a] != placed[b]]
    return next((pair for pair in reversed(turns) if in_order(*pair)), None)
