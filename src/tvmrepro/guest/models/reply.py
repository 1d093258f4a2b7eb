"""What the host is told of each task. Both sides import it, so it needs no NumPy."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

from tvmrepro.guest.equality import Difference

if sys.version_info >= (3, 8):
    from typing import Literal

    Stage = Literal["load", "reference", "import", "compile", "run", "done"]
    Kind = Literal["right", "unchecked", "unsupported", "invalid", "bad-input", "wrong"]
    Fault = Literal["", "frontend", "later"]
    Sizes = Literal["static", "symbolic", "fixed"]
else:
    Stage = Kind = Fault = Sizes = str

_GRAVITY = ("right", "unchecked", "unsupported", "invalid", "bad-input", "wrong")


@dataclass(frozen=True)
class Finding:
    kind: Kind
    reason: str
    hint: str = ""
    reference: str = ""
    node: int | None = None
    """The first that is wrong, or whose `difference` was excused, where that is known."""
    output: int | None = None
    difference: Difference = Difference()  # noqa: RUF009


class NodeSummary(NamedTuple):
    type: str
    name: str
    feeders: tuple[int, ...]
    """The places of the nodes whose outputs it takes."""


class Trait(NamedTuple):
    """Something about a generated model that a failure may need, such as an `attribute`."""

    kind: str
    name: str = ""


@dataclass
class Explanation:
    attributes: dict[str, str] = field(default_factory=dict)
    inputs: tuple[tuple[str, str], ...] = ()
    """Each one's name, and its type and shape."""
    relax: tuple[str, ...] = ()
    fault: Fault = ""
    proof: str = ""
    has_body: bool = False
    """Whether the format defines its operator by others."""


@dataclass
class Reply:
    """What was known when the task ended, or when TVM ended the process at `stage`."""

    stage: Stage = "load"
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    complaint: str = ""
    """What the format's checker has against a model that a reference runs."""
    refusal: str = ""
    """Why no reference runs it."""
    open_ended: str = ""
    """What is unspecified about a model that only a lenient reference runs."""
    data_set: str = ""
    sizes: Sizes = "static"
    """For a file: what became of its dynamic sizes, if it has any."""
    has_unnamed_sizes: bool = False
    pipeline: str = ""
    nodes: tuple[NodeSummary, ...] = ()
    places: tuple[int, ...] = ()
    """For a subgraph: those of its nodes in the whole model."""
    cut_from: int = 0
    """How many nodes a file has, where a part of it takes its place."""
    foldable: tuple[int, ...] = ()
    """For `Verify`: the nodes that compute something from constants and sizes alone."""
    raised_at: int | None = None
    """The node that the frontend was converting when it raised."""
    errors: tuple[float, ...] = ()
    """Each node's, relative to its largest value."""
    script: str = ""
    """For `Verify`, `Write` and `Rewrite`: one that does the same without tvmrepro."""
    borrowed: tuple[str, ...] = ()
    """For `Write`: the tensors that still have the user's values."""
    has_random_outputs: bool = False
    """For `Rewrite`."""
    explanation: Explanation = field(default_factory=Explanation)
    """For `Explain`."""
    step: str = ""
    """For `Shrink`: the one that it took, if any was left."""
    invalid_steps: list[str] = field(default_factory=list)
    traits: tuple[Trait, ...] = ()
    """Of a generated model, and of its last node."""
    signature: tuple[str, ...] = ()
    """That node's count of inputs and its possible attributes, which kindred operators share."""
    error: dict[str, Any] | None = None
    """For a `Check` that `goes_on`: what was raised, as `raised.describe` gives it."""

    @property
    def conclusion(self) -> Finding | None:
        """The gravest finding. Of a task that was cut short, only a wrong result stands."""
        found = max(self.findings, key=lambda each: _GRAVITY.index(each.kind), default=None)
        return found if found and (found.kind == "wrong" or self.stage == "done") else None

    @property
    def is_unsupported(self) -> bool:
        """Whether the model was read, and TVM then declined it."""
        return bool(self.nodes and self.conclusion and self.conclusion.kind == "unsupported")

    @property
    def wrong(self) -> Finding | None:
        return next((each for each in self.findings if each.kind == "wrong"), None)

    @property
    def difference(self) -> Difference:
        return self.wrong.difference if self.wrong else Difference()

    @property
    def suspect(self) -> int | None:
        return self.wrong.node if self.wrong else self.raised_at


class Reporter:
    """Holds the reply to one task, and sends it ahead of each stage, since any can crash."""

    def __init__(self, send: Callable[[Reply], None]) -> None:
        self.reply = Reply()
        self._send = send

    def enter(self, stage: Stage) -> None:
        self.reply.stage = stage
        self._send(self.reply)

    def warn(self, text: str) -> None:
        if text not in self.reply.warnings:
            self.reply.warnings.append(text)


class Stop(Exception):
    """Ends a task with a finding that is not TVM's failure."""

    def __init__(self, kind: Kind, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.finding = Finding(kind, reason, hint)


def gist(error: BaseException) -> str:
    """A library's error on one line."""
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
