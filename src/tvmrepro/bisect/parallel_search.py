"""Which commits to build next, when several machines build at once. It does no I/O."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Hashable, Sequence, Set
from dataclasses import replace
from itertools import accumulate, pairwise

from tvmrepro.bisect.search import Knowledge, Problem, entropy, groups_of, most_informative
from tvmrepro.repeats import Tally


def next_builds(
    problem: Problem, known: Knowledge, ends: tuple[int, int], building: Set[Hashable], count: int
) -> list[int]:
    """Up to `count` more positions to build, which teach most together with those `building`.

    Their results part the range, and teach most when the parts are equally likely. So a likely
    gap gets both its sides: a suspect and its parent.
    """
    low, high = ends
    if count == 1 and not building:
        return [] if (only := most_informative(problem, known, low, high)) is None else [only]
    if any(i in known.tallies for i in range(low + 1, high)):
        return _around_skipped(problem, known, building, count, ends)
    mass = [0.0, *accumulate(problem.prior[low + 1 : high + 1])]
    parts = _parts_between(problem, known, building, ends)

    def cut(part: int, pieces: int) -> tuple[float, list[int]]:
        """What so many builds in one part teach, and where."""
        first, last, inside = parts[part]
        chosen = _even_cuts(
            [(mass[g[0] - low], mass[g[-1] - low]) for g in inside],
            (mass[first - low], mass[last - low]),
            pieces,
        )
        edges = [first, *(i for each in chosen for i in inside[each]), last]
        weights = [mass[b - low] - mass[a - low] for a, b in pairwise(edges)]
        return sum(weights) * entropy(weights), [inside[i][len(inside[i]) // 2] for i in chosen]

    plans: list[tuple[float, list[int]]] = [(0.0, []) for _ in parts]
    offers = {i: cut(i, 1) for i, part in enumerate(parts) if part[2]}
    for _ in range(count):
        if not offers:
            break
        best = max(offers, key=lambda i: offers[i][0] - plans[i][0])
        plans[best] = offers.pop(best)
        if (pieces := len(plans[best][1])) < len(parts[best][2]):
            offers[best] = cut(best, pieces + 1)
    return list({problem.builds[i]: i for _, chosen in plans for i in chosen}.values())


def _parts_between(
    problem: Problem, known: Knowledge, building: Set[Hashable], ends: tuple[int, int]
) -> list[tuple[int, int, list[list[int]]]]:
    """The stretches between the builds that are under way, each with its unbuilt groups."""
    (start, high), parts, inside = ends, [], list[list[int]]()
    for group in (*groups_of(problem, range(start + 1, high)), [high]):
        if group[0] == high or problem.builds[group[0]] in building:
            parts.append((start, group[0], inside))
            start, inside = group[-1], []
        elif problem.builds[group[0]] not in known.ready:
            inside.append(group)
    return parts


def _even_cuts(
    spans: Sequence[tuple[float, float]], whole: tuple[float, float], count: int
) -> list[int]:
    """Which `count` of the spans, which lie in order within `whole`, leave the most even gaps."""
    starts = [start for start, _ in spans]

    def term(width: float) -> float:
        return -width * math.log(width) if width > 0 else 0.0

    def best_between(left: float, right: float, first: int, last: int, share: float) -> int:
        """The span nearest to that share of the way, from `first` to `last`."""
        goal = left + (right - left) * share
        after = bisect_left(starts, goal, first, last)
        near = range(max(first, after - 1), after + 1)
        if share != 0.5:
            return min(near, key=lambda i: max(spans[i][0] - goal, goal - spans[i][1]))
        return max(
            near,
            key=lambda i: sum(
                term(b - a) for a, b in pairwise((left, spans[i][0], spans[i][1], right))
            ),
        )

    chosen: list[int] = []
    for left_to_make in range(count, 0, -1):
        left, first = (spans[chosen[-1]][1], chosen[-1] + 1) if chosen else (whole[0], 0)
        last = len(spans) - left_to_make
        chosen.append(best_between(left, whole[1], first, last, 1 / (left_to_make + 1)))
    # A heavy gap pushes the cuts before it off centre. Each moves to the middle of its neighbours.
    for i in (*reversed(range(count)), *range(count)):
        left, first = (spans[chosen[i - 1]][1], chosen[i - 1] + 1) if i else (whole[0], 0)
        ahead = chosen[i + 1] if i + 1 < count else len(spans)
        right = starts[ahead] if ahead < len(spans) else whole[1]
        chosen[i] = best_between(left, right, first, ahead - 1, 0.5)
    return chosen


def _around_skipped(
    problem: Problem, known: Knowledge, building: Set[Hashable], count: int, ends: tuple[int, int]
) -> list[int]:
    """Among commits that cannot be tested: one at a time, as if each choice were one more."""
    tallies, chosen = dict(known.tallies), list[int]()
    taken = set(building)
    for _ in range(count):
        hidden = {i: Tally(skipped=True) for i in range(*ends) if problem.builds[i] in taken}
        tallies = dict(sorted((hidden | tallies).items()))
        position = most_informative(problem, replace(known, tallies=tallies), *ends)
        if position is None:
            break
        chosen.append(position)
        taken.add(problem.builds[position])
    return chosen
