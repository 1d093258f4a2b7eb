"""Bytecode for the modules that a script imported, and that its guard kept it from storing any for.

Later runs trust bytecode, confined or not, so the script itself must never write it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from tvmrepro.install.model import Install
from tvmrepro.process.launcher import Command
from tvmrepro.process.limits import Limits, machine_memory
from tvmrepro.process.supervisor import supervise

_SECONDS = 120
_PREFIX = "PYTHONPYCACHEPREFIX"


def store_bytecode(install: Install, modules: Iterable[str]) -> None:
    """Only for the install's own modules. They are compiled, and not run."""
    entries = [lock.subject.resolve() for lock in install.holds]
    prefix = (
        {} if install.confined else {k: v for k, v in install.variables.items() if k == _PREFIX}
    )
    ours = []
    for name in filter(str.isprintable, set(modules)):
        real = Path(os.path.realpath(name))
        if install.confined:
            ours += [str(real)] * any(entry in real.parents for entry in entries)
        elif _is_installed(real, install, entries) and (prefix or os.access(real.parent, os.W_OK)):
            ours.append(name)
    if not ours:
        return
    command = Command(
        [install.python, "-s", "-S", "-m", "compileall", "-qq", "-i", "-"],
        variables=prefix,
        limits=Limits(_SECONDS, machine_memory() // 2),
        input=b"\n".join(map(os.fsencode, ours)),
        writes_through=tuple(e for e in entries if any(n.startswith(f"{e}/") for n in ours)),
    )
    if install.confined:
        from tvmrepro.process.sandbox import Sandbox

        Sandbox()(command)
    else:
        supervise(command)


def _is_installed(module: Path, install: Install, entries: list[Path]) -> bool:
    """In the user's own environment, only where Python would have stored bytecode itself."""
    if any(entry in module.parents for entry in entries):
        return True
    own = install.identity.kind == "environment"
    if own and install.environment().keys() & {"PYTHONDONTWRITEBYTECODE", _PREFIX}:
        return False
    tvm = install.identity.facts.file
    in_tvm = bool(tvm) and module.is_relative_to(Path(str(tvm)).resolve().parent)
    return in_tvm or not {"site-packages", "dist-packages"}.isdisjoint(module.parts)
