"""What an install needs in a sandbox: which of the host's paths, and which of its variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tvmrepro.install.guests import GUEST
from tvmrepro.install.model import Install
from tvmrepro.install.probe import ask
from tvmrepro.process import mounts
from tvmrepro.process.sandbox import Sandbox, find_bubblewrap
from tvmrepro.settings import Settings

_NAMING_PATHS = re.compile(
    r"PYTHON(PATH|HOME)|TVMREPRO_PACKAGES|TVM_LIBRARY_PATH|LD_(LIBRARY_PATH|PRELOAD)"
    r"|(CUDA|ROCM|HIP)_(PATH|HOME)|OCL_ICD_(VENDORS|FILENAMES)|VK_(ICD_FILENAMES|DRIVER_FILES)"
)
# What TVM reads of a source tree while it runs. The rest, such as .git, is the user's business.
_PARTS_OF_A_TREE = ("python", "topi", "build", "include", "3rdparty", "src", "ffi")
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc")


def confined(install: Install, settings: Settings) -> Install:
    """The same TVM, with nothing to run beside it but in a sandbox, if the settings want one.

    Call it before a stranger's patch or packages are laid over: it may ask the TVM, unconfined.
    """
    if install.confined or not settings.sandbox:
        return install
    find_bubblewrap()
    if install.unpatched:
        base = confined(install.unpatched, settings)
        return replace(install, visible=base.visible, unpatched=base)
    variables = install.environment()
    paths = [GUEST, GUEST.with_name("__init__.py")]
    for program in (install.python, *_COMPILERS, *map(variables.get, ("CC", "CXX"))):
        paths += mounts.installation_of(program) if program else []
    if install.identity.kind in ("environment", "checkout", "commit"):
        paths += _fit_to_show(ask(install, "loaded", {}), [*paths, *_entries(install)])
        tree, in_tree, _ = (install.identity.facts.file or "").rpartition("/python/tvm/")
        paths += [Path(tree, part) for part in _PARTS_OF_A_TREE if in_tree]
    if bytecode := variables.get("PYTHONPYCACHEPREFIX"):
        paths += [Path(bytecode, *path.parts[1:]) for path in paths]
    paths += (Path(os.path.expanduser(each)).absolute() for each in settings.sandbox_paths)
    return replace(install, visible=tuple(dict.fromkeys(paths)))


def sandbox_for(install: Install) -> Sandbox:
    """With all that has been laid over it since it was `confined`."""
    assert install.visible is not None
    paths, variables = [*install.visible, *_entries(install)], install.environment()
    values = (value for name, value in variables.items() if _NAMING_PATHS.fullmatch(name))
    named = (each for value in values for each in value.split(os.pathsep))
    return Sandbox((*paths, *_fit_to_show(named, paths)))


def _entries(install: Install) -> list[Path]:
    return [lock.subject for lock in install.holds]


def _fit_to_show(names: Iterable[str], shown: Sequence[Path]) -> list[Path]:
    """A search path may hold the home folder, or a project with its .env and .git."""
    found = []
    for path in map(Path, filter(os.path.isabs, names)):
        there = any(map(path.is_relative_to, (*shown, *mounts.system_paths())))
        if not (there or mounts.is_common_ground(path)):
            found += sorted(path.glob("[!.]*")) if any(path.glob(".*")) else [path]
    return [path for path in found if not mounts.is_common_ground(path)]
