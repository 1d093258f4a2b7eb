"""What runs show of each test of a file, or of a subject that has none. Pure."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from tvmrepro.recipe.tests import SEPARATOR
from tvmrepro.records.runs import Run
from tvmrepro.verdict.model import OF_MODEL, Verdict

WHOLE = ""
"""The name of a subject with no tests, and of what a file does outside its tests."""


class State(Enum):
    PASSES = auto()
    FAILS = auto()
    """In any way. So does a model that the frontend does not support."""
    STALE = auto()
    """It meets a missing API or package."""
    UNKNOWN = auto()
    ERROR = auto()


class Seen(NamedTuple):
    run: Run
    """As if the part had been run alone."""
    state: State


def parts_of(*runs: Run) -> list[str]:
    """Tests by their ids within the file."""
    tests = dict.fromkeys(_name(test.id) for run in runs for test in run.tests)
    outside = any(run.tests and _ends_outside_tests(run) for run in runs)
    return [*tests, *[WHOLE] * (outside or not tests)]


def seen_in(run: Run, part: str) -> Seen:
    """Where no test began, each has the fate of the file."""
    name = SEPARATOR.join([run.recipe.partition(SEPARATOR)[0], part]) if part else run.recipe
    if not run.tests or (part == WHOLE and _ends_outside_tests(run)):
        return _seen(replace(run, recipe=name, tests=()), run.failure is not None)
    test = next((each for each in run.tests if _name(each.id) == part), None)
    if test:
        verdict, reason, failed = test.verdict, test.reason, test.failed
    elif part == WHOLE:
        verdict, reason, failed = Verdict.PASSED, "Nothing failed outside its tests.", False
    else:
        verdict, reason, failed = Verdict.NOT_APPLICABLE, "It was not collected.", False
    if not (verdict is run.verdict and run.reason.startswith(reason)):
        run = replace(run, reason=reason, failure=None, rule="", hint="", advice="", warnings=())
    own = replace(
        run,
        recipe=name,
        verdict=verdict,
        reproduced_runs=int(verdict is Verdict.REPRODUCED),
        seconds=round(run.seconds / len(run.tests), 3),
        tests=(),
    )
    return _seen(own, failed)


def _seen(run: Run, failed: bool) -> Seen:
    match run.verdict:
        case Verdict.PASSED:
            return Seen(run, State.PASSES)
        case Verdict.REPRODUCED | Verdict.OTHER_FAILURE:
            return Seen(run, State.FAILS)
        case Verdict.ERROR:
            return Seen(run, State.ERROR)
        case Verdict.NOT_APPLICABLE if failed:
            return Seen(run, State.STALE)
        case Verdict.NOT_APPLICABLE if run.rule == OF_MODEL:
            return Seen(run, State.FAILS)
    return Seen(run, State.UNKNOWN)


def _ends_outside_tests(run: Run) -> bool:
    return all(test.verdict is not run.verdict for test in run.tests)


def _name(node_id: str) -> str:
    return node_id.partition(SEPARATOR)[2]
