"""The search for all that keeps a model from running. It sees only a graph, and a `Bench`.

A sweep tries each node once, and names suspects. One suspect for each cause is then proven, by
the smallest part of the model that fails when it is imported as the whole would be. Last, the
other nodes are checked together, for a fault that no single node shows.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from tvmrepro.guest.models.reply import NodeSummary
from tvmrepro.guest.models.request import Suspect
from tvmrepro.guest.models.search import Nodes, ancestry, fewest
from tvmrepro.verdict.model import LIMITS

_SUSPECTS_TRIED = 2
_ANCESTORS_TRIED = 200
MOST_CHECKED_TOGETHER = 1000
"""TVM takes minutes for more nodes, which is spent only if nothing else explains the failure."""


@dataclass(frozen=True)
class Swept:
    """How far a sweep has got. Each node has two positions: its import, and its run."""

    position: int = 0
    suspects: tuple[Suspect, ...] = ()

    @property
    def cut(self) -> list[int]:
        return sorted({place for each in self.suspects for place in each.cut})


class Leg(NamedTuple):
    """As much of a sweep as one process did."""

    begun: Sequence[int]
    suspects: Sequence[Suspect]
    last_failed: bool = False
    """Whether the node that it began last is already among them."""
    finished: bool = False
    death: tuple[str, str] | None = None
    """The kind of failure that ended the process, and its cause."""

    def after(self, before: Swept) -> Swept:
        position = self.begun[-1] if self.begun else before.position
        latest = {(s.node, s.kind, s.cause, s.trail): s for s in (*before.suspects, *self.suspects)}
        return Swept(position, tuple(latest.values()))


class Failing(Protocol):
    """A part of the model that failed."""

    @property
    def nodes(self) -> Nodes: ...

    @property
    def blamed(self) -> int | None:
        """The node at which it failed, if that shows."""

    @property
    def is_the_wholes(self) -> bool:
        """Whether the whole model fails in this way."""


F = TypeVar("F", bound=Failing)


class Bench(Protocol[F]):
    def sweep(self, so_far: Swept) -> Leg: ...

    def check(self, nodes: Nodes, suspect: Suspect | None) -> F | None:
        """If they fail, and in the suspect's kind of way."""

    def check_within(self, failing: F, nodes: Nodes) -> F | None:
        """If these of its nodes fail alike."""


@dataclass(frozen=True)
class Proven(Generic[F]):
    node: int
    part: F
    suspects: tuple[Suspect, ...] = ()
    """All that have its cause, itself first. None where the sweep could not see it."""
    at_inputs: bool = False
    """Whether it is the model's inputs that TVM misreads, and the node only takes them."""

    @property
    def nodes(self) -> list[int]:
        return [self.node, *sorted({each.node for each in self.suspects} - {self.node})]

    @property
    def cut(self) -> set[int]:
        return {place for each in self.suspects for place in each.cut} or {self.node}


@dataclass
class Found(Generic[F]):
    proven: list[Proven[F]] = field(default_factory=list)
    """What the whole model fails at comes first, and the others in the model's order."""
    unproven: list[Suspect] = field(default_factory=list)
    """One for each cause."""
    working: set[int] = field(default_factory=set)
    """The nodes that were tried, and against which nothing is known."""
    swept: bool = True
    """False if a process could not get as far as the one before it."""


def find_blockers(
    graph: Sequence[NodeSummary], bench: Bench[F], so_far: Swept, *, symbolic: bool
) -> Found[F]:
    """Where sizes are `symbolic`, a stand-in's may not fit those that TVM works out."""
    found = Found[F]()
    so_far, found.swept = _sweep(len(graph), bench, so_far)
    feeders = [node.feeders for node in graph]
    for group in _by_cause(graph, so_far.suspects):
        if proven := _prove(feeders, bench, group, so_far.cut):
            found.proven.append(proven)
        else:
            found.unproven.append(group[0])
    while proven := _among_the_rest(feeders, bench, found.proven, symbolic):
        found.proven.append(proven)
    listed = {place for each in found.proven for place in each.nodes}
    found.unproven = [each for each in found.unproven if each.node not in listed]
    tried = len(graph) if found.swept else so_far.position - len(graph)
    found.working = set(range(tried)).difference(
        so_far.cut, listed, *(each.cut for each in found.proven)
    )
    found.proven.sort(key=lambda each: each.node)
    first = [each for each in found.proven if each.part.is_the_wholes][:1]
    found.proven.sort(key=lambda each: not any(each is one for one in first))
    return found


