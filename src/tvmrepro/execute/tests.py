"""A verdict for each test of a file, and the one among them that speaks for the whole."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from tvmrepro.execute.case import Case
from tvmrepro.guest.tests import MARK
from tvmrepro.recipe.tests import chosen_test
from tvmrepro.records.runs import TestVerdict
from tvmrepro.verdict.model import NEEDS_CARD, Judgement, Outcome, Raised, Verdict

# A test that cannot run could have shown the bug, so it outweighs those that pass.
_WEIGHT = ("reproduced", "other-failure", "error", "unchecked", "not-applicable", "passed")
_NO_TESTS = 5
"""pytest's and unittest's exit status."""


@dataclass(frozen=True)
class TestEvent:
    event: str
    """`excused` is a test that makes its runner fail, and is no failure to us."""
    id: str = ""
    raised: Raised | None = None
    reason: str = ""
    known: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Execution(Outcome):
    """Of a file of tests, this is the outcome of the test that decides."""

    whole_log: str = ""
    tests: tuple[TestVerdict, ...] = ()
    forked: bool = False


Once = Callable[[dict[str, Any]], tuple[Outcome, list[TestEvent]]]
"""One process, given additions to the guest's request."""


@dataclass(frozen=True)
class _Ended:
    outcome: Outcome
    skipped: bool = False


def read_events(text: str) -> list[TestEvent]:
    events = []
    for line in text.splitlines():
        # The process may have been killed while it wrote.
        with suppress(msgspec.MsgspecError, RecursionError):
            events.append(msgspec.json.decode(line, type=TestEvent))
    return events


def execute_all(case: Case, once: Once) -> Execution:
    """A test that ends its process does not end the others, and each has the limits to itself."""
    process, events = once({})
    if not events:
        return Execution(**vars(process), whole_log=process.log)
    ended: dict[str, _Ended] = {}
    logs, seconds, read = [process.log], process.seconds, process.files_read
    known = next((event.known for event in events if event.known), ())
    while True:
        before = len(ended)
        cut_short = _note_tests(process, events, ended)
        if not cut_short or len(ended) == before:
            break
        process, events = once({"tests_done": list(ended)})
        logs.append(process.log)
        seconds += process.seconds
        read = tuple(dict.fromkeys(read + process.files_read))
    if not ended:
        ended[""] = _Ended(_nothing_ran(case, process, known))
    elif len(logs) == 1 and not any(event.raised or event.event == "excused" for event in events):
        _note_rest(case, process, ended)
    judged = {name: case.judge(each.outcome) for name, each in ended.items()}
    deciding = min(ended, key=lambda name: _rank(ended[name], judged[name]))
    file = case.subject.place.name
    tests = tuple(
        TestVerdict(f"{file}::{name}", each.verdict, each.reason[:500], each.failure is not None)
        for name, each in judged.items()
        if name
    )
    outcome = replace(ended[deciding].outcome, seconds=seconds, files_read=read)
    return Execution(**vars(outcome), whole_log="\n".join(logs), tests=tests)


def _rank(test: _Ended, judgement: Judgement) -> tuple[bool, int, bool, int]:
    """Of those that pass, one whose kernels were not run has the most to say.

    One that only needs the card may yet count as a pass, so any other of its weight comes first.
    """
    unrun = test.outcome.kernels is not None and judgement.verdict is Verdict.PASSED
    weight = _WEIGHT.index(judgement.verdict.value)
    return test.skipped, weight, judgement.rule == NEEDS_CARD, -len(judgement.warnings) * unrun


def _note_tests(process: Outcome, events: list[TestEvent], ended: dict[str, _Ended]) -> bool:
    """Add this process's tests to `ended`. True if it died in one, so that more may be left."""
    outputs = _outputs(process.log)
    started = [event.id for event in events if event.event == "start"]
    passing = Outcome(0, source=process.source, device=process.device, writes=process.writes)
    by_test: dict[str, list[TestEvent]] = {}
    for event in events:
        by_test.setdefault(event.id, []).append(event)
    died_in = None
    for name, own in by_test.items():
        if name and not any(event.event == "end" for event in own):
            died_in = name
        elif ending := _ending(name, own, replace(passing, log=outputs.get(name, ""))):
            ended[name] = ending
    if died_in is None:
        if process.returncode < 0 or process.limit or process.raised:
            ended.setdefault("", _Ended(process))
    elif not process.limit or died_in == started[0]:
        ended[died_in] = _Ended(replace(process, returncode=process.returncode or 1))
    return died_in is not None


def _ending(name: str, events: list[TestEvent], outcome: Outcome) -> _Ended | None:
    """With no name, these are the file's own events, of which few are an ending."""
    if facts := next((event.facts for event in events if event.event == "end"), None):
        with suppress(msgspec.ValidationError):
            outcome = msgspec.convert(msgspec.to_builtins(outcome) | facts, Outcome)
    if raised := next((event.raised for event in events if event.raised), None):
        return _Ended(replace(outcome, returncode=1, raised=raised))
    if skip := next((event for event in events if event.event == "skip"), None):
        why = f"{name or 'The file'} was skipped: {skip.reason.rstrip('.')}."
        return _Ended(replace(outcome, returncode=1, unavailable=why), skipped=True)
    return _Ended(outcome) if name else None


def _note_rest(case: Case, process: Outcome, ended: dict[str, _Ended]) -> None:
    """No test failed, but the script's own code may have, or a plugin that fails tests its way."""
    if process.returncode == _NO_TESTS or any(
        each.outcome.returncode and not each.skipped for each in ended.values()
    ):
        return
    parts = re.split(rf"\n{MARK}.*\n", process.log)
    rest = replace(process, log="" if case.subject.under_pytest else parts[0] + parts[-1])
    if process.returncode:
        ended[""] = _Ended(process)
    elif case.judge(rest).verdict.value in _WEIGHT[:2]:
        ended[""] = _Ended(rest)


def _outputs(log: str) -> dict[str, str]:
    parts = re.split(rf"\n{MARK}(.*)\n", log)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _nothing_ran(case: Case, process: Outcome, known: Iterable[str]) -> Outcome:
    if process.returncode not in (0, _NO_TESTS):
        return process
    from difflib import get_close_matches

    chosen = chosen_test(case.recipe)
    why, advice = "No test was collected", "their names must start with `test`."
    if chosen and known:
        near = get_close_matches(chosen, list(known), n=5, cutoff=0)
        why, advice = f"There is no test {chosen}", f"the nearest are {', '.join(near)}."
    elif known:
        why, advice = "Every test was deselected", "check --args."
    return replace(process, returncode=1, raised=None, unavailable=why, advice=advice)
