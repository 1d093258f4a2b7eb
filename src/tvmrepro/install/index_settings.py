"""The user's pip settings, in uv's words. uv reads its own settings, but not pip's."""

from __future__ import annotations

import configparser
import os
import sys
from pathlib import Path

from tvmrepro import tomlfile
from tvmrepro.errors import UsageError
from tvmrepro.text import read_text

_TRANSLATION = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_INDEX_KEYS = ("index-url", "extra-index-url", "find-links", "no-index")
_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")


def index_settings(index: str | None) -> tuple[dict[str, str], list[str]]:
    """Variables and flags for uv. tvmrepro's `index` wins, then uv's indexes, then pip's."""
    pip = _pip_settings()
    if index or _uv_names_an_index():
        pip = {key: value for key, value in pip.items() if key not in _INDEX_KEYS}
    variables = {
        name: value
        for key, name in _TRANSLATION.items()
        if name not in os.environ and (value := _for_uv(key, pip.get(key, "")))
    }
    if "UV_EXTRA_INDEX_URL" in variables and "UV_INDEX_STRATEGY" not in os.environ:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # What pip does with extra indexes.
    if index:
        variables["UV_DEFAULT_INDEX"] = index
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return variables, ["--no-index"] if no_index else []


def _for_uv(key: str, value: str) -> str:
    if key != "find-links":
        return value if key.endswith("cert") else " ".join(value.split())
    # pip passes over a missing folder; uv stops.
    found = (word for word in value.split() if "://" in word or os.path.exists(word))
    return ",".join(word if "://" in word else os.path.abspath(word) for word in found)


def _config_folders() -> list[Path]:
    """From the least to the most specific."""
    system = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    user = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return [*map(Path, system.split(":")), Path(user).expanduser()]


def _pip_settings() -> dict[str, str]:
    *system, user = (folder / "pip" / "pip.conf" for folder in _config_folders())
    chosen = os.environ.get("PIP_CONFIG_FILE")
    personal = [
        Path.home() / ".pip/pip.conf",
        Path.home() / "Library/Application Support/pip/pip.conf",
        user,
    ]
    paths = [*system, Path("/etc/pip.conf")]
    paths += [] if chosen and os.path.exists(chosen) else personal
    paths += [Path(sys.prefix) / "pip.conf", *([Path(chosen)] if chosen else [])]
    parser = configparser.RawConfigParser()
    for path in [] if chosen == os.devnull else filter(os.path.isfile, paths):
        try:
            parser.read_string(read_text(path), str(path))
        except configparser.Error as error:
            raise UsageError(f"pip's settings are broken: {error}", f"correct {path}") from error
    found: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        found |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            found[name[4:].lower().replace("_", "-")] = value
    return found


def _uv_names_an_index() -> bool:
    if any(os.environ.get(name) for name in _UV_INDEX_VARIABLES):
        return True
    paths = [Path("/etc/uv/uv.toml"), *(folder / "uv" / "uv.toml" for folder in _config_folders())]
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        paths = [Path(chosen)]
    for path in filter(os.path.isfile, paths):
        table = tomlfile.parse(read_text(path), str(path))
        if {"index", *_INDEX_KEYS} & {*table, *table.get("pip", {})}:
            return True
    return False
