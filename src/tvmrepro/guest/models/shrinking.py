"""Networks with the same nodes, and smaller or plainer tensors. Each step has a lasting name."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from tvmrepro.guest.compare import is_float
from tvmrepro.guest.models import samples
from tvmrepro.guest.models.blind_spots import blind_spots
from tvmrepro.guest.models.network import Answer, Arrays, Network
from tvmrepro.guest.models.reply import Reporter


def next_valid(
    network: Network,
    tried: Collection[str],
    skip: int,
    reporter: Reporter,
    every_output: bool = False,
) -> Network | None:
    """Of those that are as good a test as `network`, the first after `skip` others.

    When none is left, a poorer test will do to be rid of the user's values.
    """
    reporter.enter("reference")
    reply, before = reporter.reply, network.answer()
    known = lru_cache(1)(lambda: set(blind_spots(network)))
    for step, candidate, thorough in _steps(network, set(tried), every_output) if before else ():
        reply.step = step
        reporter.enter("reference")
        answer = None if candidate.complaint() else candidate.answer()
        if not _as_sound(answer, before) or any(
            spot not in known() for spot in blind_spots(candidate, thorough)
        ):
            reply.invalid_steps.append(step)
        elif skip:
            skip -= 1
        else:
            return candidate
    for step, candidate in _with_stand_ins(network, tried, "any values"):
        reply.step = step
        reporter.enter("reference")
        if before and not _as_sound(candidate.answer(), before):
            reply.invalid_steps.append(step)
        elif skip:
            skip -= 1
        else:
            return candidate
    reply.step = ""
    return None


def _as_sound(answer: Answer | None, before: Answer | None) -> bool:
    if answer is None or before is None or answer.reference != before.reference:
        return False
    return _finite(answer.results) >= _finite(before.results)


def _finite(results: list[Any]) -> bool:
    """Whether they have values, and none that an operator could be unspecified for."""
    arrays = [each for each in results if isinstance(each, np.ndarray)]
    return all(a.size and (not is_float(a) or np.isfinite(a.astype(complex)).all()) for a in arrays)


def _steps(
    network: Network, tried: set[str], every_output: bool
) -> Iterator[tuple[str, Network, bool]]:
    """Each with whether slight blind spots count. They are no reason to keep a user's values."""
    for name in network.outputs if network.outputs[1:] and not every_output else ():
        if f"only {name}" not in tried:
            yield f"only {name}", network.with_outputs([name]), False
    arrays = {**network.inputs, **network.constants()}
    for changed in _smaller_shapes(arrays):
        step = str(sorted((name, array.shape, _entries(array)) for name, array in changed.items()))
        if changed and step not in tried:
            tried.add(step)
            yield step, network.with_arrays(changed), True
    for step, plainer in network.plainer():
        if step not in tried:
            yield step, plainer, True
    yield from ((*each, False) for each in _with_stand_ins(network, tried, "values"))


def _with_stand_ins(
    network: Network, tried: Collection[str], kind: str
) -> Iterator[tuple[str, Network]]:
    arrays = {**network.inputs, **network.constants()}
    borrowed = {name: a for name, a in arrays.items() if a.size and not samples.expression_of(a)}
    for seed, (name, array) in enumerate(borrowed.items()):
        for turn, values in enumerate(samples.stand_ins(seed % 8, array)):
            if f"{kind} {turn} for {name}" not in tried:
                yield f"{kind} {turn} for {name}", network.with_arrays({name: values})


def _is_sizes(array: Any) -> bool:
    return bool(array.dtype == np.int64 and array.ndim <= 1 and array.size <= 8)


def _entries(array: Any) -> list[int]:
    return list(array.ravel().tolist()) if _is_sizes(array) else []


def _smaller_shapes(arrays: Arrays) -> Iterator[Arrays]:
    """All sizes at once, then equal sizes together, then each alone."""
    sizes = sorted({size for array in arrays.values() for size in array.shape}, reverse=True)
    plans = [{size: most for size in sizes if size > most} for most in (2, 3, 5)]
    plans += [{size: less} for size in sizes for less in _less(size)]
    for plan in plans:
        # A vector may be a bias, which must follow, or an operator's settings, which must not.
        for vectors, entries in ((False, False), (True, False), (False, True), (True, True)):
            yield _resized(arrays, plan, vectors, entries)
    for name, array in arrays.items():
        for axis, size in enumerate(array.shape):
            for less in _less(size):
                yield {name: _cut(array, [*array.shape[:axis], less, *array.shape[axis + 1 :]])}


def _resized(arrays: Arrays, plan: dict[int, int], vectors: bool, entries: bool) -> Arrays:
    """Those that change. With `entries`, sizes that are written in a tensor follow the plan too."""
    changed = {}
    for name, array in arrays.items():
        if _is_sizes(array) and entries:
            less = np.array([plan.get(n, n) for n in _entries(array)], "int64")
            changed[name] = less.reshape(array.shape)
        elif array.ndim > 1 or (vectors and not _is_sizes(array)):
            changed[name] = _cut(array, [plan.get(size, size) for size in array.shape])
    return {n: a for n, a in changed.items() if a.tobytes() != arrays[n].tobytes()}


def _less(size: int) -> list[int]:
    """Along an axis of one element, most wrong ways to index or to reduce give the right value."""
    return sorted({less for less in (2, 3, size // 2) if 1 < less < size})


def _cut(array: Any, shape: list[int]) -> Any:
    return np.array(array[tuple(slice(size) for size in shape)], order="C")
