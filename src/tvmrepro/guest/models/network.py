"""A model with its inputs, whatever its format."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Callable, Dict, List, NamedTuple, TypeVar

import numpy as np

from tvmrepro.guest.models.code import Code
from tvmrepro.guest.models.reply import Stop, gist
from tvmrepro.guest.models.sizes import Axes

Arrays = Dict[str, Any]
Results = List[Any]
_Made = TypeVar("_Made", bound="Network")


class Untyped(np.ndarray):  # type: ignore[misc]
    """A shape or a number, which TVM returns in place of a tensor."""


def like(got: Any, wanted: Any) -> Any:
    """A shape or a number has no rank or type of its own to be wrong about."""
    if not isinstance(got, Untyped):
        return got
    plain = np.asarray(got)
    fits = isinstance(wanted, np.ndarray) and plain.size == wanted.size and wanted.ndim <= 1
    if not fits:
        return plain
    typed = plain.astype(wanted.dtype)
    return (typed if (typed == plain).all() else plain).reshape(wanted.shape)


def require_frontend(name: str, importing: Code) -> None:
    try:
        importing._replace(lines=()).run()
    except ImportError as error:
        raise Stop("unsupported", f"This TVM's {name} frontend does not load: {error}") from error


class Node(NamedTuple):
    type: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, str]
    reads_values: bool = True
    """False when it needs no more than its inputs' shapes."""
    holds_graphs: bool = False


class Answer(NamedTuple):
    reference: str
    results: Results


