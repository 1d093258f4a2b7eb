"""`--tvm` values, and the install that each one names."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.install import existing, wheels
from tvmrepro.install.model import Identity, Install, InstallKind
from tvmrepro.progress import Notify, silent
from tvmrepro.settings import RELEASE, Settings
from tvmrepro.store.ids import new_id

COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")


@dataclass(frozen=True)
class Spec:
    kind: InstallKind
    value: str


NO_TVM = Spec("none", "none")


def parse_spec(text: str) -> Spec:
    text = text.strip()
    if RELEASE.fullmatch(text):
        return Spec("release", text.lower().removeprefix("v"))
    if text.startswith("git:") and text[4:]:
        return Spec("commit", text[4:])
    if COMMIT.fullmatch(text):
        return Spec("commit", text.lower())
    # Not `resolve`: a virtual environment's interpreter is a link out of the environment.
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if text and (path / "python" / "tvm").is_dir():
        return Spec("checkout", str(path))
    if path.is_file() and path.suffix == ".whl":
        return Spec("wheel", str(path))
    if text and (python := existing.interpreter_at(text)):
        return Spec("environment", python)
    problem = "is not a wheel, an environment or a checkout" if path.exists() else "does not exist"
    raise UsageError(
        f"--tvm {text!r} is not a version or a commit, and as a path it {problem}.",
        "give a release (0.26.0, latest), a .whl file, an interpreter or virtual environment, "
        "a built checkout, a commit id or git:REF",
    )


def default_spec(settings: Settings) -> Spec:
    settings.require_trust("tvm")
    if settings.tvm:
        return parse_spec(settings.tvm)
    active = existing.active_interpreter()
    return Spec("environment", active) if active else Spec("release", "latest")


def resolve(
    spec: Spec, settings: Settings, notify: Notify = silent, *, rebuild: bool = False
) -> Install:
    """Make the install ready, from the cache where it can be."""
    if spec.kind == "release":
        return wheels.release(spec.value, settings, notify)
    if spec.kind == "wheel":
        return wheels.wheel_file(Path(spec.value), settings, notify)
    if spec.kind == "environment":
        return existing.environment(spec.value)
    if spec.kind == "checkout":
        return existing.checkout(Path(spec.value), settings)
    if spec.kind == "commit":
        from tvmrepro.install.commits import Commits

        commits = Commits(settings, notify, rebuild_since=new_id() if rebuild else "")
        commits.require_command()
        return commits.install(commits.repository.resolve(spec.value))
    return wheels.without_tvm(settings)


def find_install(tvm: str | None, settings: Settings, notify: Notify = silent) -> Install:
    """The install that one `--tvm` value names, or the default one."""
    return resolve(parse_spec(tvm) if tvm else default_spec(settings), settings, notify)


def unresolved(spec: Spec) -> Identity:
    """What is known of an install that could not be made."""
    version = commit = None
    if spec.kind == "release" and spec.value != "latest":
        version = spec.value
    elif spec.kind == "wheel":
        version = wheels.version_of(Path(spec.value))
    elif spec.kind == "commit" and COMMIT.fullmatch(spec.value):
        commit = spec.value
    return Identity(spec.kind, spec.value, version=version, commit=commit)
