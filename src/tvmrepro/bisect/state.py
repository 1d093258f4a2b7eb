"""What each unfinished search needs in order to go on. Runs and builds are stored on their own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.errors import StoreError
from tvmrepro.install.revision import Patch
from tvmrepro.recipe.model import Recipe, parse_recipe
from tvmrepro.recipe.model_flags import with_sizes_fixed
from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.store import files, home
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure

FORMAT = 3
_RESET_FORMAT = 1
_DISOWNED_FORMAT = 1


@dataclass(frozen=True)
class Request:
    """A bisection, as the user asked for it."""

    name: str
    source: str
    path: str | None
    device: str
    old: str | None = None
    new: str | None = None
    releases_only: bool = False
    timeout: float | None = None
    memory: str | None = None
    port: bool = True
    reference: Failure | None = None
    repo: str | None = None
    build_cmd: str | None = None
    python: str | None = None
    submodules: tuple[str, ...] | None = None
    flags: tuple[str, ...] = ()
    """The build settings that no settings file may replace, because a flag gave them."""
    rebuild_since: str = ""
    started: str = ""
    """A run id, to tell which search is the newest, and whether the user has run anything since."""
    format: int = FORMAT
    extras: Extras = NO_EXTRAS
    start: str | None = None
    """The folder that the script starts in."""
    build_timeout: float | None = None
    since: str = ""
    """Runs with ids before this one had been reset when it began. Later resets are others'."""
    patches: tuple[Patch, ...] = ()
    """Laid over every revision."""
    confined: bool = False
    """For more than its script's header, which says so again each time."""
    cluster: str | None = None
    judge: int = JUDGE
    """The one that it began with, whose verdicts it keeps."""
    one_wheel: bool = False
    """Whether `old` is the only release to run, where `new` is a commit."""

    @property
    def recipe(self) -> Recipe:
        return parse_recipe(self.source, self.name, Path(self.path) if self.path else None)

    @property
    def script_hash(self) -> str:
        return self.recipe.hash

    @property
    def key(self) -> str:
        """Tells one search from another. Limits and build settings may change along the way."""
        path = self.path and str(Path(self.path).resolve())
        extras = ascii(replace(self.extras, variables=dict(sorted(self.extras.variables.items()))))
        how = self.extras.how_compiled(self.recipe.path)
        ends = (self.old, self.new, self.releases_only, *self.patches, *how)
        text = self.recipe.unmarked
        return files.digest(text, ascii([path, self.start]), self.device, extras, ends)


@dataclass(frozen=True)
class _Reset:
    since: str
    format: int = _RESET_FORMAT


@dataclass(frozen=True)
class _Disowned:
    run_ids: tuple[str, ...]
    format: int = _DISOWNED_FORMAT


def _path(name: str) -> Path:
    return home.data() / "bisect" / f"{name}.json"


def remember(request: Request) -> None:
    files.write_record(_path(f"search-{request.key}"), request)


def finish(request: Request) -> None:
    _path(f"search-{request.key}").unlink(missing_ok=True)


def unfinished(damaged: Callable[[StoreError], None]) -> list[Request]:
    """Newest first. Those that cannot be read go to `damaged`."""
    try:
        _migrate(_path("unfinished"))
    except StoreError as error:
        damaged(error)
    found = []
    for path in _path("").parent.glob("search-*.json"):
        try:
            found.append(files.read_record(path, Request, FORMAT, _upgraded))
        except StoreError as error:
            if path.exists():  # Else another process has just finished it.
                damaged(error)
    return sorted(found, key=lambda request: request.started, reverse=True)


def _upgraded(table: files.Table, version: int) -> files.Table:
    return with_sizes_fixed(table) | {"format": FORMAT, "judge": 1 if version == 1 else 3}


def _migrate(released: Path) -> None:
    """Format 1 kept one search, with no start folder: it goes on from wherever the user is."""
    if released.exists():
        request = files.read_record(released, Request, FORMAT, _upgraded)
        remember(replace(request, since=reuse_since(request.script_hash)))
        released.unlink(missing_ok=True)


def forget_verdicts(script_hash: str | None) -> None:
    """For searches that begin from now on: one script's, or all. Records and builds stay."""
    files.write_record(_path(f"reset-{script_hash or 'all'}"), _Reset(new_id()))


def reuse_since(script_hash: str) -> str:
    paths = filter(Path.exists, (_path("reset-all"), _path(f"reset-{script_hash}")))
    return max((files.read_record(path, _Reset, _RESET_FORMAT).since for path in paths), default="")


def disown_runs(script_hash: str, run_ids: set[str]) -> None:
    """No search reuses these, because the set-up was broken when they ran. Their records stay."""
    every = tuple(sorted(run_ids | disowned_runs(script_hash)))
    files.write_record(_path(f"disowned-{script_hash}"), _Disowned(every))


def disowned_runs(script_hash: str) -> set[str]:
    path = _path(f"disowned-{script_hash}")
    if not path.exists():
        return set()
    return set(files.read_record(path, _Disowned, _DISOWNED_FORMAT).run_ids)
