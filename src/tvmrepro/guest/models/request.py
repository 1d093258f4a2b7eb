"""What the host asks about models. Both sides import it, so it needs only the standard library."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Union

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


Model = Union[File, Captured, Saved, Subgraph]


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
    save: str = ""


@dataclass(frozen=True)
class Write:
    """Give its script, with none of the user's names, and save an ONNX model as such."""

    model: Model
    save: str = ""


Task = Union[Verify, Check, Explain, Shrink, Write]
_TYPES = {
    kind.__name__: kind
    for kind in (File, Captured, Saved, Subgraph, Verify, Check, Explain, Shrink, Write)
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
