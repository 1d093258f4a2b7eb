"""How well each explanation fits the runs. It does no I/O.

A run can mislead both ways. Healthy revisions fail at one unknown rate, the strays', and affected
ones at another, which is at least three times as high. Both are summed out over a grid.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import accumulate
from operator import mul

from tvmrepro.repeats import Tally

# Each rate with its prior. Half of all bugs are taken to be steady, and half of all rigs clean.
_BUG = [(0.999, 0.5), *(((k + 0.5) / 16, 0.5 / 16) for k in reversed(range(16)))]
_STRAY = [(0.0001, 0.5), *((2 ** (k - 7), w) for k, w in enumerate((0.15, 0.12, 0.1, 0.07, 0.04)))]
_STRAY.append((0.25, 0.02))
_CONTRAST = 3
_ALLOWED = [sum(bug >= _CONTRAST * stray for bug, _ in _BUG) for stray, _ in _STRAY]
"""For each rate of strays, how many of the bug's rates stand out from it."""
_SHARES = [sum(prior for _, prior in _BUG[:count]) for count in _ALLOWED]


def fit(healthy: Tally, affected: Tally) -> float:
    """The log of the chance of these runs, if they are rightly sorted."""
    (scale, strays), (other_scale, bugs) = _as_healthy(healthy), _as_affected(affected)
    return scale + other_scale + math.log(sum(map(mul, strays, bugs)) or 1e-300)


def chance_affected(runs: Tally, healthy: Tally, affected: Tally) -> float:
    """For one more revision, from even odds, given the runs of those whose side is known."""
    return shares([fit(healthy, affected.plus(runs)), fit(healthy.plus(runs), affected)])[0]


def shares(logs: list[float]) -> list[float]:
    """Logs of weights, as probabilities."""
    top = max(logs)
    weights = [math.exp(each - top) for each in logs]
    total = sum(weights)
    return [weight / total for weight in weights]


@lru_cache(maxsize=4096)
def _as_healthy(tally: Tally) -> tuple[float, list[float]]:
    return _scaled(tally, _STRAY)


@lru_cache(maxsize=4096)
def _as_affected(tally: Tally) -> tuple[float, list[float]]:
    """For each rate of strays, the mean over the bug's rates that it allows."""
    scale, terms = _scaled(tally, _BUG)
    sums = list(accumulate(terms))
    return scale, [sums[count - 1] / share for count, share in zip(_ALLOWED, _SHARES, strict=True)]


def _scaled(tally: Tally, rates: list[tuple[float, float]]) -> tuple[float, list[float]]:
    """Each rate's term, over a common factor whose log comes first."""
    failures, passes, _ = tally
    logs = [failures * math.log(rate) + passes * math.log1p(-rate) for rate, _ in rates]
    top = max(logs)
    return top, [prior * math.exp(log - top) for log, (_, prior) in zip(logs, rates, strict=True)]
