"""What the host asks about models. Both sides import it, so it needs only the standard library."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Tuple, Union

from tvmrepro.guest.models.reply import Trait

Trail = Tuple[Tuple[int, str], ...]
"""Where a node's inputs lost something: a `size`, their `shape`, or being a `tensor`."""
SWEEP_LOG = "log"
HELD_PIPELINE = "tvmrepro.pipeline"
"""The key in a reduced ONNX model's metadata."""
_FLAG = "--tasks"
_FIXED, _PIPELINE = "--fixed-shapes", "--pipeline="
SECOND_SIZE = "second size"
"""In place of a data set: the inputs of the other size at which a dynamic model is checked."""


@dataclass(frozen=True)
class Options:
    """They hold for every task. All but the last two are in a model's script, and so its hash."""

    frontend: str = ""
    digest: str = ""
    weights: Sequence[str] = ()
    """Files beside the model."""
    data_sets: Sequence[str] = ()
    """Folders beside the model."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    input_digests: Sequence[str] = ()
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    rtol: float | None = None
    atol: float | None = None
    part: tuple[Sequence[int], str, bool] | None = None
    """Nodes that take the whole file's place, with their `data_set` and `other_size`."""
    named: bool = False
    """Whether that `part` is cut from the model with names for its unnamed sizes."""
    fixed_shapes: bool = False
    """Whether a `File` is imported with its dynamic sizes fixed at those of its inputs."""
    pipeline: str = ""
    """The Relax pipeline that comes before `relax.build`."""


@dataclass(frozen=True)
class File:
    """A `.onnx` or a `.pt2`."""

    path: str
    data_set: str = ""


@dataclass(frozen=True)
class Captured:
    """One that a script gave TVM, as `capture.py` kept it."""

    path: str


@dataclass(frozen=True)
class Saved:
    """What an earlier task saved."""

    path: str


@dataclass(frozen=True)
class Subgraph:
    """These nodes, given the reference's values for what the others make."""

    model: Model
    nodes: Sequence[int]
    other_size: bool = False
    """Whether a `File`'s inputs are of the other one of its two sizes."""


@dataclass(frozen=True)
class Edits:
    """To an ONNX model."""

    folded: bool = False
    inlined: Sequence[str] = ()
    """The operators that give way to their definitions."""
    named: bool = False
    """Whether its inputs' unnamed sizes get names. Those that are always equal share one."""


@dataclass(frozen=True)
class Edited:
    model: Model
    edits: Edits


@dataclass(frozen=True)
class Generated:
    """One of a hunt's. `node_cases` is the file that `Collect` saved."""

    node_cases: str
    seed: int
    number: int
    for_gpu: bool = False


@dataclass(frozen=True)
class Without:
    """A generated model, with one of its traits taken away."""

    model: Model
    trait: Trait


@dataclass(frozen=True)
class AsGenerated:
    """An ONNX model from elsewhere, held to a hunt's standard, so that its cause can be found."""

    model: Model


Model = Union[File, Captured, Saved, Subgraph, Edited, Generated, Without, AsGenerated]


def with_names(model: Model, named: bool) -> Model:
    return Edited(model, Edits(named=True)) if named else model


@dataclass(frozen=True)
class Verify:
    """Judge a file on each of its data sets, and give a script that does the same."""

    path: str
    traced: bool = False
    """Whether one run that keeps every tensor is to stand for the plain run too."""


@dataclass(frozen=True)
class Check:
    model: Model
    save: str = ""
    only_import: bool = False
    goes_on: bool = False
    """Whether an error ends only this task, and not the process."""


@dataclass(frozen=True)
class Collect:
    """Save ONNX's node cases, for `Generated`."""

    save: str


@dataclass(frozen=True)
class Sweep:
    """Try each node from the position `start` on, and note in `folder` those that fail."""

    model: Model
    folder: str
    start: int = 0
    cut: Sequence[int] = ()
    """The nodes for which the reference's values stand in."""


