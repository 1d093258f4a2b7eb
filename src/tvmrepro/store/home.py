"""Where things are kept. TVMREPRO_HOME, when set, holds them all."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path


def cache() -> Path:
    """What can be made again: installs, clones and builds."""
    return _folder("user_cache_path") / "cache"


def data() -> Path:
    """What cannot: run records, bisect state and trust."""
    return _folder("user_data_path")


def settings_file() -> Path:
    return _folder("user_config_path") / "settings.toml"


def close_to_others(folder: Path) -> None:
    """This folder of records, and those above it, so that earlier records are covered too."""
    top = data()
    for each in (folder, *folder.parents):
        if top in each.parents:
            with suppress(PermissionError):
                each.chmod(0o700)


def _folder(kind: str) -> Path:
    if chosen := os.environ.get("TVMREPRO_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    folder: Path = getattr(platformdirs.PlatformDirs("tvmrepro"), kind)
    return folder.resolve()
