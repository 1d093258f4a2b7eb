"""Which of the models that a script gives TVM may be behind its failure."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tvmrepro.execute.baseline import Baseline
from tvmrepro.guest.models.attempt import LOG, Attempt
from tvmrepro.guest.models.request import Captured
from tvmrepro.process.scratch import read_left
from tvmrepro.verdict.model import Comparison, Outcome

_FILE = re.compile(r"\w[\w-]*")
_WRONG = ("values", "shapes", "ranks", "dtypes")


@dataclass(frozen=True)
class Candidate:
    attempt: Attempt
    model: Captured | None
    compared: str
    """How its result differed from that of the script's own reference, as in a `Comparison`."""


def candidates(baseline: Baseline) -> list[Candidate]:
    """The likeliest first. It runs the script once."""
    folder = baseline.forks.new_path()
    extra = {"hook": "models.capture", "models": str(folder), "compares": True}
    outcome = baseline.execute(baseline.case, extra)
    told = _told(folder)
    if not told:
        return []
    attempts = {each.id: each for each in told}
    calls = 1 + max(-1 if each.call is None else each.call for each in told)
    # A call that gave nothing to compare is left out, and then the others' places are not known.
    compared = dict(enumerate(outcome.comparisons)) if len(outcome.comparisons) == calls else {}
    found = {
        name: Candidate(
            each,
            Captured(str(folder / each.file)) if _FILE.fullmatch(each.file) else None,
            compared.get(-1 if each.call is None else each.call, Comparison("unknown")).difference,
        )
        for name, each in attempts.items()
    }
    return _likely(baseline, outcome, list(found.values()), found[told[-1].id])


def _told(folder: Path) -> list[Attempt]:
    found = []
    for line in read_left(folder / LOG).splitlines():
        with suppress(msgspec.MsgspecError):
            found.append(msgspec.json.decode(line, type=Attempt))
    return found


def _likely(
    baseline: Baseline, outcome: Outcome, every: list[Candidate], last: Candidate
) -> list[Candidate]:
    failure, ending = baseline.failure, baseline.outcome.raised
    stopped_there = ending is not None and baseline.outcome.error_behind(failure) is ending
    if failure.kind == "wrong-result":
        return _wrong(every, last, stopped_there=stopped_there and failure.line is not None)
    if failure.is_limit or outcome.returncode < 0:
        return [last]
    # An error says by itself whether it is the script's.
    unfinished = [each for each in every if not each.attempt.returned]
    return sorted(unfinished, key=lambda each: stopped_there and each is not last)


def _wrong(every: list[Candidate], last: Candidate, *, stopped_there: bool) -> list[Candidate]:
    """Any wrong result looks like any other, so it must be one that the script can have meant."""
    run = [each for each in every if each.attempt.returned]
    if not run:  # It checks the Relax, or runs it in a way that is not seen.
        return [each for each in ([last] if stopped_there else every) if not each.attempt.error]
    seen_wrong = [each for each in run if each.compared in _WRONG]
    if stopped_there and (last in seen_wrong or not seen_wrong):
        return [last] if last.compared != "none" else []
    return seen_wrong + [each for each in run if each.compared not in (*_WRONG, "none")]
