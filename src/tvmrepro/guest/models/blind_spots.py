"""The wrong implementations of a model that a comparison on its inputs would let pass.

A smaller model may have no blind spot that the larger one lacked.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import numpy as np

from tvmrepro.guest import compare
from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models.network import Network, Results

# Each costs a run of the reference.
_MOST_VARIANTS = 24


def blind_spots(network: Network, thorough: bool = True) -> Iterator[str]:
    """Cheapest first. Only a `thorough` search runs the reference again."""
    reached = network.leading_to(network.outputs)
    yield from (f"{n.type} is left out" for n in network.nodes if reached.isdisjoint(n.outputs))
    answer = network.answer()
    if answer is None:
        yield "nothing can be compared"
        return
    arrays = {**network.inputs, **network.constants()}
    for (one, first), (other, second) in combinations(islice(arrays.items(), _MOST_VARIANTS), 2):
        if compare.is_float(first) and first.size > 1 and np.array_equal(first, second):
            yield f"{one} is taken for {other}"
    for name, result in zip(network.outputs, answer.results):
        if isinstance(result, np.ndarray) and result.dtype.kind not in "OU":
            yield from (f"{name} is {what}" for what in _shortcuts(result.ravel(), arrays))
    if thorough:
        for words, variant in islice(_variants(network, arrays), _MOST_VARIANTS):
            theirs = next(variant.answers(), None)
            if theirs and _agree(theirs.results, answer.results):
                yield words


def _shortcuts(values: Any, arrays: dict[str, Any]) -> Iterator[str]:
    if not values.any():
        yield "zeros"
    if _agree([values], [np.repeat(values[:1], values.size)]):
        yield "one value"
    if any(_agree([each.ravel()], [values]) for each in arrays.values()):
        yield "a copy"


def _variants(network: Network, arrays: dict[str, Any]) -> Iterator[tuple[str, Network]]:
    yield from network.neighbours([1.0] * 8)
    for name, array in arrays.items():
        if compare.is_float(array) and array.size:
            other = np.asarray(array.astype(float) / 2 + 0.375).astype(array.dtype)
            yield f"with other values in {name}", network.with_arrays({name: other})


def _agree(first: Results, second: Results) -> bool:
    pairs = zip(first, second)
    return len(first) == len(second) and not any(compare.mismatch(*p, Tolerance()) for p in pairs)
