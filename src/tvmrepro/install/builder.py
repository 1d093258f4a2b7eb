"""Making one build: a checkout and an environment for the user's command, and what it leaves."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.git.repository import Repository
from tvmrepro.git.worktree import WorkTree
from tvmrepro.install import build_command
from tvmrepro.install.build_cache import Build, BuildPlan
from tvmrepro.install.era_packages import create_environment, era_packages, package_variables
from tvmrepro.install.eras import FFI_SUBMODULE, ffi_requirement
from tvmrepro.install.model import Identity, Install
from tvmrepro.install.pythons import abi_of
from tvmrepro.install.uv import UvFailed
from tvmrepro.progress import Notice
from tvmrepro.settings import Context
from tvmrepro.store import cache, files
from tvmrepro.store.ids import new_id

_STAMP = "built-for.json"


@dataclass
class Builder:
    context: Context
    configuration: str
    rebuild_since: str
    count: int = 0
    """How many times it has run the build command."""

    def build(self, repository: Repository, plan: BuildPlan, folder: Path) -> Build:
        """Into `folder`. A failure is returned if it is the commit's own, and otherwise raised."""
        python = create_environment(folder / "env", plan.python)
        log = self.log_of(repository, plan)
        with WorkTree(repository, self.context.notify) as work:
            self.context.notify(f"Checking out {plan.label}")
            missing = work.check_out(plan.commit, self.context.settings.submodules)
            self._start_clean_if_needed(repository, plan)
            packages, ffi = self._packages(plan, work)
            variables = _variables(plan.commit, Path(python)) | package_variables(packages)
            if self.context.settings.sandbox and not self.count:
                self.context.notify(Notice("Your build command runs outside the sandbox."))
            self.count += 1
            attempt = build_command.run_build(
                self.context.settings.build_cmd or "",
                work.tree,
                variables,
                log,
                plan.label,
                self.context.notify,
                self.context.settings.build_timeout,
            )
            nonce, made = os.urandom(4).hex(), new_id()
            build = Build(nonce, attempt.seconds, attempt.error, str(log), ffi, made=made)
            if attempt.error is None:
                build_command.keep_products(work, repository.files(plan.commit), folder)
                return replace(build, patch=work.edits("*.py"))
        if missing:
            error = f"{attempt.error} (submodules that could not be fetched: {', '.join(missing)})"
            raise build_command.build_failed(plan.label, error, log, build_command.BuildObstructed)
        shutil.rmtree(folder / "env")
        return build

    def log_of(self, repository: Repository, plan: BuildPlan) -> Path:
        return repository.folder / "logs" / f"{plan.label}-{self.configuration}.log"

    def _start_clean_if_needed(self, repository: Repository, plan: BuildPlan) -> None:
        """`build/` is kept for the next commit, but not for another era or another command."""
        stamp = repository.folder / _STAMP
        purpose = files.digest(plan.era.name, self.configuration, abi_of(plan.python))
        cleaned = repository.folder / "cleaned.json"
        asked = (files.read_cached(cleaned, str) or "") < self.rebuild_since
        if asked or files.read_cached(stamp, str) != purpose:
            shutil.rmtree(repository.tree / "build", ignore_errors=True)
            files.write_json(stamp, purpose)
            files.write_json(cleaned, new_id())

    def _packages(
        self, plan: BuildPlan, work: WorkTree
    ) -> tuple[list[cache.Held[bool]], str | None]:
        """The era's packages, and the tvm-ffi wheel among them if there is one."""
        held = era_packages(plan, None, self.context)
        if ffi := ffi_requirement(work.submodule_tags(FFI_SUBMODULE)):
            try:
                return era_packages(plan, ffi, self.context), ffi
            except UvFailed as error:
                if not error.unsatisfiable:
                    raise
        if plan.era.name == "tvm-ffi":
            own = FFI_SUBMODULE if (work.tree / FFI_SUBMODULE).exists() else "ffi"
            self.context.notify(
                Notice(
                    f"No tvm-ffi wheel matches {plan.label}. Unless the build command installs "
                    f"./{own} for $TVMREPRO_PYTHON, TVM will not import after this build."
                )
            )
        return held, None


def start_clean(repository: Repository) -> None:
    """The next build gets an empty `build/`."""
    (repository.folder / _STAMP).unlink(missing_ok=True)


def _variables(commit: str, python: Path) -> dict[str, str]:
    variables = Install(str(python), Identity("commit", commit)).environment()
    return variables | {
        "TVMREPRO_COMMIT": commit,
        "TVMREPRO_PYTHON": str(python),
        # TVM's build compiles its Cython module with the first Python that it finds, and CMake
        # looks in the active environment before it looks on the path.
        "PATH": os.pathsep.join([str(python.parent), variables.get("PATH", os.defpath)]),
        "VIRTUAL_ENV": str(python.parents[1]),
    }
