"""Any commit as an install: its own Python files over a build that its neighbours may share."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from tvmrepro.errors import BuildFailed, InstallError, UsageError
from tvmrepro.git.model import File
from tvmrepro.git.origin import Origin
from tvmrepro.git.repository import Repository
from tvmrepro.git.worktree import WorkTree
from tvmrepro.install import building
from tvmrepro.install.eras import FFI_SUBMODULE, Era, era_of, ffi_requirement
from tvmrepro.install.existing import check_own_libraries, tree_variables
from tvmrepro.install.model import BuildSettings, Facts, Identity, Install
from tvmrepro.install.probe import ProbeFailed, probe
from tvmrepro.install.pythons import abi_of, find_python, python_among
from tvmrepro.install.sources import fingerprint
from tvmrepro.install.uv import Uv, UvFailed
from tvmrepro.progress import Notify, silent
from tvmrepro.settings import Settings
from tvmrepro.store import cache, files
from tvmrepro.store.ids import new_id
from tvmrepro.units import parse_size

# An era's packages are shared between builds. Found through a .pth file, they come after
# whatever the build command installs into the build's own environment.
_PACKAGES = "TVMREPRO_PACKAGES"
_PTH = f"import os, sys; sys.path += filter(None, os.getenv('{_PACKAGES}', '').split(os.pathsep))\n"


@dataclass(frozen=True)
class _Build:
    nonce: str
    """Tells a rebuilt library from the one that it replaced."""
    seconds: float
    error: str | None = None
    log: str = ""
    ffi: str | None = None
    patch: str = ""
    """What the command changed in Python files."""
    made: str = ""
    """A run id, so that it sorts among the runs."""


@dataclass(frozen=True)
class _BuildPlan:
    commit: str
    sources: list[File]
    era: Era
    python: str
    folder: Path

    @property
    def label(self) -> str:
        return self.commit[:10]


def missing_build_command() -> UsageError:
    return UsageError(
        "A commit has to be compiled, and there is no build command.",
        "pass --build-cmd CMD (or set build-cmd): it runs in a checkout and leaves TVM's libraries "
        "in build/; see docs/commits.md. Without one you can still use releases "
        "(--tvm 0.26.0, bisect --releases-only), a built checkout, and bisect --dry-run",
    )


class Commits:
    def __init__(
        self, settings: Settings, notify: Notify = silent, *, rebuild_since: str = ""
    ) -> None:
        """Builds that are older than the run id `rebuild_since` are made again."""
        self._rebuild_since = rebuild_since
        self._settings = settings
        self._notify = notify
        self._abis: set[str] = set()
        self._failed: dict[Path, BuildFailed] = {}
        """Failures that may be mended by the next call, and so are not stored."""
        self.builds = 0
        """How many times this object has run the build command."""
        self.configuration = files.digest(
            settings.build_cmd, settings.build_key, settings.submodules
        )[:10]
        """Starts the `key` of every install that was built this way."""

    @cached_property
    def repository(self) -> Repository:
        self._settings.require_trust("repo")
        return Repository(self._settings.repo, self._notify)

    def require_command(self) -> str:
        self._settings.require_trust("build-cmd", "python")
        if not self._settings.build_cmd:
            raise missing_build_command()
        return self._settings.build_cmd

    def known_builds(self, *near: str) -> dict[int, tuple[float, bool]]:
        """For each fingerprint that needs no build: the seconds it took, and whether it worked.

        Given commits, only builds for a Python that they or others of this search use count.
        """
        for commit in () if self._abis else near:
            self._plan(commit)
        known = {int(folder.name.split("-")[1], 16): (0.0, False) for folder in self._failed}
        places = cache.folder("builds", "").glob(f"{self.configuration}-*")
        for folder in set(map(cache.first_place, places)):
            _, sources, abi = folder.name.split("-")
            if (not near or abi in self._abis) and (build := self._usable(folder)):
                known[int(sources, 16)] = (build.seconds, build.error is None)
        return known

    def stands_behind(self, tvm: Identity, python: str | None, run_id: str) -> bool:
        """Whether a stored run of a commit used the build that it would get now."""
        if not tvm.key.startswith(self.configuration) or run_id < self._rebuild_since:
            return False
        place = Path(python or "").parent.parent.parent
        folder = cache.first_place(place)
        chosen = self._chosen_python
        if chosen and not folder.name.endswith(_abi_mark(chosen)):
            return False
        builds = cache.finished(folder, _Build)
        return all(now == place and build.made < run_id for now, build in builds)

    @cached_property
    def _chosen_python(self) -> str | None:
        return find_python(self._settings.python) if self._settings.python else None

    def is_built(self, commit: str) -> bool:
        """Whether `install` would answer without running the build command."""
        folder = self._plan(commit).folder
        return folder in self._failed or self._usable(folder) is not None

    def _usable(self, folder: Path) -> _Build | None:
        build = cache.peek(folder, _Build)
        return build if build and build.made >= self._rebuild_since else None

    def cached_install(self, commit: str) -> Install | None:
        """The install, if it can be had without a build or a download of the repository."""
        if not self._settings.build_cmd or not Origin.named(self._settings.repo).clone:
            return None
        found = self.repository.find(commit)
        return self.install(found) if found and self.is_built(found) else None

    def install(self, commit: str) -> Install:
        """Raises `BuildFailed` when this commit cannot be tested."""
        self.require_command()
        plan = self._plan(commit)
        if plan.folder in self._failed:
            raise self._failed[plan.folder]
        before = self.builds
        try:
            build = cache.obtain(
                plan.folder,
                plan.label,
                _Build,
                partial(self._build, plan),
                lambda _, made: made.made >= self._rebuild_since,
            )
        except BuildFailed as error:
            self._failed[plan.folder] = BuildFailed(error.message, error.hint)
            raise
        if build.value.error is not None:
            raise building.build_failed(plan.label, build.value.error, Path(build.value.log))
        install = self._assemble(plan, build)
        if self.builds > before:
            limit = parse_size(self._settings.build_cache)
            cache.prune_cache(max_size=limit, kinds=("builds", "checkouts"))
        return install

    def _plan(self, commit: str) -> _BuildPlan:
        sources = self.repository.files(commit)
        era = era_of(
            {file.path for file in sources}, lambda path: self.repository.read(commit, path)
        )
        python = self._chosen_python or (
            python_among(list(era.pythons)) if era.pythons else sys.executable
        )
        self._abis.add(_abi_mark(python))
        name = f"{self.configuration}-{fingerprint(sources):024x}-{_abi_mark(python)}"
        return _BuildPlan(commit, sources, era, python, cache.folder("builds", name))

    def _build(self, plan: _BuildPlan, folder: Path) -> _Build:
        python = Uv().create_environment(folder / "env", plan.python)
        (next(folder.glob("env/lib/*/site-packages")) / "tvmrepro.pth").write_text(_PTH)
        log = self.repository.folder / "logs" / f"{plan.label}-{self.configuration}.log"
        with WorkTree(self.repository, self._notify) as work:
            self._notify(f"Checking out {plan.label}")
            missing = work.check_out(plan.commit, self._settings.submodules)
            self._start_clean_if_needed(plan)
            ffi = ffi_requirement(work.submodule_tags(FFI_SUBMODULE))
            packages, ffi = self._packages_with_ffi(plan, ffi)
            variables = Install(python, Identity("commit", plan.commit)).environment() | {
                "TVMREPRO_COMMIT": plan.commit,
                "TVMREPRO_PYTHON": python,
                _PACKAGES: os.pathsep.join(str(held.folder / "site") for held in packages),
            }
            self.builds += 1
            attempt = building.run_build(
                self.require_command(), work.tree, variables, log, plan.label, self._notify
            )
            nonce, made = os.urandom(4).hex(), new_id()
            build = _Build(nonce, attempt.seconds, attempt.error, str(log), ffi, made=made)
            if attempt.error is None:
                building.keep_products(work, plan.sources, folder)
                return replace(build, patch=work.edits("*.py"))
        if missing:
            error = f"{attempt.error} (submodules that could not be fetched: {', '.join(missing)})"
            raise building.build_failed(plan.label, error, log)
        shutil.rmtree(folder / "env")
        return build

    def _start_clean_if_needed(self, plan: _BuildPlan) -> None:
        """`build/` is kept for the next commit, but not for another era or another command."""
        stamp = self.repository.folder / "built-for.json"
        purpose = files.digest(plan.era.name, self.configuration, abi_of(plan.python))
        cleaned = self.repository.folder / "cleaned.json"
        asked = (files.read_cached(cleaned, str) or "") < self._rebuild_since
        if asked or files.read_cached(stamp, str) != purpose:
            shutil.rmtree(self.repository.tree / "build", ignore_errors=True)
            files.write_json(stamp, purpose)
            files.write_json(cleaned, new_id())

    def _packages_with_ffi(
        self, plan: _BuildPlan, ffi: str | None
    ) -> tuple[list[cache.Held[bool]], str | None]:
        """The packages, and `ffi` unless the index turns out not to have it."""
        try:
            return self._packages(plan, ffi), ffi
        except UvFailed as error:
            if not (ffi and error.unsatisfiable):
                raise
        return self._packages(plan, None), None

    def _packages(self, plan: _BuildPlan, ffi: str | None) -> list[cache.Held[bool]]:
        def obtain(label: str, requirements: tuple[str, ...], *flags: str) -> cache.Held[bool]:
            def make(folder: Path) -> bool:
                self._notify(f"Installing {label}")
                target = ("--target", str(folder / "site"))
                Uv(self._settings).install(plan.python, requirements, *target, *flags)
                return True

            name = files.digest(requirements, abi_of(plan.python))
            return cache.obtain(cache.folder("packages", name), label, bool, make)

        try:
            held = [obtain(f"packages for TVM's {plan.era.name} era", plan.era.requirements)]
        except InstallError:
            if plan.era.pythons:
                raise
            held = []  # A tree of no known era may need nothing at all.
        return [*held, obtain(ffi, (ffi,), "--no-deps")] if ffi else held

    def _assemble(self, plan: _BuildPlan, build: cache.Held[_Build]) -> Install:
        packages = self._packages(plan, build.value.ffi)
        name = files.digest(plan.commit, build.value.nonce, plan.era.requirements)
        identity = Identity(
            "commit",
            plan.commit,
            f"{self.configuration}-{name}",
            commit=plan.commit,
            built_with=BuildSettings(
                str(self.repository.local or self.repository.name),
                self._settings.build_cmd,
                self._settings.build_key,
                self._settings.python and plan.python,
                self._settings.submodules,
            ),
        )

        def install(tree: Path) -> Install:
            variables = tree_variables(tree)
            # The libraries' own search path leads back to the work tree, which has moved on.
            search = [variables["TVM_LIBRARY_PATH"], os.environ.get("LD_LIBRARY_PATH")]
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, search))
            variables[_PACKAGES] = os.pathsep.join(str(held.folder / "site") for held in packages)
            return Install(str(build.folder / "env/bin/python"), identity, variables)

        def make(folder: Path) -> Facts:
            tree = folder / "tree"
            self._notify(f"Preparing {plan.label}")
            tree.mkdir()
            if (build.folder / "extras").is_dir():
                shutil.copytree(build.folder / "extras", tree, dirs_exist_ok=True)
            self.repository.export(plan.commit, tree, build.value.patch)
            shutil.rmtree(tree / "build", ignore_errors=True)
            (tree / "build").symlink_to(build.folder / "build")
            try:
                facts = probe(install(tree))
                check_own_libraries(facts, tree, tree / "build")
            except ProbeFailed as error:
                raise _does_not_import(plan, build.value, error) from error
            return facts

        checkout = cache.obtain(cache.folder("checkouts", name), plan.label, Facts, make)
        holds = (checkout.lock, build.lock, *(held.lock for held in packages))
        return replace(install(checkout.folder / "tree"), holds=holds).with_facts(
            checkout.value, version=checkout.value.version
        )


def _abi_mark(python: str) -> str:
    return files.digest(abi_of(python))[:6]


def _does_not_import(plan: _BuildPlan, build: _Build, error: ProbeFailed) -> BuildFailed:
    if plan.era.name == "tvm-ffi" and build.ffi is None:
        hint = (
            "no tvm-ffi wheel matches this commit, so the build command must install the "
            "checkout's own tvm-ffi for $TVMREPRO_PYTHON"
        )
    else:
        hint = f"the command must leave the libraries in build/ or build/lib/; see {build.log}"
    return BuildFailed(error.message.replace(plan.commit, plan.label), hint)
