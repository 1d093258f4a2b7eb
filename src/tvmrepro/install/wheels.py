"""Releases and wheel files, each in a cached environment of its own."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tvmrepro.errors import InstallError, UsageError
from tvmrepro.install.model import FFI, NO_NEEDS, PACKAGE, Distribution, Identity, Install, Needs
from tvmrepro.install.probe import ProbeFailed, probe
from tvmrepro.install.releases import find_release
from tvmrepro.settings import Context, Settings
from tvmrepro.store import cache, files

# `tvm.testing`, which most reported scripts import, needs pytest.
_COMPANIONS = ("pytest",)
_PYTHON = "env/bin/python"
_WHEEL_PYTHONS = ("3.12", "3.11", "3.13", "3.10", "3.14", "3.15")


def release(version: str, context: Context, needs: Needs = NO_NEEDS) -> Install:
    base = _base_python(context.settings, needs)
    if version == "latest" or cache.peek(_folder(version, base), Identity) is None:
        context.notify(f"Looking up TVM {version}")
        version = find_release(version, context.settings).version

    def make(folder: Path) -> Identity:
        context.notify(f"Installing TVM {version}")
        identity = Identity("release", version, version=version)
        uploaded = find_release(version, context.settings).uploaded
        return _install(
            folder, base, f"{PACKAGE}[rpc]=={version}", uploaded, identity, context.settings
        )

    return _obtain(_folder(version, base), f"TVM {version}", make)


def wheel_file(path: Path, context: Context, needs: Needs = NO_NEEDS) -> Install:
    from tvmrepro.install.distribution import normalized

    base = _base_python(context.settings, needs)
    version = version_of(path)
    if version is None:
        raise UsageError(
            f"{path.name} is not named as a wheel is.",
            "give it back its name: NAME-VERSION-TAGS.whl",
        )

    def make(folder: Path) -> Identity:
        context.notify(f"Installing {path.name}")
        try:
            uploaded = find_release(version, context.settings).uploaded
        except (UsageError, InstallError):
            uploaded = _packed_at(path)
        requirement = f"{path.name.split('-')[0]}[rpc] @ {path.as_uri()}"
        identity = Identity("wheel", str(path), version=version)
        return _install(folder, base, requirement, uploaded, identity, context.settings)

    found = Distribution(normalized(path.name), version, _content_hash(path), path.name)
    install = _obtain(_folder(f"{version}-{found.mark}", base), path.name, make)
    return install.with_facts(install.identity.facts, spec=str(path), distribution=found)


def without_tvm(settings: Settings, needs: Needs = NO_NEEDS) -> Install:
    """An empty environment, for recipes that bring their own library."""
    base = _base_python(settings, needs, versions=())

    def make(folder: Path) -> Identity:
        from tvmrepro.install.uv import Uv

        identity = Identity("none", "none", folder.name)
        python = Uv().create_environment(folder / "env", base)
        return replace(identity, facts=probe(Install(python, identity)))

    return _obtain(_folder("empty", base), "Python without TVM", make)


def installed_commits() -> dict[str, str]:
    """For each release that is in the cache, the commit that it says it was built from."""
    found = (cache.peek(path, Identity) for path in cache.folder("installs", "").glob("[0-9]*"))
    return {tvm.spec: tvm.commit for tvm in found if tvm and tvm.commit and tvm.kind == "release"}


def version_of(wheel: Path) -> str | None:
    parts = wheel.name.split("-")
    return parts[1] if len(parts) >= 5 else None


def _base_python(
    settings: Settings, needs: Needs, versions: tuple[str, ...] = _WHEEL_PYTHONS
) -> str:
    """`python` is often set for an old commit, so it counts only where a wheel could use it."""
    if not (settings.python or needs.python):
        return os.path.realpath(sys.executable)
    from tvmrepro.install.pythons import (
        OWN_VERSION,
        find_python,
        python_for,
        satisfies,
        version_of_python,
    )

    chosen = find_python(settings.python) if settings.python else None
    if chosen and version_of_python(chosen) < (3, 10):
        chosen = None
    if not chosen and satisfies(OWN_VERSION, needs.python):
        return os.path.realpath(sys.executable)
    tvm = "a wheel of TVM" if versions else "tvmrepro"
    return os.path.realpath(python_for(versions, needs.python, chosen, tvm))


def _folder(name: str, base: str) -> Path:
    return cache.folder("installs", f"{name}-{files.digest(base)[:8]}")


def _obtain(folder: Path, label: str, make: Callable[[Path], Identity]) -> Install:
    # The interpreter that an environment links to may be gone.
    held = cache.obtain(folder, label, Identity, make, lambda place, _: (place / _PYTHON).exists())
    return Install(str(held.folder / _PYTHON), held.value, holds=(held.lock,))


def _install(
    folder: Path,
    base: str,
    requirement: str,
    uploaded: str | None,
    identity: Identity,
    settings: Settings,
) -> Identity:
    from tvmrepro.install.uv import Uv, UvFailed

    uv = Uv(settings)
    problem: InstallError | None = None
    for as_of, pins in _attempts(folder, uploaded):
        python = uv.create_environment(folder / "env", base)
        try:
            uv.install(python, [requirement, *_COMPANIONS, *pins], as_of=as_of)
            facts = probe(Install(python, identity))
        except (UvFailed, ProbeFailed) as error:
            if isinstance(error, UvFailed) and not error.unsatisfiable:
                raise
            problem = error
            continue
        key = files.digest(folder.name, facts.packages)
        return replace(identity, key=key, commit=facts.commit, facts=facts, resolved_as_of=as_of)
    assert problem is not None
    raise problem


def _attempts(folder: Path, uploaded: str | None) -> Iterator[tuple[str | None, list[str]]]:
    """Dates and pins to try. A wheel's own bounds admit a later tvm-ffi that it cannot load."""
    if uploaded is not None:
        soon_after = datetime.fromisoformat(uploaded) + timedelta(hours=1)
        yield f"{soon_after:%Y-%m-%dT%H:%M:%SZ}", []
    yield None, []
    # On an index without dates, the oldest tvm-ffi that the wheel admits is its own.
    for metadata in list(folder.glob("env/lib/*/site-packages/*tvm-*.dist-info/METADATA")):
        if floor := re.search(rf"Requires-Dist: {FFI}.*?>=\s*([\w.]+)", metadata.read_text()):
            yield None, [f"{FFI}=={floor[1]}"]


def _packed_at(wheel: Path) -> str | None:
    import zipfile

    with suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(wheel) as archive:
        packed = datetime(*max(item.date_time for item in archive.infolist()), tzinfo=timezone.utc)
        # Reproducible builds write a fixed date from before any TVM wheel.
        return (packed + timedelta(days=1)).isoformat() if packed.year > 2020 else None
    return None


def _content_hash(path: Path) -> str:
    """Remembered by size and time, because hashing a wheel would slow every run."""
    stat = path.stat()
    name = files.digest(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = cache.folder("answers", "wheels") / name
    if (known := files.read_cached(memo, str)) is None:
        known = files.hash_of(path).hex()[:12]
        files.write_json(memo, known)
    return known
