"""An era's packages, installed once and shared by all of its builds."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from tvmrepro.errors import InstallError
from tvmrepro.install.build_cache import BuildPlan
from tvmrepro.install.pythons import abi_of
from tvmrepro.install.uv import Uv
from tvmrepro.settings import Context
from tvmrepro.store import cache, files

# Found through a .pth file, they come after whatever the build command installs into the build's
# own environment.
_PACKAGES = "TVMREPRO_PACKAGES"
_PTH = f"import os, sys; sys.path += filter(None, os.getenv('{_PACKAGES}', '').split(os.pathsep))\n"
_PIP = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'


def create_environment(folder: Path, base: str) -> str:
    """One that sees the packages which `package_variables` names. Returns its interpreter."""
    python = Uv().create_environment(folder, base)
    (next(folder.glob("lib/*/site-packages")) / "tvmrepro.pth").write_text(_PTH)
    for name in ("pip", "pip3"):
        # Without it, a command's `pip install` would change the next environment on the path.
        (folder / "bin" / name).write_text(_PIP)
        (folder / "bin" / name).chmod(0o755)
    return python


def package_variables(packages: Iterable[cache.Held[bool]]) -> dict[str, str]:
    return {_PACKAGES: os.pathsep.join(str(held.folder / "site") for held in packages)}


def era_packages(plan: BuildPlan, ffi: str | None, context: Context) -> list[cache.Held[bool]]:
    def obtain(label: str, requirements: tuple[str, ...], *flags: str) -> cache.Held[bool]:
        def make(folder: Path) -> bool:
            context.notify(f"Installing {label}")
            Uv(context.settings).install(
                plan.python, requirements, "--target", f"{folder}/site", *flags
            )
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