class Network:
    """Each format fills in the methods that raise. Pickling one saves it."""

    nodes: list[Node]
    inputs: Arrays
    outputs: list[str]
    given: Results | None = None
    """The outputs that came with a folder of test data."""
    refusal = ""
    """Why the first reference that was asked did not run it."""
    refuses_any_input = False
    """Whether that was for the model's sake, so that other inputs would not help."""
    needs_reference = True
    """False where inputs that no reference takes are still worth a run, as a script's own are."""
    module: Any = None
    """What `imported` gave, for the trials that leave passes out."""
    takes_weights = False
    """Whether TVM's function takes them after the inputs."""
    loader: Code | None = None
    """What loads its file, where the format's usual call is not enough."""
    pipeline = ""
    """The Relax pipeline that it goes through before `relax.build`."""
    places: tuple[int, ...] = ()
    """For a part: those of its nodes in the whole model."""
    measured_axes: Mapping[tuple[str, int], str] | None = None
    """A name for each axis of a tensor whose length was another at another size, if one was run."""
    is_generated = False
    """Whether it is a hunt's, which counts only while both references agree on it."""
    is_vetted = False
    """Whether they have been seen to."""
    _answer: Answer | None = None

    def inheriting(self, made: _Made) -> _Made:
        """A network that was made from this one, to be compiled as this one is."""
        made.pipeline, made.measured_axes = self.pipeline, self.measured_axes
        made.is_generated = self.is_generated
        return made

    def references(self) -> list[tuple[str, Callable[[], Results]]]:
        """Each by its name, the most trusted first."""
        raise NotImplementedError

    def values(self) -> Arrays:
        """Every tensor that a node makes, as the first reference computes it."""
        raise NotImplementedError

    def constants(self) -> Arrays:
        raise NotImplementedError

    def literals(self) -> Arrays:
        """The tensors that are written into its nodes."""
        return {}

    def rebuilt(
        self, kept: Sequence[int], inputs: Arrays, constants: Arrays, outputs: Sequence[str]
    ) -> Network:
        """Only these nodes. Its own constants stay, unless either table has their names."""
        raise NotImplementedError

    def imported(self) -> Any:
        """The Relax module."""
        raise NotImplementedError

    def importer(self) -> Any:
        """The frontend's, when it has read the inputs, if it can be given a node at a time."""
        return None

    def is_random(self, index: int) -> bool:
        raise NotImplementedError

    def unspecified(self, index: int, values: Arrays) -> str:
        """Why this node's result is left open for these inputs, if it is."""
        raise NotImplementedError

    def plainer(self) -> Iterator[tuple[str, Network]]:
        """Each with one tensor fewer, and a name for that step. Other attributes are other bugs."""
        raise NotImplementedError

    def neighbours(self, growth: list[float]) -> Iterator[tuple[str, Network]]:
        """Each with one attribute changed or left out, and the words for that.

        `growth` is its output's sizes over its input's, which a scale may have been taken for.
        """
        raise NotImplementedError

    def foldable(self) -> tuple[int, ...]:
        """The nodes that need no input's values, if the format has a tool that folds them."""
        return ()

    def open_axes(self) -> Axes:
        """The dynamic ones of its inputs, if its format lets one go without a name."""
        return {}

    def has_body(self, index: int) -> bool:
        """Whether the format defines this node's operator by others."""
        return False

    def complaint(self) -> str:
        """What its format's own checker has against it."""
        return ""

    def nameless(self) -> Network:
        """Without the user's names and notes."""
        raise NotImplementedError

    def write(self, path: str) -> None:
        """As a file that holds its inputs and its pipeline too, if its format has one."""

    def code(self, file: str) -> Code:
        """What makes `inputs` and `module`. With no `file` to load, it holds the model itself."""
        raise NotImplementedError

    def reference_code(self, reference: str) -> Code:
        """What makes `expected`, a list of arrays."""
        raise NotImplementedError

    @property
    def returns_tuple(self) -> bool:
        """Whether TVM's function does. torch's frontend makes one even of a single output."""
        return len(self.outputs) != 1

    def arguments(self) -> Results:
        return list(self.inputs.values())

    def answers(self, after: str = "") -> Iterator[Answer]:
        """Of the references that can run it, those after the one so named."""
        known = self.references()
        if self.given is not None:
            known.insert(0, ("the test data", lambda: list(self.given or ())))
        start = [name for name, _ in known].index(after) + 1 if after else 0
        for name, run in known[start:]:
            try:
                yield Answer(name, run())
            except Stop:
                raise
            except Exception as error:
                self.refusal = self.refusal or f"{name}: {gist(error)}"

    def answer(self) -> Answer | None:
        if self._answer is None:
            self._answer = next(self.answers(), None)
        return self._answer

    def open_ends(self) -> Iterator[tuple[str, str]]:
        """The type of each node whose result is unspecified here, and why."""
        values = {**self.constants(), **self.inputs, **self.values()}
        for index, node in enumerate(self.nodes):
            why = self.unspecified(index, values) if set(node.inputs) <= set(values) else ""
            if why:
                yield node.type, why

    def random_outputs(self) -> set[int]:
        """The places of those whose values a random node reaches."""
        reached = self.following((), set(filter(self.is_random, range(len(self.nodes)))))
        return {place for place, name in enumerate(self.outputs) if name in reached}

    def with_arrays(self, arrays: Arrays) -> Network:
        """With other values or shapes for some of its inputs and constants."""
        inputs = {name: arrays.get(name, array) for name, array in self.inputs.items()}
        constants = {name: array for name, array in arrays.items() if name not in inputs}
        return self.rebuilt(range(len(self.nodes)), inputs, constants, self.outputs)

    def with_outputs(self, names: Sequence[str]) -> Network:
        return self.rebuilt(range(len(self.nodes)), self.inputs, {}, names)

    def producers(self) -> dict[str, int]:
        return {name: index for index, node in enumerate(self.nodes) for name in node.outputs}

    def feeders(self) -> list[tuple[int, ...]]:
        """For each node, those whose outputs it takes."""
        made_by = self.producers()
        return [tuple(sorted({made_by[n] for n in e.inputs if n in made_by})) for e in self.nodes]

    def following(self, names: Collection[str], nodes: Collection[int] = ()) -> set[str]:
        """These tensors, those that these nodes make, and all whose values depend on them."""
        found = set(names)
        for index, node in enumerate(self.nodes):
            if index in nodes or (node.reads_values and not found.isdisjoint(node.inputs)):
                found.update(node.outputs)
        return found

    def leading_to(self, names: Collection[str]) -> set[str]:
        """These tensors, and all that they are made from."""
        found = set(names)
        for node in reversed(self.nodes):
            if not found.isdisjoint(node.outputs):
                found.update(node.inputs)
        return found

    def part(self, indices: Collection[int], values: Mapping[str, Any]) -> Network:
        """These nodes, given `values` for what the others would have made for them."""
        made_by = self.producers()
        kept = self._with_makers(indices, values, made_by)
        order = sorted(kept)
        made = [name for index in order for name in self.nodes[index].outputs]
        used = dict.fromkeys(name for index in order for name in self.nodes[index].inputs)
        wanted = {n for i, node in enumerate(self.nodes) if i not in kept for n in node.inputs}
        wanted.update(self.outputs)
        varying = self.following(self.inputs).union(name for name, _ in self.measured_axes or ())
        # A size is seldom a model's output, and TVM may fail on one that is.
        ends = varying.union(self.outputs, self.nodes[order[-1]].outputs)
        outputs = [name for name in made if name in wanted and name in ends]
        outputs = outputs or [name for name in made if name not in used]
        known = {**values, **self.inputs}
        fed = {n: known[n] for n in used if n in known and made_by.get(n) not in kept}
        inputs = {name: array for name, array in fed.items() if name in varying}
        constants = {name: array for name, array in fed.items() if name not in varying}
        part = self.rebuilt(order, inputs, constants, outputs)
        part.places = tuple(self.places[index] if self.places else index for index in order)
        return part

    def _with_makers(
        self, indices: Collection[int], values: Mapping[str, Any], made_by: Mapping[str, int]
    ) -> set[int]:
        """What is no tensor cannot be given, so its maker stays."""
        kept, pending = set(indices), list(indices)
        while pending:
            for name in self.nodes[pending.pop()].inputs:
                if name in made_by and name not in values and made_by[name] not in kept:
                    kept.add(made_by[name])
                    pending.append(made_by[name])
        return kept
