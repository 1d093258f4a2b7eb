"""A script's own comparisons of its results: `match: False`, `max diff: 3.0`."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tvmrepro.verdict.labels import BAD, DISTANCE, GOOD, OURS, THEIRS, vocabulary
from tvmrepro.verdict.readings import Reading

_EXACT = vocabulary("equal identical same exact exactly bit bits bitwise bitexact strict strictly")
_BOUNDS = vocabulary("tolerance tol rtol atol within")
_TOLERANT = _BOUNDS | vocabulary("close allclose isclose approx approximately almost nearly")
_OF_FORM = vocabulary("shape shapes dtype dtypes type types")
_HOW = _EXACT | _TOLERANT | GOOD | BAD | DISTANCE | vocabulary("max mean abs rel all to with for e")


def is_measure(reading: Reading) -> bool:
    """Whether it is the script's own comparison of two results, and not one of them."""
    if len(reading.values) != 1:
        return False
    return bool((GOOD | BAD if reading.is_truth else DISTANCE) & set(reading.label[-4:]))


def is_bad(measure: Reading, quoted: Sequence[Reading]) -> bool | None:
    """None where it could be either."""
    words, number = set(measure.label[-4:]), measure.numbers[0]
    if measure.is_truth:
        if words & {"not", "no"} or (words & GOOD and words & BAD):
            return None
        return bool(number) == bool(words & BAD)
    if number == 0:
        return False
    if math.isnan(number):
        return None  # The difference of two equal NaNs is one too.
    worst = max((abs(each.numbers[0]) for each in quoted if each.values), default=math.nan)
    if 0 < worst < math.inf:
        # Near rounding's own size, a tenth of the report's error may be all that a fix can do.
        least = worst / 10 if abs(number) > 1e-5 else worst / 2
        return True if abs(number) >= least else False if abs(number) < worst / 1000 else None
    return True if abs(number) > 0.05 else False if abs(number) < 1e-5 else None


def excused(readings: Sequence[Reading], *, tolerance_held: bool) -> set[Reading]:
    """The failed comparisons that yield to a more tolerant one of the same result.

    `tolerance_held` tells of one that is not among the readings, such as an assertion.
    """
    found = {failed for failed, held in _mixed(readings) if _yields(failed, held)}
    exact = (each for each in readings if _failed(each) and _is_exact(each))
    return found.union(exact) if tolerance_held else found


def contradictions(readings: Sequence[Reading]) -> dict[Reading, Reading]:
    """Each failed comparison, with a truth that says the opposite of the same result."""
    return {failed: held for failed, held in _mixed(readings) if held.is_truth}


def _failed(reading: Reading) -> bool:
    return reading.is_truth and is_measure(reading) and bool(is_bad(reading, ()))


def _held(reading: Reading) -> bool:
    if is_measure(reading):
        return is_bad(reading, ()) is False
    return reading.values == ("true",) and _says(reading, _TOLERANT)


def _says(reading: Reading, words: frozenset[str]) -> bool:
    return not words.isdisjoint(reading.label)


def _is_exact(reading: Reading) -> bool:
    return _says(reading, _EXACT) and not _says(reading, _TOLERANT | _OF_FORM)


def _yields(failed: Reading, held: Reading) -> bool:
    if not held.is_truth:
        return _is_exact(failed)
    stricter = not _says(failed, _TOLERANT) or _says(held, _BOUNDS)
    return stricter and _says(held, _TOLERANT)


def _mixed(readings: Sequence[Reading]) -> Iterator[tuple[Reading, Reading]]:
    """A label that is printed again is of the next case, so each turn is read by itself."""
    asked = Counter[str]()
    turns: dict[int, list[Reading]] = defaultdict(list)
    for each in readings:
        if is_measure(each) or each.is_truth:
            asked[_question(each)] += 1
            turns[asked[_question(each)]].append(each)
    for turn in turns.values():
        held = list(filter(_held, turn))
        for failed in filter(_failed, turn):
            yield from ((failed, each) for each in held if _of_one_result(failed, each))
    for failed, beside in pairwise(readings):
        # In `relu: equal False, close True`, only the first has the result's name.
        nameless = failed.line == beside.line and not _subject(beside)
        if nameless and _failed(failed) and _is_exact(failed) and _held(beside):
            yield failed, beside


def _question(reading: Reading) -> str:
    return reading.text.lower().rpartition(reading.values[0])[0]


def _subject(reading: Reading) -> frozenset[str]:
    """A number in a label tells the case, unless it is a tolerance."""
    numbers = () if _says(reading, _BOUNDS) else re.findall(r"\d+", _question(reading))
    return (reading.topic - _HOW).union(numbers)


def _of_one_result(first: Reading, second: Reading) -> bool:
    sides, others = ((OURS | THEIRS).intersection(each.label) for each in (first, second))
    return _subject(first) == _subject(second) and (sides == others or not (sides and others))
