"""How far rounding alone could move each value of a result, found by nudging the inputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tvmrepro.guest import compare
from tvmrepro.guest.models.network import Arrays, Network, Results

_NUDGES = 6
_SETTINGS = 16
"""A constant no larger is an operator's setting, such as a scale, and is exact."""


def slack(network: Network) -> dict[int, Any]:
    """For each output, one bound for each value.

    A result that jumps, as `Round` does at a half, moves no further for a larger nudge. That is no
    excuse for one operator, whose inputs are exact. It is for several.
    """
    weights = {name: a for name, a in network.constants().items() if a.size > _SETTINGS}
    floats = {
        name: array
        for name, array in {**network.inputs, **weights}.items()
        if compare.is_float(array) and array.itemsize > 1 and array.size
    }
    start = _results(network, {}) if floats else []
    if not start:
        return {}
    units = min(math.sqrt(_terms(network, floats, start)) + 1, 64)
    near, far = (_spread(network, floats, start, times) for times in (units, 8 * units))
    several = len(network.nodes) > 1 or network.nodes[0].holds_graphs
    bounds = {}
    for index in near.keys() & far.keys():
        result, spread = start[index], near[index]
        if not several:
            spread = np.where(far[index] >= 3 * spread, spread, 0)
        # A few nudges can all happen to be small for one value.
        bounds[index] = 4 * np.maximum(spread, np.quantile(spread, 0.1))
        if compare.is_float(result) and result.itemsize > 1:
            # Terms of one sign round together, which random nudges do not show.
            size = np.nan_to_num(compare.distance(result, np.zeros_like(result)), posinf=0)
            bounds[index] = bounds[index] + units * compare.epsilon(result) * size
    return bounds


def _results(network: Network, changed: Arrays) -> Results:
    answer = network.with_arrays(changed).answer()
    return answer.results if answer else []


def _terms(network: Network, floats: Arrays, start: Results) -> float:
    """About how many values go into one of a result: one NaN shows how many each goes into."""
    most = 1.0
    for name, array in floats.items():
        spoilt = np.array(array)
        spoilt[tuple(size // 2 for size in array.shape)] = np.nan
        for new, old in zip(_results(network, {name: spoilt}), start):
            if _comparable(new, old):
                changed = np.count_nonzero(compare.distance(new, old))
                most = max(most, changed * array.size / old.size)
    return most


def _spread(network: Network, floats: Arrays, start: Results, units: float) -> dict[int, Any]:
    """The root mean square of each value's moves, when inputs are off by so many last places."""
    squares: dict[int, Any] = {}
    for seed in range(_NUDGES):
        draw = np.random.RandomState(seed).uniform
        nudged = {
            name: np.asarray(a * (1 + units * compare.epsilon(a) * draw(-1, 1, a.shape)), a.dtype)
            for name, a in floats.items()
        }
        for index, (new, old) in enumerate(zip(_results(network, nudged), start)):
            if _comparable(new, old):
                moved = np.nan_to_num(compare.distance(new, old), posinf=0)
                squares[index] = squares.get(index, 0) + moved**2 / _NUDGES
    return {index: np.sqrt(total) for index, total in squares.items()}


def _comparable(new: Any, old: Any) -> bool:
    tensors = isinstance(new, np.ndarray) and isinstance(old, np.ndarray)
    return tensors and new.shape == old.shape and old.size > 0
