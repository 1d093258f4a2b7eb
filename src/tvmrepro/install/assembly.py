"""A commit's own files, laid over a build that its neighbours may share."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tvmrepro.errors import BuildFailed
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_cache import Build, BuildPlan
from tvmrepro.install.era_packages import era_packages, package_variables
from tvmrepro.install.existing import check_own_libraries, tree_variables
from tvmrepro.install.model import Facts, Identity, Install
from tvmrepro.install.probe import ProbeFailed, probe
from tvmrepro.settings import Context
from tvmrepro.store import cache, files


def assemble(
    plan: BuildPlan,
    build: cache.Held[Build],
    identity: Identity,
    repository: Callable[[], Repository],
    context: Context,
) -> Install:
    """`identity` gets its facts, and the end of its key. A second time, no git is needed."""
    packages = era_packages(plan, build.value.ffi, context)
    name = files.digest(plan.commit, build.value.nonce, plan.era.requirements)
    identity = replace(identity, key=f"{identity.key}-{name}")

    def install(tree: Path) -> Install:
        variables = tree_variables(tree) | package_variables(packages)
        others = {str(p.parent) for p in build.folder.glob("build/3rdparty/**/*") if p.is_file()}
        # The libraries' own search path leads back to the work tree, which has moved on.
        search = [variables["TVM_LIBRARY_PATH"], *sorted(others), os.environ.get("LD_LIBRARY_PATH")]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, search))
        python = str(build.folder / "env/bin/python")
        return Install(python, identity, variables, bounds=plan.era.bounds)

    def make(folder: Path) -> Facts:
        tree = folder / "tree"
        context.notify(f"Preparing {plan.label}")
        tree.mkdir()
        if (build.folder / "extras").is_dir():
            shutil.copytree(build.folder / "extras", tree, dirs_exist_ok=True)
        repository().export(plan.commit, tree, build.value.patch)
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


def _does_not_import(plan: BuildPlan, build: Build, error: ProbeFailed) -> BuildFailed:
    if plan.era.name == "tvm-ffi" and build.ffi is None:
        hint = (
            "no tvm-ffi wheel matches this commit, so the build command must install the "
            "checkout's own tvm-ffi for $TVMREPRO_PYTHON"
        )
    else:
        hint = f"the command must leave the libraries in build/ or build/lib/; see {build.log}"
    return BuildFailed(error.message.replace(plan.commit, plan.label), hint)
