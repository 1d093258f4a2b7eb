"""The search for the least change that gets a model past its blockers. It does no I/O.

A whole model's build may cost a minute, so a way is tried on it only when each blocker's small
part has passed with it, or may be folded away.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Protocol, TypeVar

MOST_BUILDS = 6
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Way:
    release: str = ""
    fixed: bool = False
    folded: bool = False
    other_pipeline: bool = False
    inlined: tuple[str, ...] = ()
    """The operators that give way to ONNX's definitions."""
    named: bool = False
    """Whether the inputs' unnamed sizes get names."""


@dataclass(frozen=True)
class Obstacle:
    """What decides which changes could help a blocker."""

    type: str
    at_import: bool
    has_body: bool = False
    foldable: bool = False
    """Whether it or a node that feeds it needs only constants and sizes."""
    passes_on: Sequence[str] = ()
    at_inputs: bool = False

    def own_edit(self, way: Way) -> Way:
        """With the edit that is for this blocker alone, if it has one."""
        if self.at_inputs:
            return replace(way, named=not way.fixed)
        return replace(way, inlined=tuple(sorted({*way.inlined, *[self.type] * self.has_body})))


@dataclass(frozen=True)
class Choices:
    """The changes that would make a difference to this model."""

    fixed: bool = False
    folded: bool = False
    newer: Sequence[str] = ()
    older: Sequence[str] = ()
    """Both have the best first."""


class Failed(NamedTuple):
    reason: str
    at_import: bool = False


class Tester(Protocol[T_co]):
    def cures(self, index: int, way: Way) -> bool:
        """Whether this blocker's part passes. The way is never `folded`."""

    def prove(self, way: Way) -> T_co | Failed:
        """On the whole model."""


@dataclass
class Searched(Generic[T]):
    found: tuple[Way, T] | None = None
    stopped: dict[Way, int] = field(default_factory=dict)
    """By which blocker."""
    failed: dict[Way, Failed] = field(default_factory=dict)
    gave_up: bool = False


def search(obstacles: Sequence[Obstacle], choices: Choices, tester: Tester[T]) -> Searched[T]:
    searched, screen = Searched[T](), _Screen(obstacles, tester)
    not_imported: set[Way] = set()
    for base in _ways(choices):
        if replace(base, other_pipeline=False) in not_imported:
            continue
        way, stopper = screen.completed(base)
        if stopper is not None:
            searched.stopped[way] = stopper
            not_imported.update([base] * obstacles[stopper].at_import)
            continue
        if len(searched.failed) == MOST_BUILDS:
            searched.gave_up = True
            break
        result = tester.prove(way)
        if not isinstance(result, Failed):
            searched.found = way, result
            break
        searched.failed[way] = result
        not_imported.update([base] * result.at_import)
    return searched


def _ways(choices: Choices) -> Iterator[Way]:
    """Those that give up least come first, so none comes before a part of itself."""
    sizes = (False, True)[: 1 + choices.fixed]
    places = [(each, fixed) for fixed in sizes for each in ("", *choices.newer)]
    places += itertools.product(choices.older, sizes)
    folds = (False, True)[: 1 + choices.folded]
    for (release, fixed), folded, pipeline in itertools.product(places, folds, (False, True)):
        yield Way(release, fixed, folded, pipeline)


class _Screen:
    def __init__(self, obstacles: Sequence[Obstacle], tester: Tester[object]) -> None:
        self._obstacles, self._tester = obstacles, tester
        self._order = sorted(range(len(obstacles)), key=lambda i: not obstacles[i].at_import)
        self._known: dict[tuple[int, Way], bool] = {}

    def completed(self, base: Way) -> tuple[Way, int | None]:
        """With the edits that it needs, and the blocker that it cannot cure, if any."""
        way = base
        for index in self._order:
            obstacle = self._obstacles[index]
            if self._cures(index, base):
                continue
            if self._cures(index, obstacle.own_edit(base)):
                way = obstacle.own_edit(way)
            elif not (base.folded and obstacle.foldable):
                # It is the likeliest to stop the next way too.
                self._order = [index, *(each for each in self._order if each != index)]
                return obstacle.own_edit(base), index
        return way, None

    def _cures(self, index: int, way: Way) -> bool:
        obstacle = self._obstacles[index]
        matters = way.other_pipeline and not obstacle.at_import
        way = replace(way, folded=False, other_pipeline=matters)
        if way == Way(way.release):
            return way.release in obstacle.passes_on
        if (index, way) not in self._known:
            self._known[index, way] = self._tester.cures(index, way)
        return self._known[index, way]
