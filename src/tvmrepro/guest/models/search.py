"""The search for the fewest nodes that fail. It sees only a graph, and a function that tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Callable, Tuple

Nodes = Tuple[int, ...]


def narrow(
    feeders: Sequence[Sequence[int]], suspect: int | None, fails: Callable[[Nodes], bool]
) -> Iterator[Nodes]:
    """Ever fewer nodes that fail, ending with the one where the failure first shows.

    `feeders` gives, for each node in order, those whose outputs it takes. All together are known to
    fail. A node that is left out is replaced by the right values of its outputs.
    """
    kept = tuple(range(len(feeders)))
    tested: set[Nodes] = set()

    def takes(nodes: Nodes) -> bool:
        nonlocal kept
        if not nodes or len(nodes) >= len(kept) or nodes in tested:
            return False
        tested.add(nodes)
        failed = fails(nodes)
        if failed:
            kept = nodes
        return failed

    passing = 0
    if suspect is not None and (takes((suspect,)) or takes(ancestry(feeders, suspect))):
        yield kept
        if takes(kept[:-1]):
            yield kept
        else:
            passing = len(kept) - 1
    while len(kept) - passing > 1:
        middle = (passing + len(kept)) // 2
        if takes(kept[:middle]):
            yield kept
        else:
            passing = middle
    if takes(kept[-1:]) or takes(tuple(sorted({*kept} & {*ancestry(feeders, kept[-1])}))):
        yield kept
    # What a node needs in order to fail usually comes just before it.
    length = 2
    while length < len(kept):
        if takes(kept[-length:]):
            yield kept
        length *= 2
    length = len(kept) // 2
    while length:
        start, before = 0, kept
        while start < len(kept) - 1:
            if takes(kept[:start] + kept[min(start + length, len(kept) - 1) :]):
                yield kept
            else:
                start += length
        length = length // 2 or int(kept != before)


def fewest(
    feeders: Sequence[Sequence[int]],
    nodes: Nodes,
    suspect: int | None,
    fails: Callable[[Nodes], bool],
) -> Nodes:
    """Of these nodes of a graph, which are known to fail."""
    local = {place: index for index, place in enumerate(nodes)}
    inner = [[local[each] for each in feeders[place] if each in local] for place in nodes]

    def placed(indices: Nodes) -> Nodes:
        return tuple(nodes[index] for index in indices)

    start = None if suspect is None else local[suspect]
    steps = list(narrow(inner, start, lambda indices: fails(placed(indices))))
    return placed(steps[-1]) if steps else nodes


def ancestry(feeders: Sequence[Sequence[int]], last: int) -> Nodes:
    found = {last}
    for index in range(last, -1, -1):
        if index in found:
            found.update(feeders[index])
    return tuple(sorted(found))
