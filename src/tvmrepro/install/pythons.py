"""Finding an interpreter by path or by version."""

from __future__ import annotations

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from tvmrepro.errors import InstallError, UsageError
from tvmrepro.install.existing import interpreter_at
from tvmrepro.install.uv import Uv, UvFailed
from tvmrepro.process.supervisor import output_of


def find_python(wanted: str) -> str:
    """`--python`: a path, or a version that is installed or that uv can download."""
    if not re.fullmatch(r"\d+(\.\d+){0,2}", wanted):
        if python := interpreter_at(wanted):
            return python
        raise UsageError(
            f"There is no Python interpreter at {wanted}.", "give a path, or a version such as 3.11"
        )
    return python_among([wanted])


def python_among(versions: list[str]) -> str:
    """The first of these versions that is installed; failing that, uv downloads the first."""
    for version in versions:
        if python := _installed(version):
            return python
    try:
        Uv().run("python", "install", "--no-bin", versions[0])
        return Uv().run("python", "find", "--system", versions[0]).strip().splitlines()[-1]
    except UvFailed as error:
        raise InstallError(
            f"Python {' or '.join(versions)} is needed, and uv could not get it: {error.cause}",
            "install it, or name an interpreter with --python",
        ) from error


def _installed(version: str) -> str | None:
    if f"{'.'.join(map(str, sys.version_info[:3]))}.".startswith(f"{version}."):
        return os.path.realpath(sys.executable)
    # uv sees only pyenv's shims, which fail for versions that are not selected.
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    for folder in sorted([*pyenv.glob(version), *pyenv.glob(f"{version}.*")], reverse=True):
        if python := shutil.which("python", path=folder / "bin"):
            return python
    try:
        found = Uv().run("python", "find", "--system", "--no-python-downloads", version)
    except UvFailed:
        return None
    return found.strip().splitlines()[-1] if found.strip() else None


def version_of_python(python: str) -> tuple[int, ...]:
    return tuple(map(int, abi_of(python).split()[0].split(".")))


@cache
def abi_of(python: str) -> str:
    """The version, then the tag that compiled extension modules must match."""
    question = "import sysconfig as s; print(s.get_python_version(), s.get_config_var('SOABI'))"
    answer = output_of(python, "-I", "-c", question) or ""
    if re.match(r"\d+\.\d+ ", answer):
        return answer
    raise UsageError(f"{python} does not run as Python 3.", "name another one with --python")
