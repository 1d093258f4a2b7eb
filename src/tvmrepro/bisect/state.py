"""What a bare `bisect` needs in order to go on. Runs and builds are stored on their own."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tvmrepro.records import findings
from tvmrepro.store import files, home
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.model import Failure

FORMAT = 1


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
    """Those of the four above that no settings file may replace, because a flag gave them."""
    rebuild_since: str = ""
    started: str = ""
    """A run id, to tell whether the user has run something else since."""
    format: int = FORMAT


@dataclass(frozen=True)
class _Reset:
    since: str
    format: int = FORMAT


def _path(name: str) -> Path:
    return home.data() / "bisect" / f"{name}.json"


def remember(request: Request) -> None:
    files.write_record(_path("unfinished"), request)


def unfinished() -> Request | None:
    path = _path("unfinished")
    return files.read_record(path, Request, FORMAT) if path.exists() else None


def finish() -> None:
    _path("unfinished").unlink(missing_ok=True)


def forget(script_hash: str | None) -> None:
    """Drop the search, and stop reusing verdicts: one script's, or all. Records and builds stay."""
    finish()
    files.write_record(_path(f"reset-{script_hash or 'all'}"), _Reset(new_id()))
    if script_hash:
        findings.forget(script_hash, findings.Bisection)


def reuse_since(script_hash: str) -> str:
    paths = filter(Path.exists, (_path("reset-all"), _path(f"reset-{script_hash}")))
    return max((files.read_record(path, _Reset, FORMAT).since for path in paths), default="")
