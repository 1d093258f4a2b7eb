"""Finding an interpreter by path or by version."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tvmrepro.errors import InstallError, UsageError
from tvmrepro.install.interpreters import interpreter_at
from tvmrepro.install.model import UnsuitablePython
from tvmrepro.install.uv import Uv, UvFailed
from tvmrepro.process.supervisor import output_of

OWN_VERSION = ".".join(map(str, sys.version_info[:3]))
_ANY = ("3.12", "3.11", "3.13", "3.10", "3.14", "3.15", "3.9", "3.8", "3.7")


def find_python(wanted: str) -> str:
    """`--python`: a path, or a version that is installed or that uv can download."""
    if not re.fullmatch(r"\d+(\.\d+){0,2}", wanted):
        if python := interpreter_at(wanted):
            return python
        raise UsageError(
            f"There is no Python interpreter at {wanted}.", "give a path, or a version such as 3.11"
        )
    return python_among([wanted])


def python_for(versions: Sequence[str], requires: str, chosen: str | None, tvm: str) -> str:
    """The user's `chosen` Python, or the best of `versions` that a script's `requires` admits.

    No `versions` means any, and tvmrepro's own is the best.
    """
    if chosen:
        if requires and not satisfies(version := _full_version(chosen), requires):
            raise UnsuitablePython(
                f"The script requires Python {requires}, and --python is {version}.",
                "name another with --python, or leave the choice to tvmrepro",
            )
        return chosen
    if not versions and satisfies(OWN_VERSION, requires):
        return sys.executable
    admitted = [version for version in versions or _ANY if _may_satisfy(version, requires)]
    if not admitted:
        listed = ", ".join(sorted(versions or _ANY, key=lambda v: int(v.partition(".")[2])))
        raise UnsuitablePython(
            f"The script requires Python {requires}, and {tvm} runs on {listed}.",
            "widen the script's requires-python, or choose another --tvm",
        )
    return python_among(admitted, requires)


def satisfies(version: str, requires: str) -> bool:
    if not requires:
        return True
    from packaging.specifiers import SpecifierSet

    # As for pip, a release candidate of 3.14 is 3.14.
    return SpecifierSet(requires).contains(re.split(r"[a-z+]", version)[0])


def _may_satisfy(minor: str, requires: str) -> bool:
    return any(satisfies(f"{minor}.{micro}", requires) for micro in range(40))


def python_among(versions: list[str], requires: str = "") -> str:
    """The first of these versions that is installed; failing that, uv downloads the first."""
    for version in versions:
        for python in _installed(version):
            if not requires or satisfies(_full_version(python), requires):
                return python
    wanted = f"=={versions[0]}.*,{requires}" if requires else versions[0]
    try:
        Uv().run("python", "install", "--no-bin", wanted)
        return Uv().run("python", "find", "--system", wanted).strip().splitlines()[-1]
    except UvFailed as error:
        which = " or ".join(versions) + (f" ({requires})" if requires else "")
        raise InstallError(
            f"Python {which} is needed, and uv could not get it: {error.cause}",
            "install it, or name an interpreter with --python",
        ) from error


def _installed(version: str) -> Iterator[str]:
    if f"{OWN_VERSION}.".startswith(f"{version}."):
        yield os.path.realpath(sys.executable)
    # uv sees only pyenv's shims, which fail for versions that are not selected.
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    for folder in sorted([*pyenv.glob(version), *pyenv.glob(f"{version}.*")], reverse=True):
        if python := shutil.which("python", path=folder / "bin"):
            yield python
    with suppress(UvFailed):
        found = Uv().run("python", "find", "--system", "--no-python-downloads", version)
        yield from found.strip().splitlines()[-1:]


@cache
def _full_version(python: str) -> str:
    if os.path.realpath(python) == os.path.realpath(sys.executable):
        return OWN_VERSION
    return output_of(python, "-I", "-S", "-c", "import sys; print(sys.version.split()[0])") or "0"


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