@dataclass(frozen=True)
class Suspect:
    """A node that failed in a `Sweep`."""

    node: int
    kind: str
    """`unsupported`, or a failure's kind."""
    cause: str
    """The same for nodes of one operator that fail for one reason."""
    part: tuple[int, ...]
    """With the nodes whose results a plain tensor cannot stand in for."""
    importing: bool = False
    refusal: str = ""
    run: int = 0
    """1 if it failed only at the other size."""
    trail: Trail = ()
    narrowed: bool = False
    """Whether no node of its `part` can be spared."""

    def cause_in(self, nodes: Sequence[Any]) -> tuple[object, ...]:
        """The same for the suspects of one blocker. `nodes` are the model's."""
        sources = frozenset(nodes[place].type for place in sources_in(self.trail))
        return nodes[self.node].type, self.kind, self.cause, sources

    @property
    def cut(self) -> tuple[int, ...]:
        """The nodes to step past, for it to fail no more."""
        return sources_in(self.trail) or (self.node,)

    @property
    def places(self) -> tuple[int, ...]:
        return (self.node, *self.part, *(place for place, _ in self.trail))

    @property
    def file(self) -> str:
        """Of its `part`, if that was saved in the sweep's folder."""
        return f"{self.node}-{len(self.part)}-{self.run}"


def sources_in(trail: Trail) -> tuple[int, ...]:
    """Where the loss began. That a tensor became a shape is no fault in itself."""
    sizes, shapes = ([at for at, what in trail if what == lost] for lost in ("size", "shape"))
    return tuple(sizes or shapes)


@dataclass(frozen=True)
class Explain:
    """Check it, describe this node, and say whether the frontend is at fault."""

    model: Model
    node: int
    save: str = ""


@dataclass(frozen=True)
class Shrink:
    """Take a step towards smaller tensors that is not `tried`, after `skip` others, and check."""

    model: Model
    tried: Sequence[str]
    skip: int
    every_output: bool = False
    """Whether all must stay, as none is known to be the one that a fix could get wrong."""
    save: str = ""


@dataclass(frozen=True)
class Write:
    """Give its script, with none of the user's names, and save an ONNX model as such."""

    model: Model
    save: str = ""
    is_wrong: bool = True
    """False if it fails before it has a result."""


@dataclass(frozen=True)
class Rewrite:
    """Give a script that edits and builds a file's model, and checks it against the original."""

    path: str
    edits: Edits
    from_elsewhere: bool = False
    """Whether the script may start in another folder than the model's."""
    judged: bool = False
    """Whether to build it here too, to learn how much of a difference is rounding."""


Task = Union[Verify, Check, Collect, Sweep, Explain, Shrink, Write, Rewrite]
_TYPES = {
    kind.__name__: kind for kind in (*vars(Model)["__args__"], *vars(Task)["__args__"], Edits)
}


def arguments_for(*tasks: Task) -> tuple[str, ...]:
    """For a model's script. Each task gets a reply, in order, until one ends the process."""
    return _FLAG, json.dumps(tasks, default=lambda each: {"": type(each).__name__, **vars(each)})


def flags_for(fixed_shapes: bool, pipeline: str) -> tuple[str, ...]:
    """They follow the other arguments, so that a bug has one key however it was imported."""
    return (*[_FIXED] * fixed_shapes, *[_PIPELINE + pipeline] * bool(pipeline))


def options_in(written: Mapping[str, Any], arguments: Sequence[str]) -> Options:
    """`written` are the script's own."""
    named = (word[len(_PIPELINE) :] for word in arguments if word.startswith(_PIPELINE))
    return Options(**written, fixed_shapes=_FIXED in arguments, pipeline=next(named, ""))


def tasks_in(arguments: Sequence[str]) -> list[Task]:
    """A model's path alone asks for its verdict."""

    def typed(fields: dict[str, Any]) -> Any:
        return _TYPES[fields.pop("")](**fields)

    if arguments[0] != _FLAG:
        return [Verify(arguments[0])]
    return list(json.loads(arguments[1], object_hook=typed))
