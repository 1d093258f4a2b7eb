"""What an install needs in a sandbox: which of the host's paths."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from tvmrepro.install.guests import GUEST
from tvmrepro.install.model import Install
from tvmrepro.install.probe import ask
from tvmrepro.install.sandbox import cache_entries, fit_to_show
from tvmrepro.process import mounts
from tvmrepro.process.sandbox import find_bubblewrap
from tvmrepro.settings import Settings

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
        paths += fit_to_show(ask(install, "loaded", {}), [*paths, *cache_entries(install)])
        tree, in_tree, _ = (install.identity.facts.file or "").rpartition("/python/tvm/")
        paths += [Path(tree, part) for part in _PARTS_OF_A_TREE if in_tree]
    if bytecode := variables.get("PYTHONPYCACHEPREFIX"):
        paths += [Path(bytecode, *path.parts[1:]) for path in paths]
    paths += (Path(os.path.expanduser(each)).absolute() for each in settings.sandbox_paths)
    return replace(install, visible=tuple(dict.fromkeys(paths)))
