"""The sandbox in which a confined install runs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tvmrepro.install.model import Install
from tvmrepro.process import mounts
from tvmrepro.process.sandbox import Sandbox

_NAMING_PATHS = re.compile(
    r"PYTHON(PATH|HOME)|TVMREPRO_PACKAGES|TVM_LIBRARY_PATH|LD_(LIBRARY_PATH|PRELOAD)"
    r"|(CUDA|ROCM|HIP)_(PATH|HOME)|OCL_ICD_(VENDORS|FILENAMES)|VK_(ICD_FILENAMES|DRIVER_FILES)"
)


def sandbox_for(install: Install) -> Sandbox:
    """With all that has been laid over it since it was `confined`."""
    assert install.visible is not None
    paths, variables = [*install.visible, *cache_entries(install)], install.environment()
    values = (value for name, value in variables.items() if _NAMING_PATHS.fullmatch(name))
    named = (each for value in values for each in value.split(os.pathsep))
    return Sandbox((*paths, *fit_to_show(named, paths)))


def cache_entries(install: Install) -> list[Path]:
    return [lock.subject for lock in install.holds]


def fit_to_show(names: Iterable[str], shown: Sequence[Path]) -> list[Path]:
    """A search path may hold the home folder, or a project with its .env and .git."""
    found = []
    for path in map(Path, filter(os.path.isabs, names)):
        there = any(map(path.is_relative_to, (*shown, *mounts.system_paths())))
        if not (there or mounts.is_common_ground(path)):
            found += sorted(path.glob("[!.]*")) if any(path.glob(".*")) else [path]
    return [path for path in found if not mounts.is_common_ground(path)]
