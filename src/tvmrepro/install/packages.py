"""A recipe's own packages, in a folder that is laid over the install and never put into it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tvmrepro.errors import InstallError, UsageError
from tvmrepro.install.model import SUPPLIED, Install
from tvmrepro.recipe.subject import Subject
from tvmrepro.settings import Context
from tvmrepro.store import cache, files

_ARCHIVE = re.compile(r"\.(whl|zip|tar|t[bgx]z|tbz2|tlz|gz|bz2|xz|lz|lzma|zst)$", re.IGNORECASE)


def with_packages(
    install: Install, subject: Subject, context: Context, *, gpu: bool = False
) -> Install:
    """Unless it is for a `gpu`, torch comes without CUDA wherever such a build can be had."""
    wanted = own_requirements(subject)
    if context.settings.sandbox:
        from tvmrepro.install.confinement import confined

        _require_named(wanted)
        install = confined(install, context.settings)
    return _lay_over(install, wanted, context, gpu)


def _require_named(wanted: list[Requirement]) -> None:
    """uv is not confined, and would fetch or build whatever an address or a path leads to."""
    for each in wanted:
        if each.url or _ARCHIVE.search(each.name) or not str(each).isprintable():
            raise InstallError(
                f"A confined script gets only wheels from the package index, and {each.name} is "
                "given as a file or an address.",
                "name a version on the index; or read it, then pass --no-sandbox",
            )


def lay_over(install: Install, requirements: Sequence[str], context: Context) -> Install:
    return _lay_over(install, list(map(Requirement, requirements)), context, gpu=True)


def _lay_over(install: Install, wanted: list[Requirement], context: Context, gpu: bool) -> Install:
    facts = install.identity.facts
    if all(_satisfied(requirement, facts.packages) for requirement in wanted):
        return install
    lines = sorted(set(map(str, wanted)))
    # Keep the versions that TVM was installed with, unless the recipe asks for others.
    free = {canonicalize_name(r.name) for r in wanted if not _satisfied(r, facts.packages)}
    free.update(map(canonicalize_name, SUPPLIED))
    pins = sorted(f"{name}=={each}" for name, each in facts.packages.items() if name not in free)

    bounds = install.constraints()

    def make(folder: Path) -> dict[str, str]:
        from tvmrepro.install.resolution import install_into

        install_into(folder, install.python, wanted, pins, bounds, context, gpu=gpu)
        parts = (path.stem.split("-") for path in folder.glob("site/*.dist-info"))
        return {canonicalize_name(name): version for name, version in parts}

    name = files.digest(lines, pins, facts.python, gpu, *bounds)
    held = cache.obtain(cache.folder("packages", name), ", ".join(lines), dict[str, str], make)
    paths = [install.environment().get("PYTHONPATH"), str(held.folder / "site")]
    return replace(
        install.with_facts(replace(facts, packages=facts.packages | held.value)),
        variables=install.variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        holds=(*install.holds, held.lock),
    )


def own_requirements(subject: Subject) -> list[Requirement]:
    """Its packages, without those that `--tvm` supplies."""
    try:
        parsed = [Requirement(line) for line in subject.requirements]
    except InvalidRequirement as error:
        raise UsageError(
            f"{subject.recipe.path or subject.recipe.name} has a broken dependency: {error}",
            'write each as pip would take it, such as "scipy>=1.10"',
        ) from error
    return [each for each in parsed if canonicalize_name(each.name) not in SUPPLIED]


def _satisfied(requirement: Requirement, packages: dict[str, str]) -> bool:
    version = packages.get(canonicalize_name(requirement.name))
    plain = not requirement.extras and not requirement.url
    return plain and version is not None and requirement.specifier.contains(version, True)