def _sweep(count: int, bench: Bench[F], so_far: Swept) -> tuple[Swept, bool]:
    while so_far.position < 2 * count:
        leg = bench.sweep(so_far)
        so_far = leg.after(so_far)
        if leg.finished or not (leg.begun and leg.death):
            return so_far, leg.finished
        (kind, cause), node = leg.death, so_far.position % count
        if leg.last_failed:
            so_far = Swept(so_far.position + 1, so_far.suspects)
        # The nodes before it may have used up the time or the memory.
        elif kind not in LIMITS or len(leg.begun) == 1:
            suspect = Suspect(node, kind, cause, (node,), importing=so_far.position < count)
            so_far = Swept(so_far.position + 1, (*so_far.suspects, suspect))
    return so_far, True


def _by_cause(graph: Sequence[NodeSummary], suspects: Sequence[Suspect]) -> Iterator[list[Suspect]]:
    groups: dict[object, list[Suspect]] = {}
    for each in sorted(suspects, key=lambda each: (not each.narrowed, each.node)):
        groups.setdefault(each.cause_in(graph), []).append(each)
    return iter(groups.values())


def _prove(
    feeders: Sequence[Nodes], bench: Bench[F], group: list[Suspect], cut: Collection[int]
) -> Proven[F] | None:
    for place, suspect in enumerate(group[:_SUSPECTS_TRIED]):
        failing = bench.check(tuple(suspect.part), suspect)
        if not (place or _shows(failing, suspect.node)):
            others = set(cut).difference(suspect.part)
            sound = [() if index in others else each for index, each in enumerate(feeders)]
            near = [each for each in ancestry(sound, suspect.node) if each not in others]
            wider = tuple(sorted({*near[-_ANCESTORS_TRIED:], *suspect.part}))
            failing = bench.check(wider, suspect) if len(wider) > len(suspect.part) else None
        if failing and _shows(failing, suspect.node):
            done = suspect.narrowed and failing.nodes == suspect.part
            part = failing if done else _smallest(feeders, bench, failing, suspect.node)
            return Proven(suspect.node, part, tuple(group[place:]))
    return None


def _shows(failing: Failing | None, node: int | None) -> bool:
    return failing is not None and (node is None or failing.blamed in (None, node))


def _among_the_rest(
    feeders: Sequence[Nodes], bench: Bench[F], proven: Sequence[Proven[F]], symbolic: bool
) -> Proven[F] | None:
    cut = {place for each in proven for place in each.cut}
    for index, makers in enumerate(feeders if symbolic else ()):
        if not cut.isdisjoint(makers):
            cut.add(index)
    rest = tuple(index for index in range(len(feeders)) if index not in cut)
    explained = any(each.part.is_the_wholes for each in proven)
    if proven and (len(rest) < 2 or (explained and len(rest) > MOST_CHECKED_TOGETHER)):
        return None
    failing = bench.check(rest, None)
    if failing is None:
        return None
    part = _smallest(feeders, bench, failing, None)
    node = part.nodes[-1] if part.blamed is None else part.blamed
    # What is no tensor cannot be stood in for, so a part may hold a node that was cut.
    return None if node in cut else Proven(node, part)


def _smallest(feeders: Sequence[Nodes], bench: Bench[F], failing: F, node: int | None) -> F:
    """It keeps `node`, if one is given."""
    smallest = failing

    def fails(fewer: Nodes) -> bool:
        nonlocal smallest
        within = bench.check_within(failing, fewer) if node in (None, *fewer) else None
        if within and _shows(within, node):
            smallest = within
        return smallest is within

    fewest(feeders, failing.nodes, failing.blamed if node is None else node, fails)
    return smallest
