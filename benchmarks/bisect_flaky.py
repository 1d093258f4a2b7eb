"""Seeded searches over 256 commits with no useful prior: `bisect_flaky.py [SEARCHES [SEED]]`.

Each goes through the real `search_line`, ends included, and is not told the direction, the rates
or what the bug looks like. Strays hit every commit, and look exactly like the bug.
"""

from __future__ import annotations

import random
import sys
from statistics import mean, median

from simulation import BUG, PASS, Simulated

from tvmrepro.bisect.line import Changed
from tvmrepro.bisect.tester import Observation, SetupBroken

MIXES = [(1.0, 0.0), (1.0, 0.02), (1.0, 0.05), (0.5, 0.0), (0.5, 0.02), (0.2, 0.0), (0.2, 0.02)]


def measure(
    searches: int,
    rate: float,
    strays: float,
    seed: int = 0,
    stray: Observation = BUG,
    commits: int = 256,
) -> dict[str, float]:
    """A search that names no commit is neither right nor wrong, and states no confidence."""
    chance = random.Random(f"{seed} {rate} {strays}")
    answers, stated, builds, runs = [], [], [], []
    for _ in range(searches):
        culprit, fix = chance.randint(1, commits), chance.random() < 0.5

        def outcome(position: int, culprit: int = culprit, fix: bool = fix) -> Observation:
            if chance.random() < strays:
                return stray
            return BUG if (position >= culprit) != fix and chance.random() < rate else PASS

        tester = Simulated(range(commits + 1), outcome)
        try:
            found = tester.search()
        except SetupBroken:
            found = None
        if isinstance(found, Changed) and found.adjacent:
            answers.append((found.new.name, found.direction == "fix") == (str(culprit), fix))
            stated.append(found.confidence)
        builds.append(len(tester.built))
        runs.append(tester.runs)
    return {
        "wrong": answers.count(False) / searches,
        "right": answers.count(True) / searches,
        "confidence": mean(stated or [0]),
        "builds": mean(builds),
        "runs": median(runs),
    }


if __name__ == "__main__":
    searches = int(sys.argv[1]) if sys.argv[1:] else 1000
    seed = int(sys.argv[2]) if sys.argv[2:] else 2026
    print("| Bug shows | Strays | Wrong | Right | Mean confidence | Mean builds | Median runs |")
    print("|---" * 7 + "|")
    for rate, strays in MIXES:
        cells = "{wrong:.1%} | {right:.1%} | {confidence:.1%} | {builds:.2f} | {runs:.0f}"
        cells = cells.format(**measure(searches, rate, strays, seed))
        print(f"| {rate:.0%} | {strays:.0%} | {cells} |", flush=True)
