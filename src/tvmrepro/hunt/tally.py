"""Adding what a round of cases showed to the state. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence

from tvmrepro.hunt.causes import Cause, explains, same_cause
from tvmrepro.hunt.state import CHAINS, CaseId, Ending, Entry, Refusal, State

MOST_ATTEMPTS = 6
"""To prove one cause, each with another case."""


def count_case(state: State, operator: str, endings: Sequence[Ending | None]) -> None:
    """`endings` has one for each TVM."""
    state.cases += 1
    cells = state.grid.setdefault(operator, [{} for _ in endings])
    for cell, ending in zip(cells, endings, strict=True):
        if ending:
            cell[ending] = cell.get(ending, 0) + 1


def count_refusal(state: State, sight: Cause, reason: str) -> None:
    refusal = state.refusals.setdefault(sight.words, Refusal(reason))
    refusal.operators[sight.operator] = refusal.operators.get(sight.operator, 0) + 1


def entry_for(state: State, sight: Cause) -> Entry | None:
    """One that explains a failure at first sight, by its own cause if any does."""
    fitting = (x for x in state.entries if any(explains(each, sight) for each in x.causes))
    return max(fitting, key=lambda each: explains(each.causes[0], sight), default=None)


def add_cause(state: State, cause: Cause, case: CaseId) -> None:
    """For one that has been isolated. The most urgent of an entry's is the one to prove."""
    fitting = (each for each in state.entries if _admits(each, cause))
    entry = max(fitting, key=lambda each: explains(each.causes[0], cause), default=None)
    if entry is None:
        state.entries.append(entry := Entry([cause]))
    elif cause.urgency < entry.causes[0].urgency:
        entry.causes.insert(0, cause)
        entry.waiting, entry.attempts = case, 0
    elif cause not in entry.causes:
        entry.causes.append(cause)
    count_failure(entry, cause, case)


def _admits(entry: Entry, cause: Cause) -> bool:
    """Two regressions are not joined by way of an older bug."""
    both = cause.regressed and entry.causes[0].regressed
    return any(same_cause(each, cause) for each in entry.causes if each.regressed or not both)


def count_failure(entry: Entry, cause: Cause, case: CaseId) -> None:
    operator = cause.operator or CHAINS
    entry.operators[operator] = entry.operators.get(operator, 0) + 1
    unproven = not (entry.proof or entry.waiting) and entry.attempts < MOST_ATTEMPTS
    if unproven and cause.urgency == entry.causes[0].urgency:
        entry.waiting = case
