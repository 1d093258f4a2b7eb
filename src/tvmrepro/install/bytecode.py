"""Bytecode for the modules that a confined script imported, and could not store any for.

Later runs trust a cache's bytecode, confined or not, so the script itself must never write it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from tvmrepro.install.model import Install
from tvmrepro.process.launcher import Command
from tvmrepro.process.limits import Limits, machine_memory
from tvmrepro.process.sandbox import Sandbox

_SECONDS = 120


def store_bytecode(install: Install, modules: Iterable[str]) -> None:
    """Only for those in the install's own cache entries. They are compiled, and not run."""
    entries = [lock.subject.resolve() for lock in install.holds]
    real = {Path(os.path.realpath(name)) for name in modules if name.isprintable()}
    ours = {path: entry for path in real for entry in entries if entry in path.parents}
    if ours:
        Sandbox()(
            Command(
                [install.python, "-I", "-S", "-m", "compileall", "-qq", "-i", "-"],
                variables={},
                limits=Limits(_SECONDS, machine_memory() // 2),
                input=b"\n".join(map(os.fsencode, ours)),
                writes=tuple(set(ours.values())),
            )
        )
