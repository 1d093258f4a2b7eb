"""What is searched, and in what order: releases, the main branch, then other branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tvmrepro.bisect import bounds
from tvmrepro.bisect.bounds import End
from tvmrepro.bisect.by_patches import ByPatches
from tvmrepro.bisect.commit_search import Plan, order_ends, plan, search_commits
from tvmrepro.bisect.conclusion import TO_BUILD
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed, Direction, SearchResult, Unchanged, Undecided
from tvmrepro.bisect.releases import search_releases
from tvmrepro.errors import InstallError, UsageError
from tvmrepro.git.repository import Repository
from tvmrepro.install.releases import Release
from tvmrepro.install.revision import Revision
from tvmrepro.records.unreleased import Unreleased


@dataclass(frozen=True)
class Strategy:
    evidence: Evidence
    open_repository: Callable[[], Repository]
    """Called only when wheels cannot answer, because a clone is large."""
    list_releases: Callable[[], Sequence[Release]]
    releases_only: bool = False
    dry_run: bool = False
    by_patches: ByPatches | None = None

    def search(self, old: End | None, new: End | None) -> SearchResult | Unreleased | Plan:
        if old and old == new and old.has_wheel:
            name = old.revision.name
            raise UsageError(f"Both ends are the release {name}.", "give two different ones")
        is_ahead = old and old.has_wheel and new and not new.revision.is_release
        if old and new and is_ahead and self.by_patches and not self.dry_run:
            return self._ahead(old, new, self.by_patches)
        if any(end and not end.has_wheel for end in (old, new)):
            return self._among_commits(old, new)

        given = (end.revision if end else None for end in (old, new))
        found = search_releases(self.evidence, self.list_releases(), *given)
        if isinstance(found, Changed):
            return self._inside(found)
        if not (old or new or self.releases_only):
            said = bounds.claims(self.evidence)
            if len(set(said.values())) == 2 and not all(each.is_release for each in said):
                return self._among_commits(None, None)
        return found

    def _ahead(self, old: End, new: End, patches: ByPatches) -> SearchResult | Unreleased | Plan:
        """From a release to a commit: the later releases, then patches, and only then builds."""
        repository, evidence = self.open_repository(), self.evidence
        builds, wheel = evidence.tester.can_build(), old.revision
        tip = bounds.exact_commit(repository, new.revision)
        if doubt := bounds.why_not_ahead(repository, wheel, tip):
            if builds:
                return self._among_commits(old, new)
            raise doubt
        # The nearer a wheel is to the commits, the more of their diffs fit it.
        releases = self.list_releases()
        nearest = bounds.last_release_before(repository, releases, wheel, tip)
        if nearest and not evidence.consult(nearest).skipped:
            if evidence.consult(wheel).skipped or evidence.fails(wheel) == evidence.fails(nearest):
                wheel = nearest
            else:
                between = search_releases(evidence, releases, wheel, nearest)
                if isinstance(between, Changed):
                    return self._inside(between)
                wheel = nearest if isinstance(between, Unchanged) else wheel
        found = patches.search_ahead(repository, wheel, tip)
        if not builds:
            return found
        direction = found.direction if isinstance(found, Unreleased) else None
        built = self._at_likely(direction) or self._among_commits(old, new)
        return found if isinstance(built, Undecided) and patches.likely else built

    def _inside(self, wheels: Changed) -> SearchResult | Plan:
        """The change that two wheels show, among their commits; else why it is no tighter."""

        def no_tighter(remark: str) -> Changed:
            return replace(wheels, remark=remark)

        if self.releases_only:
            return no_tighter(
                "Without --releases-only, patches on the wheels or builds can narrow it."
            )
        builds = self.dry_run or self.evidence.tester.can_build()
        try:
            repository = self.open_repository()
        except (InstallError, UsageError) as error:
            if builds:
                raise
            return no_tighter(
                f"No commit was tried as a patch: {error.message.rstrip('.')}; {error.hint}. "
                + TO_BUILD
            )
        for release in (wheels.old, wheels.new):
            if repository.release_tag(release.name) is None:
                return no_tighter(
                    f"{repository.name} has no tag for {release.name}; fetch it, or give commits."
                )
        if patches := self.by_patches:
            (patches.rank if self.dry_run else patches.search)(repository, wheels)
        if not builds:
            return no_tighter(f"{patches.remark if patches else ''} {TO_BUILD}".strip())
        found = self._at_likely(wheels.direction) or self._among_commits(
            End(wheels.old, True), End(wheels.new, True), wheels
        )
        if isinstance(found, Undecided):
            return no_tighter(found.reason)
        if isinstance(found, Plan) or (
            isinstance(found, Changed) and found.direction == wheels.direction
        ):
            return found
        return no_tighter(
            f"Builds of {found.old.label} and {found.new.label} do not show that change: it lies "
            f"in what {wheels.old.name} carries on its own branch, or in how the wheels are built."
        )

    def _at_likely(self, direction: Direction | None) -> SearchResult | None:
        """A commit that changes only Python shares one build with its parent."""
        if not (self.by_patches and (likely := self.by_patches.likely)):
            return None
        repository, commit = self.open_repository(), likely.commit.id
        pair = (Revision("commit", name) for name in (repository.parents(commit)[0], commit))
        found = search_commits(self.evidence, repository, *pair)
        if isinstance(found, Changed) and found.direction == direction:
            return found
        if not isinstance(found, Undecided):
            self.by_patches.likely = None
        return None

    def _among_commits(
        self, old: End | None, new: End | None, wheels: Changed | None = None
    ) -> SearchResult | Plan:
        """`wheels` is the change that these two ends show as releases, if they are known to."""
        if not self.dry_run:
            self.evidence.tester.require_builds()
        repository = self.open_repository()
        tips = {bounds.exact_commit(repository, end.revision): end for end in (old, new) if end}
        first, last = (
            bounds.commit_for(repository, end.revision) if end else None for end in (old, new)
        )
        given = None
        if first == last and len(tips) == 2:  # Two releases from one branch.
            first, last = tips
        elif wheels or not (first and last):
            given = (first, last)
            first, last = self._known_bounds(first, last, wheels)
        assert first and last
        first, last = order_ends(repository, first, last)
        if self.dry_run:
            direction = wheels.direction if wheels else None
            return plan(self.evidence, repository, first, last, direction)
        found = search_commits(self.evidence, repository, first, last)
        if given:
            found = self._at_other_claims(found, (first, last), given, wheels)
        if not (isinstance(found, Unchanged) and old and new):
            return found
        # What the older release's own branch changed is not the change that the wheels show.
        return self._along_branches(found, tips, [new] if wheels else [old, new])

    def _at_other_claims(
        self,
        found: SearchResult,
        searched: tuple[Revision, Revision],
        given: tuple[Revision | None, Revision | None],
        wheels: Changed | None,
    ) -> SearchResult:
        """A stored stray, or a stored miss, may have pointed to the wrong pair."""
        tried = [searched]
        while isinstance(found, Unchanged):
            pair = self._claimed_pair(*given, wheels)
            if pair is None or pair in tried:
                break
            tried.append(pair)
            found = search_commits(self.evidence, self.open_repository(), *pair)
        return found

    def _claimed_pair(
        self, first: Revision | None, last: Revision | None, wheels: Changed | None
    ) -> tuple[Revision, Revision] | None:
        repository, said = self.open_repository(), bounds.claims(self.evidence)
        if wheels and first and last:
            fix = wheels.direction == "fix"
            said = {first: fix, last: not fix} | {r: f for r, f in said.items() if not r.is_release}
        return bounds.tightest_pair(repository, said, first, last)

    def _known_bounds(
        self, first: Revision | None, last: Revision | None, wheels: Changed | None
    ) -> tuple[Revision, Revision]:
        if pair := self._claimed_pair(first, last, wheels):
            return pair
        if first is None:
            raise UsageError(
                "No older revision is known to behave differently.", "give one with --old"
            )
        return first, last or Revision("commit", self.open_repository().main_branch())

    def _along_branches(
        self, found: Unchanged, tips: dict[Revision, End], ends: Sequence[End]
    ) -> SearchResult:
        """An end on a branch of its own carries cherry-picks, and may differ from its fork."""
        repository = self.open_repository()
        for tip, end in reversed(tips.items()):
            if end not in ends or tip in (found.old, found.new):
                continue
            if end.has_wheel:
                wheel = self.evidence.consult(end.revision)
                if not wheel.skipped and self.evidence.fails(end.revision) == found.fails:
                    continue
            fork = found.new if repository.is_ancestor(found.new.name, tip.name) else found.old
            beyond = search_commits(self.evidence, repository, *order_ends(repository, fork, tip))
            if not isinstance(beyond, Unchanged):
                return beyond
        return found
