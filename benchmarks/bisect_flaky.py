"""A seeded simulation: 256 commits, a bug that shows in half of runs, and no useful prior."""

from __future__ import annotations

import random
import sys
from statistics import mean, median

from simulation import simulate

from tvmrepro.bisect.search import Problem


def measure(trials: int, rate: float = 0.5, commits: int = 256) -> dict[str, float]:
    chance = random.Random(0)
    problem = Problem([1.0] * (commits + 1), range(commits + 1))
    rows = []
    for _ in range(trials):
        culprit = chance.randint(1, commits)
        done, builds, runs = simulate(
            problem, lambda i, c=culprit: i >= c and chance.random() < rate
        )
        rows.append(
            ((done.healthy, done.affected) == (culprit - 1, culprit), done.confidence, builds, runs)
        )
    right, confidence, builds, runs = zip(*rows, strict=True)
    return {
        "share right": mean(right),
        "stated confidence": mean(confidence),
        "median builds, ends included": median(builds) + 2,
        "median runs": median(runs),
    }


if __name__ == "__main__":
    for name, value in measure(int(sys.argv[1]) if sys.argv[1:] else 1000).items():
        print(f"{name}: {value:.4g}")
