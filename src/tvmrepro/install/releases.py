"""The `apache-tvm` releases on the user's index, and when each was uploaded."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tvmrepro import tomlfile
from tvmrepro.errors import InstallError, StoreError, UsageError
from tvmrepro.install.model import PACKAGE
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.settings import Settings
from tvmrepro.store import cache, files

_FRESH_SECONDS = 3600


@dataclass(frozen=True)
class Release:
    version: str
    uploaded: str | None = None
    """None on an index that does not say."""

    @property
    def final(self) -> bool:
        return not any(mark in self.version for mark in ("a", "b", "rc", "dev"))


@dataclass(frozen=True)
class _Listing:
    time: float
    releases: tuple[Release, ...]


def list_releases(settings: Settings, *, refresh: bool = False) -> tuple[Release, ...]:
    """Oldest first. An unreachable index gives the last list that was seen, unless `refresh`."""
    path = _listing_path(settings)
    known = None if refresh else files.read_cached(path, _Listing)
    if known is not None and 0 <= time.time() - known.time < _FRESH_SECONDS:
        return known.releases
    try:
        releases = _ask_index(settings, patient=known is None)
    except InstallError:
        if known is None:
            raise
        releases = known.releases
    with suppress(StoreError):
        files.write_json(path, _Listing(time.time(), releases))
    return releases


def find_release(version: str, settings: Settings) -> Release:
    if version == "latest":
        releases = list_releases(settings)
        return next((release for release in reversed(releases) if release.final), releases[-1])
    from packaging.version import InvalidVersion, Version

    if "/" in version:
        raise UsageError(
            f"{version} is no release of {PACKAGE}, whatever version it has.",
            "give a version from the index, such as 0.26.0; `tvmrepro run` takes any TVM",
        )
    known = files.read_cached(_listing_path(settings), _Listing)
    for refresh in (False, True):
        releases = (
            list_releases(settings, refresh=True) if refresh else known.releases if known else ()
        )
        with suppress(InvalidVersion):
            for release in releases:
                if Version(release.version) == Version(version):
                    return release
    raise UsageError(
        f"{PACKAGE} has no release {version}. It has {', '.join(r.version for r in releases)}.",
        f"use one of those, or build another from its tag: --tvm git:v{version}",
    )


def _listing_path(settings: Settings) -> Path:
    return cache.folder("answers", "releases") / f"{files.digest(settings.index)}.json"


def _ask_index(settings: Settings, *, patient: bool) -> tuple[Release, ...]:
    """uv cannot list versions, so ask it for the newest, then for the one before, and so on."""
    from tvmrepro.install.uv import Uv, UvFailed

    uv = Uv(settings)
    variables = {} if patient else {"UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": "5"}
    found: list[Release] = []
    with scratch_folder() as scratch:
        wanted, lock = scratch / "wanted.txt", scratch / "pylock.toml"
        while True:
            wanted.write_text(PACKAGE + ",".join(f"!={release.version}" for release in found))
            lock.unlink(missing_ok=True)
            flags = ["--no-deps", "--prerelease=allow", "--only-binary=:all:", "-o", str(lock)]
            flags += [] if found else [f"--refresh-package={PACKAGE}"]
            try:
                uv.pip("compile", sys.executable, *flags, str(wanted), **variables)
            except UvFailed as error:
                if found and error.unsatisfiable:
                    return tuple(reversed(found))
                raise
            package = tomlfile.parse(lock.read_text(), lock.name)["packages"][0]
            times = [wheel["upload-time"] for wheel in package["wheels"] if "upload-time" in wheel]
            found.append(Release(package["version"], max(times).isoformat() if times else None))
