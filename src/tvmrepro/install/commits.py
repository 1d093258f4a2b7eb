"""Any commit as an install: from a cached build, a release's wheel, or a new build."""

from __future__ import annotations

import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tvmrepro.errors import BuildFailed, InstallError, UsageError
from tvmrepro.git.origin import Origin
from tvmrepro.git.repository import Repository
from tvmrepro.install.assembly import assemble
from tvmrepro.install.build_cache import Build, BuildCache, BuildPlan
from tvmrepro.install.build_command import HalfWritten, build_failed
from tvmrepro.install.build_control import BuildControl
from tvmrepro.install.build_guide import missing_build_command
from tvmrepro.install.builder import Builder, start_clean
from tvmrepro.install.model import (
    NO_NEEDS,
    BuildSettings,
    Identity,
    Install,
    Needs,
    UnsuitablePython,
)
from tvmrepro.install.pythons import abi_of, find_python, python_for
from tvmrepro.install.release_commits import ReleasedCommits
from tvmrepro.install.trees import TreeSummary, read_tree, remembered_tree
from tvmrepro.progress import Notice
from tvmrepro.settings import Context
from tvmrepro.store import cache, files
from tvmrepro.store.ids import new_id
from tvmrepro.units import parse_size


class Commits:
    def __init__(
        self,
        context: Context,
        *,
        rebuild_since: str = "",
        needs: Needs = NO_NEEDS,
        searching: bool = False,
    ) -> None:
        """Builds that are older than the run id `rebuild_since` are made again.

        While `searching`, a failed build is held against its commit only after a control.
        """
        self._searching = searching
        self.rebuild_since = rebuild_since
        self._context, self._settings = context, context.settings
        self._needs = needs
        self._abis: set[str] = set()
        self._pythons: dict[tuple[str, ...], str] = {}
        self._unfetched: set[str] = set()
        """Commits that were found without a look at the private clone."""
        self._failed: dict[Path, BuildFailed] = {}
        """This call's failures, stored or not. The next call may find their cause mended."""
        self.configuration = files.digest(
            self._settings.build_cmd, self._settings.build_key, self._settings.submodules
        )[:10]
        """Starts the `key` of every install that was built this way."""
        self._cache = BuildCache(self.configuration, self._tree_if_present)
        self._builder = Builder(context, self.configuration, rebuild_since)

    @property
    def builds(self) -> int:
        """How many times this object has run the build command."""
        return self._builder.count

    @cached_property
    def _origin(self) -> Origin:
        self._settings.require_trust("repo")
        return Origin.named(self._settings.repo)

    @cached_property
    def repository(self) -> Repository:
        return Repository(self._origin.address, self._context.notify)

    @cached_property
    def _control(self) -> BuildControl:
        name = files.digest(self._origin.address, self.configuration)
        return BuildControl(name, self._build_again)

    def require_command(self, revision: str = "HEAD") -> str:
        self._settings.require_trust("build-cmd", "python")
        if not self._settings.build_cmd:
            raise missing_build_command(self._origin, revision)
        return self._settings.build_cmd

    # ---- Installs

    def install_named(self, revision: str) -> Install:
        """`--tvm REVISION`. Nothing is cloned unless a build, or a commit's files, need it."""
        self._settings.require_trust("build-cmd", "python")
        commit = self._look(revision)
        may_have_built = self._settings.build_cmd and self._origin.clone and not self._origin.local
        if commit is None and not may_have_built:
            if wheel := self._wheel(revision):
                return self._announced(wheel)
            self.require_command(revision)
        return self.install(commit or self.repository.resolve(revision))

    def install(self, commit: str) -> Install:
        """Raises `BuildFailed` when this commit cannot be tested."""
        if wheel := self.wheel_for(commit):
            return self._announced(wheel)
        self.require_command(commit)
        return (self._controlled if self._searching else self._built)(self._plan(commit))

    def cached_install(self, commit: str) -> Install | None:
        """The install, if an earlier build gives it with no download of the repository."""
        try:
            if not self._settings.build_cmd or not Origin.named(self._settings.repo).clone:
                return None
        except UsageError:
            return None  # The repository has gone.
        found = self._look(commit)
        plan = self._plan(found) if found else None
        return self._built(plan) if plan and self._usable(plan.folder) else None

    def wheel_for(self, commit: str) -> Install | None:
        """The release that `install` gives for this commit, unless the user has built it."""
        if self._settings.build_cmd and any(self._cache.folders()):
            build = self._usable(self._plan(commit).folder)
            if build and build.error is None:
                return None
        return self._wheel(commit)

    def _wheel(self, revision: str) -> Install | None:
        if not self._settings.build_cmd:
            return self._released.wheel_of(revision)
        if self.rebuild_since or not self._needs.met_by_wheels:
            return None
        try:
            return self._released.wheel_of(revision)
        except InstallError:
            return None

    @cached_property
    def _released(self) -> ReleasedCommits:
        return ReleasedCommits(self._origin, self._context, self._needs)

    def _announced(self, wheel: Install) -> Install:
        tvm = wheel.identity
        text = f"{(tvm.commit or '')[:10]} is the release {tvm.version}, so its wheel is used"
        choice = "; --rebuild compiles it" if self._settings.build_cmd else ""
        self._context.notify(Notice(f"{text}{choice}."))
        return wheel

    def _controlled(self, plan: BuildPlan) -> Install:
        before = self.builds
        try:
            install = self._built_whole(plan)
        except BuildFailed as error:
            if self.builds > before:
                self._control.failed(plan, error, self._builder.log_of(self.repository, plan))
            raise
        self._control.worked(plan, just_now=self.builds > before)
        return install

    def _built_whole(self, plan: BuildPlan) -> Install:
        try:
            return self._built(plan)
        except HalfWritten:  # By a build that a search stopped.
            start_clean(self.repository)
            del self._failed[plan.folder]
            return self._built(plan)

    def _build_again(self, commit: str) -> BuildFailed | bool:
        """Beside its stored build, which stays. False if the command could not be run on it."""
        before, spare = self.builds, cache.folder("builds", f"control-{new_id()}")
        self._context.notify(f"Checking that the build command still builds {commit[:10]}")
        try:
            self._built_whole(replace(self._plan(self.repository.resolve(commit)), folder=spare))
        except BuildFailed as error:
            return self.builds > before and error
        except (UsageError, UnsuitablePython):
            return False
        finally:
            self._failed.pop(spare, None)
            shutil.rmtree(spare, ignore_errors=True)
        return True

    def _built(self, plan: BuildPlan) -> Install:
        self.require_command(plan.commit)
        if plan.folder in self._failed:
            raise self._failed[plan.folder]
        before, settings = self.builds, self._settings
        try:
            build = cache.obtain(
                plan.folder,
                plan.label,
                Build,
                lambda folder: self._builder.build(self._vouching_for(plan.commit), plan, folder),
                lambda _, made: self._stands(plan.folder, made),
            )
            if build.value.error is not None:
                raise build_failed(plan.label, build.value.error, Path(build.value.log))
        except BuildFailed as error:
            self._failed[plan.folder] = BuildFailed(error.message, error.hint)
            raise
        python = plan.python if settings.python or self._needs.python else None
        built_with = BuildSettings(
            str(self._origin.local or self._origin.name),
            settings.build_cmd,
            settings.build_key,
            python,
            settings.submodules,
        )
        identity = Identity(
            "commit", plan.commit, self.configuration, commit=plan.commit, built_with=built_with
        )
        install = assemble(
            plan, build, identity, lambda: self._vouching_for(plan.commit), self._context
        )
        if self.builds > before:
            limit = parse_size(settings.build_cache)
            cache.prune_cache(max_size=limit, kinds=("builds", "checkouts"))
        return install

    # ---- What needs no build

    def is_built(self, commit: str) -> bool:
        """Whether `install` would answer without running the build command."""
        folder = self._plan(commit).folder
        return folder in self._failed or bool(self._usable(folder) or self._wheel(commit))

    def known_builds(self, *near: str) -> dict[int, tuple[float, bool]]:
        """For each fingerprint that needs no build: the seconds it took, and whether it worked.

        Given commits, only builds for a Python that they or others of this search use count.
        """
        for commit in () if self._abis else near:
            self._plan(commit)
        found = {self._cache.serves(folder): (0.0, False) for folder in self._failed}
        for folder, abi in self._cache.folders():
            if (not near or abi in self._abis) and (build := self._usable(folder)):
                found[self._cache.serves(folder)] = (build.seconds, build.error is None)
        return {int(sources, 16): known for sources, known in found.items() if sources}

    def built_alike(self, tvm: Identity, run_id: str) -> bool:
        """All that can be told of a run whose build is on another machine."""
        return tvm.key.startswith(self.configuration) and run_id >= self.rebuild_since

    def stands_behind(self, tvm: Identity, python: str | None, run_id: str) -> bool:
        """Whether a stored run of a commit used the build that it would get now."""
        if not self.built_alike(tvm, run_id):
            return False
        place = Path(python or "").parent.parent.parent
        folder = cache.first_place(place)
        chosen = self._chosen_python
        if chosen and not folder.name.endswith(_abi_mark(chosen)):
            return False
        for now, build in cache.finished(folder, Build):
            if now != place or build.made >= run_id:
                return False
            tree = self._tree_if_present(tvm.commit or tvm.spec)
            return tree is None or tree.fingerprint == self._cache.serves(folder)
        return True

    def _usable(self, folder: Path) -> Build | None:
        build = cache.peek(folder, Build)
        return build if build and self._stands(folder, build) else None

    def _stands(self, folder: Path, build: Build) -> bool:
        doubted = self._searching and build.error is not None and not self._control.blames(folder)
        return build.made >= self.rebuild_since and not doubted

    # ---- Plans

    def _plan(self, commit: str) -> BuildPlan:
        tree = remembered_tree(commit) or read_tree(self._holding(commit), commit)
        versions = tree.era.pythons
        if versions not in self._pythons:
            self._pythons[versions] = python_for(
                versions, self._needs.python, self._chosen_python, f"TVM at {commit[:10]}"
            )
        python = self._pythons[versions]
        self._abis.add(abi := _abi_mark(python))
        return BuildPlan(commit, tree, python, self._cache.folder_for(tree, abi))

    @cached_property
    def _chosen_python(self) -> str | None:
        self._settings.require_trust("python")
        return find_python(self._settings.python) if self._settings.python else None

    def _look(self, revision: str) -> str | None:
        commit = self._origin.look(revision)
        self._unfetched.update(filter(None, [commit]))
        return commit

    def _holding(self, commit: str) -> Repository:
        """The private clone, with this commit in it."""
        if commit in self._unfetched:
            self.repository.resolve(commit)
            self._unfetched.remove(commit)
        return self.repository

    def _vouching_for(self, commit: str) -> Repository:
        """A report can name any commit, and GitHub serves a fork's by id as if it were its own."""
        repository = self._holding(commit)
        if self._settings.doubts_changes and not repository.is_on_a_branch(commit):
            raise unconfined_build(f"{commit[:10]} is on no branch or tag of {repository.name}")
        return repository

    def _tree_if_present(self, name: str) -> TreeSummary | None:
        if known := remembered_tree(name):
            return known
        commit = self._look(name)
        return read_tree(self._holding(commit), name) if commit else None


def unconfined_build(cause: str) -> BuildFailed:
    return BuildFailed(
        f"{cause}, and a build would run that code with your rights, outside the sandbox.",
        "read the change, then pass --no-sandbox",
    )


def _abi_mark(python: str) -> str:
    return files.digest(abi_of(python))[:6]
