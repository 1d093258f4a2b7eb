"""What `bisect`, `diagnose` and `reduce` last found out about a script, kept for `report`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, TypeVar

from tvmrepro.git.model import CommitInfo
from tvmrepro.store import files, home

FORMAT = 1


@dataclass(frozen=True)
class Step:
    """All that a bisection saw at one revision."""

    revision: str
    """A version, or a full commit id."""
    verdict: str
    reason: str
    runs: int = 0
    reproduced_runs: int = 0
    built: bool = False
    """Whether it took a build."""
    seconds: float = 0.0
    run_id: str | None = None

    @property
    def label(self) -> str:
        return self.revision if "." in self.revision else self.revision[:10]


@dataclass(frozen=True)
class Bisection:
    recipe: str
    device: str
    outcome: Literal["found", "range", "no-change", "inconclusive"]
    reason: str
    direction: Literal["regression", "fix"] | None = None
    old: str | None = None
    new: str | None = None
    """With `old`, the tightest pair that was run: versions, or full commit ids."""
    culprit: CommitInfo | None = None
    candidates: tuple[str, ...] = ()
    confidence: float | None = None
    builds: int = 0
    steps: tuple[Step, ...] = ()
    format: int = FORMAT

    def document(self) -> dict[str, object]:
        document = asdict(self)
        del document["format"]
        commit = document["culprit"]
        return document | {"culprit": commit and commit["id"], "commit": commit}


@dataclass(frozen=True)
class Diagnosis:
    tvm: str
    """The install's label."""
    stage: Literal["parse", "compile", "run"]
    evidence: str
    culprit: str | None = None
    """A pass that is proven guilty."""
    suspects: tuple[str, ...] = ()
    """Passes whose absence cures the failure."""
    diff: str = ""
    frames: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    runs: int = 0
    reproduced_runs: int = 0
    format: int = FORMAT


@dataclass(frozen=True)
class Reduction:
    tvm: str
    """The install's label."""
    script: str
    original_lines: int
    control: str | None = None
    """The label of a TVM on which the script passes."""
    warnings: tuple[str, ...] = ()
    format: int = FORMAT


F = TypeVar("F", Bisection, Diagnosis, Reduction)


def save(script_hash: str, finding: Bisection | Diagnosis | Reduction) -> None:
    """`script_hash` is the recipe's `hash`, before any porting."""
    files.write_record(_path(script_hash, type(finding)), finding)


def forget(script_hash: str, kind: type[F]) -> None:
    _path(script_hash, kind).unlink(missing_ok=True)


def bisection_for(script_hash: str) -> Bisection | None:
    return _load(script_hash, Bisection)


def diagnosis_for(script_hash: str) -> Diagnosis | None:
    return _load(script_hash, Diagnosis)


def reduction_for(script_hash: str) -> Reduction | None:
    return _load(script_hash, Reduction)


def _load(script_hash: str, kind: type[F]) -> F | None:
    path = _path(script_hash, kind)
    return files.read_record(path, kind, FORMAT) if path.exists() else None


def _path(script_hash: str, kind: type) -> Path:
    return home.data() / "findings" / script_hash / f"{kind.__name__.lower()}.json"
