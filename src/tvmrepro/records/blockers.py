"""What a diagnosis holds of a model's blockers, and of the ways round them that were tried."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.records.standing import Status
from tvmrepro.verdict.model import Failure, Kind

BlockerKind = Literal["unsupported", Kind]


@dataclass(frozen=True)
class Loss:
    """A node after which TVM knows less of a tensor than the reference does."""

    type: str
    name: str
    lost: str
    """`size`: which size an axis has; `shape`: all of it; `tensor`: it became a shape."""


@dataclass(frozen=True)
class Part:
    """The fewest nodes that show a blocker, for a `Subgraph` of the model's `File`."""

    places: tuple[int, ...]
    data_set: str = ""
    other_size: bool = False
    named: bool = False
    """Whether the inputs' unnamed sizes are first given names."""


@dataclass(frozen=True)
class ReleaseStatus:
    """How a blocker's part does on the releases that were tried, oldest first."""

    status: Status
    failing: tuple[str, ...]
    passing: tuple[str, ...]
    other: tuple[str, ...]
    """Where it fails in another way."""


@dataclass(frozen=True)
class Blocker:
    """One cause that keeps a model from running, with all the nodes that it strikes."""

    type: str
    kind: BlockerKind
    nodes: tuple[str, ...]
    """The rest of these fields are of the first."""
    reason: str
    stage: Literal["parse", "compile", "run"]
    part: Part
    failure: Failure | None = None
    """How its part fails. None if it is unsupported."""
    lost_at: tuple[Loss, ...] = ()
    cut: tuple[str, ...] = ()
    """The nodes that were stepped past: all its own, or those at which their inputs' loss began."""
    releases: ReleaseStatus | None = None
    known_bugs: tuple[KnownBug, ...] = ()
    at_inputs: bool = False
    """Whether TVM misreads the inputs' unnamed sizes. Its `nodes` then only take those inputs."""


@dataclass(frozen=True)
class Attempt:
    """At a model's workaround."""

    changes: tuple[str, ...]
    result: str
