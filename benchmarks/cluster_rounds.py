"""Rounds and builds of the real search on simulated workers: `python benchmarks/cluster_rounds.py`.

Every commit needs its own build, and is as likely as any other. A round is one build's time.
The totals count the two ends, stopped builds, and the build that confirms on one worker.
"""

import math
import random
from statistics import mean

from simulation import BUG, PASS, SimulatedCluster

from tvmrepro.bisect.farm import BuildResult

COMMITS, SEARCHES = 256, 32


def search(workers: int, culprit: int, spread: float) -> SimulatedCluster:
    chance = random.Random(culprit)
    cluster = SimulatedCluster(
        range(COMMITS + 1),
        lambda i, _: BUG if i >= culprit else PASS,
        workers,
        lambda *_: (chance.uniform(1 - spread, 1 + spread), BuildResult(1)),
    )
    found = cluster.search()
    assert found.adjacent and found.new.name == str(culprit), found
    return cluster


def main() -> None:
    culprits = random.Random(0).sample(range(1, COMMITS + 1), SEARCHES)
    print("| Workers | Limit | Rounds, mean (most) | Builds | Uneven builds: rounds | Builds |")
    print("|---|---|---|---|---|---|")
    for workers in (1, 4, 16, 64):
        even, uneven = ([search(workers, each, spread) for each in culprits] for spread in (0, 0.5))
        cells = [workers, f"{math.log(COMMITS) / math.log(workers + 1):.1f}"]
        for done in (even, uneven):
            rounds = [each.clock for each in done]
            cells.append(f"{mean(rounds):.1f} ({max(rounds):.2g})")
            cells.append(f"{mean(len(each.built) for each in done):.1f}")
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
