"""Where a change is tried, and in which direction: wheels first, and builds as a last resort."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tvmrepro.errors import BuildFailed, InstallError, UsageError
from tvmrepro.install import patched
from tvmrepro.install.commits import Commits, unconfined_build
from tvmrepro.install.model import Install, Needs
from tvmrepro.install.patch_sources import Change
from tvmrepro.install.patching import ChangesNothing, DoesNotFit, parent_folders
from tvmrepro.install.releases import list_releases
from tvmrepro.install.revision import How, Patch, Revision
from tvmrepro.install.spec import Spec, resolve
from tvmrepro.settings import Context
from tvmrepro.verify.base import has_base
from tvmrepro.verify.outcome import Attempt, Decision, Observations, Way
from tvmrepro.verify.trials import Trials

_TO_BUILD = "With --build-cmd CMD, it is tried on a build of its own base."
_TO_LEAVE_OUT = "With --build-cmd CMD and no --tvm, it is tried on a build of its own base."
_DECIDING = {
    "fixes": "fixed",
    "breaks": "broken",
    "does-not-fix": "still fails",
    "not-failing": "passes anyway",
}


@dataclass
class Verifier:
    change: Change
    trials: Trials
    observed: Observations
    commits: Commits
    context: Context
    needs: Needs
    _sides: dict[int, tuple[Install, Install]] = field(default_factory=dict)

    def decide(self, named: Spec | None) -> Decision:
        patch = self.change.patch("applied")
        if patch.compiled:
            self._by_building(patch, named)
        elif named:
            if commit := self.change.commit:
                tags = self.commits.repository.git.run("tag", "--contains", commit, "v[0-9]*")
                self.observed.released = bool(tags)
            self._on(named)
            if not self._is_settled():
                self._transplant(named)
        else:
            self._on_releases()
            if (decision := self._confirmed()).wants_build:
                if not self.context.settings.build_cmd:
                    return replace(decision, reason=f"{decision.reason} {_TO_BUILD}")
                self._by_building(patch, None)
        decision = self._confirmed()
        if named and decision.wants_build and decision.attempt and decision.attempt.lacks_base:
            return replace(decision, reason=f"{decision.reason} {_TO_LEAVE_OUT}")
        return decision

    def _confirmed(self) -> Decision:
        """The attempt that decides is repeated, which may leave the decision to another."""
        attempts = self.observed.attempts
        while True:
            decision = self.observed.decide()
            index = next((i for i, each in enumerate(attempts) if each is decision.attempt), -1)
            if decision.answer == "undecided" or index not in self._sides:
                return decision
            sides = self._sides.pop(index)
            deciding = [row.id for row in decision.rows if row.effect == _DECIDING[decision.answer]]
            self.trials.confirm(
                {*deciding, *(test.partition("::")[0] for test in deciding)}, *sides
            )
            before, after = map(self.trials.results, sides)
            attempts[index] = replace(attempts[index], before=before, after=after)

    def _is_settled(self) -> bool:
        return self.observed.decide().answer == "fixes" and self._confirmed().answer == "fixes"

    # ---- Wheels

    def _on_releases(self) -> None:
        observed, tried = self.observed, list[Revision]()
        for release, has_it in self._releases():
            older = [seen.passed for each in observed.without.values() for seen in each.values()]
            # Its own tests belong to its own time; a recipe may fail only on an older release.
            far_enough = older and (observed.own_tests or not all(older))
            if far_enough and not has_it:
                continue
            tried.append(release)
            self._on(release, has_it)
            # Reverting can break a script in any number of ways; an older release shows which.
            if (observed.own_tests or observed.without) and self._is_settled():
                return
            if has_it is None and any(row.effect == "broken" for row in observed.decide().rows):
                return
        for release in tried[:2]:
            if not self._is_settled():
                self._transplant(release)

    def _releases(self) -> Iterator[tuple[Revision, bool | None]]:
        """The nearest first, each with whether it has the change, where history tells."""
        finals = (each.version for each in list_releases(self.context.settings) if each.final)
        newest_first = list({tuple(v.split(".")[:2]): v for v in finals}.values())[::-1]
        has: dict[str, bool | None] = dict.fromkeys(newest_first)
        if commit := self.change.commit:
            repository = self.commits.repository
            for version in newest_first:
                if tag := repository.release_tag(version):
                    has[version] = repository.is_ancestor(commit, tag)
        if having := [version for version in newest_first if has[version]]:
            older = newest_first[newest_first.index(having[-1]) + 1 :]
            newest_first = [*older[:1], having[-1], *older[1:]]
        return ((Revision("release", version), has[version]) for version in newest_first)

    def _on(self, spec: Spec, has_it: bool | None = None) -> None:
        stock = self._install(spec)
        label, observed = stock.identity.label, self.observed
        if not self.change.alters_tvm:
            observed.without[label] = self.trials.results(stock)
            return self._attempt(label, "applied", stock, stock, on_base=True)
        ways: tuple[How, ...] = ("reverted",) if has_it else ("applied", "reverted")
        for how in ways:
            try:
                other = self._install(spec, self.change.patch(how))
            except ChangesNothing:
                has_it = has_it or how == "applied"
                continue
            except (DoesNotFit, patched.BrokenByPatch) as error:
                if how == ways[0] or has_it:
                    observed.obstacles.append(error.message)
                continue
            has_it = how == "reverted"
            sides = (other, stock) if has_it else (stock, other)
            self._attempt(label, how, *sides, on_base=has_it)
            break
        if has_it is not None:
            (observed.having if has_it else observed.without)[label] = self.trials.results(stock)

    def _transplant(self, spec: Spec) -> None:
        if self.change.commit is None or not self.change.alters_tvm:
            return
        stock, patch = self._install(spec), self.change.patch("applied")
        with suppress(InstallError):
            if base := parent_folders(patched.package_of(stock), patch, self.commits.repository):
                sides = self._install(spec, base), self._install(spec, base, patch)
                self._attempt(stock.identity.label, "transplanted", *sides)

    # ---- Builds

    def _by_building(self, patch: Patch, named: Spec | None) -> None:
        try:
            if patch.compiled:
                patched.require_builds_for(
                    [patch], named.kind if named else "commit", self.context.settings
                )
            elif self.context.settings.doubts_changes and self.change.alters_tvm:
                raise unconfined_build(f"{patch.name} can be tried only on a build of its own")
        except (UsageError, BuildFailed) as error:
            self.observed.obstacles.append(f"{error.message} To go on, {error.hint}.")
            return
        repository = self.commits.repository
        if named and named.kind == "release":
            base = repository.resolve(self._install(named).identity.commit or named.name)
        elif named:
            base = repository.resolve(named.name)
        elif self.change.commit:
            base = repository.resolve(f"{self.change.commit}^")
        else:
            pull = self.change.pull
            base = repository.resolve(pull.base) if pull else repository.main_branch()
        try:
            before, after = self._built_sides(base, patch)
            on_base = not (named and after.identity.patches)
            self._attempt(base[:10], "built", before, after, on_base=on_base)
        except InstallError as error:
            self.observed.obstacles.insert(0, error.message)

    def _built_sides(self, base: str, patch: Patch) -> tuple[Install, Install]:
        """The side that may not apply is made first, so that a conflict costs no build."""
        commits = self.commits
        if not self.change.alters_tvm:
            return commits.install(base), commits.install(base)
        try:
            after = patched.built_with_patches(commits, base, [patch])
        except ChangesNothing:
            before = patched.built_with_patches(commits, base, [self.change.patch("reverted")])
            return before, commits.install(base)
        return commits.install(base), after

    def _install(self, spec: Spec, *patches: Patch) -> Install:
        return resolve(replace(spec, patches=patches), self.context, needs=self.needs)

    def _attempt(
        self, tvm: str, way: Way, before: Install, after: Install, *, on_base: bool = False
    ) -> None:
        """`on_base` if that TVM is known to have the change's base, as one with the change has."""
        attempts = self.observed.attempts
        self._sides[len(attempts)] = before, after
        results = self.trials.results(before), self.trials.results(after)
        on_base = on_base or has_base(before, self.change, lambda: self.commits.repository)
        attempts.append(Attempt(tvm, way, *results, lacks_base=not on_base))
