"""Drive the search core against a made-up history, with no processes at all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tvmrepro.bisect.search import Done, Problem, Tally, decide


def simulate(problem: Problem, fails: Callable[[int], bool | None]) -> tuple[Done, int, int]:
    """The answer, the builds between the ends, and the runs. `fails` gives None for untestable."""
    last = len(problem.builds) - 1
    tallies = [Tally()] * (last + 1)
    ends = {problem.builds[0], problem.builds[last]}
    ready, runs = set(ends), 0

    def run(position: int) -> None:
        nonlocal runs
        runs += 1
        tally, failed = tallies[position], fails(position)
        ready.add(problem.builds[position])
        if failed is None:
            tallies[position] = replace(tally, untestable=True)
        else:
            tallies[position] = Tally(tally.failures + failed, tally.passes + (not failed))

    while not tallies[last].failures:
        run(0)
        run(last)
    while not isinstance(move := decide(problem, tallies, ready), Done):
        run(move.position)
    return move, len(ready - ends), runs
