"""Settings: the user's own file, then the nearest `.tvmrepro.toml`, then flags."""

from __future__ import annotations

import hashlib
import math
import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from tvmrepro import tomlfile
from tvmrepro.errors import UsageError
from tvmrepro.progress import Notify, silent
from tvmrepro.store import files, home
from tvmrepro.text import read_text
from tvmrepro.units import parse_size

FILE_NAME = ".tvmrepro.toml"
FORMAT = 1
RELEASE = re.compile(r"latest|v?\d+(\.\d+)+(\.?(a|b|rc|post|dev)\d+)*", re.IGNORECASE)

# These decide what code runs, or where a token or a report goes.
_GUARDED = (
    "repo",
    "build-cmd",
    "python",
    "index",
    "api-url",
    "issue-repo",
    "remote-cc",
    "remote-cc-options",
    "sandbox-paths",
    "sandbox-remote",
    "sandbox-disk",
    "sandbox-processes",
    "writable",
    "unguarded",
    "cluster",
)
_PATHS = ("tvm", "repo", "python", "remote-cc")


class _Keys(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    format: int = FORMAT
    tvm: str | None = None
    device: str | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 120
    memory: str | None = None
    jobs: Annotated[int, msgspec.Meta(ge=1)] | None = None
    recipes: tuple[str, ...] = ()
    index: str | None = None
    repo: str | None = None
    build_cmd: str | None = None
    build_key: str = ""
    build_cache: str = "20G"
    python: str | None = None
    submodules: tuple[str, ...] | None = None
    remote_target: str | dict[str, Any] | None = None
    remote_cc: str | None = None
    remote_cc_options: tuple[str, ...] = ()
    issue_repo: str | None = None
    api_url: str | None = None

    def __post_init__(self) -> None:
        for key in ("memory", "build-cache", "sandbox-disk"):
            size = getattr(self, key.replace("-", "_"), None)
            try:
                parse_size(size or "0B")
            except UsageError:
                raise ValueError(f"{size!r} is not a size such as 4G - at `{key}`") from None


class _File(_Keys, frozen=True, kw_only=True):
    """Later keys are keyword-only, so that `Settings` keeps its positional order."""

    build_timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    sandbox: bool | None = None
    """None leaves it to the command, and to the record that it goes on from."""
    sandbox_paths: tuple[str, ...] = ()
    sandbox_remote: bool = False
    cluster: str | None = None
    sandbox_disk: str | None = None
    sandbox_processes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    writable: tuple[str, ...] = ()
    unguarded: bool = False


class Settings(_File, frozen=True):
    """Everything that can be set. `Settings()` is the defaults; `load_settings` reads files."""

    source: str | None = None
    withheld: tuple[str, ...] = ()
    """Keys that `source` sets and may not, because the user has not trusted it."""
    from_files: tuple[str, ...] = ()
    """Fields that a settings file gave, and no flag."""
    recipes_need_trust: bool = False
    """Whether `recipes` came from an untrusted file. They can be listed, and run by name."""
    trusts_changes: bool = False
    """Whether the sandbox is on only for a script, so that patches and commits may be built."""
    on_worker: bool = False
    """Whether the work was sent by a user on another machine, whose paths are not here."""

    def override(self, **flags: object) -> Settings:
        given = {key: value for key, value in flags.items() if value is not None}
        seconds = given.get("build_timeout", 1)
        if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
            raise UsageError(
                f"--build-timeout {seconds} is not a time limit.", "give seconds above 0"
            )
        withheld = tuple(key for key in self.withheld if key.replace("-", "_") not in given)
        from_files = tuple(key for key in self.from_files if key not in given)
        return msgspec.structs.replace(self, **given, withheld=withheld, from_files=from_files)

    @property
    def refuses_sandbox(self) -> bool:
        """Whether `--no-sandbox` was given. A file's `false` does not undo what a record says."""
        return self.sandbox is False and "sandbox" not in self.from_files

    @property
    def doubts_changes(self) -> bool:
        """Whether a patch, or a commit on no branch, may be a stranger's. No build is confined."""
        return bool(self.sandbox) and not self.trusts_changes

    def scheduler(self) -> str | None:
        """The address of the cluster that is to do the work, if one is."""
        self.require_trust("cluster")
        return None if self.cluster == "none" else self.cluster

    def require_trust(self, *keys: str) -> None:
        """Refuse to go on with a default in place of a value that the user may be counting on."""
        if blocked := [key for key in keys if key in self.withheld]:
            raise self.untrusted(*blocked)

    def untrusted(self, *keys: str) -> UsageError:
        return UsageError(
            f"{self.source} sets {', '.join(keys)}, and you have not trusted it as it is.",
            "read the file, then run `tvmrepro trust`",
        )


class Context(msgspec.Struct, frozen=True):
    """What a command hands down to its work: the settings, and who hears of its progress.

    A function that needs only one of the two takes only that.
    """

    settings: Settings
    notify: Notify = silent

    @classmethod
    def of(cls, settings: Settings | None, notify: Notify) -> Context:
        """From what a public function was given. Without settings, the files are read."""
        return cls(settings or load_settings(), notify)

    def with_settings(self, settings: Settings) -> Context:
        return Context(settings, self.notify)

    def with_notify(self, notify: Notify) -> Context:
        return Context(self.settings, notify)

    def override(self, **flags: object) -> Context:
        return self.with_settings(self.settings.override(**flags))


def _nearest(start: Path | None = None) -> Path | None:
    folder = (start or Path.cwd()).resolve()
    return next((p for f in (folder, *folder.parents) if (p := f / FILE_NAME).is_file()), None)


def find_settings_file(start: Path | None = None) -> Path:
    """The nearest `.tvmrepro.toml`, in or above `start` or the current folder."""
    if found := _nearest(start):
        return found
    raise UsageError(
        f"There is no {FILE_NAME} in that folder or above it.", "`tvmrepro init` writes one"
    )


def load_settings(start: Path | None = None) -> Settings:
    own = home.settings_file()
    table = _parse(read_text(own), own) if own.is_file() else {}
    found, doubted = _nearest(start), False
    if found is not None:
        text = read_text(found)
        local = _parse(text, found)
        trusted = _trust_mark(found, text).exists()
        withheld = [] if trusted else _guarded_keys(local)
        doubted = bool(local.get("recipes")) and not trusted
        table |= {key: value for key, value in local.items() if key not in withheld}
        table |= {"source": str(found), "withheld": withheld}
    from_files = tuple(key.replace("-", "_") for key in table)
    return msgspec.structs.replace(
        msgspec.convert(table, Settings), from_files=from_files, recipes_need_trust=doubted
    )


def trust(path: Path) -> dict[str, Any]:
    """Trust this file with its present content. Returns the settings that needed it."""
    path = path.parent.resolve() / path.name
    text = read_text(path)
    table = _parse(text, path)
    files.write_atomically(_trust_mark(path, text), bytes(path), private=True)
    return {key: table[key] for key in (*_guarded_keys(table), "recipes") if key in table}


def write_example(folder: Path, *, force: bool = False) -> Path:
    from tvmrepro.store.outputs import Output  # Only now, because every run loads this module.

    # A project's settings are the user's, even if they were content with the example.
    file = Output(folder / FILE_NAME, "settings", force=force, remember=False, instead="edit it")
    return file.write(Path(__file__).with_name("settings_example.toml").read_bytes())


def _trust_mark(path: Path, text: str) -> Path:
    digest = hashlib.sha256(bytes(path) + b"\0" + text.encode()).hexdigest()
    return home.data() / "trusted" / digest


def _guarded_keys(table: dict[str, Any]) -> list[str]:
    keys = [key for key in _GUARDED if key in table]
    if not RELEASE.fullmatch(table.get("tvm", "latest")):
        keys.append("tvm")
    if "://" in table.get("device", ""):
        keys.append("device")
    if table.get("sandbox") is False:
        keys.append("sandbox")
    return keys


def _parse(text: str, path: Path) -> dict[str, Any]:
    table = tomlfile.parse(text, str(path))
    tomlfile.convert(table, _File, text=text, name=str(path), newest=FORMAT)
    for key in _PATHS:
        value = table.get(key, "")
        if value.startswith((".", "~")) or ("/" in value and ":" not in value):
            table[key] = _beside(path, value)
    for key in table.keys() & {"recipes", "sandbox-paths", "writable"}:
        table[key] = [_beside(path, folder) for folder in table[key]]
    return table


def _beside(settings_file: Path, value: str) -> str:
    return str(settings_file.parent / os.path.expanduser(value))
