"""`--tvm` values, and the install that each one names."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tvmrepro.errors import UsageError
from tvmrepro.install import interpreters, wheels
from tvmrepro.install.model import NO_NEEDS, Identity, Install, Needs
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.settings import RELEASE, Context, Settings

COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")


@dataclass(frozen=True)
class LocalTvm:
    """A TVM that only this machine has, by its path."""

    kind: Literal["wheel", "environment", "checkout", "none"]
    name: str
    patches: tuple[Patch, ...] = ()


Spec = Revision | LocalTvm
NO_TVM = LocalTvm("none", "none")


def spec_of(tvm: Identity) -> Spec:
    """What names this install again."""
    if tvm.kind == "release" or tvm.kind == "commit":
        return Revision(tvm.kind, tvm.spec, tvm.patches)
    return LocalTvm(tvm.kind, tvm.spec, tvm.patches)


def parse_spec(text: str) -> Spec:
    text = text.strip()
    if RELEASE.fullmatch(text):
        return Revision("release", text.lower().removeprefix("v"))
    if text.startswith("git:") and text[4:]:
        return Revision("commit", text[4:])
    if COMMIT.fullmatch(text):
        return Revision("commit", text.lower())
    # Not `resolve`: a virtual environment's interpreter is a link out of the environment.
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if text and (path / "python" / "tvm").is_dir():
        return LocalTvm("checkout", str(path))
    if path.is_file() and path.suffix == ".whl":
        return LocalTvm("wheel", str(path))
    if text and (python := interpreters.interpreter_at(text)):
        return LocalTvm("environment", python)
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
    active = interpreters.active_interpreter()
    return LocalTvm("environment", active) if active else Revision("release", "latest")


def resolve(
    spec: Spec, context: Context, *, rebuild_since: str = "", needs: Needs = NO_NEEDS
) -> Install:
    """Make the install ready, from the cache where it can be."""
    if spec.patches:
        return _patched(spec, context, rebuild_since, needs)
    if spec.kind == "release":
        return wheels.release(spec.name, context, needs)
    if spec.kind == "wheel":
        return wheels.wheel_file(Path(spec.name), context, needs)
    if spec.kind in ("environment", "checkout"):
        from tvmrepro.install import existing

        if spec.kind == "environment":
            return existing.environment(spec.name)
        return existing.checkout(Path(spec.name), context.settings)
    if spec.kind == "commit":
        from tvmrepro.install.commits import Commits

        commits = Commits(context, rebuild_since=rebuild_since, needs=needs)
        return commits.install_named(spec.name)
    return wheels.without_tvm(context.settings, needs)


def _patched(spec: Spec, context: Context, rebuild_since: str, needs: Needs) -> Install:
    from tvmrepro.install import patched
    from tvmrepro.install.commits import Commits

    def stock() -> Install:
        plain = replace(spec, patches=())
        return resolve(plain, context, rebuild_since=rebuild_since, needs=needs)

    commits = Commits(context, rebuild_since=rebuild_since, needs=needs)
    if not any(patch.compiled for patch in spec.patches):
        return patched.with_python_patches(stock(), spec.patches, commits, context)
    patched.require_builds_for(spec.patches, spec.kind, context.settings)
    name = stock().identity.commit if spec.kind == "release" else spec.name
    commit = commits.repository.resolve(name or f"refs/tags/v{spec.name}")
    return patched.built_with_patches(commits, commit, spec.patches)


def find_patches(
    patch: Sequence[str], revert: Sequence[str], context: Context
) -> tuple[Patch, ...]:
    """What `--patch` and `--revert` name."""
    if not (patch or revert):
        return ()
    from tvmrepro.install.patch_sources import read_patches

    return read_patches(patch, revert, context)


def find_install(
    tvm: str | None, context: Context, needs: Needs = NO_NEEDS, patches: tuple[Patch, ...] = ()
) -> Install:
    """The install that one `--tvm` value names, or the default one."""
    spec = parse_spec(tvm) if tvm else default_spec(context.settings)
    return resolve(replace(spec, patches=patches), context, needs=needs)


def unresolved(spec: Spec) -> Identity:
    """What is known of an install that could not be made."""
    version = commit = None
    if spec.kind == "release" and spec.name != "latest":
        version = spec.name
    elif spec.kind == "wheel":
        version = wheels.version_of(Path(spec.name))
    elif spec.kind == "commit" and COMMIT.fullmatch(spec.name):
        commit = spec.name
    return Identity(spec.kind, spec.name, version=version, commit=commit, patches=spec.patches)
