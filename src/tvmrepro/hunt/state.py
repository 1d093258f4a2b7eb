"""All that a hunt has found. It lies in the hunt's folder, so that the next call goes on."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tvmrepro.errors import UsageError
from tvmrepro.hunt.causes import Cause
from tvmrepro.records.standing import Status
from tvmrepro.store import files

FORMAT = 1
_FILE = ".tvmrepro-hunt.json"
CHAINS = "(chains)"
"""In place of an operator, for the models with several nodes."""
Ending = Literal["wrong", "crash", "error", "refused", "unsupported", "passed", "compiled"]
"""How a case ended, the gravest first. `compiled` is as far as a missing GPU lets it get."""


class CaseId(NamedTuple):
    seed: int
    number: int

    @property
    def identity(self) -> str:
        """Of its folder."""
        return f"hunt {self.seed} {self.number}"


@dataclass(frozen=True)
class Proof:
    """That a script shows the cause under plain Python."""

    case: CaseId
    cause: Cause
    status: Status
    finding: str
    known: tuple[str, ...] = ()


@dataclass
class Entry:
    causes: list[Cause]
    """Its own, and then each other way in which it has shown."""
    operators: dict[str, int] = field(default_factory=dict)
    """How many cases showed it at each."""
    waiting: CaseId | None = None
    """The case that is to prove it."""
    attempts: int = 0
    doubt: str = "It did not fail again."
    """Why the last of those failed."""
    proof: Proof | None = None


@dataclass
class Refusal:
    reason: str
    operators: dict[str, int] = field(default_factory=dict)


@dataclass
class State:
    format: int = FORMAT
    tvms: dict[str, str] = field(default_factory=dict)
    """Each one's label by its key, the oldest first."""
    device: str = ""
    drawn: dict[str, int] = field(default_factory=dict)
    """For each seed, the number of its next case."""
    cases: int = 0
    grid: dict[str, list[dict[Ending, int]]] = field(default_factory=dict)
    """By operator, for each TVM."""
    refusals: dict[str, Refusal] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)


def is_hunts(folder: Path) -> bool:
    return (folder / _FILE).exists()


def load(folder: Path) -> State:
    return files.read_record(folder / _FILE, State, FORMAT) if is_hunts(folder) else State()


def save(folder: Path, state: State) -> None:
    files.write_json(folder / _FILE, state)


def claim(state: State, tvms: dict[str, str], device: str, folder: Path) -> None:
    """What was found on other TVMs says nothing of these."""
    if state.cases and (list(state.tvms), state.device) != (list(tvms), device):
        same_names = list(state.tvms.values()) == list(tvms.values()) and state.device == device
        raise UsageError(
            f"{folder} holds a hunt on {'another build of ' * same_names}TVM "
            f"{' and '.join(state.tvms.values())}, {state.device}.",
            "give -o another folder, or go on with the same --tvm and --device",
        )
    state.tvms, state.device = tvms, device
